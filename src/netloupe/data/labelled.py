"""Texts or files with one label each: a table, or class folders."""

from __future__ import annotations

import os
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from netloupe.data.examples import Example
from netloupe.data.files import entries, read_lines, walk
from netloupe.data.folders import read_class_folders, suffix
from netloupe.data.table import readers as tables
from netloupe.data.table.readers import Table, is_category, read_table
from netloupe.errors import UserError, listing, log

FILES = {".txt", ".md", ".text"}
INPUTS = "text", "sentence", "review", "message", "comment", "tweet", "content", "utterance"
TARGETS = "label", "target", "class", "category", "sentiment", "intent"


def _table(data: Path, *columns: str | None) -> Table | None:
    """None for class folders."""
    if data.is_dir():
        inside, found = entries(data), tables.tables_in(data, tables.SUFFIXES - FILES)
        if not found or sum(e.is_dir() and e.name != "runs" for e in inside) > 1:
            return None
        if len(found) > 1:
            raise UserError(f"{data} has the tables {listing(found)}. Name the one to use.")
        data = found[0]
    return text_table(data, *columns)


def text_table(path: Path, *columns: str | None) -> Table:
    return read_table(path, [*filter(None, columns), *INPUTS, *TARGETS])


def infer_column(table: Table, flag: str, usual: tuple[str, ...], likely: list[int]) -> int:
    names = [table.name(i).casefold() for i in range(table.width)]
    named = [i for i, name in enumerate(names) if name in usual]
    hinted = [i for i in likely if set(re.findall(r"[^\W_]+", names[i])) & set(usual)]
    for candidates in (named, likely, hinted):
        if len(candidates) == 1:
            return candidates[0]
    what = "texts" if flag == "--input" else "answers"
    raise UserError(
        f"Which column of {table.path} holds the {what}? Name it with {flag}. {table.choices()}"
    )


def input_column(table: Table, wanted: str | None) -> int:
    if wanted is not None or table.width == 1:
        return table.find(wanted or "1")
    columns = list(map(table.column, range(table.width)))
    letters = [statistics.fmean(sum(map(str.isalpha, c)) for c in v[:1000]) for v in columns]
    long = [i for i, length in enumerate(letters) if length and 3 * length >= max(letters)]
    likely = long if len(long) == 1 else [i for i in long if not is_category(columns[i])]
    return infer_column(table, "--input", INPUTS, likely)


def _columns(table: Table, input: str | None, target: str | None) -> tuple[int, int]:
    if table.width < 2:
        raise UserError(
            f"{table.path} has only one column. Give a table of texts and labels, with commas, "
            "semicolons or tabs between them."
        )
    text = input_column(table, input)
    others = {i: table.column(i) for i in range(table.width) if i != text and any(table.column(i))}
    likely = [i for i, values in others.items() if is_category(values) or len(set(values)) < 10]
    label = (
        infer_column(table, "--target", TARGETS, likely) if target is None else table.find(target)
    )
    if label == text:
        raise UserError(f"The texts and the labels cannot both be column {table.name(text)!r}.")
    return text, label


def settle_columns(
    data: Path, input: str | None, target: str | None
) -> tuple[str | None, str | None]:
    """The columns as training finds them, so that a small test file is read the same way."""
    if (table := _table(data, input, target)) is None:
        if input or target:
            raise UserError("Class folders have no columns: leave out --input and --target.")
        return None, None
    text, label = _columns(table, input, target)
    return table.name(text), table.name(label)


def read_labelled(data: Path, input: str | None, target: str | None) -> list[Example]:
    if (table := _table(data, input, target)) is None:
        files = read_class_folders(data, FILES, "text files")
        return [example._replace(input=_contents(example.input)) for example in files]
    text, label = _columns(table, input, target)
    if missing := [row for row in table.rows if not row.cells[label]]:
        more = f", nor have {len(missing) - 1} more" * (len(missing) > 1)
        raise UserError(f"{table.where(missing[0])} has no label{more}. Label or remove it.")
    labels = _one_spelling([unicodedata.normalize("NFC", cell) for cell in table.column(label)])
    if empty := [table.where(row) for row in table.rows if not row.cells[text]]:
        log.warning(f"Kept, though their texts are empty: {listing(empty, 3, '; ')}")
    rows = zip(table.rows, labels, strict=True)
    return [Example(row.cells[text], name, table.where(row)) for row, name in rows]


def input_cells(data: Path, input: str | None, *others: str | None) -> list[str]:
    table = _table(data, input, *others)
    return [] if table is None else table.column(input_column(table, input))


def read_files(
    suffixes: Collection[str], noun: str, data: Path, input: str | None, target: str | None
) -> list[Example]:
    """Class folders, or a table of paths."""
    if _table(data, input, target) is None:
        return read_class_folders(data, suffixes, noun)
    found = read_labelled(data, input, target)
    return [example._replace(input=tables.locate(data, example.input)) for example in found]


def find_files(data: Path, suffixes: Collection[str], noun: str, input: str | None) -> list[str]:
    """To predict for: one file, those in a folder, or those that a table lists."""
    if data.is_file() and suffix(data.name) in tables.SUFFIXES:
        return [tables.locate(data, cell) for cell in find_texts(data, input)]
    paths = (
        [path for path in walk(data) if suffix(path) in suffixes] if data.is_dir() else [str(data)]
    )
    if not paths:
        raise UserError(f"{data} has no {noun} in or below it.")
    return paths


def _one_spelling(labels: list[str]) -> list[str]:
    """Labels that differ only in letter case are typed by hand, and mean the same."""
    usual: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        if (first := usual.setdefault(_plain(label), label)) != label:
            log.warning(f"The label {label!r} is read as {first!r}.")
    return [usual[_plain(label)] for label in labels]


def _plain(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()


def _contents(path: str) -> str:
    return "\n".join(read_lines(Path(path))) if os.path.getsize(path) else ""


def find_texts(data: Path, input: str | None) -> list[str]:
    """To predict for: each text file in a folder, a table's texts, or each line of a text file."""
    if data.is_dir():
        if not (paths := [path for path in walk(data) if suffix(path) in FILES]):
            raise UserError(f"{data} has no text files in or below it.")
        return list(map(_contents, paths))
    if data.suffix.lower() not in tables.SUFFIXES - FILES:
        lines = read_lines(data)
        if not tables.prefixed(lines) and not all("\t" in line for line in lines):
            return [] if lines == [""] else lines
    table = text_table(data, input)
    return table.column(0 if table.width == 1 else input_column(table, table.inherited(input)))
