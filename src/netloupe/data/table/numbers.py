"""Reading a table's columns of numbers, with units, thousands marks and missing values."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import MISSING, NUMBER, Column, Table
from netloupe.errors import UserError, listing, log

Numbers = NDArray[np.float64]
MOST_BAD = 0.1  # of the cells of a column of numbers
_SIGNS = re.compile(r"[\s$€£¥₹%'<>≤≥=]")
_UNIT = re.compile(r"(?<=\d) ?[^\W\d_]?[°º]?[^\W\d_]{1,4}(/\w{1,3})?$")
_NEGATIVE = re.compile(r"^\((.*)\)$|^\u2212(.*)|^(.+)-$")  # as accounts write -5: (5), or 5-
_TRUTHS = {"true": "1", "false": "0", "$ -": "0", "$-": "0"}  # accounts write zero as a dash
_POWERS = {"K": "e3", "M": "e6", "B": "e9"}
_GROUPED = re.compile(r"-?(0|[1-9]\d{0,2}(\.\d{3})*)")
_WITH_POINT = re.compile(
    r"[-+]?([1-9]\d{0,2}(,\d\d)*(,\d{3})+|\d*)(\.\d*)?(?<=[\d.])([eE][-+]?\d+)?"
)
_WITH_COMMA = re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?([eE][-+]?\d+)?")
_NINES = re.compile(r"-?9{2,}(\.9+)?")


def holds_numbers(column: Column) -> bool:
    """Whether it holds measurements, even among many markers such as `ND`, or with a unit."""
    if column.type not in ("category", "text", "id") or column.is_named_id or column.is_row_number:
        return column.type == "number"
    numbers = {cell for cell in column.sample if NUMBER.fullmatch(cell)}
    return _unit_of(column) != "" or len(numbers) > max(3, len(set(column.sample)) / 2)


def _unit_of(column: Column) -> str:
    """Return the unit that follows every number, as in `12 kg`, or else an empty text."""
    unit = _UNIT.search(column.sample[0]) if column.sample and column.type != "number" else None
    if unit and column.share(lambda c: NUMBER.fullmatch(c.removesuffix(unit[0]))) > 0.9:
        return unit[0]
    return ""


def read_numbers(
    resolver: Resolver, columns: Sequence[Column], problems: dict[int, UserError] | None = None
) -> Numbers:
    """Return (rows, columns) numbers, with NaN where one is missing. Bad cells are named.

    With `problems`, each row is an example, and one with a bad cell gets its error there. The
    decimal mark and the markers that are found go into the resolver's format, for later files.
    """
    table, format = resolver.table, resolver.format
    markers = [marker.strip() for marker in (format.missing or "").split(",") if marker]
    readings = list(map(_readings, columns))
    # Where a column could have either decimal mark, the table's other columns decide.
    marks = {next(iter(by_mark)) for by_mark in readings if len(by_mark) == 1} - {"any"}
    decimal = marks.pop() if len(marks) == 1 else format.decimal
    numbers = np.empty((len(table), len(columns)))
    for values, column, by_mark in zip(numbers.T, columns, readings, strict=True):
        mark = _decimal_mark(table, column, by_mark, decimal)
        values[:] = by_mark[mark]
        decimal = "comma" if decimal == "auto" and mark == "comma" else decimal
        prefix = f"{column.name.replace(',', ' ')}="
        named = [marker.removeprefix(prefix) for marker in markers]
        blank = MISSING | {marker.lower() for marker in named}
        gaps = np.flatnonzero(np.isnan(values)).tolist()
        bad = [row for row in gaps if column.cells[row].lower() not in blank]
        if problems is not None:
            for row in bad:
                cell = column.cells[row][:20]
                problems[row] = UserError(f"{table.where(row)}: {cell!r} is not a number.")
        elif bad:
            _report(table, column, bad)
        values[np.isin(values, _parse(named, "point"))] = np.nan
        if "none" not in markers and problems is None:
            markers += [prefix + marker for marker in _drop_markers(table, column, values)]
        if column.share(lambda cell: cell[:1] in ("<", ">", "≤", "≥")):
            log.warning(f"In column {column.name!r}, a bound such as <0.1 is read as its number.")
    resolver.format = replace(format, decimal=decimal, missing=",".join(markers) or None)
    return numbers


def _parse(cells: Sequence[str], mark: str) -> Numbers:
    """Return NaN where a cell is not a number with this decimal mark."""
    values = np.full(len(cells), np.nan)
    try:
        values[:] = np.array([cell or "nan" for cell in cells] if mark == "point" else "?", float)
    except ValueError:
        numbers = {cell: _parse_cell(cell, mark) for cell in set(cells)}
        values[:] = [numbers[cell] for cell in cells]
    return np.where(np.isfinite(values), values, np.nan)


def _parse_cell(cell: str, mark: str) -> float:
    cell = _TRUTHS.get(cell.lower()) or _SIGNS.sub("", unicodedata.normalize("NFKC", cell))
    cell = cell[:-1] + _POWERS.get(cell[-1:], cell[-1:])
    cell = _NEGATIVE.sub(r"-\1\2\3", cell)
    with suppress(ValueError):
        if mark == "point" and _WITH_POINT.fullmatch(cell):
            return float(cell.replace(",", ""))
        if mark == "comma" and _WITH_COMMA.fullmatch(cell):
            return float(cell.replace(".", "").replace(",", "."))
    return np.nan


def _readings(column: Column) -> dict[str, Numbers]:
    """Parse a column with each decimal mark that reads the most of it."""
    unit = _unit_of(column)
    cells = [cell.removesuffix(unit) for cell in column.cells] if unit else column.cells
    text = "".join(cells)
    if "," not in text and not ("." in text and all(map(_GROUPED.fullmatch, filter(None, cells)))):
        return {"any": _parse(cells, "point")}
    both = {mark: _parse(cells, mark) for mark in ("point", "comma")}
    most = max(np.isfinite(values).sum() for values in both.values())
    return {mark: values for mark, values in both.items() if np.isfinite(values).sum() == most}


def _decimal_mark(table: Table, column: Column, by_mark: dict[str, Numbers], usual: str) -> str:
    if len(by_mark) == 1 or np.array_equal(by_mark["point"], by_mark["comma"], equal_nan=True):
        return next(iter(by_mark))
    if usual != "auto":
        return usual
    # The right reading puts the numbers that have a separator near those that have none.
    is_bare = np.array([cell.lstrip("-").isdecimal() for cell in column.cells])
    distances = {}
    for mark, values in by_mark.items():
        sides = [np.abs(values[side & (np.abs(values) > 0)]) for side in (is_bare, ~is_bare)]
        if all(map(len, sides)):
            distances[mark] = abs(np.log(np.median(sides[0]) / np.median(sides[1])))
    has_comma = any("," in cell for cell in column.cells)
    has_fraction = any(cell.lstrip("-").startswith("0.") for cell in column.cells)
    is_european = table.separator == ";" and not has_fraction
    if not distances and (has_comma or is_european):
        raise UserError(
            f"In column {column.name!r} of {table.source}, {column.sample[0]} could have "
            "thousands or decimals. Name the mark of decimals: --set decimal=point or comma."
        )
    return min(distances, key=distances.__getitem__, default="point")


def _report(table: Table, column: Column, bad: Sequence[int]) -> None:
    cells = [f"{table.unit} {table.lines[row]} ({column.cells[row][:20]!r})" for row in bad]
    where = f"column {column.name!r} of {table.source}"
    if len(bad) > MOST_BAD * len(table):
        raise UserError(
            f"{len(bad):,} cells in {where} should hold numbers: {listing(cells)}. If such a cell "
            f"means no value, add --set missing={column.cells[bad[0]][:20]!r}."
        )
    log.warning(f"Not numbers, so taken as missing, in {where}: {listing(cells)}")


def _drop_markers(table: Table, column: Column, values: Numbers) -> Iterator[str]:
    """Blank and yield any marker such as -999, which lies far outside the column's other values."""
    distinct = np.unique(values[~np.isnan(values)])
    for value, rest in ((distinct[:1], distinct[1:]), (distinct[-1:], distinct[:-1])):
        if len(rest) < 2 or abs(value[0]) < 99:
            continue
        marker, count = f"{value[0]:.10g}", int((values == value[0]).sum())
        if value[0] < 0:
            is_apart = rest[0] - value[0] > np.ptp(rest) or rest[0] >= 0
        else:  # a single 999 or 9999 is as likely to be a real peak
            is_deliberate = count > 2 or len(marker) > 4 or "." in marker
            is_apart = is_deliberate and value[0] > 4 * np.abs(rest).max()
        if is_apart and _NINES.fullmatch(marker):
            values[values == value[0]] = np.nan
            log.warning(
                f"In column {column.name!r}, {marker} is read as missing ({count:,} cells). "
                "--set missing=none keeps it."
            )
            yield marker
        elif is_apart and count > 2 and re.fullmatch(r"-(\d00+|(\d)\2{2,}|3276[78])", marker):
            raise UserError(
                f"Column {column.name!r} of {table.source} has {marker} {count:,} times, far from "
                f"its other values. Add --set missing={marker} if that marks a missing value, or "
                "--set missing=none if it is real."
            )
