"""Finding the columns that tell the time: a date, its parts, a clock beside it, or a counter."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from netloupe.data.table import names
from netloupe.data.table.dates import LAST_YEAR, parse_dates, seconds_of
from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import CLOCK, MONTH, NUMBER, Column, Table, quoted
from netloupe.errors import UserError

_RANGES = {
    "year": (0, 2200), "quarter": (1, 4), "month": (1, 12), "week": (0, 53), "day": (1, 366),
    "day_of_year": (1, 366), "weekday": (0, 7), "hour": (0, 24), "minute": (0, 59),
    "second": (0, 60),
}  # fmt: skip
_IN_ORDER = "year", "month", "day", "hour", "minute", "second"
_DECORATION = re.compile(
    r"^(unix|epoch|local|utc)_|_([nmu]?s|sec|seconds|utc|gmt|local|lst|stamp|step|index)$"
)


class Times(NamedTuple):
    columns: list[Column]
    dates: Any = None  # of each row, with NaT where one cannot be read
    counts: Any = None  # of each row, where rows are only numbered

    @property
    def order(self) -> Any:
        """A number for each row that grows with its time, or None."""
        return self.counts if self.dates is None else self.dates.asi8


def resolve_times(resolver: Resolver) -> Times:
    """Give the role of time to every column that tells it, so that none is data or a key."""
    table, is_given = resolver.table, "time" in resolver.columns
    candidates = resolver.columns["time"] if is_given else resolver.free
    is_named = {column: is_given or _is_time_name(column) for column in candidates}
    parts = _parts(candidates, is_given or not table.has_header)
    others = [column for column in candidates if column not in parts.values()]
    stamps = [c for c in others if c.type == "time" or (is_named[c] and c.type != "empty")]
    clock = next(
        (c for c in stamps if _is_clock(c, is_beside_a_date=bool(stamps[1:] or parts))), None
    )
    wholes = sorted(
        (c for c in stamps if c is not clock), key=lambda c: (c.type != "time", not is_named[c])
    )
    readings = (_whole(table, column, is_given) for column in wholes)
    times = next((times for times in readings if times), Times([]))
    if times.dates is None and "year" in parts and (dates := _from_parts(parts)) is not None:
        times = Times(times.columns, dates)
    if times.dates is not None:
        times = times._replace(dates=_with_clock(times.dates, clock, parts))
    elif times.counts is None:
        # Without a year, only a part that never falls, such as a count of days, orders the rows.
        numbers = (_numbers(column) for column in parts.values())
        counts = [own for own in numbers if (np.diff(own) >= 0).all()] if len(parts) == 1 else []
        times = Times(times.columns, None, counts[0] if counts else None)
    if is_given and candidates and times.order is None and not clock and not parts:
        raise UserError(f"In {table.source}, {quoted(candidates)} cannot be read as times.")
    timed = [
        *times.columns,
        *parts.values(),
        *(c for c in stamps if c.type == "time" or c is clock),
    ]
    resolver.columns["time"] = list(dict.fromkeys([*timed, *(candidates if is_given else ())]))
    return times


def _key(column: Column) -> str:
    return _DECORATION.sub("", "_".join(names.words_of(column.title)))


def _is_time_name(column: Column) -> bool:
    key = _key(column)
    is_part = any(key in names.DATE_PARTS[part] for part in ("year", "month", "week", "day"))
    if key in names.TIMES or "date" in key.split("_") or key == "timestep":
        return True
    return is_part and key not in ("mm", "da", "dy") and (column.type == "time" or column.is_whole)


def _numbers(column: Column) -> Any:
    """Read a counter or a part of a date. A month may be a name, and a quarter such as `Q3`."""
    months = {name: n for n, name in enumerate(re.findall("[a-z]{3}", MONTH), 1)}

    def number(cell: str) -> float:
        if re.fullmatch(rf"(?i){MONTH}\.?", cell):
            return months[cell[:3].lower()]
        match = re.fullmatch(r"(?i)[MQW]?(-?\d{1,19}([.,]\d*)?(e[-+]?\d\d?)?)", cell)
        return float(match[1].replace(",", ".")) if match else np.nan

    known = {cell: number(cell) for cell in set(column.cells)}
    return np.array([known[cell] for cell in column.cells])


def _parts(columns: Sequence[Column], by_place: bool) -> dict[str, Column]:
    """Find a date's parts by their names and ranges, or `by_place` as year, month and so on."""
    parts: dict[str, Column] = {}

    def fits(part: str, column: Column) -> bool:
        values, (low, high) = _numbers(column), _RANGES[part]
        values = values[~np.isnan(values)]
        is_filled = len(values) > (0 if part == "year" else 0.8 * len(column.cells))
        return is_filled and bool(((values % 1 == 0) & (low <= values) & (values <= high)).all())

    for column in columns:
        wanted = [part for part, usual in names.DATE_PARTS.items() if _key(column) in usual]
        if column.type in ("category", "text", "id"):
            wanted += (
                ["month"]
                if column.share(re.compile(rf"(?i){MONTH}\.?|M\d\d").fullmatch) > 0.9
                else []
            )
            wanted += ["quarter"] if column.share(re.compile(r"Q0?\d").fullmatch) > 0.9 else []
        for part in wanted:
            is_lone = part in ("minute", "second") and not {"hour", "minute"} & set(parts)
            is_named_day = (
                part in ("weekday", "day")
                and column.share(lambda c: re.match("(?i)mon|tue|wed|thu|fri|sat|sun", c)) > 0.9
            )
            part = "weekday" if is_named_day else part
            if part not in parts and not is_lone and (is_named_day or fits(part, column)):
                parts[part] = column
                break
    if "year" not in parts:  # then "mm" is more likely rain than a month
        parts = {p: c for p, c in parts.items() if len(_key(c)) > 2 or p in ("hour", "minute")}
    if by_place and "year" not in parts and len(columns) > 1 and _numbers(columns[0]).min() > 1700:
        for part, column in zip(_IN_ORDER, columns, strict=False):
            # Without names, the last column is the series, and a part must go through its range.
            is_data = not column.title and part != "year" and column.distinct < 4
            if is_data or not fits(part, column) or (not column.title and column is columns[-1]):
                break
            parts[part] = column
    return parts


