import gzip
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from readings import pairs, reading, unlabelled
from samples import reversals, whereabouts, write_table

from netloupe import UserError
from netloupe.data.text import subwords
from netloupe.data.text.sources import Sources, plain

ROWS = reversals(60)
STORIES = """1 Mary went to the hall.
2 Where is Mary? \thall\t1
3 Mary got the milk there.
4 What is Mary carrying?\tmilk,apple\t3 1
1 John left.
2 Is John here?\tno
"""


def read(data, *columns):
    return pairs("translate", data, *columns)


def aligned(folder, sources, targets):
    (folder / "a.de").write_text("\r\n".join(sources), "utf-8-sig", newline="")
    (folder / "a,b.en.gz").write_bytes(gzip.compress("\n".join(targets).encode() + b"\n\n"))
    return folder / "a.de,a,b.en.gz"


def test_aligned_files_packed_or_not(tmp_path, caplog):
    rows = [("a\tb\u2028c", "d"), ("", ""), ("", "e"), *ROWS]
    assert read(aligned(tmp_path, *zip(*rows, strict=True))) == [rows[0], *rows[2:]]
    assert "one side is empty" in caplog.text
    assert "a.de: line 3" in caplog.text


def test_a_missing_line_is_named_with_where_the_files_part(tmp_path):
    rng = random.Random(0)
    lines = ["x" * rng.randint(5, 90) for _ in range(200)]
    with pytest.raises(UserError, match=r"line 200 of \S+a.de has no partner.* near line 71\."):
        read(aligned(tmp_path, lines, lines[:70] + lines[71:]))


@pytest.mark.parametrize(
    ("header", "order"),
    [
        (None, "ab"),
        (("de", "en"), "ab"),
        (("Target", "SOURCE"), "ba"),
        (("translation", "Deutsch"), "ba"),
        (("id", "question", "answer"), "iab"),
        (("", "German", "English"), "iab"),
        (("Source text", "Target text"), "ab"),
        (("德文", "英文"), "ab"),
    ],
)
def test_columns_are_inferred(tmp_path, header, order):
    rows = [[{"a": a, "b": b, "i": i}[c] for c in order] for i, (a, b) in enumerate(ROWS)]
    assert read(write_table(tmp_path / "a.csv", [header] * bool(header) + rows)) == ROWS


def test_a_first_row_of_single_words_is_kept_among_others_like_it(tmp_path):
    rows = [(f"word{i}", f"Wort{i}") for i in range(80)]
    assert read(write_table(tmp_path / "a.csv", rows)) == rows


def test_doubtful_columns_are_asked_for(tmp_path):
    data = write_table(tmp_path / "a.csv", [("de", "en", "fr"), *((a, b, a) for a, b in ROWS)])
    with pytest.raises(UserError, match=r"Which column.*'de', 'en', 'fr'"):
        read(data)
    assert read(data, "EN", "de") == [(b, a) for a, b in ROWS]
    with pytest.raises(UserError, match="named twice"):
        read(data, "de", "de")


@pytest.mark.parametrize("header", ["text,translation,source", "article,summary,file"])
def test_a_short_column_of_notes_is_not_taken_for_the_source(tmp_path, header):
    data = write_table(tmp_path / "a.csv", [header.split(","), *((*row, "news") for row in ROWS)])
    with pytest.raises(UserError, match="Which column"):
        read(data)


def test_a_passage_by_any_name_and_numbers_as_answers(tmp_path):
    rows = [(p, q, str(i)) for i, (p, q, _) in enumerate(whereabouts(20))]
    data = write_table(tmp_path / "a.csv", [("text", "question", "answer"), *rows])
    assert read(data) == [(row[:2], row[2]) for row in rows]
    new = write_table(tmp_path / "new.csv", [("question", "story"), *((q, p) for p, q, _ in rows)])
    assert unlabelled("translate", new) == [row[:2] for row in rows]


def test_objects_and_lists_inside_records(tmp_path):
    data, rows = tmp_path / "a.jsonl", whereabouts(5)
    data.write_text("\n".join(json.dumps({"translation": {"de": a, "en": b}}) for a, b in ROWS))
    assert read(data) == read(data, "de", "en") == ROWS
    records = [
        {"id": "x", "context": p, "question": q, "answers": {"text": [a], "answer_start": [3]}}
        for p, q, a in rows
    ]
    data.write_text(json.dumps(records))
    assert read(data) == [(row[:2], row[2]) for row in rows]


def test_empty_last_lines_count_and_utf_8_stays_so(tmp_path):
    (tmp_path / "a").write_text("hello\u200bworld\n" * 3, "utf-8")
    (tmp_path / "b").write_text("x\n\n\n")
    assert read(tmp_path / "a,b") == [("hello\u200bworld", text) for text in ("x", "", "")]
    assert unlabelled("translate", tmp_path / "b") == ["x", "", ""]


def test_the_question_is_found_in_either_order(tmp_path):
    rows = whereabouts(20)
    lines = [json.dumps({"q": q, "a": a, "p": p}) for p, q, a in rows]
    (data := tmp_path / "a.jsonl").write_text("\n".join(lines))
    for columns in ((("p", "q"), "a"), (("q", "p"),)):
        assert read(data, *columns) == [(row[:2], row[2]) for row in rows]
    new = write_table(tmp_path / "new.csv", [("q", "p"), *((q, p) for p, q, _ in rows)])
    assert unlabelled("translate", new, "text", ("p", "q"), ("a",)) == [row[:2] for row in rows]


def test_stories_give_the_facts_so_far_and_never_the_supporting_ones(tmp_path):
    (data := tmp_path / "qa.txt").write_text(STORIES)
    found = reading("translate", data).examples
    assert [(*e.input, e.target, e.group) for e in found] == [
        ("Mary went to the hall.", "Where is Mary?", "hall", 1),
        (
            "Mary went to the hall. Mary got the milk there.",
            "What is Mary carrying?",
            "milk,apple",
            1,
        ),
        ("John left.", "Is John here?", "no", 2),
    ]
    data.write_text(STORIES.replace("3 Mary", "7 Mary"))
    with pytest.raises(UserError, match="line 3 should start with 1 or 3"):
        read(data)


@pytest.mark.parametrize(
    ("text", "passage", "question"),
    [
        ("It is 3.5 m. Dr. Li came. How long?", "It is 3.5 m. Dr. Li came.", "How long?"),
        ("他在家。谁在家\uff1f", "他在家。", "谁在家\uff1f"),
        ("no stop\twhy. and how", "no stop", "why. and how"),
        ("Who?", "", "Who?"),
        ("", "", ""),
    ],
)
def test_one_text_ends_with_its_question(text, passage, question):
    assert Sources(asked=True).decode(text) == (passage, question)


TEXTS = ["ab abc\n\n  中文", "b a abc 中", "abc\n中 b"]
VOCABULARIES = {
    exact: subwords.Subwords(subwords.learn(TEXTS, TEXTS, 20, exact)) for exact in (False, True)
}


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="▁")))
def test_any_text_is_spelled_and_read_back(text):
    for exact, words in VOCABULARIES.items():
        wanted = text if exact else plain(text)
        tokens = words.encode([wanted])[0]
        assert words.decode(tokens) == wanted
        assert not exact or sum(words.sizes[token] for token in tokens) == len(text)
