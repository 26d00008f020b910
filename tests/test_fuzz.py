"""Seeded mutations of small valid inputs. Each must be read or refused, and never crash."""

import contextlib
import copy
import gzip
import json
import os
import random
import re

import numpy as np
import pytest
import torch
from readings import reading

import netloupe
from netloupe import UserError
from netloupe.data import files
from netloupe.data.go import games
from netloupe.data.go.positions import Positions
from netloupe.data.ink import readers as ink
from netloupe.data.ink.modality import Strokes
from netloupe.gtp import Engine
from netloupe.nn import Cell, Recurrent, cells
from netloupe.nn.backends.dispatch import plain_loop
from netloupe.tasks.spans import scheme_of, to_spans

ROUNDS = int(os.environ.get("NETLOUPE_FUZZ", 400))
ODD = [
    "",
    " ",
    "\t",
    "\n",
    "\n\n",
    "\r",
    "\0",
    '"',
    "#",
    "-",
    ",",
    ":",
    ";",
    "\\",
    "é",
    "²",
    "0",
    "-1",
]
ODD += [
    "1e999",
    "nan",
    "9" * 5000,
    "B-",
    "I-x",
    ".PEN_DOWN\n",
    ".COORD X\n",
    "[",
    "]",
    "(",
    ")",
    "<",
]


def mutated(text, chance):
    pieces = re.findall(r"\w+|\W", text)
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(pieces) + 1)
        stop = start + chance.choice([0, 1, 1, 2, 9, 500])
        pieces[start:stop] = chance.choices(ODD + pieces, k=chance.choice([0, 1, 1, 3]))
    return "".join(pieces)


def read_tags(path):
    examples = reading("tag", path).examples
    scheme = scheme_of({tag for example in examples for tag in example.target})
    for sentence, tags, *_ in examples:
        words = getattr(sentence, "words", sentence)
        assert (
            len(words) == len(tags) >= sum(end - start for start, end, _ in to_spans(tags, scheme))
        )


def read_strokes(path):
    for example in ink.read_words(path):
        assert torch.from_numpy(Strokes().decode(example.input).frames).isfinite().all()


def read_stories(path):
    assert all(isinstance(example.target, str) for example in reading("translate", path).examples)


def read_labels(path):
    assert all(example.target for example in reading("classify", path).examples)


def read_games(path):
    found = games.read_games(path)
    for position, *_ in Positions.infer([game for game, *_ in found], {}).cut_records(found):
        assert isinstance(position, UserError) or (position.planes()[..., :3].sum(2) == 1).all()


def read_series(path):
    for record, *_ in reading("forecast", path).examples:
        assert isinstance(record, UserError) or np.isfinite(record.filled).all()


DAYS = "".join(f"{d}/01/2024,10:00,{s},{d}.5\n" for d in (11, 12, 13) for s in "ab")
SEEDS = {
    "days.csv": (read_series, "Sales\nDate,Time,shop,y\n" + DAYS),
    "parts.csv": (
        read_series,
        "year,month,day,hour,y\n" + "".join(f"2024,Jan,1,{h},{h}.5\n" for h in range(6)),
    ),
    "wide.csv": (read_series, "name,2020,2021,2022,2023\nAa,1,2,3,4\nBb,2,,4,<5\n"),
    "a.ts": (read_labels, "@classLabel true a b\n@data\n1,2,3:4,5,6:a\n3,?,1:1,1,2:b\n"),
    "spans.jsonl": (
        read_tags,
        '{"text": "go to Oslo", "label": [[6, 10, "X"]]}\n{"text": "no", "label": []}\n',
    ),
    "tags.json": (read_tags, '{"data": [{"tokens": ["a", "b", "c"], "ner_tags": [0, 1, 0]}]}'),
    "a.conll": (
        read_tags,
        "-DOCSTART- X O\n\n# id = 1\nNew N B-x\nYork N I-x\n\ngo V O\nOslo N B-x\n",
    ),
    "a.dat": (
        read_strokes,
        '.COORD X Y\n.HIERARCHY WORD CHAR\n.SEGMENT WORD 0-1:1 OK "ab"\n.PEN_DOWN\n1 2\n3 9\n'
        '.PEN_UP\n.PEN_DOWN\n4 4\n8 1\n.SEGMENT WORD 1 ? "b"\n',
    ),
    "a.inkml": (
        read_strokes,
        "<ink><annotation type='truth'>a</annotation><trace id='1'>1 2, '3 '4, 5 1</trace></ink>",
    ),
    "a.txt": (
        read_stories,
        "1 Ann left.\n2 Who left?\tAnn\t1\n1 Bo ran.\n2 Bo sat.\n3 Who?\tBo\t2\n",
    ),
    "a.csv": (read_labels, 'text,label\n"good, very",pos\nbad one,neg\nfine,pos\nawful,neg\n'),
    "a.sgf": (read_games, "(;GM[1]SZ[9]AB[aa:bb]PL[W];W[cc];B[](;W[ca];B[dd])(;W[ee]))"),
}


