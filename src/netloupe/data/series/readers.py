"""A table of numbers in time, as one or several regular series."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from netloupe.data.examples import Example
from netloupe.data.series.calendar import calendar, snapped, step_of
from netloupe.data.table import readers as tables
from netloupe.data.table.numbers import Column, carried_forward, numeric_columns
from netloupe.data.table.readers import MISSING, Table, read_table
from netloupe.data.table.times import Times, find_times
from netloupe.errors import UserError, listing, log

MOST_GAPS = 0.5  # of a calendar's steps. With more, the dates are taken to be irregular


@dataclass(frozen=True, eq=False)
class Record:
    """One series. `values` is (rows, columns), with NaN where nothing was measured."""

    source: str
    names: list[str]
    values: Column = field(repr=False)
    filled: Column = field(repr=False)
    dates: Any = field(default=None, repr=False)
    step: str | None = None
    date_name: str = "date"
    targets: int = 0  # how many of the columns, from the first, are to be forecast
    key: dict[str, str] = field(default_factory=dict)  # which of its table's series it is

    @cached_property
    def days(self) -> Column | None:
        """Of each row, since 1970."""
        return None if self.dates is None else self.dates.as_unit("us").asi8 / 86_400e6


def table_of(data: Path, *columns: str | None) -> Table:
    return read_table(tables.only_table(data, "Name a table of numbers."), filter(None, columns))


def _holds_units(table: Table) -> bool:
    """Whether a row without any digit lies between the header and the numbers."""
    first, *below = (any(map(str.isdecimal, "".join(row.cells))) for row in table.rows[:3])
    has_words = any(cell.lower() not in MISSING for cell in table.rows[0].cells)
    return bool(table.names) and has_words and not first and any(below)


def _dated(table: Table) -> tuple[Table, Times]:
    """Without a row of units or totals, or the hour that comes twice when the clocks go back."""
    if _holds_units(table):
        log.warning(f"Left out, as a row of units: {table.where(table.rows[0])}")
        table = table._replace(rows=table.rows[1:])
    times = find_times(table)
    if (when := times.dates) is None:
        return table, times
    lost, twice = when.isna(), when.duplicated()
    if lost[:-1].any():
        row = table.rows[int(lost.argmax())]
        raise UserError(f"{table.where(row)}: {row.cells[times.columns[0]]!r} is not a date.")
    if twice.any() and twice.mean() < 0.01 and when[twice].hour.isin([1, 2, 3]).all():
        lost |= twice
    if lost.any():
        lines = [f"line {table.rows[i].line}" for i in np.flatnonzero(lost)]
        log.warning(f"Left out of {table.path}, with no time of their own: {listing(lines)}")
    rows = [row for row, is_lost in zip(table.rows, lost, strict=True) if not is_lost]
    return table._replace(rows=rows), times._replace(dates=when[~lost])


def _keys(table: Table, times: Times) -> tuple[int, ...]:
    """The one or two columns that tell the series apart, where dates recur."""
    when = times.dates
    if when is None or not when.has_duplicates:
        return ()
    most = 2 * when.value_counts().max()  # series
    cells = {i: table.column(i) for i in range(table.width) if i not in times.columns}
    few = [i for i in sorted(cells, key=lambda i: len(set(cells[i]))) if len(set(cells[i])) <= most]
    for keys in (*combinations(few, 1), *combinations(few[:8], 2)):
        named = list(zip(*(cells[i] for i in keys), strict=True))
        is_unique = len(set(zip(named, when.asi8, strict=True))) == len(when)
        if is_unique and len(set(named)) <= most < when.duplicated().sum():
            return keys
    row = table.rows[int(when.duplicated().argmax())]
    raise UserError(
        f"{table.where(row)} repeats the date {row.cells[times.columns[0]]!r}. Give each date one "
        "row, or add a column that names each row's series."
    )


def records(table: Table, names: Sequence[str] = (), is_window: bool = False) -> list[Record]:
    """With the columns so named, or else all those of numbers. A window's dates only order it."""
    table, times = (table, find_times(table)) if is_window else _dated(table)
    keys = () if is_window else _keys(table, times)
    others = [i for i in range(table.width) if i not in (*times.columns, *keys)]
    columns = numeric_columns(table, wanted := list(map(table.find, names)) or others)
    if words := [repr(table.name(i)) for i in wanted if i not in columns]:
        if names or not columns:
            raise UserError(f"In {table.path}, {listing(words)} should hold numbers.")
        log.warning(f"Left out columns of {table.path} that are not numbers: {listing(words)}")
    if not columns:
        raise UserError(f"{table.path} has no column of numbers. {table.choices()}")
    values, when = np.column_stack(list(columns.values())), None if is_window else times.dates
    order = times.counts if times.dates is None else times.dates.asi8
    lines = np.array([row.line for row in table.rows]) - table.rows[0].line
    if table.width == 1 and lines[-1] < 1.5 * len(lines):  # there, an empty line is a gap
        values, order = _spread(values, lines, lines[-1] + 1), None
    members: dict[tuple[str, ...], list[int]] = {}
    for i in range(len(values)) if order is None else np.argsort(order, kind="stable").tolist():
        members.setdefault(tuple(table.rows[i].cells[key] for key in keys), []).append(i)
    return [
        regular(
            ", ".join([str(table.path), *name]),
            list(names) or list(map(table.name, columns)),
            values[rows],
            None if when is None else when[rows],
            date_name=table.name(times.columns[0]) if _has_dates_column(table, times) else "date",
            key=dict(zip(map(table.name, keys), name, strict=True)),
        )
        for name, rows in members.items()
    ]


