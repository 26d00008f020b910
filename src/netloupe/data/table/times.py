"""The columns of a table that tell the time."""

from __future__ import annotations

import re
import warnings
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from netloupe.data.series.calendar import calendar, snapped, step_of
from netloupe.data.table.readers import NUMBER, Table
from netloupe.errors import UserError

_NAMES = re.compile(
    r"(date|time|timestamp|datetime|year|month|week|day|step|period|ds|t)([\W_]+(n?[mu]?s|sec|utc)\)?)?"
)
_PARTS = "year", "month", "day", "hour", "minute"
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?")
_DOTTED = re.compile(r"\d\d?\.\d\d?\.\d{2,4}|\d{4}\.\d\d\.\d\d")
_ZONE = re.compile(r"(?<=:\d\d) ?(Z|[-+]\d\d:?\d\d)$")
_OF_DIGITS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNGUESSED = [  # by pandas
    *(
        f"%{order[0]}{s}%{order[1]}{s}%y{c}"
        for order, s, c in product(("dm", "md"), "/.-", ("", " %H:%M", " %H:%M:%S"))
    ),
    *("%b-%y", "%d-%b-%y", "%b %Y", "%B %Y", "%b-%Y", "%m/%Y", "%Y/%m", "%YM%m", "%G-W%V-%u"),
]
LAST_YEAR = 2044  # that two digits stand for


class Times(NamedTuple):
    columns: list[int]
    dates: Any = None  # of each row; NaT where one cannot be read
    counts: Any = None  # where rows are only numbered


def _spelled_out(cells: list[str]) -> list[str]:
    """Quarters and weeks as their first days. Days keep their own dates, whatever their zone."""
    if re.fullmatch(r"\d{4}\W?Q\d|Q\d\W\d{4}", cells[0]):
        found = [(re.search(r"\d{4}", cell), re.search(r"Q([1-4])", cell)) for cell in cells]
        return [f"{year[0]}-{3 * int(q[1]) - 2:02}" if year and q else "" for year, q in found]
    if re.fullmatch(r"\d{4}-W\d\d", cells[0]):
        return [f"{cell}-1" for cell in cells]
    if _ZONE.search(cells[0]) and len({_ZONE.sub("", cell)[10:] for cell in cells}) == 1:
        return [_ZONE.sub("", cell) for cell in cells]
    return cells


