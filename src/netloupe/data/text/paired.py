"""Sources with a text each to answer them: two aligned files, a table, or bAbI's stories."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from netloupe.data.audio import modality as audio
from netloupe.data.examples import Example
from netloupe.data.files import every_line, halves, read_lines
from netloupe.data.folders import suffix
from netloupe.data.image import readers as pictures
from netloupe.data.table import readers as tables
from netloupe.data.table.readers import Listed, Table, read_table
from netloupe.data.video import readers as clips
from netloupe.errors import UserError, listing, log

LONGEST = 100_000  # characters in a source or a target
SOURCES = "source", "src", "input", "context", "passage", "story", "image", "path", "file"
TARGETS = "target", "tgt", "trg", "output", "translation", "answer", "caption", "summary"
QUESTIONS = "question", "query"
_LANGUAGES = "english", "german", "french", "spanish", "chinese", "japanese"
TRANSCRIPTS = "text", "transcript", "transcription", "sentence", "label"
SPEAKERS = "speaker", "speaker_id", "client_id", "writer"
_MEDIA = audio.SUFFIXES | clips.SUFFIXES | pictures.SUFFIXES
_STORY_LINE = re.compile(r"(\d{1,9}) ([^\t]*)(?:\t([^\t]*)(?:\t[\d ]*)?)?")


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
    sides = every_line(source), every_line(target)
    filled = [
        side[: max((n for n, x in enumerate(side, 1) if x.strip()), default=0)] for side in sides
    ]
    count, slip = max(map(len, filled)), _slip(*filled)
    if slip or min(map(len, sides)) < count:  # empty last lines may be meant, or may hide a slip
        raise UserError(
            f"{source} has {len(filled[0]):,} lines and {target} has {len(filled[1]):,}, so line "
            f"{min(map(len, filled)) + 1} of {source if len(filled[0]) == count else target} has "
            f"no partner.{slip} Each line must translate the line of the same number."
        )
    for number, (text, answer) in enumerate(zip(*sides, strict=False), start=1):
        if text.strip() or answer.strip():
            yield Example(text, answer, f"{source}, line {number}")


def _slip(*sides: list[str]) -> str:
    """Where the lengths of the lines agree best with the extra lines taken out."""
    import numpy as np

    short, long = (np.log1p([len(line) for line in side]) for side in sorted(sides, key=len))
    if len(short) in (0, len(long)):
        return ""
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
    data = tables.only_table(data, "Name a table, a bAbI file, or two aligned files as A,B.")
    if is_babi(data):
        return None
    if data.suffix.lower() not in {*tables.SUFFIXES, ".gz", ""}:
        raise UserError(f"{data} is not a table. Name two aligned files as {data},OTHER.")
    return read_table(
        data, [*filter(None, columns), *SOURCES, *TARGETS, *QUESTIONS, *_LANGUAGES, "transcript"]
    )


def _named(table: Table, names: Sequence[str], taken: Sequence[int] = ()) -> list[int]:
    """Such as `Answers`, `source_text` and `answers.text`."""
    found = (re.sub(r"s?([\W_]text)?$", "", table.name(i).casefold()) for i in range(table.width))
    return [i for i, name in enumerate(found) if name in names and i not in taken]


def _paths(table: Table, free: list[int]) -> list[int]:
    return [i for i in free if suffix(max(table.column(i)[:20], key=len)) in _MEDIA]


def _inferred_inputs(table: Table, free: list[int]) -> list[int]:
    """By their names, unless a longer text beside them leaves a doubt. A question has a passage."""
    sizes = {i: sum(map(len, table.column(i))) for i in free}
    if paths := _paths(table, free):
        return paths
    sources, asks = ([i for i in _named(table, n) if i in free] for n in (SOURCES, QUESTIONS))
    longer = [i for i in free if sizes[i] > max((sizes[j] for j in sources + asks), default=0)]
    if asks and not sources and len(longer) == 1:
        return longer + asks
    return [] if longer or len(sources) > 1 else sources + asks


def _columns(table: Table, input: str | None, target: str | None, *asks: str | None) -> list[int]:
    """Those of the source, the target and any question. Without names, they run left to right."""
    if table.width < 2:
        raise UserError(
            f"{table.path} has only one column. Give a table of sources and targets, or two "
            "aligned files as A,B."
        )
    inputs = [table.find(name) for name in (input, *asks) if name is not None]
    answers = _named(table, TARGETS, inputs) if target is None else [table.find(target)]
    free = [i for i in range(table.width) if i not in inputs + answers]
    free = [i for i in free if table.width == 2 or not table.is_index(i)]
    if not inputs and not answers and len(free) == 2:
        inputs = (_paths(table, free) or _named(table, SOURCES + QUESTIONS) or free)[:1]
    inputs = inputs or (free if len(free) == 1 else _inferred_inputs(table, free))
    if not answers and inputs and suffix(table.rows[-1].cells[inputs[0]]) in _MEDIA:
        answers = _named(table, TRANSCRIPTS, inputs)
    answers = answers or [i for i in free if i not in inputs]
    if not inputs or len(inputs) > 1 + bool(asks or _named(table, QUESTIONS)) or len(answers) != 1:
        raise UserError(
            f"Which columns of {table.path} hold the sources and the targets? Call them source and "
            "target, or passage, question and answer, or train with --input and --target. "
            + table.choices()
        )
    if len({*inputs, *answers}) <= len(inputs):
        raise UserError(f"A column of {table.path} is named twice in --input and --target.")
    return [inputs[0], *answers, *inputs[1:]]


def settle_columns(data: Path, *columns: str | None) -> tuple[str | None, ...]:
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
    if any(isinstance(cell, Listed) and len(set(cell.items)) > 1 for cell in table.column(target)):
        log.warning(f"Where {table.path} lists several targets, only the first is used.")
    for row in table.rows:
        text, answer = row.cells[source], row.cells[target]
        answer = next(iter(answer.items), "") if isinstance(answer, Listed) else answer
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


def read_transcripts(data: Path, *columns: str | None) -> list[Example]:
    """Each one's group is its speaker: by a column so named, or else by its folder."""
    if (table := table_in(data, *columns)) is None:
        raise UserError(f"{data} is not a table. Give one of sound files and their texts.")
    examples = read_captions(data, *columns)
    named = [i for i in range(table.width) if table.name(i).casefold() in SPEAKERS]
    groups = table.column(named[0]) if named else [str(Path(e.input).parent) for e in examples]
    return [example._replace(group=g) for example, g in zip(examples, groups, strict=True)]


