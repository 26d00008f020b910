"""Bringing a table of series into the long form, in which each row has its series and its time."""

import re
from dataclasses import replace
from itertools import takewhile

from netloupe.data.table.table import CLOCK, MONTH, TIME, Column, Table, forward_filled

MOST_COLUMNS = 30  # with more numbered ones beside a column of names, each row is a series
_FLAG = re.compile(r"(?<=[\d:]) [a-z]{1,3}$")  # Eurostat marks a value as provisional, say
_ACROSS = {  # titles that are times, by the name of the column that they become
    "year": re.compile(r"\D{0,5}((?:1[89]|2[01])\d\d)(?: \[.*\])?"),
    "month": re.compile(rf"({MONTH})", re.IGNORECASE),
    "time": re.compile(rf"({CLOCK.pattern})", re.IGNORECASE),
    "date": re.compile(rf"({TIME.pattern})", TIME.flags),
    "step": re.compile(r"(?:d|day|week|month)[_ ]?(\d+)", re.IGNORECASE),
}


def unmerged(table: Table) -> Table:
    """Fill in the names of series that a spreadsheet's first columns give only once each."""
    keys = list(takewhile(lambda c: c.type in ("category", "text", "id"), table.columns))
    merged = [c for c in keys if table.unit == "row" and c.is_sparse and c.cells[0]]
    filled = {column: replace(column, values=forward_filled(column.cells)) for column in merged}
    return replace(table, columns=[filled.get(c, c) for c in table.columns]) if merged else table


def _times_across(table: Table) -> tuple[str, dict[Column, str]] | None:
    """Find columns whose titles are times. Return a name for that time, and each column's time."""
    first, has_dates = table.columns[0], any(column.type == "time" for column in table.columns)
    names_rows = first.type in ("id", "text") and not first.is_whole
    is_long = names_rows and first.distinct == len(table) and len(table.columns) > MOST_COLUMNS
    patterns = _ACROSS | {"step": re.compile(r"\D*(\d+)")} if is_long else _ACROSS
    columns = table.columns if first.type == "number" else table.columns[1:]
    for name, pattern in patterns.items():
        across = {c: match[1] for c in columns if (match := pattern.fullmatch(c.title))}
        numbers = sum(column.type == "number" for column in across)
        if len(across) > 3 and numbers >= len(across) / 4 and (name == "time" or not has_dates):
            return name, across
    return None


def long_form(table: Table) -> Table:
    """Turn a table that has a time in each column into one with a column called `value`."""
    if (times := _times_across(table)) is None:
        return table
    name, across = times
    kept = [column for column in table.columns if column not in across]
    values = [list(column.cells) * len(across) for column in kept]
    values.append([time for time in across.values() for _ in range(len(table))])
    values.append([_FLAG.sub("", cell) for column in across for cell in column.cells])
    titles = [*(column.title or "series" for column in kept), name, "value"]
    lines = list(table.lines) * len(across)
    return Table.of(table.source, titles, values, lines, table.unit, is_plain=True)