def _readings(cells: list[str]) -> list[Any]:
    """The different ways in which nearly all the cells are dates."""
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    cells = _spelled_out(cells)
    samples = [cell for cell in cells[:: 1 + len(cells) // 5] if cell] or [""]
    if samples[0].isdecimal():
        formats = [_OF_DIGITS.get(len(samples[0]))]
    elif any(re.match(r"\d{4}-\d\d", sample) for sample in samples):
        formats = ["ISO8601"]
    else:
        with warnings.catch_warnings(action="ignore"):
            formats = [guess_datetime_format(c, first) for c in samples for first in (False, True)]
        formats += _UNGUESSED
    found: list[Any] = []
    for format in dict.fromkeys(f for f in formats if f and not re.match("%Y.%d", f)):
        if pd.to_datetime(samples, format=format, errors="coerce", utc=True).notna().any():
            dates = pd.to_datetime(cells, format=format, errors="coerce", utc=True).tz_localize(
                None
            )
            if "%y" in format:
                dates = dates.where(dates.year <= LAST_YEAR, dates - pd.DateOffset(years=100))
            found += [dates] * (not any(dates.equals(other) for other in found))
    most = max((dates.notna().sum() for dates in found), default=0)
    return [dates for dates in found if dates.notna().sum() == most > 0.8 * len(cells)]


def _likeliest(table: Table, column: int, readings: list[Any]) -> Any:
    """Whether the day or the month comes first is told by which leaves fewer gaps."""

    def gaps(dates: Any) -> int:
        if len(dates := dates.dropna().unique().sort_values()) < 2:
            return 0
        step = step_of(dates)
        return len(calendar(dates := snapped(dates, step), step).symmetric_difference(dates))

    dates, *others = sorted(readings, key=gaps) if readings[1:] else readings
    if others and gaps(dates) == gaps(others[0]):
        raise UserError(
            f"In column {table.name(column)!r} of {table.path}, either the day or the month could "
            "come first. Write the dates as 2024-12-31."
        )
    return dates


def _numbered(table: Table, column: int, name: str) -> Times | None:
    """A column of numbers tells the time if it is so named, and is in order or whole."""
    import pandas as pd

    cells = table.column(column)
    counts = pd.to_numeric([cell.replace(",", ".") for cell in cells], errors="coerce").astype(
        float
    )
    counts = np.where(np.isfinite(counts), counts, np.nan)
    steps = np.diff(counts)
    is_ordered, is_whole = (steps >= 0).all() or (steps <= 0).all(), (counts % 1 == 0).all()
    if not _NAMES.fullmatch(name) or not (is_ordered or (is_whole and name != "t")):
        # A "price index" is a measurement, and a "store_id" that recurs names a series.
        names_rows = is_whole and len(set(cells)) in (1, len(cells))
        return Times([column]) if names_rows and table.is_index(column) else None
    digits = len(cells[0]) if all(map(str.isdecimal, cells)) else 0
    could_be_dates = digits >= 8 or name.startswith(("date", "year", "month", "period"))
    for dates in _readings(cells) if digits and could_be_dates else ():
        if not dates.hasnans:
            return Times([column], dates)
    if name.startswith("date") and ((counts > 20_000) & (counts < 80_000)).all():  # a spreadsheet's
        return Times([column], pd.to_datetime(counts, unit="D", origin="1899-12-30").round("s"))
    if digits in (10, 13):  # since 1970
        return Times(
            [column], pd.to_datetime(counts.astype(np.int64), unit="s" if digits == 10 else "ms")
        )
    return Times([column], None, counts if is_ordered or len(set(cells)) == len(cells) else None)


def find_times(table: Table) -> Times:
    import pandas as pd

    names = [table.name(i).casefold() for i in range(table.width)]
    parts = {part: names.index(part) for part in _PARTS if part in names}
    if {"year", "month"} <= set(parts):
        with suppress(ValueError):
            fields = {"day": 1} | {p: pd.to_numeric(table.column(i)) for p, i in parts.items()}
            return Times(
                list(parts.values()), pd.DatetimeIndex(pd.to_datetime(pd.DataFrame(fields)))
            )
    clocks = [i for i in range(table.width) if all(map(_CLOCK.fullmatch, table.column(i)[:50]))]
    found = []
    for i in sorted(
        set(range(table.width)) - set(clocks), key=lambda i: not _NAMES.fullmatch(names[i])
    ):
        cells = table.column(i)
        filled = [cell for cell in cells[:200] if cell]
        if sum(map(bool, map(NUMBER.fullmatch, filled))) >= 0.8 * len(
            filled
        ) and not _DOTTED.fullmatch(next(iter(filled), "")):
            found.append(_numbered(table, i, names[i]))
            continue
        if clocks:
            cells = [f"{day} {at}" for day, at in zip(cells, table.column(clocks[0]), strict=True)]
        if readings := _readings(cells):
            dates, used = _likeliest(table, i, readings), [i, *clocks[:1]]
            if (
                "hour" in parts
                and dates.has_duplicates
                and all(map(str.isdecimal, table.column(parts["hour"])))
            ):
                dates += pd.to_timedelta(list(map(int, table.column(parts["hour"]))), "h")
                used.append(parts["hour"])
            found.insert(0, Times(used, dates))
        elif names[i] in ("date", "datetime", "timestamp"):
            raise UserError(
                f"{table.where(table.rows[0])}: the dates cannot be read. Write them as 2024-12-31."
            )
    known = sorted(filter(None, found), key=lambda t: (t.dates is None, t.counts is None))
    columns = [*(column for times in known for column in times.columns), *clocks]
    return known[0]._replace(columns=columns) if known else Times(columns)
