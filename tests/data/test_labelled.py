"""Tables of texts as people save them."""

import csv
import json

import openpyxl
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from readings import pairs, unlabelled
from samples import reviews, write_table

import netloupe
from netloupe import UserError

ROWS = [(text, {"good": "01", "bad": "NA"}[label]) for text, label in reviews(30)]
HEADER = ("said", "mood")


def read(path, *columns):
    return pairs("classify", path, *columns)


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [HEADER, *ROWS],
        [(" Label ", " TEXT"), *(row[::-1] for row in ROWS)],
        [("", *HEADER), *((i, *row) for i, row in enumerate(ROWS))],
        [("Reviews of May",), (), HEADER, *ROWS[:9], ("", ""), *ROWS[9:], (), ("30 rows",)],
        [("Reviews of May", "", ""), *((*row, "") for row in (HEADER, *ROWS))],
        [("Reviews", "May"), ("text", "label"), *ROWS],
        [("id", "Review text", "mood", "remarks"), *((i, *row, "") for i, row in enumerate(ROWS))],
    ],
    ids=["bare", "header", "swapped", "indexed", "titled", "padded", "wide title", "unused"],
)
def test_every_way_of_saving_gives_the_same_rows(rows, delimiter, tmp_path):
    assert read(write_table(tmp_path / "a.csv", rows, delimiter=delimiter)) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding, tmp_path):
    rows = [row for row in ROWS if not {"好", "差"} & set(row[0])]
    text = write_table(tmp_path / "a.csv", [HEADER, *rows]).read_text("utf-8")
    (tmp_path / "a.csv").write_text("sep=,\n" + text, encoding)
    assert read(tmp_path / "a.csv", "SAID", "mood") == rows


def test_the_other_formats(tmp_path):
    records = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    (tmp_path / "a.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    (tmp_path / "a.json").write_text(json.dumps(records, indent=1))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), tmp_path / "a.parquet")
    book = openpyxl.Workbook()
    for row in [["A title"], [], HEADER, *ROWS]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    (tmp_path / "a.txt").write_text("".join(f"__label__{b} {a}\n" for a, b in ROWS), "utf-8")
    for path in tmp_path.iterdir():
        assert read(path) == ROWS, path
        assert unlabelled("classify", path) == [text for text, _ in ROWS], path


def test_raw_tab_separated_text_keeps_its_quotes(tmp_path):
    rows = [('"an open quote', "1"), ("plain", "0"), ('closed here"', "1"), ("it's fine", "0")] * 3
    (tmp_path / "a.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in rows))
    assert read(tmp_path / "a.tsv") == rows


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(
    st.lists(st.text("ab ,;\t\"'\n|é", min_size=1), min_size=6, max_size=20),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path, texts, delimiter, quoting):
    rows = [(f"x{text}y", "ab"[i % 2]) for i, text in enumerate(texts)]
    assert (
        read(
            write_table(
                tmp_path / "a.csv", [("text", "label"), *rows], delimiter=delimiter, quoting=quoting
            )
        )
        == rows
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nfine,a\nno label,\nok,b\nyes,a", "line 3 has no label"),
        ("text,label\nfine,a\nno label\nok,b\nyes,a", "line 3 has no label"),
        ("text,label\nfine,a\none, two,b\nok,b\nyes,a", "line 3 has 3 cells"),
        ('text,label\nfine,a\n"open,b\nok,b\nyes,a', "line 3 has a double quote"),
        (
            "text,x,y\n" + "some words,a,c\nmore words,b,d\n" * 3,
            "--target. Its columns are 'text', 'x', 'y'",
        ),
        (
            "id,mood\n" + "".join(f"{i},{'good' if i % 2 else 'bad'}\n" for i in range(20)),
            "'id' of .* holds ids",
        ),
        ("only\nsome\nwords", "only one column"),
        ("text,label\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_a_fault_is_named(content, message, tmp_path):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "a.csv")


def test_labels_that_differ_in_case_are_one(tmp_path, caplog):
    rows = [("text", "label"), ("a", "Yes"), ("b", "yes"), ("c", "yes"), ("", "no")]
    assert [label for _, label in read(write_table(tmp_path / "a.csv", rows))] == ["yes"] * 3 + [
        "no"
    ]
    assert "'Yes' (1 rows) is read as 'yes'" in caplog.text
    assert "line 5" in caplog.text


def test_class_folders_and_a_tiny_test_file_with_moved_columns(text_run, tmp_path):
    for i, (text, label) in enumerate(reviews(20, seed=1)):
        (tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / label / f"{i}.TXT").write_text(text, "utf-8")
    run = netloupe.train(
        "classify", tmp_path / "data", out=tmp_path / "run", epochs=1, size=4, quiet=True
    )
    assert run.evaluate(tmp_path / "data")["n"] == 20
    tiny = write_table(
        tmp_path / "tiny.csv", [("mood", "who", "said"), ("bad", "Somebody Else", "is dull")]
    )
    assert text_run.evaluate(tiny)["accuracy"] == 1
    assert text_run.inputs_in(tiny) == ["is dull"]
    assert text_run.evaluate(tmp_path / "data")["accuracy"] > 0.9
