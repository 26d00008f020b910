"""Tagged sentences as labelling tools and treebanks export them."""

import json

import pandas as pd
import pyarrow.parquet
import pytest
from readings import pairs, reading
from samples import write_table

from netloupe import UserError

TEXT = " Ada Vale saw Oslo's port."
SPANS = [(1, 9, "PER"), (14, 18, "LOC")]
WORDS = ["Ada", "Vale", "saw", "Oslo", "'", "s", "port", "."]
TAGS = ["B-PER", "I-PER", "O", "B-LOC", "O", "O", "O", "O"]


def read(data, **options):
    return [(getattr(words, "words", words), tags) for words, tags in pairs("tag", data, **options)]


def objects(*keys):
    return [dict(zip(keys, span, strict=True)) for span in SPANS]


STUDIO = [{"start": a, "end": b, "text": TEXT[a:b], "labels": [label]} for a, b, label in SPANS]
RESULT = [{"id": 1, "result": [{"type": "labels", "value": value} for value in STUDIO]}]
EXPORTS = {
    "doccano": {"id": 1, "text": TEXT, "label": SPANS, "Comments": []},
    "old doccano": {"text": TEXT, "labels": SPANS, "meta": {}},
    "doccano relations": {
        "text": TEXT,
        "entities": objects("start_offset", "end_offset", "label"),
        "relations": [],
    },
    "spaCy": [TEXT, {"entities": SPANS}],
    "Prodigy": {
        "text": TEXT,
        "tokens": [{"text": "Ada", "start": 1, "end": 4}],
        "spans": objects("start", "end", "label"),
        "answer": "accept",
    },
    "Label Studio": {"id": 1, "annotations": RESULT, "predictions": RESULT, "data": {"text": TEXT}},
    "Label Studio, short": {"text": TEXT, "id": 1, "label": STUDIO, "annotator": 1},
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_span_exports(tmp_path, tool):
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(EXPORTS[tool])}\n" * 3)
    (tmp_path / "a.json").write_text(json.dumps([EXPORTS[tool]] * 3, indent=1))
    assert read(tmp_path / "a.jsonl") == read(tmp_path / "a.json") == [(WORDS, TAGS)] * 3


def test_spans_in_a_csv_and_in_brat_files(tmp_path):
    moved = [(a - 1, b - 1, label) for a, b, label in SPANS]
    data = write_table(tmp_path / "a.csv", [("text", "label"), *[(TEXT.strip(), repr(moved))] * 3])
    assert read(data) == [(WORDS, TAGS)] * 3
    (folder := tmp_path / "brat").mkdir()
    lines = [f"T{a}\t{label} {a} {b}\t{TEXT[a:b]}\n" for a, b, label in SPANS]
    for name, text, notes in (
        ("1", TEXT, [*lines, "R1\tSaw Arg1:T1 Arg2:T14\n"]),
        ("2", "No one", []),
    ):
        (folder / f"{name}.txt").write_text(text)
        (folder / f"{name}.ann").write_text("".join(notes))
    assert read(folder) == [(WORDS, TAGS), (["No", "one"], ["O", "O"])]


def test_a_browsers_offsets_count_an_emoji_twice():
    span = {"start": 3, "end": 7, "text": "Oslo", "labels": ["LOC"]}
    frame = pd.DataFrame({"text": ["😀 Oslo is"], "label": [[span]]})
    assert read(frame) == [(["😀", "Oslo", "is"], ["O", "B-LOC", "O"])]


@pytest.mark.parametrize(
    ("spans", "message"),
    [([[0, 9, "A"], [5, 12, "B"]], "overlap"), ([[20, 99, "A"]], "does not match")],
)
def test_spans_that_cannot_be_tags_are_refused(spans, message):
    with pytest.raises(UserError, match=f"row 1: .*{message}"):
        read(pd.DataFrame({"text": [TEXT], "label": [spans]}))


