"""What the readers of all tasks share: opening a table, and making examples of its rows."""

import os
import re
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from netloupe.data import file_types
from netloupe.data.examples import Example
from netloupe.data.files import entries, files_below, is_later_shard, read_lines, walk
from netloupe.data.request import Frame, Reading, Request, Roles, Source
from netloupe.data.splits import components, same_values
from netloupe.data.table import names
from netloupe.data.table import readers as tables
from netloupe.data.table.paths import DEEPEST
from netloupe.data.table.roles import Resolver, split_in
from netloupe.data.table.table import Column, Table
from netloupe.data.text.readers import read_contents
from netloupe.errors import UserError, listing, log

NOUNS = {
    "image": "images", "audio": "sounds", "video": "clips", "strokes": "pen strokes",
    "text": "text files", "sensors": "series",
}  # fmt: skip
NOTICES = "readme", "license", "licence", "citation", "dataset_info", "sample_submission"
Groups = tuple[str, Sequence[Hashable]]  # a noun for what stays together, and each example's group


def tables_in(folder: Path, suffixes: Collection[str] = tables.SUFFIXES) -> list[Path]:
    paths = (Path(e.path) for e in entries(folder) if not (e.is_dir() or is_later_shard(e.name)))
    return [p for p in paths if tables.format_of(p) in suffixes and p.stem.lower() not in NOTICES]


def only_table(data: Source, cure: str) -> Source:
    """Return a file itself, or the one table in a folder."""
    if isinstance(data, Frame) or not data.is_dir():
        return data
    if len(paths := tables_in(data)) != 1:
        listed = listing([path.name for path in paths])
        raise UserError(f"{data} has {f'the tables {listed}' if paths else 'no table'}. {cure}")
    return paths[0]


def lines_of(data: Source, request: Request) -> list[str] | None:
    """Return the lines of a text file that may not be a table, or None for any other source."""
    if isinstance(data, Frame) or tables.format_of(data) in tables.SUFFIXES - {".txt"}:
        return None
    return read_lines(data, request.format.encoding)


def without_columns(read: Callable[[Resolver], Reading], table: Table, request: Request) -> Reading:
    """Read a table that was made from a format without columns, and report no columns."""
    reading = read(Resolver(table, replace(request, trained=Roles())))
    return replace(reading, roles=Roles(), columns=())


def modality_in(data: Path, among: Collection[str]) -> str | None:
    """Return the modality of a file, or that of the first files in each entry of a folder."""
    paths: list[str] = []
    for entry in entries(data)[:2000] if data.is_dir() else ():
        paths += islice(walk(entry.path), 50) if entry.is_dir() else [entry.path]
    return file_types.modality_of(paths or [str(data)], among)


def unlabelled(data: Source, request: Request) -> Reading | None:
    """Read inputs to predict for that are not in a table: files, or the lines of a text file."""
    modality = request.modality or "text"
    if isinstance(data, Frame):
        return None
    if data.is_dir():
        paths = files_below(data, file_types.SUFFIXES[modality], NOUNS[modality])
        if modality != "text":
            return Reading(modality, [Example(path, None, path) for path in paths])
        texts = [Example(read_contents(p, request.format.encoding), None, p) for p in paths]
        return Reading(modality, texts, ids=[{"file": path} for path in paths])
    if modality != "text":
        is_table = tables.format_of(data) in tables.SUFFIXES
        return None if is_table else Reading(modality, [Example(str(data), None, str(data))])
    if (lines := lines_of(data, request)) is None or _is_table(data, lines, request):
        return None
    return from_lines(data, lines, request)


def from_lines(data: Path, lines: list[str], request: Request) -> Reading:
    """Take each line as a text. Empty last lines count only where lines must match another file."""
    while lines and not lines[-1].strip() and request.task != "translate":
        lines = lines[:-1]
    return Reading("text", [Example(x, None, f"{data}, line {n}") for n, x in enumerate(lines, 1)])


def _is_table(path: Path, lines: list[str], request: Request) -> bool:
    """Whether a text file has the columns that training had, and is not a text on each line."""
    filled, trained = [line for line in lines if line.strip()], request.trained
    if not filled or request.roles.input or request.format.header:
        return bool(filled)
    if all("\t" in line for line in filled):
        return request.task in ("classify", "regress") or bool(trained.input)
    if listed := tables.labelled_lines(path, lines):
        return listed.has_header or (trained.input, trained.target) == (("2",), ("1",))
    cells = {cell.strip('" ') for cell in re.split("[,;]", filled[0])}
    is_prose = any(" " in cell and cell not in request.column_names for cell in cells)
    return not is_prose and any(name in cells and not name.isdecimal() for name in trained.input)


