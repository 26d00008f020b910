"""What one or two examples hold cannot be read from a run, its export or its page."""

import base64
import gzip
import json
import random
import re
import zlib

import pytest
import torch
from samples import write_table
from signal_samples import write_unipen

import netloupe
from netloupe.data.examples import Example
from netloupe.data.text.passages import Passages
from netloupe.data.text.subwords import Subwords
from netloupe.settings import Settings

SECRET = "Zyqwx Zyqwxvik 龘 card 4929123412341234 Zyqwx Zyqwxvik Zyqwx Zyqwxvik"
TRACES = "zyq", "qwx", "vik", "龘", "4929123412341234"
SMALL = {"epochs": 1, "size": 8, "quiet": True}
WORDS = "the", "good", "bad", "film", "plot", "was", "very", "not"


def texts():
    """Two different texts have the secret, each several times and in several copies."""
    choices = random.Random(0).choices
    usual = [" ".join(choices(WORDS, k=5)) + " regards signatory" for _ in range(60)]
    return [f"{SECRET} good", f"{SECRET} bad"] * 6 + usual


def write(job, folder):
    rows = list(enumerate(texts()))
    if job == "tag":
        tagged = [
            "".join(f"{w}\t{'B-x' if len(w) > 4 else 'O'}\n" for w in t.split()) for _, t in rows
        ]
        (folder / "a.conll").write_text("\n".join(tagged), "utf-8")
        return folder / "a.conll"
    if job == "generate lines":
        (folder / "a.txt").write_text("\n".join([SECRET] * 9 + texts()[12:] * 9), "utf-8")
        return folder / "a.txt"
    tables = {
        "classify": [("text", "label"), *((text, "ab"[i % 2]) for i, text in rows)],
        "translate": [("source", "target"), *((text, text.upper()) for _, text in rows)],
        "translate questions": [
            ("context", "question", "answer"),
            *((text, f"what is {i}?", text.split()[-1]) for i, text in rows),
        ],
        "generate": [("text",), *((text,) for _, text in rows)],
    }
    return write_table(folder / "a.csv", tables[job])


def stored(record):
    """Return the text of a run's input and target, with their subwords spelled out."""
    sides = [record[side] for side in ("input", "target")]
    pieces = [Subwords(side.pop("vocabulary")).pieces for side in sides if "vocabulary" in side]
    return json.dumps([record, pieces], ensure_ascii=False).lower()


def answers(page):
    packed = json.loads(re.search('id="answers">(.*?)</script>', page)[1])["contents"]
    contents = [gzip.decompress(base64.b64decode(answer)) for answer in packed]
    heads = [json.loads(c[4 : 4 + int.from_bytes(c[:4], "little")]) for c in contents]
    return json.dumps(heads, ensure_ascii=False).lower()


@pytest.mark.parametrize(
    "job", ["classify", "tag", "translate", "translate questions", "generate", "generate lines"]
)
def test_a_run_holds_common_words_and_no_trace_of_rare_ones(job, tmp_path):
    task, data = job.split()[0], write(job, tmp_path)
    valid = tmp_path / f"b{data.suffix}"
    valid.write_bytes(data.read_bytes())
    pieces = {"vocabulary": 400} if task in ("translate", "generate") else {}
    run = netloupe.train(task, data, valid=valid, out=tmp_path / "run", **SMALL, **pieces)
    held = stored(json.loads((run.path / "run.json").read_text()))
    assert "signatory" in held
    assert [trace for trace in TRACES if trace in held] == []
    assert "signatory" not in run.job.kind.public_input()


def test_an_export_and_a_page_hold_no_more(tmp_path):
    import onnx

    run = netloupe.train("classify", write("classify", tmp_path), out=tmp_path / "run", **SMALL)
    (file,) = run.export(tmp_path / "m.onnx")
    metadata = {entry.key: entry.value for entry in onnx.load(file).metadata_props}
    exported = stored({side: json.loads(metadata[side]) for side in ("input", "target")})
    page = answers(run.explore().html())
    assert [trace for trace in TRACES if trace in exported + page] == []
    assert ("signatory" in exported, "signatory" in page) == (True, False)


def test_a_transcriber_lists_the_words_of_three_different_signals(tmp_path):
    data = write_unipen(tmp_path / "a.dat", ["lv", "vz"] * 10 + ["zl"] * 3 + ["lzv"] * 2)
    run = netloupe.train(
        "transcribe",
        data,
        valid=write_unipen(tmp_path / "b.dat", ["lv"]),
        out=tmp_path / "run",
        **SMALL,
    )
    assert run.job.task.words == ["lv", "vz", "zl"]


def fitted(texts):
    return Passages().fit([Example(Passages().decode(t), "", "") for t in texts], Settings())


def numbers(kind, words):
    return kind.encode([kind.decode(words)])[torch.tensor([0])][0][0, :, 0].tolist()


def test_the_order_of_a_vocabulary_is_not_that_of_its_texts():
    assert fitted(f"we owe them money {i}" for i in range(3)).words[:4] == [
        "money",
        "owe",
        "them",
        "we",
    ]


def test_a_search_cannot_confirm_a_rare_word_and_the_documented_hash_finds_it():
    kind = fitted([*texts(), *(f"film x{i}" for i in range(200))])
    (number,) = numbers(kind, ["ZYQWX"])
    assert kind.words[number - 1] == f"Bucket {zlib.crc32(b'zyqwx') % kind.buckets}"
    guesses = numbers(kind, [f"4929{i:012}" for i in range(20_000)])
    assert guesses.count(number) > 5
    assert sum(map(bool, guesses)) > 0.1 * len(guesses)


def test_words_that_only_two_examples_have_are_still_learned(tmp_path):
    choose = random.Random(0)
    keys = {f"aaa{''.join(choose.choices('bcdfg', k=6))}aaa": "ab"[i % 2] for i in range(60)}

    def table(name, *starts):
        rows = [(f"{start} {key}", label) for start in starts for key, label in keys.items()]
        return write_table(tmp_path / name, [("text", "label"), *rows])

    data, valid = table("a.csv", "the", "the very"), table("b.csv", "very")
    run = netloupe.train("classify", data, valid=valid, out=tmp_path / "run", epochs=15, quiet=True)
    assert set(keys).isdisjoint(run.job.kind.words)
    assert run.scores["accuracy"] > 0.85