def _has_dates_column(table: Table, times: Times) -> bool:
    return bool(table.names and times.columns) and table.name(times.columns[0]).lower() != "year"


def _spread(values: Column, places: Any, count: int) -> Column:
    spread = np.full((count, values.shape[1]), np.nan)
    spread[places] = values
    return spread


def regular(source: str, names: list[str], values: Column, when: Any = None, **more: Any) -> Record:
    """Rows in order, with one for each step, from where every column has had a value."""
    step = None
    if when is not None and len(when) > 1:
        step = step_of(when)
        full = calendar(when := snapped(when, step), step)
        places = full.get_indexer(when)
        if places.min() < 0 or len(when) < (1 - MOST_GAPS) * len(full):
            log.warning(f"The dates of {source} are irregular, so each row is taken as one step.")
        else:
            values, when = _spread(values, places, len(full)), full
    filled = carried_forward(values)
    waits = np.isnan(filled).sum(0)
    start, late = int(waits.max()), names[int(waits.argmax())]
    if 2 * start > len(values):
        raise UserError(
            f"{source} has no number for {late!r} in its first {start:,} rows of {len(values):,}. "
            "Remove those rows, or name the other columns with --input."
        )
    if start:
        log.warning(f"Left out the first {start:,} rows of {source}, where {late!r} has no past.")
    if gaps := int(np.isnan(values[start:]).any(1).sum()):
        log.warning(f"{source} has gaps at {gaps:,} steps, filled from the past and never scored.")
    when = None if step is None else when[start:]
    return Record(source, names, values[start:], filled[start:], when, step, **more)


def settle_columns(
    data: Path, input: str | None, target: str | None, *more: str
) -> tuple[Any, ...]:
    """Every column that is read, with the target in the second place, or None to forecast all."""
    table = table_of(data, input, target, *more)
    named = [table.name(table.find(name)) for name in (input, *more) if name]
    target = target and table.name(table.find(target))
    names = list(dict.fromkeys([*filter(None, [target]), *(named or records(table)[0].names)]))
    return names[0], target, *names[1:]


def read_records(data: Path, first: str, target: str | None, *more: str) -> list[Example]:
    """A whole series is an example, until its kind cuts it into windows. Any target is first."""
    found = records(table_of(data, first, *more), [first, *more])
    return [
        Example(replace(r, targets=1 if target else len(r.names)), None, r.source) for r in found
    ]
