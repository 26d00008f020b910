"""Reading long recordings: tables of measurements in time, with a target on each row."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from netloupe.data.examples import evenly
from netloupe.data.files import walk
from netloupe.data.readers import common
from netloupe.data.readers.targets import read_targets
from netloupe.data.request import Reading, Request, Source
from netloupe.data.series.readers import Record, refuse_empty
from netloupe.data.signals import Frames
from netloupe.data.table import names
from netloupe.data.table.numbers import Numbers, holds_numbers, read_numbers
from netloupe.data.table.readers import SUFFIXES as TABLES
from netloupe.data.table.readers import format_of, read_table
from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import Column, Table, quoted
from netloupe.data.table.times import resolve_times
from netloupe.errors import UserError, listing, log

LONG_PAUSE = 50  # usual steps of time. After a longer pause, a recording starts anew
FEWEST_ROWS = 5  # for each group, on average, or the column names no recordings
MOST_REPEATS = 0.1  # of a recording's rows, whose time another row may have
FILE = "table file"  # the column that is added when a folder's tables are joined
COPY = 0.9999  # the correlation from which an input is the target over again


@dataclass(frozen=True, eq=False)
class Recording:
    """Rows that follow each other in time. `frames` is (rows, columns), with its gaps filled."""

    key: tuple[tuple[str, str], ...]  # the columns that name it, each with its value
    names: list[str]
    frames: Frames = field(repr=False)
    times: Sequence[str] = field(default=(), repr=False)  # of each row, as the table has them
    number: int = 0  # grows from each of a table's recordings to the next

    @property
    def name(self) -> str:
        return _name(self.key)


def _name(key: Sequence[tuple[str, str]]) -> str:
    return ", ".join(map(" ".join, key))


@dataclass(frozen=True, slots=True, eq=False)
class RecordedRow:
    """One row of a recording. The prediction for it is made from the window that it ends."""

    recording: Recording
    index: int
    source: str

    @property
    def place(self) -> tuple[int, int]:
        """A key that sorts the rows of one group by their time."""
        return self.recording.number, self.index

    def __repr__(self) -> str:
        return self.source


def read(data: Source, request: Request) -> Reading:
    """Return an example for each row that has a target, in the order of the table."""
    table = _folder_as_table(data, request) if _is_folder(data) else read_table(data, request)
    return read_rows(table, request)


def read_rows(table: Table, request: Request) -> Reading:
    resolver = Resolver(table, request)
    files = [column for column in table.columns if column.title == FILE]
    resolver.columns["id"] = files  # so that it gets no other role
    order = _times(resolver)
    keys = [*_groups(resolver, order), *files]
    targets = read_targets(resolver) if request.labelled else [None] * len(table)
    columns, values = _measurements(resolver, targets)
    titles = [column.name for column in columns]
    stamps = [column.cells for column in resolver.columns["time"]]
    rows: dict[int, RecordedRow] = {}
    for cells, members in _members(table, keys).items():
        key = tuple(zip((column.name for column in keys), cells, strict=True))
        source = ", ".join(filter(None, [table.source, _name(key)]))
        record = refuse_empty(Record(source, titles, values[members]))
        for part in _in_order(table, members, order):
            frames = _filled(record, np.searchsorted(members, part))
            times = [" ".join(stamp[row] for stamp in stamps) for row in part] if stamps else ()
            recording = Recording(key, titles, frames, times, len(rows))
            rows |= {row: RecordedRow(recording, i, table.where(row)) for i, row in enumerate(part)}
    kept = [row for row, target in enumerate(targets) if target is not None or not request.labelled]
    if not kept:
        raise UserError(f"No row of {table.source} has a target.")
    # Only the first group keeps rows on one side. Others, such as a trial, recur within each.
    groups, resolver.columns["group"] = resolver.columns["group"], keys[:1]
    inputs, answers = [rows[row] for row in kept], [targets[row] for row in kept]
    reading = common.examples_of(resolver, "recording", inputs, answers, rows=kept)
    resolver.columns["group"] = groups
    named = [] if request.labelled else [*resolver.of_type("id"), *keys, *resolver.columns["time"]]
    ids = [{c.title or f"column {c.name}": c.cells[row] for c in named} for row in kept if named]
    roles = resolver.roles()
    return replace(reading, roles=roles, columns=resolver.summary(), ids=ids, inner=roles)


def _is_folder(data: Source) -> TypeGuard[Path]:
    return isinstance(data, Path) and data.is_dir()


def _folder_as_table(folder: Path, request: Request) -> Table:
    """Join the tables in and below a folder, and add a column that names each row's file."""
    paths = [path for path in map(Path, walk(folder)) if format_of(path) in TABLES]
    if not (paths := [path for path in paths if path.stem.lower() not in common.NOTICES]):
        raise UserError(f"{folder} has no table. --window takes tables with a row for each moment.")
    first, *_ = tables = [read_table(path, request) for path in paths]
    if len(tables) == 1:
        return first
    if others := [table.source for table in tables if len(table.columns) != len(first.columns)]:
        raise UserError(f"{listing(others)} must have the same columns as {first.source}.")
    values = [[v for table in tables for v in table[c.name].values] for c in first.columns]
    pairs = zip(paths, tables, strict=True)
    places = [(path.relative_to(folder).as_posix(), n) for path, t in pairs for n in t.lines]
    lines: list[Any] = [f"{line} of {file}" for file, line in places]
    titles = [*(column.title for column in first.columns), FILE]
    return Table.of(folder, titles, [*values, [file for file, _ in places]], lines, first.unit)