@pytest.mark.parametrize("name", SEEDS)
def test_a_file_is_read_or_refused(name, tmp_path):
    (read, text), chance, accepted = SEEDS[name], random.Random(0), 0
    for _ in range(ROUNDS):
        (tmp_path / name).write_bytes(mutated(text, chance).encode())
        with contextlib.suppress(UserError):
            read(tmp_path / name)
            accepted += 1
    assert 0.03 * ROUNDS < accepted < ROUNDS


def test_a_stored_cell_runs_or_is_refused():
    chance, accepted = random.Random(0), 0
    values = [None, -1, 0, 1, 3, 10**9, 0.5, float("inf"), True, "", "h", "add", "linear", "input"]
    values += ["state", "reset", "weight", "constant", "hidden", [], [0], [0, 1], [-1], {}, [[]]]
    for _ in range(3 * ROUNDS):
        inside = tree = json.loads(
            json.dumps(chance.choice(list(cells.BY_NAME.values())).to_tree())
        )
        while True:
            key = chance.choice(list(inside) if isinstance(inside, dict) else range(len(inside)))
            key = "operations" if inside is tree and chance.random() < 0.6 else key
            if not (inside[key] and isinstance(inside[key], dict | list)) or chance.random() < 0.1:
                break
            inside = inside[key]
        inside[key] = copy.deepcopy(chance.choice(values))
        with contextlib.suppress(UserError), plain_loop():
            assert Recurrent(Cell.from_tree(tree), 3, 3)(torch.ones(2, 1, 3))[0].shape[:2] == (2, 1)
            accepted += 1
    assert 0.2 * ROUNDS < accepted < 2 * ROUNDS


def test_every_gtp_command_gets_one_well_formed_reply(go_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    chance, engine = random.Random(0), Engine(go_run)
    lines = [f"3 {name} 9" for name in engine.commands if name != "quit"]
    lines += ["play b e5", "play W pass", "genmove w", "set_free_handicap a1 b2", "time_left b 3 0"]
    for _ in range(5 * ROUNDS):
        line = chance.choice(lines)
        replies = list(engine.replies([mutated(line, chance) if chance.random() < 0.7 else line]))
        assert len(replies) < 2
        assert all(re.fullmatch(r"[=?]\d* [^\n]*(\n[^\n]+)*\n\n", reply) for reply in replies)
    assert Positions(9).decode(games.to_moves(engine._game(), len(engine.events))).planes().any()


def test_input_past_a_limit_is_refused(tmp_path, monkeypatch, tag_run):
    deep = tmp_path.joinpath("folders", *"a" * 70)
    deep.mkdir(parents=True)
    for levels in (70, 100_000):
        nested = "[" * levels + "]" * levels
        (tmp_path / f"{levels}.jsonl").write_text(f'{{"text": {nested}, "label": "a"}}')
    for name in ("folders", "70.jsonl", "100000.jsonl"):
        with pytest.raises(UserError, match="more than 64 levels deep"):
            netloupe.train("classify", tmp_path / name, out=tmp_path / "run")
    with pytest.raises(UserError, match="limit is 100,000"):
        tag_run.predict(["a " * 100_001])
    with pytest.raises(UserError, match="more than 5,000 moves"):
        Positions(9).decode("pass " * 6000)
    monkeypatch.setattr(files, "LARGEST_TEXT", 1000)
    for name, content in (("a.txt", b"a" * 1001), ("a.txt.gz", gzip.compress(b"a" * 1001))):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(UserError, match="holds more than"):
            files.read_text(tmp_path / name)
