import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from readings import pairs, unlabelled

from netloupe import UserError

CLEAN = "Fly O\nto O\nSão B-city\nPaulo I-city\n\n# O\ncafé B-place\n"
READ = [
    (["Fly", "to", "São", "Paulo"], ["O", "O", "B-city", "I-city"]),
    (["#", "café"], ["O", "B-place"]),
]


def read(path, *columns):
    return pairs("tag", path, *columns)


SAVED = {
    "clean": CLEAN.encode(),
    "tabs": CLEAN.replace(" ", "\t").encode(),
    "aligned": CLEAN.replace(" ", "     ").encode(),
    "commas": CLEAN.replace(" ", ",").encode(),
    "semicolons": ("Word;Tag\n" + CLEAN.replace(" ", ";").replace("\n\n", "\n;\n")).encode(),
    "quoted": re.sub(r"(\S+) (\S+)", r'"\1"\t"\2"', CLEAN).encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "empty rows": ("\n\n" + CLEAN.replace("\n\n", "\n \t\n\n\n") + "\n\n").encode(),
    "no last newline": CLEAN.strip().encode(),
    "trailing spaces": CLEAN.replace("\n", " \n").encode(),
    "small prefixes": CLEAN.replace(" O", " o").replace("B-", "b-").replace("I-", "i-").encode(),
    "header": ("word tag\n" + CLEAN).encode(),
    "comments": ("# sent_id = 1\n# a longer remark here\n" + CLEAN).encode(),
    "middle columns": ("-DOCSTART- -X- O\n\n" + CLEAN.replace(" ", " NN ")).encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, form):
    (tmp_path / "a.txt").write_bytes(SAVED[form])
    assert read(tmp_path / "a.txt") == READ
    assert unlabelled("tag", tmp_path / "a.txt") == [words for words, _ in READ]


def test_aligned_files_read_like_columns(tmp_path):
    (tmp_path / "seq.in").write_text("Fly to São  Paulo\n\n# café\n\n", encoding="utf-8")
    (tmp_path / "seq.out").write_text("O O B-city I-city \n\nO B-place")
    assert read(tmp_path) == read(tmp_path / "seq.in") == READ


def test_conllu_gives_forms_and_parts_of_speech(tmp_path):
    rows = ["1-2\tdel", "1\tde\tde\tADP", "2\tel\tel\tDET", "3\tNew York\t_\tPROPN"]
    text = "\n".join("\t".join((row.split("\t") + ["_"] * 10)[:10]) for row in rows)
    (tmp_path / "a.conllu").write_text("# text = del New York\n" + text)
    assert read(tmp_path / "a.conllu") == [(["de", "el", "New York"], ["ADP", "DET", "PROPN"])]


@pytest.mark.parametrize("form", [r"\2 \1", r"\1 \2 checked", r"s17 \1 \2", r"\1\ta,b;c\t\2"])
def test_words_and_span_tags_are_found_among_other_columns(tmp_path, form):
    (tmp_path / "a.txt").write_text(re.sub(r"(\S+) (\S+)", form, CLEAN), encoding="utf-8")
    assert read(tmp_path / "a.txt") == READ


def test_parts_of_speech_are_told_from_plain_text(tmp_path):
    (tmp_path / "a.txt").write_text("dogs NOUN\nbark VERB\n\n" * 6)
    (tmp_path / "b.txt").write_text("dogs bark\ncats do not\n\n" * 6)
    assert unlabelled("tag", tmp_path / "a.txt")[0] == ["dogs", "bark"]
    assert unlabelled("tag", tmp_path / "b.txt")[0] == "dogs bark"


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("😀😀 🎉 ™©®± ½", "utf-8"),
        ("東京 に 行く", "utf-8"),
        ("ذهبت إلى", "utf-8"),
        ("“ … ” € é", "cp1252"),
    ],
)
def test_unusual_words_keep_their_spelling(tmp_path, words, encoding):
    (tmp_path / "a.txt").write_text("".join(f"{word} O\n" for word in words.split()), encoding)
    assert read(tmp_path / "a.txt")[0][0] == words.split()


def test_columns_can_be_chosen(tmp_path):
    (tmp_path / "a.txt").write_text("dogs NOUN O\nbark VERB O\n")
    assert read(tmp_path / "a.txt", "1", "2") == [(["dogs", "bark"], ["NOUN", "VERB"])]
    with pytest.raises(UserError, match="numbered from 1 to 3"):
        read(tmp_path / "a.txt", (), "4")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"seq.in": "a b\nc d\n", "seq.out": "O O\nO\n"},
            r"seq.in, line 2 has 2 words.*has 1 tags",
        ),
        ({"seq.in": "a\nb\n", "seq.out": "O\n"}, r"seq.in, line 2 has 1 words.*has 0 tags"),
        ({"seq.in": "a\n"}, "needs both seq.in"),
        ({"a.txt": "a O\nb O\nc\n"}, r"a.txt, line 3 has 1 column, but most lines have 2"),
        ({"a.txt": "a\nb\n"}, r"a.txt, line 1 has 1 column, but two are needed"),
        ({"a.txt": "My corpus\na B-x\nb I-x\n"}, r"a.txt, line 1: the tag 'corpus'"),
        ({"a.txt": "\n\n"}, "no tagged sentences"),
        ({"ner_train.txt": "a O", "ner_test_gold.txt": "a O"}, "mixes ner_test_gold.txt"),
        ({}, "no tagged sentences"),
    ],
)
def test_a_fault_is_named_by_file_and_line(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        read(tmp_path)


PIECES = ["a", "#", "1", "1-2", "O", "B-x", "I-", " ", "\t", "\n", "\n\n", "-DOCSTART-", "\x85"]


@given(st.lists(st.sampled_from(PIECES), max_size=30))
@settings(max_examples=300)
def test_any_text_gives_one_tag_a_word_or_a_message(tmp_path_factory, pieces):
    file = tmp_path_factory.getbasetemp() / "fuzz.txt"
    file.write_text("".join(pieces), encoding="utf-8")
    try:
        found = read(file)
    except UserError as error:
        found = str(error)
    if isinstance(found, str):
        assert "fuzz.txt" in found
    else:
        assert all(len(words) == len(tags) > 0 for words, tags in found)


def test_real_sets_have_their_published_sizes(real_data):
    assert len(read(real_data / "atis/train")) == 4478
    abstracts = read(real_data / "inspec/bio/valid.txt")
    assert (len(abstracts), sum(len(words) for words, _ in abstracts)) == (500, 66291)