def _times(resolver: Resolver) -> Numbers | None:
    """Return a number for each row that grows with its time, if the table tells the time."""
    times = resolve_times(resolver)
    if times.order is None:
        return None
    is_lost = np.isnan(times.counts) if times.dates is None else times.dates.isna()
    if is_lost.any():
        where = resolver.table.where(int(is_lost.argmax()))
        raise UserError(f"{where} has no time that can be read. Correct it, or add --time none.")
    return np.asarray(times.order)


def _groups(resolver: Resolver, order: Numbers | None) -> list[Column]:
    """Find the columns that name the recordings, such as a person or a machine."""
    if "group" not in resolver.columns:
        most = len(resolver.table) / FEWEST_ROWS
        takes_turns = order is not None and len(np.unique(order)) <= len(order) / 2

        def is_key(column: Column) -> bool:
            is_named = column.is_named_id or column.is_called(names.SERIES | names.GROUPS)
            if not is_named or column.mentions(names.LABELS | names.ACTIVITIES):
                return False
            runs = 1 + sum(a != b for a, b in pairwise(column.cells))
            return 1 < column.distinct <= most and (runs <= most or takes_turns)

        named = filter(is_key, resolver.free) if resolver.request.is_training else ()
        resolver.columns["group"] = sorted(named, key=lambda c: not c.is_called(names.PEOPLE))
    return resolver.columns["group"]


def _members(table: Table, keys: Sequence[Column]) -> dict[tuple[str, ...], list[int]]:
    members = defaultdict(list)
    for row in range(len(table)):
        members[tuple(column.cells[row] for column in keys)].append(row)
    return members


def _in_order(table: Table, members: list[int], order: Numbers | None) -> list[list[int]]:
    """Put one group's rows in the order of time, and cut them at each long pause."""
    if order is None or len(members) < 2:
        return [members]
    rows = np.array(members)
    rows = rows[::-1] if np.sign(np.diff(order[rows])).sum() < 0 else rows  # newest first
    rows = rows[order[rows].argsort(kind="stable")]
    steps = np.diff(order[rows])
    # A coarse clock repeats itself on neighbouring rows. Several recordings do so further apart.
    apart = np.flatnonzero((steps == 0) & (np.abs(np.diff(np.searchsorted(members, rows))) > 1))
    if len(apart) > MOST_REPEATS * len(rows):
        raise UserError(
            f"{table.where(rows[apart[0] + 1])} repeats the time of an earlier row, as many do. "
            "Name the column that tells the recordings apart with --group, or add --time none."
        )
    usual = np.median(steps[steps > 0]) if steps.any() else 0
    return [
        part.tolist() for part in np.split(rows, 1 + np.flatnonzero(steps > LONG_PAUSE * usual))
    ]


def _filled(record: Record, rows: Any) -> Frames:
    """Return some rows, with each gap filled from the past or else with the group's mean."""
    frames = replace(record, values=record.values[rows]).filled
    if np.isnan(frames).any():
        frames = np.where(np.isnan(frames), np.nanmean(record.values, 0), frames)
    return frames.astype(np.float32)


def _measurements(resolver: Resolver, targets: list[Any]) -> tuple[list[Column], Numbers]:
    """Return the input columns and their numbers. Unless they are named, they are all that vary."""
    table, is_guess = resolver.table, "input" not in resolver.columns
    columns = resolver.columns.get("input") or [c for c in resolver.free if holds_numbers(c)]
    columns = [column for column in columns if column.distinct > 1 or not is_guess]
    if not columns:
        raise UserError(
            f"--window is for a recording, and {table.source} has no column of measurements. "
            f"{table.choices()}"
        )
    resolver.columns["input"] = columns
    values = read_numbers(resolver, columns)
    for column, numbers in zip(columns, values.T, strict=True) if is_guess else ():
        if _repeats_target(column, numbers, targets):
            raise UserError(
                f"Column {column.name!r} of {table.source} gives the target away. Remove it, or "
                "name the measurements with --input, once for each."
            )
    if is_guess and (others := [c for c in resolver.free if c.type != "id" and c.distinct > 1]):
        log.warning(f"Left out columns of {table.source} that are not numbers: {quoted(others)}")
    return columns, values


def _repeats_target(column: Column, numbers: Numbers, targets: list[Any]) -> bool:
    """Return whether a column numbers the classes, or is the target in other units."""
    rows = [row for row in evenly(range(len(targets)), 5000) if targets[row] is not None]
    known = [targets[row] for row in rows]
    if all(isinstance(target, str) for target in known):
        pairs = {(column.cells[row], targets[row]) for row in rows}
        return len(pairs) == len(set(known)) == len({cell for cell, _ in pairs}) > 1
    if not all(isinstance(target, float) for target in known) or len(known) < 10:
        return False
    with np.errstate(all="ignore"):
        return bool(abs(np.corrcoef(numbers[rows], known)[0, 1]) > COPY)
