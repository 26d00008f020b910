"""Sources with a text each to answer them: two aligned files, a table, or bAbI's stories."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from netloupe.data import tables
from netloupe.data.examples import Example
from netloupe.data.files import entries, halves, read_lines
from netloupe.data.folders import suffix
from netloupe.data.tables import Table, read_table
from netloupe.errors import UserError, listing, log

LONGEST = 100_000  # characters in a source or a target
Columns = tuple[str | None, ...]  # of the source, the target, and any question
SOURCES = "source", "src", "input", "context", "passage", "story", "image", "path", "file"
TARGETS = "target", "tgt", "trg", "output", "translation", "answer", "caption", "summary"
QUESTIONS = "question", "query"
_STORY_LINE = re.compile(r"(\d+) ([^\t]*)(?:\t([^\t]*)(?:\t[\d ]*)?)?")


def is_babi(path: Path) -> bool:
    """Numbered lines from 1, with the answer after a tab on those that ask."""
    if path.suffix.lower() not in (".txt", ".gz", ""):
        return False
    found = [_STORY_LINE.fullmatch(line) for line in read_lines(path)[:400] if line.strip()]
    starts = [line and (line[1], line[3]) for line in found[:1]] == [("1", None)]
    return starts and 10 * sum(map(bool, found)) > 9 * len(found) and any(m and m[3] for m in found)


def _stories(path: Path) -> Iterator[Example]:
    """The numbers of the supporting facts are never read."""
    facts: list[str] = []
    story = last = 0
    for number, line in enumerate(read_lines(path), start=1):
        if not line.strip():
            continue
        if not (found := _STORY_LINE.fullmatch(line)) or int(found[1]) not in (1, last + 1):
            raise UserError(
                f"{path}, line {number} should start with 1 or {last + 1}, a space and a sentence, "
                "with any answer after a tab."
            )
        if (last := int(found[1])) == 1:
            facts, story = [], story + 1
        if found[3] is None:
            facts.append(found[2].strip())
        else:
            asked = " ".join(facts), found[2].strip()
            yield Example(asked, found[3].strip(), f"{path}, line {number}", story)


def _aligned(source: Path, target: Path) -> Iterator[Example]:
    sides = read_lines(source), read_lines(target)
    if len(sides[0]) != len(sides[1]):
        longer = source if len(sides[0]) > len(sides[1]) else target
        raise UserError(
            f"{source} has {len(sides[0]):,} lines and {target} has {len(sides[1]):,}, so line "
            f"{min(map(len, sides)) + 1} of {longer} has no partner.{_slip(*sides)} "
            "Each line must translate the line of the same number."
        )
    for number, (text, answer) in enumerate(zip(*sides, strict=True), start=1):
        if text.strip() or answer.strip():
            yield Example(text, answer, f"{source}, line {number}")


def _slip(*sides: list[str]) -> str:
    """Where the lengths of the lines agree best with the extra lines taken out."""
    import numpy as np

    short, long = (np.log1p([len(line) for line in side]) for side in sorted(sides, key=len))
    short += long.mean() - short.mean()
    gains = (short - long[-len(short) :]) ** 2 - (short - long[: len(short)]) ** 2
    totals = np.concatenate([[0], gains.cumsum()])
    line = int(totals.argmax())
    is_clear = totals[line] - totals[-1] > 5 * np.abs(gains).mean()
    return f" By their lengths, the lines part near line {line + 1}." if is_clear else ""


def table_in(data: Path, *columns: str | None) -> Table | None:
    """None for aligned files and stories."""
    if len(halves(data)) > 1:
        return None
    if data.is_dir():
        found = [Path(e.path) for e in entries(data) if suffix(e.name) in tables.SUFFIXES]
        if len(found) != 1:
            raise UserError(
                f"{data} is a folder. Name a table, a bAbI file, or two aligned files as A,B."
            )
        data = found[0]
    if is_babi(data):
        return None
    return read_table(data, [*filter(None, columns), *SOURCES, *TARGETS, *QUESTIONS])


def _columns(table: Table, input: str | None, target: str | None, *asks: str | None) -> list[int]:
    """Those of the source, the target and any question. Without names, they run left to right."""
    if table.width < 2:
        raise UserError(
            f"{table.path} has only one column. Give a table of sources and targets, or two "
            "aligned files as A,B."
        )
    inputs = [table.find(name) for name in (input, *asks) if name is not None]
    answers = [] if target is None else [table.find(target)]
    free = [i for i in range(table.width) if i not in inputs + answers and not table.is_index(i)]

    def named(names: Sequence[str]) -> list[int]:
        return [i for i in free if table.name(i).casefold().removesuffix("s") in names]

    answers = answers or named(TARGETS)
    inputs = inputs or named(SOURCES) + named(QUESTIONS)
    rest = [i for i in free if i not in inputs + answers]
    if len(rest) == (not inputs) + (not answers):
        inputs, answers = inputs or rest[:1], answers or rest[-1:]
    is_doubtful = input is None and len(inputs) == 2 and len(named(QUESTIONS)) != 1
    if len(inputs) not in (1, 2) or is_doubtful or len(answers) != 1:
        raise UserError(
            f"Which columns of {table.path} hold the sources and the targets? Name them with "
            f"--input and --target, and a question's with a second --input. {table.choices()}"
        )
    if len({*inputs, *answers}) <= len(inputs):
        raise UserError(f"A column of {table.path} is named twice in --input and --target.")
    return [inputs[0], *answers, *inputs[1:]]


def settle_columns(data: Path, *columns: str | None) -> Columns:
    """Of two inputs, the question is the one so named, or else the shorter."""
    if (table := table_in(data, *columns)) is None:
        if any(columns):
            raise UserError(f"{data} has no columns: leave out --input and --target.")
        return None, None
    source, target, *asks = _columns(table, *columns)

    def is_question(column: int) -> tuple[bool, float]:
        length = statistics.fmean(map(len, table.column(column)))
        return table.name(column).casefold() in QUESTIONS, -length

    source, *asks = sorted([source, *asks], key=is_question)
    return tuple(table.name(column) for column in (source, target, *asks))


def input_cells(data: Path, *columns: str | None) -> list[str]:
    table = table_in(data, *columns)
    return [] if table is None else table.column(_columns(table, *columns)[0])


def _rows(table: Table, *columns: str | None) -> Iterator[Example]:
    source, target, *asks = _columns(table, *columns)
    for row in table.rows:
        text, answer = row.cells[source], row.cells[target]
        if asks:
            yield Example((text, row.cells[asks[0]]), answer, table.where(row), text or None)
        else:
            yield Example(text, answer, table.where(row))


def read_paired(data: Path, *columns: str | None) -> list[Example]:
    if (table := table_in(data, *columns)) is not None:
        examples = list(_rows(table, *columns))
    else:
        files = halves(data)
        examples = list(_aligned(*files) if len(files) > 1 else _stories(data))
    if not examples:
        raise UserError(f"{data} holds no text.")
    for _, target, source, _ in examples:
        if len(target) > LONGEST:
            raise UserError(
                f"{source}: the target has {len(target):,} characters, and the limit is "
                f"{LONGEST:,}. Split it."
            )
    if empty := [e.source for e in examples if not (e.target.strip() and "".join(e.input).strip())]:
        log.warning(f"Kept, though one side is empty: {listing(empty, 3, '; ')}")
    return examples


def read_captions(data: Path, *columns: str | None) -> list[Example]:
    """The sources are files, named relative to the table."""
    return [e._replace(input=tables.locate(data, e.input)) for e in read_paired(data, *columns)]


def find_sources(data: Path, *columns: str | None) -> list[Any]:
    """To translate: a table's sources, the questions of stories, or each line of a text file."""
    data, (input, _, *asks) = halves(data)[0], columns
    if data.is_file() and is_babi(data):
        return [example.input for example in _stories(data)]
    if data.is_file() and data.suffix.lower() not in tables.SUFFIXES - {".txt"}:
        lines = read_lines(data)
        if input is None or asks or not all("\t" in line for line in lines if line):
            return [] if lines == [""] else lines
    table = table_in(data, *columns)
    assert table is not None
    if table.width == 1:
        return table.column(0)
    if input is None:
        return [example.input for example in _rows(table, *columns)]
    cells = [table.column(table.find(name)) for name in (input, *asks) if name]
    return list(zip(*cells, strict=True)) if asks else cells[0]