def find_sources(data: Path, asked: bool, *columns: str | None) -> list[Any]:
    """To translate: a table's sources, the questions of stories, or each line of a text file."""
    data, (input, _, *asks) = halves(data)[0], columns
    if data.is_file() and is_babi(data):
        return [example.input for example in _stories(data)]
    if data.is_file() and data.suffix.lower() not in tables.SUFFIXES - {".txt"}:
        lines = every_line(data)
        if input is None or asks or not all("\t" in line for line in lines if line):
            return lines
    table = table_in(data, *columns)
    assert table is not None
    if table.width == 1:
        return table.column(0)
    found = [table.find(name) for name in map(table.inherited, (input, *asks)) if name]
    if not found:
        free = [i for i in range(table.width) if i not in _named(table, TARGETS)]
        free = [i for i in free if not table.is_index(i)]
        found = free if len(free) == 1 + asked else _inferred_inputs(table, free)
        found = found or _columns(table, None, None)[:1]
        found.sort(key=lambda i: i in _named(table, QUESTIONS))
    if len(found) != 1 + asked:
        wanted = "columns called passage and question" if asked else "a column called source"
        raise UserError(f"This run needs {wanted} in {table.path}. {table.choices()}")
    cells = list(map(table.column, found))
    return list(zip(*cells, strict=True)) if asked else cells[0]
