"""A table's columns of numbers, as people write them."""

from __future__ import annotations

import re
import unicodedata
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from netloupe.data.table.readers import MISSING, Table
from netloupe.errors import UserError, listing, log

Column = NDArray[np.float64]
MOST_BAD = 0.1  # of the cells of a column of numbers
_UNITS = re.compile(r"[\s$€£¥%']")
_NEGATIVE = re.compile(r"^\((.*)\)$|^\u2212(.*)|^(.+)-$")  # as accounts write -5: (5), or 5-
_TRUTHS = {"true": "1", "false": "0"}
_GROUPED = re.compile(r"-?(0|[1-9]\d{0,2}(\.\d{3})*)")
_WITH_POINT = re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?(?<=[\d.])([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?([eE][-+]?\d+)?")


def _parsed(cells: list[str], comma: bool) -> Column:
    """NaN where a cell is not a number, with a decimal `comma` or point."""
    if not comma:
        with suppress(ValueError):
            values = np.array(cells, float)
            return np.where(np.isfinite(values), values, np.nan)
    pattern, values = _WITH_COMMA if comma else _WITH_POINT, np.full(len(cells), np.nan)
    for i, cell in enumerate(cells):
        cell = _NEGATIVE.sub(r"-\1\2\3", _UNITS.sub("", unicodedata.normalize("NFKC", cell)))
        if pattern.fullmatch(cell):
            with suppress(ValueError):
                values[i] = (
                    cell.replace(".", "").replace(",", ".") if comma else cell.replace(",", "")
                )
    return np.where(np.isfinite(values), values, np.nan)


def _is_plausible(values: Column, cells: list[str]) -> float:
    """Higher the nearer the numbers with a separator are to those without. NaN without both."""
    is_bare, sizes = np.array([cell.lstrip("-").isdecimal() for cell in cells]), np.abs(values)
    sides = [sizes[side & (sizes > 0)] for side in (is_bare, ~is_bare)]
    return (
        -abs(np.log(np.median(sides[0]) / np.median(sides[1]))) if all(map(len, sides)) else np.nan
    )


def numeric_columns(table: Table, columns: list[int]) -> dict[int, Column]:
    """Those that hold numbers. A missing cell is NaN, and so is a bad one, which is named."""
    cells = {i: [_TRUTHS.get(cell.lower(), cell) for cell in table.column(i)] for i in columns}
    readings = {}
    for i, own in cells.items():
        may_differ = "," in "".join(own) or all(map(_GROUPED.fullmatch, filter(None, own)))
        readings[i] = [_parsed(own, comma) for comma in (False, True)[: 1 + may_differ]]
    counts = {i: [int(np.isfinite(v).sum()) for v in both] for i, both in readings.items()}
    votes = {int(np.argmax(both)) for both in counts.values() if both[0] != both[-1]}
    found = {}
    for i, both in readings.items():
        values = both[int(np.argmax(counts[i]))]
        if counts[i][0] == counts[i][-1] and not np.array_equal(both[0], both[-1], equal_nan=True):
            merits = [_is_plausible(reading, cells[i]) for reading in both]
            if len(votes) == 1 or not np.isnan(merits[0]):
                values = both[min(votes) if len(votes) == 1 else int(np.argmax(merits))]
            elif "," in "".join(cells[i]):
                raise UserError(
                    f"In column {table.name(i)!r} of {table.path}, a comma could mark thousands or "
                    "decimals. Save the numbers without separators of thousands, and with points."
                )
        bad = [n for n in np.flatnonzero(np.isnan(values)) if cells[i][n].lower() not in MISSING]
        if max(counts[i]) and len(bad) <= MOST_BAD * len(values):
            found[i] = values
            if bad:
                named = [f"line {table.rows[row].line} ({cells[i][row][:20]!r})" for row in bad]
                log.warning(
                    f"Not numbers, so taken as missing, in column {table.name(i)!r} of "
                    f"{table.path}: {listing(named)}"
                )
    return found


def carried_forward(values: Column) -> Column:
    """(rows, columns) with each gap filled from the past. One at the start stays."""
    rows = np.where(np.isnan(values), 0, np.arange(len(values))[:, None])
    return np.take_along_axis(values, np.maximum.accumulate(rows), 0)