SENTENCES = [
    (["Ada", "Vale", ",", "here"], ["B-PER", "I-PER", "O", "O"]),
    (["in", "NA", '"'], ["O", "B-LOC", "O"]),
] * 4
ROWS = [
    (n, i, *pair) for n, s in enumerate(SENTENCES) for i, pair in enumerate(zip(*s, strict=True))
]


@pytest.mark.parametrize(
    ("header", "spell"),
    [
        (
            ("Sentence #", "Word", "POS", "Tag"),
            lambda n, i, w, t: ("" if i else f"Sentence: {n}", w, "NN", t),
        ),
        (("sentence_id", "words", "labels"), lambda n, i, w, t: (n, w, t)),
        (("token", "tag", "sent"), lambda n, i, w, t: (w, t, f"s{n}")),
        (("doc", "word", "tag"), lambda n, i, w, t: (n, w, t)),
        (("n", "word", "tag"), lambda n, i, w, t: (i + 1, w, t)),
    ],
)
def test_a_word_on_each_row_with_a_sentence_column(tmp_path, header, spell):
    frame = pd.DataFrame([spell(*row) for row in ROWS], columns=header)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    assert read(frame) == read(tmp_path / "a.csv") == read(tmp_path / "a.xlsx") == SENTENCES


def test_words_and_tags_as_two_texts_or_printed_lists(tmp_path):
    plain = [(["Ada", "Vale", "is", "here"], ["B-PER", "I-PER", "O", "O"])] * 5
    for spell in (" ".join, repr):
        rows = [("text", "labels"), *((spell(words), spell(tags)) for words, tags in plain)]
        assert read(write_table(tmp_path / "a.csv", rows)) == plain


def test_numbered_tags(tmp_path):
    names = ["O", "B-PER", "I-PER", "B-LOC"]
    rows = [{"tokens": w, "ner_tags": list(map(names.index, t))} for w, t in SENTENCES]
    assert read(pd.DataFrame(rows), tags=",".join(names)) == SENTENCES
    assert [tags for _, tags in read(pd.DataFrame(rows))[:2]] == [
        ["B-1", "I-1", "O", "O"],
        ["O", "B-3", "O"],
    ]
    about = {"info": {"features": {"ner_tags": {"feature": {"names": names}, "_type": "Sequence"}}}}
    table = pyarrow.Table.from_pylist(rows, metadata={"huggingface": json.dumps(about)})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == SENTENCES


def test_conllu_with_any_comment_and_any_range(tmp_path):
    rows = [
        "1-4\tבשל",
        "1\tב\t_\tCCONJ",
        "2\t#\t_\tSYM",
        "2.1\tx\t_\tX",
        "3\t7\t_\tNUM",
        "4\tל\t_\tADP",
    ]
    lines = ["\t".join((row.split("\t") + ["_"] * 10)[:10]) for row in rows]
    sentence = "\n".join(["# newdoc", "# a remark\twith a tab", "#", *lines])
    for name in ("a.conllu", "a.txt"):
        (tmp_path / name).write_text(f"{sentence}\n\n" * 3, "utf-8")
        assert read(tmp_path / name) == [(["ב", "#", "7", "ל"], ["CCONJ", "SYM", "NUM", "ADP"])] * 3
    assert reading("tag", tmp_path / name, target="xpos").examples[0].target == ["_"] * 4


def test_chunks_give_way_to_entities_and_two_layers_of_those_are_asked_about(tmp_path):
    (data := tmp_path / "a.txt").write_text("Ada NNP B-NP B-PER\nran VBD B-VP O\n\n" * 3)
    assert read(data)[0] == (["Ada", "ran"], ["B-PER", "O"])
    data.write_text("1 Ada B-PER B-ORG\n2 ran O O\n\n" * 3)
    with pytest.raises(UserError, match=r"'3', '4'\. Name the one to learn with --target"):
        read(data)
    assert read(data, target="3")[0] == (["Ada", "ran"], ["B-PER", "O"])