def _from_parts(parts: dict[str, Column]) -> Any:
    import pandas as pd

    values = {part: _numbers(column) for part, column in parts.items()}
    is_blank = np.array([not cell for cell in parts["year"].cells])  # under a merged cell
    year = values["year"][list(accumulate(np.where(is_blank, 0, np.arange(len(is_blank))), max))]
    if np.nanmax(year) < 100 and len(parts) == 1:
        return None
    year = np.where(year < 100, year + np.where(year > LAST_YEAR % 100, 1900, 2000), year)
    days = values.get("day_of_year", values.get("day"))
    if "month" in values and "day" in values:
        fields = {"year": year, "month": values["month"], "day": values["day"]}
        return pd.DatetimeIndex(pd.to_datetime(pd.DataFrame(fields), errors="coerce"))
    first = pd.DataFrame({"year": year, "month": 1, "day": 1})
    if days is None and "week" not in values:
        first["month"] = values.get("month", 3 * values.get("quarter", np.ones(len(year))) - 2)
    dates = pd.DatetimeIndex(pd.to_datetime(first, errors="coerce"))
    if days is not None:
        return dates + pd.to_timedelta(days - 1, "D")
    if "week" in values:  # an ISO year's first week holds 4 January
        return dates + pd.to_timedelta(7 * values["week"] - 4 - (dates.day_of_week + 3) % 7, "D")
    return dates


def _is_clock(column: Column, is_beside_a_date: bool) -> bool:
    if column.share(CLOCK.fullmatch) > 0.9:
        return True
    is_spelled = re.compile(r"\d\d?\.\d\d\.\d\d|\d\d?h\d\d|\d{0,2}[0-5]?[05]").fullmatch
    is_named = _key(column) == "time" and is_beside_a_date
    return is_named and column.share(is_spelled) == 1 and max(map(len, column.sample)) > 2


def _with_clock(dates: Any, clock: Column | None, parts: dict[str, Column]) -> Any:
    """Add the time of day to dates that have none."""
    import pandas as pd

    if not (dates.dropna() == dates.dropna().normalize()).all():
        return dates
    if clock is not None:
        cells = (cell.zfill(4) if cell.isdecimal() else cell for cell in clock.cells)
        return dates + pd.to_timedelta(list(map(seconds_of, cells)), "s")
    for part, unit in (("hour", "h"), ("minute", "min"), ("second", "s")):
        if part in parts and dates.has_duplicates:
            dates += pd.to_timedelta(_numbers(parts[part]), unit)
    return dates


def _whole(table: Table, column: Column, is_given: bool) -> Times | None:
    """Read a column that tells the time by itself, unless it turns out to hold measurements."""
    where, key = f"column {column.name!r} of {table.source}", _key(column)
    if column.type == "time" or column.share(NUMBER.fullmatch) < 0.8:
        if (dates := parse_dates(column.cells, where)) is not None:
            return Times([column], dates)
        if column.type == "time" or key in ("date", "datetime", "timestamp"):
            raise UserError(
                f"The dates in {where}, such as {column.sample[0][:40]!r}, cannot be read. Write "
                "them as 2024-12-31, or add --time none to take the rows as they come."
            )
        return None
    counts = _numbers(column)
    steps = np.diff(known := counts[~np.isnan(counts)])
    is_ordered = max((steps >= 0).sum(), (steps <= 0).sum()) >= 0.9 * len(steps)
    could_be_dates = bool(re.search("date|stamp|year|month|period", key))
    if not len(known) or not (
        is_given or is_ordered or could_be_dates or (column.is_whole and key != "t")
    ):
        return None
    digits, low, high = len(f"{known[0]:.0f}"), known.min(), known.max()
    if column.is_whole and (digits >= 8 or (could_be_dates and low > 1700)):
        dates = parse_dates([f"{count:.0f}" for count in counts], where)
        if dates is not None and dates.notna().sum() == len(known) and dates.max().year < 2200:
            return Times([column], dates)
    import pandas as pd

    if re.search("date|stamp", key) and low > 20_000 and high < 80_000:  # a spreadsheet's days
        return Times([column], pd.to_datetime(counts, unit="D", origin="1899-12-30").round("s"))
    for power, unit in enumerate(("s", "ms", "us", "ns")):
        if low > 3e8 * 1000**power and high < 4e9 * 1000**power:  # Unix time, from 1980 to 2096
            return Times([column], pd.to_datetime(counts, unit=unit).round("us"))
    return Times([column], None, counts)
