import pytest
from signal_samples import write_unipen

import netloupe
from netloupe import UserError
from netloupe.data.ink.modality import Characters
from netloupe.data.ink.readers import read_characters, read_words
from netloupe.data.modality import decode_all

POINTS, SEGMENT = ".PEN_DOWN\n7 1 2\n8 3 4\n", '.SEGMENT WORD 0 OK "a"\n'
TRACES = "<trace id='a'>1 1, 2 2, 3 3</trace><trace id='b'>4 4, 5 5, 6 6</trace>"


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def contents(examples):
    return [(e.target, [stroke.tolist() for stroke in e.input.value]) for e in examples]


def inkml(folder, body):
    return lay_out(folder, {"a.inkml": f"<ink xmlns='http://www.w3.org/2003/InkML'>{body}</ink>"})


def group(label, body):
    return f"<traceGroup><annotation type='truth'>{label}</annotation>{body}</traceGroup>"


@pytest.mark.parametrize("data", ["set", "set/data"])
def test_unipen_includes_headers_and_strokes(tmp_path, data):
    files = {
        "set/data/1/a.dat": f".INCLUDE lab/a.dat\n{SEGMENT}",
        "set/include/lab/a.dat": f".INCLUDE head.doc\n{POINTS}",
        "set/include/lab/head.doc": ".COORD T X Y\n.WRITER_ID ana\n",
        "set/include/lab/unused.dat": POINTS,
    }
    found = read_words(lay_out(tmp_path, files) / data)
    assert (contents(found), found[0].group) == ([("a", [[[1, 2], [3, 4]]])], "ana")


def test_an_include_that_is_not_found_matters_only_if_something_lacks(tmp_path):
    data = lay_out(tmp_path, {"far.dat": ".PEN_DOWN\n1 2\n"}) / "set/data"
    lay_out(data, {"a.dat": f".INCLUDE lost.doc\n.PEN_DOWN\n1 2\n{SEGMENT}"})
    assert contents(read_words(data)) == [("a", [[[1, 2]]])]
    for text, problem in (
        (f"lost.doc\n{POINTS}", "includes lost.doc"),
        ("../../far.dat", "not a relative path to a file in or below"),
        (tmp_path / "far.dat", "not a relative path to a file in or below"),
        ("a.dat", "includes itself"),
    ):
        with pytest.raises(UserError, match=problem):
            read_words(lay_out(data, {"a.dat": f".INCLUDE {text}\n{SEGMENT}"}))


def test_levels_without_a_hierarchy_are_not_guessed(tmp_path):
    lay_out(tmp_path, {"a.dat": f'.PEN_DOWN\n1 2\n{SEGMENT}.SEGMENT CHAR 0 OK "b"\n'})
    with pytest.raises(UserError, match=r"WORD, CHAR.*\.HIERARCHY"):
        read_words(tmp_path)


@pytest.mark.parametrize(
    ("view", "xs"),
    [
        ("traceDataRef='#a' from='2'", [[2, 3]]),
        ("traceDataRef='#b' to='2'", [[4, 5]]),
        ("traceDataRef='#g' from='2' to='2'", [[4, 5, 6]]),
        ("traceDataRef='#g' from='1:3' to='2:1'", [[3], [4]]),
        ("traceDataRef='#v' from='2'", [[6]]),
    ],
)
def test_an_inkml_view_selects_its_range(tmp_path, view, xs):
    defined = (
        f"<traceGroup id='g'>{TRACES}</traceGroup><traceView id='v' traceDataRef='b' from='2'/>"
    )
    inkml(tmp_path, f"<definitions>{defined}</definitions>" + group("x", f"<traceView {view}/>"))
    assert contents(read_characters(tmp_path)) == [("x", [[[x, -x] for x in s] for s in xs])]


def test_inkml_channels_have_an_order_and_an_orientation(tmp_path):
    channels = "<channel name='Y' orientation='-ve'/><channel name='X'/>"
    inkml(tmp_path, f"<traceFormat>{channels}</traceFormat>" + group("x", "<trace>1 2</trace>"))
    assert contents(read_words(tmp_path)) == [("x", [[[2, 1]]])]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("<traceView traceDataRef='a' to='4'/>", "1 to 4 of 3"),
        ("<traceView id='v' traceDataRef='v'/>", "refer to themselves"),
        (
            "<traceFormat><channel name='X'/><channel name='Y'/></traceFormat>"
            "<traceFormat><channel name='Y'/><channel name='X'/></traceFormat>",
            "formats differ",
        ),
        (
            "<canvasTransform><mapping type='affine'><affine>0 1 0, 1 0 0</affine></mapping>"
            "</canvasTransform>",
            "turns or distorts",
        ),
    ],
)
def test_inkml_that_would_be_misread_is_refused(tmp_path, body, problem):
    with pytest.raises(UserError, match=problem):
        read_words(inkml(tmp_path, TRACES + group("x", body)))


def test_what_cannot_be_read_keeps_its_place_and_is_counted(tmp_path, caplog):
    (data := tmp_path / "data").mkdir()
    write_unipen(data / "a.dat", ["l", "v"] * 10)
    odd = f".PEN_DOWN\n1 x\n.PEN_DOWN\n1 2\n{SEGMENT}.SEGMENT WORD 1 OK\n"
    lay_out(data, {"b.dat": odd, "c.inkml": "<ink"})
    kind = Characters()
    inputs = kind.from_arguments([data])
    assert inputs[20:] == [f"{data}/b.dat, line 5", f"{data}/b.dat, line 6", f"{data}/c.inkml"]
    is_lost = [isinstance(value, UserError) for value in decode_all(kind, inputs)]
    assert is_lost == [False] * 20 + [True, False, True]
    run = netloupe.train("classify", data, out=tmp_path / "run", epochs=1, size=4, quiet=True)
    assert f"Skipped: {data}/b.dat, line 6 has no label" in caplog.text
    assert run.evaluate(data)["n"] == 23
    lay_out(data, {"d.dat": "no ink"})
    with pytest.raises(UserError, match="4 of the 24"):
        netloupe.train("classify", data, out=tmp_path / "other", quiet=True)
