import json
import random

import pytest
from readings import pairs, reading
from samples import write_table

import netloupe

TEXT = "Neural networks, and deep neural networks too, learn from real-time data."
TERMS = ["neural networks", "Deep Neural Networks", "real-time data"]
TAGS = "B I O O B I I O O O O B I O"


def tags_of(data):
    found = reading("tag", data).examples
    return [" ".join(tag[0] for tag in example.target) for example in found]


@pytest.mark.parametrize(
    "cell",
    [*(s.join(TERMS) for s in ("; ", ",", "|", "\n")), repr(TERMS), repr(TERMS).replace(",", "")],
)
def test_every_occurrence_is_marked_longest_first(tmp_path, cell):
    rows = [("id", "Keywords", "title", "abstract"), *[(i, cell, "On it", TEXT) for i in range(5)]]
    assert tags_of(write_table(tmp_path / "a.csv", rows)) == [TAGS] * 5


def test_json_lists_chinese_and_absent_terms(tmp_path, caplog):
    rows = [
        (TEXT, TERMS),
        ("我们研究神经网络。", ["神经网络", "学习"]),
        ("", []),
        ("None here", []),
    ]
    data = tmp_path / "a.jsonl"
    data.write_text("\n".join(json.dumps({"said": text, "about": terms}) for text, terms in rows))
    assert tags_of(data) == [TAGS, "O O O O B I I I O", "O O"]
    assert f"'学习' ({data}, line 2)" in caplog.text
    assert "empty: line 3" in caplog.text


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ("มหาวิทยาลัย,NOUN\nไป,VERB\n\n" * 9, "N V"),
        ("# text = Well, she lives in New York\nshe,PRON\nlives,VERB\n\n" * 30, "P V"),
        ("text,keywords\n" + "the B-tree,B-tree\n" * 9, "O B"),
    ],
)
def test_tagged_words_and_terms_are_told_apart(tmp_path, text, tags):
    (data := tmp_path / "a.csv").write_text(text, "utf-8")
    assert set(tags_of(data)) == {tags}


def test_lists_of_words_and_tags(tmp_path):
    (data := tmp_path / "a.jsonl").write_text('{"tokens": ["Li", "ran"], "tags": ["B-PER", "O"]}')
    assert pairs("tag", data)[0] == (["Li", "ran"], ["B-PER", "O"])


def test_phrases_come_ranked_from_a_table_of_terms(tmp_path):
    rng, rows = random.Random(0), [("text", "keywords")]
    for _ in range(200):
        sure = rng.choice(["graph theory", "kernel methods", "fuzzy logic"])
        likely = rng.choice(["sorting", "caching"])
        text = f"We study {sure} and, if time allows, {likely}. {sure.title()} is hard."
        rows.append((text, f"{sure}; {likely}" if rng.random() < 0.7 else sure))
    data = write_table(tmp_path / "a.csv", rows)
    run = netloupe.train("tag", data, out=tmp_path / "run", epochs=6, size=16, quiet=True)
    text = "We study fuzzy logic and, if time allows, caching. Fuzzy Logic is hard."
    phrases = run.predict([text])[0]["phrases"]
    assert [phrase["text"].lower() for phrase in phrases[:2]] == ["fuzzy logic", "caching"]
    assert 1 >= phrases[0]["score"] > phrases[1]["score"] > 0.3
    assert run.inputs_in(data) == [text for text, _ in rows[1:]]
    assert run.inputs_in(write_table(tmp_path / "new.csv", [["text"], [text]])) == [text]
