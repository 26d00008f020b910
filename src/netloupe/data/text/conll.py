"""Reading tagged words as tables: CoNLL columns, and aligned `seq.in` and `seq.out` files."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from netloupe.data.files import read_lines
from netloupe.data.table import names
from netloupe.data.table.table import Table
from netloupe.errors import UserError

PREFIXED = re.compile(r"([BIESLU])[-_](.+)", re.IGNORECASE)
SUFFIXES = {".conll", ".conllu", ".conll2003", ".bio", ".iob", ".iob2"}
CONLLU = "ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC"
_COMMENT = re.compile(r"# ?\w[\w.]* ?=.|# new(doc|par)\b")
_CONLLU_LINE = re.compile(r"\d+([-.]\d+)?(\t[^\t]*){9}")
_WORD = re.compile(r"[^ \t]+")


class SentenceRows(NamedTuple):
    rows: range  # in the table
    document: int  # from 1, or 0 in a file that marks no documents


def are_columns(lines: list[str]) -> bool:
    """Return whether lines hold a word each with its tag, and are not sentences of plain text."""
    lines = [line.strip() for line in lines[:2000] if not _COMMENT.match(line)]
    rows = list(map(_splitter(lines), filter(None, lines)))
    widths = {len(row) for row in rows}
    is_regular = len(rows) > 9 and "" in lines and len(widths) == 1 and widths != {1}
    return is_regular or marks_spans([row[-1] if len(row) > 1 else "" for row in rows])


def marks_spans(column: Sequence[str]) -> bool:
    """Return whether most of a column is O, B-label, I-label and the like."""
    counts = Counter(column)
    tags = [cell for cell in counts if cell in ("O", "o", "B", "I") or PREFIXED.fullmatch(cell)]
    return 2 * sum(counts[tag] for tag in tags) > len(column)


def _splitter(lines: Sequence[str]) -> Callable[[str], list[str]]:
    """Return what splits a line into columns. A quote is a word in CoNLL, but not in a CSV file."""
    filled = [line for line in lines if line]

    def is_usual(marker: str) -> bool:
        return sum(marker in line for line in filled) > 0.9 * len(filled)

    if is_usual('"\t"'):
        return partial(_cells, "\t")
    for separator in () if is_usual("\t") else ";,":
        if is_usual(separator):
            return partial(_cells, separator)
    return lambda line: re.split(r" *\t[ \t]*", line) if "\t" in line else _split(line)


def _cells(separator: str, line: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator)) if cell.strip()]


def _split(line: str) -> list[str]:
    return _WORD.findall(line.strip())


def read_aligned_tags(words_path: Path, tags_path: Path, encoding: str | None) -> Table:
    sides = (read_lines(path, encoding) for path in (words_path, tags_path))
    rows = {}
    for number, pair in enumerate(zip_longest(*sides, fillvalue=""), start=1):
        words, tags = map(_split, pair)
        if len(words) != len(tags):
            raise UserError(
                f"{words_path}, line {number} has {len(words)} words, but {tags_path}, line "
                f"{number} has {len(tags)} tags. Give each word one tag."
            )
        if words:
            rows[number] = words, tags
    return Table.of(words_path, ("words", "tags"), zip(*rows.values(), strict=True), list(rows))


def read_columns(path: Path, lines: list[str]) -> tuple[Table, list[SentenceRows]] | None:
    """Return a table with a word on each row, and its sentences. None if there are no words."""
    lines = [line.strip(" ") for line in lines]
    words = [line for line in lines if line.strip() and line[0] != "#"]
    is_conllu = 2 * sum(map(bool, map(_CONLLU_LINE.fullmatch, words))) > len(words)
    split = partial(re.split, "\t") if is_conllu else _splitter(lines)
    grid = [split(line if is_conllu else line.strip()) if line.strip() else [] for line in lines]
    widths = Counter(len(row) for row in grid if row and (len(words) == 0 or row[0][:1] != "#"))
    width = max(widths, key=widths.__getitem__, default=0)
    titles: Sequence[str] | None = CONLLU if is_conllu else None
    rows, numbers, sentences = list[list[str]](), list[int](), list[SentenceRows]()
    document, is_open = 0, False
    for number, (line, row) in enumerate(zip(lines, grid, strict=True), start=1):
        if starts_document := line.startswith(("-DOCSTART-", "# newdoc")):
            document += 1
        is_remark = is_conllu or (not is_open and (len(row) != width or _COMMENT.match(line)))
        if not row or starts_document:
            is_open = False
        elif (line[0] == "#" and is_remark) or (is_conllu and re.match(r"\d+[-.]", line)):
            continue  # CoNLL-U's ranges (1-2) and empty nodes (1.1) are not words
        elif len(row) != width:
            raise UserError(
                f"{path}, line {number} has {len(row)} column{'' if len(row) == 1 else 's'}, but "
                f"most lines have {width}. Give each line a word and its tag, with a space or tab "
                "between."
            )
        elif not rows and not titles and is_header(row):
            titles = row
        else:
            start = sentences.pop().rows.start if is_open else len(rows)
            rows.append(row)
            numbers.append(number)
            sentences.append(SentenceRows(range(start, len(rows)), document))
            is_open = True
    if not rows:
        return None
    return Table.of(path, titles, zip(*rows, strict=True), numbers, is_plain=True), sentences


def is_header(cells: Sequence[str]) -> bool:
    has_words = any(names.is_one_of(cell, names.WORDS) for cell in cells)
    has_tags = (names.is_one_of(c, names.TAGS) or re.fullmatch(r"\w+_?tags?", c) for c in cells)
    return has_words and any(has_tags)


def check_tags(table: Table, sentences: list[list[tuple[int, str]]]) -> list[list[str]]:
    """Return the tags of (row, tag) pairs, with capital prefixes. Refuse a stray bare tag."""
    counts = Counter(tag for tags in sentences for _, tag in tags)
    spans = (tag for tag in counts if PREFIXED.fullmatch(tag) or tag in ("O", "o"))
    tidy = {tag: tag[0].upper() + tag[1:] for tag in spans}
    prefixed = sum(counts[tag] for tag in tidy if len(tag) > 1)
    if prefixed <= sum(count for tag, count in counts.items() if tag not in tidy):
        return [[tag for _, tag in tags] for tags in sentences]
    for row, tag in (pair for tags in sentences for pair in tags):
        if tag not in tidy:
            raise UserError(
                f"{table.where(row)}: the tag {tag!r} is neither O nor of the form B-label or "
                "I-label, as the others are. Correct or remove the line."
            )
    return [[tidy[tag] for _, tag in tags] for tags in sentences]