def resolve_files(resolver: Resolver, among: Collection[str]) -> tuple[str, list[str]] | None:
    """Make the column that names files the input. Return their modality and paths, if there is one.

    Where the table has texts to offer too, names without an extension are looked for only in the
    nearest folders, and only among images, sounds and clips.
    """
    request, chosen = resolver.request, resolver.columns.get("input")
    is_sure = chosen or request.modality or not resolver.of_type("text")
    searched = [name for name in among if is_sure or name in file_types.RECORDED]
    suffixes = {ending for name in searched for ending in file_types.SUFFIXES[name]}
    located: dict[Column, list[str]] = {}
    for column in chosen or resolver.free:
        is_chosen_number = chosen and column.type == "number"
        is_name = column.type == "id" or column.is_called(names.FILES) or is_chosen_number
        is_short = column.type == "text" and column.letters < 40
        depth = DEEPEST if column.type == "path" or (is_name and is_sure) else 2
        is_tried = column.type == "path" or ((is_name or is_short) and request.modality != "text")
        if is_tried and not column.is_index and (paths := resolver.files(column, suffixes, depth)):
            located[column] = paths
    located = {c: paths for c, paths in located.items() if c.type == "path"} or located
    samples = {column: filter(None, paths[:2000]) for column, paths in located.items()}
    modalities = {c: file_types.modality_of(sample, among) for c, sample in samples.items()}
    recorded = [column for column in located if modalities[column] in file_types.RECORDED]
    if not located:
        return None
    column = resolver.pick("input", "files", recorded or list(located), names.FILES)
    if (modality := modalities[column]) is None:
        readable = ", ".join(NOUNS[name] for name in among)
        raise UserError(
            f"{resolver.table.source} lists files such as {os.path.basename(column.sample[0])}, "
            f"which {request.task} cannot read. It takes {readable}."
        )
    return modality, located[column]


def texts_of(resolver: Resolver, column: Column) -> Sequence[Any]:
    """Return a column's texts. For a column of paths, those are the contents of its text files."""
    if column.type != "path":
        return column.cells
    paths = resolver.files(column, file_types.TEXT_FILES)
    if paths is None or file_types.modality_of(paths, ["text"]) is None:
        raise UserError(
            f"Column {column.name!r} of {resolver.table.source} holds paths such as "
            f"{column.sample[0]!r}, and no such text files were found. Name the texts with "
            "--target."
        )
    texts = [read_contents(path, resolver.request.format.encoding) for path in paths]
    if problems := [text for text in texts if isinstance(text, UserError)]:
        raise UserError(listing(problems, 3, " "))
    return texts


def examples_of(
    resolver: Resolver,
    modality: str,
    inputs: Sequence[Any],
    targets: Sequence[Any] | None = None,
    groups: Groups | None = None,
    rows: Sequence[int] | None = None,
) -> Reading:
    """Make an example of each row, or of each of `rows`. A column of groups overrides `groups`."""
    table, request = resolver.table, resolver.request
    rows = range(len(table)) if rows is None else rows
    noun, members = groups or ("", [None] * len(rows))
    columns = resolver.resolve_groups() if request.is_training else resolver.columns.get("group")
    if columns:
        cells = [[column.cells[row] or None for row in rows] for column in columns]
        # With several columns, rows that share a value in any one of them stay together.
        firsts = components(len(rows), (pair for values in cells for pair in same_values(values)))
        noun = " and ".join(column.name for column in columns)
        members = cells[0] if len(cells) == 1 else [tuple(c[i] for c in cells) for i in firsts]
    answers = [None] * len(rows) if targets is None else targets
    examples = list(map(Example, inputs, answers, map(table.where, rows), members))
    named = [] if request.labelled else resolver.ids()
    ids = [{c.title or f"column {c.name}": c.cells[row] for c in named} for row in rows if named]
    valid: list[int] = []
    if request.labelled and (marks := resolver.columns["split"]):
        splits = [split_in(marks[0].cells[row]) for row in rows]
        kept, valid = _select_split(resolver, splits)
        examples = [examples[i] for i in kept]
    roles, summary = resolver.roles(), resolver.summary()
    return Reading(modality, examples, roles, summary, noun, resolver.format, valid, ids)


def _select_split(resolver: Resolver, splits: list[str | None]) -> tuple[list[int], list[int]]:
    """Return a table's test rows, or else its other rows, and which of them are for validation."""
    wants_test = resolver.request.split == "test"
    kept = [i for i, split in enumerate(splits) if (split == "test") == wants_test]
    kept = kept or list(range(len(splits)))
    if len(kept) < len(splits):
        which, count = "Only" if wants_test else "All but", splits.count("test")
        log.warning(f"{which} the {count:,} test rows of {resolver.table.source} are read.")
    valid = [place for place, i in enumerate(kept) if splits[i] == "valid"]
    return kept, valid if len(valid) < len(kept) else []


def warn_of_empty(table: Table, texts: Sequence[Any], what: str) -> None:
    if empty := [i for i, text in enumerate(texts) if isinstance(text, str) and not text.strip()]:
        log.warning(f"Kept, though {what} empty, in {table.source}: {table.places(empty)}")
