"""Finding the columns that tell the time: a date, its parts, a clock beside it, or a counter."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from netloupe.data.table import names
from netloupe.data.table.dates import LAST_YEAR, parse_dates, seconds_of
from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import CLOCK, NUMBER, Column, forward_filled, month_of, quoted
from netloupe.errors import UserError

SLOTS_IN_A_DAY = 24, 48, 96, 144, 288
_RANGES = {
    "year": (0, 2200), "quarter": (1, 4), "month": (1, 12), "week": (0, 53), "day": (1, 366),
    "day_of_year": (1, 366), "weekday": (0, 7), "hour": (0, 24), "minute": (0, 59),
    "second": (0, 60),
}  # fmt: skip
_IN_ORDER = "year", "month", "day", "hour", "minute", "second"
_WEEKDAY = re.compile("(?i)mon|tue|wed|thu|fri|sat|sun")
_DECORATION = re.compile(
    r"^(unix|epoch|local|utc)_|_([nmu]?s|sec|seconds|utc|gmt|local|lst|stamp|step|index)$"
)


class Times(NamedTuple):
    columns: list[Column]
    dates: Any = None  # of each row, with NaT where one cannot be read
    counts: Any = None  # of each row, where rows are only numbered

    @property
    def order(self) -> Any:
        """Return a number for each row that grows with its time, or None."""
        return self.counts if self.dates is None else self.dates.asi8


def resolve_times(resolver: Resolver) -> Times:
    """Find and parse the columns that tell the time, so that none is taken as data or a key."""
    table, is_chosen = resolver.table, "time" in resolver.columns
    candidates = resolver.columns["time"] if is_chosen else resolver.free
    parts = _find_date_parts(candidates, is_chosen or not table.has_header)
    others = [c for c in candidates if c not in parts.values() and c.type != "empty"]
    stamps = [c for c in others if is_chosen or c.type == "time" or _could_be_times(c)]
    clock = next((c for c in stamps if _is_clock(c, bool(stamps[1:] or parts))), None)
    readings = [_read_column(resolver, c, is_chosen) for c in stamps if c is not clock]
    complete = sorted(filter(None, readings), key=_rank)
    times = next(iter(complete), Times([]))
    if "year" in parts and any(_rank(times)[:2]) and (dates := _dates_from(parts)) is not None:
        times = Times([], dates)
    if times.dates is not None:
        slots = [c for c in others if _key_of(c) in names.SLOTS and c.distinct in SLOTS_IN_A_DAY]
        clock = clock or next((c for c in slots if c.is_whole and c not in times.columns), None)
        times = times._replace(dates=_with_clock(times.dates, clock, parts))
        parts = {part: c for part, c in parts.items() if _agrees(part, c, times.dates)}
    elif times.counts is None:
        # Without a year, only a part that never falls, such as a count of days, orders the rows.
        numbers = (_numbers_of(column.cells) for column in parts.values())
        counts = [n for n in numbers if (np.diff(n) >= 0).all()] if len(parts) == 1 else []
        times = Times([], None, counts[0] if counts else None)
    if is_chosen and candidates and times.order is None and not clock and not parts:
        raise UserError(f"In {table.source}, {quoted(candidates)} cannot be read as times.")
    others = [other.columns[0] for other in complete if _is_the_same(other, times)]
    timed = [*times.columns, *others, *parts.values(), *filter(None, [clock])]
    timed += [column for column in stamps if is_chosen or column.type == "time"]
    resolver.columns["time"] = list(dict.fromkeys(timed))
    return times


def _is_the_same(other: Times, times: Times) -> bool:
    """Whether a second column tells the time over again, and is not a total such as `run time`."""
    if other.dates is not None or times.order is None or _is_time_name(other.columns[0]):
        return True
    with np.errstate(all="ignore"):
        return bool(abs(np.corrcoef(other.counts, times.order.astype(float))[0, 1]) > 0.9999)


def _rank(times: Times) -> tuple[bool, bool, bool]:
    """Prefer dates to counts, a time that changes to a constant, and a column named for it."""
    if times.order is None:
        return True, True, True
    column = times.columns[0]
    return column.distinct == 1, times.dates is None, _key_of(column) not in names.TIMES


def _is_time_name(column: Column) -> bool:
    key = _key_of(column)
    is_part = any(key in names.DATE_PARTS[part] for part in ("year", "month", "week", "day"))
    if key == "t" and column.type == "number":  # a temperature does not rise in equal steps
        steps = np.diff(_numbers_of(column.cells)).round(6)
        return column.title == "t" and len(np.unique(steps)) <= 3
    if key in names.TIMES or re.search("(^|_)(date|timestamp)(_|$)", key):
        return True
    return is_part and key not in ("mm", "da", "dy") and (column.type == "time" or column.is_whole)


def _could_be_times(column: Column) -> bool:
    """Whether it has a time's name, or holds ordered numbers with a telling word or digit count."""
    if _is_time_name(column):
        return True
    if column.type not in ("number", "id") or column.is_index:
        return False
    digits = {len(cell) for cell in column.sample if cell.isdecimal()} if column.is_whole else set()
    has_digits = len(digits) == 1 and digits <= {8, 10, 12, 13, 14, 16, 19}
    if not has_digits and not column.mentions(names.TIME_WORDS):
        return False
    steps = np.diff(_numbers_of(column.cells))
    is_ordered = max((steps >= 0).mean(), (steps <= 0).mean()) >= 0.9 if len(steps) > 3 else False
    _, counts = np.unique(steps[steps != 0], return_counts=True)
    is_regular = 2 * counts.max(initial=0) > counts.sum()
    return bool(is_ordered and steps.any() and (is_regular or column.mentions(names.TIME_WORDS)))


def _is_clock(column: Column, is_beside_a_date: bool) -> bool:
    if column.share(CLOCK.fullmatch) > 0.9:
        return True
    is_spelled = re.compile(r"\d\d?\.\d\d\.\d\d|\d\d?h\d\d|\d{0,2}[0-5]?[05](00)?").fullmatch
    is_named = _key_of(column) in ("time", "hhmm") and is_beside_a_date
    return is_named and column.share(is_spelled) == 1 and max(map(len, column.sample)) > 2


def _with_clock(dates: Any, clock: Column | None, parts: dict[str, Column]) -> Any:
    """Add the time of day to dates that have none."""
    import pandas as pd

    if not (dates.dropna() == dates.dropna().normalize()).all():
        return dates
    if clock is not None and _key_of(clock) in names.SLOTS and clock.is_whole:
        slots = _numbers_of(clock.cells)
        return dates + pd.to_timedelta((slots - slots.min()) * 1440 / clock.distinct, "min")
    if clock is not None:
        digits = 6 if max(map(len, clock.cells)) > 4 else 4
        cells = (cell.zfill(digits) if cell.isdecimal() else cell for cell in clock.cells)
        return dates + pd.to_timedelta(list(map(seconds_of, cells)), "s")
    for part, unit in (("hour", "h"), ("minute", "min"), ("second", "s")):
        if part in parts and dates.has_duplicates:
            dates = dates + pd.to_timedelta(_numbers_of(parts[part].cells), unit)
    return dates


def _read_column(resolver: Resolver, column: Column, is_chosen: bool) -> Times | None:
    """Read a column that tells the time by itself, unless it turns out to hold measurements."""
    where, key = f"column {column.name!r} of {resolver.table.source}", _key_of(column)

    def parsed(cells: Sequence[str]) -> Any:
        dates, order = parse_dates(cells, where, resolver.format.dates)
        resolver.format = replace(resolver.format, dates=order)
        return dates

    if column.type == "time" or column.share(NUMBER.fullmatch) < 0.8:
        cells = column.cells
        if "week" in key:
            cells = [re.sub(r"^(\d{4})-(\d\d)$", r"\1-W\2", cell) for cell in cells]
        if (dates := parsed(cells)) is not None:
            return Times([column], dates)
        if column.type == "time" or key in ("date", "datetime", "timestamp"):
            raise UserError(
                f"The dates in {where}, such as {column.sample[0][:40]!r}, cannot be read. Write "
                "them as 2024-12-31, or add --time none to take the rows as they come."
            )
        return None
    counts = _numbers_of(column.cells)
    steps = np.diff(known := counts[~np.isnan(counts)])
    is_ordered = max((steps >= 0).sum(), (steps <= 0).sum()) >= 0.9 * len(steps)
    could_be_dates = bool(re.search("date|stamp|year|month|period", key))
    is_likely = is_chosen or is_ordered or could_be_dates or (column.is_whole and key != "t")
    if not len(known) or not is_likely:
        return None
    digits, low, high = len(f"{known[0]:.0f}"), known.min(), known.max()
    if column.is_whole and (digits >= 8 or (low > 1700 and (could_be_dates or high < 2100))):
        dates = parsed([f"{count:.0f}" for count in counts])
        if dates is not None and dates.notna().sum() == len(known) and dates.max().year < 2200:
            return Times([column], dates)
    import pandas as pd

    if re.search("date|stamp", key) and low > 20_000 and high < 80_000:  # a spreadsheet's days
        return Times([column], pd.to_datetime(counts, unit="D", origin="1899-12-30").round("s"))
    for power, unit in enumerate(("s", "ms", "us", "ns")):
        if low > 3e8 * 1000**power and high < 4e9 * 1000**power:  # Unix time, from 1980 to 2096
            return Times([column], pd.to_datetime(counts, unit=unit).round("us"))
    return Times([column], None, counts)


def _agrees(part: str, column: Column, dates: Any) -> bool:
    """Whether a column named for a part of the date follows from that part, or is a measurement."""
    if part in ("year", "week"):
        return True
    expected = getattr(dates, {"weekday": "day_of_week"}.get(part, part))
    values = expected if part != "day" or column.distinct <= 31 else dates.day_of_year
    return len(set(zip(column.cells, values, strict=True))) <= 2 * int(values.nunique())


def _key_of(column: Column) -> str:
    """Return a title without a unit or a zone, so that `Time (UTC)` is `time`."""
    return _DECORATION.sub("", "_".join(names.words_of(column.title)))


def _numbers_of(cells: Sequence[str]) -> Any:
    """Read a counter or a part of a date. A month may be a name, and a quarter such as `Q3`."""

    def number(cell: str) -> float:
        if month := month_of(cell):
            return month
        match = re.fullmatch(r"(?i)[MQW]?(-?\d{1,19}([.,]\d*)?(e[-+]?\d\d?)?)", cell)
        return float(match[1].replace(",", ".")) if match else np.nan

    known = {cell: number(cell) for cell in set(cells)}
    return np.array([known[cell] for cell in cells])


def _find_date_parts(columns: Sequence[Column], by_place: bool) -> dict[str, Column]:
    """Find a date's parts by their names and ranges, or `by_place` as year, month and so on."""
    parts: dict[str, Column] = {}

    def fits(part: str, column: Column) -> bool:
        values, (low, high) = _numbers_of(column.cells), _RANGES[part]
        is_whole = values % (0.25 if part == "hour" else 1) == 0
        is_in_range = (low <= values) & (values <= high) & is_whole
        is_blank = np.isnan(values) if part == "year" else False  # under a merged cell
        return bool(is_in_range.any() and (is_in_range | is_blank).mean() > 0.9)

    for column in columns:
        wanted = [part for part, usual in names.DATE_PARTS.items() if _key_of(column) in usual]
        if column.type in ("category", "text", "id"):
            are_months = column.share(lambda cell: month_of(cell) or re.fullmatch(r"M\d\d", cell))
            wanted += ["month"] if are_months > 0.9 and column.distinct > 5 else []
            wanted += ["quarter"] if column.share(re.compile(r"Q0?\d").fullmatch) > 0.9 else []
        for part in wanted:
            is_lone = part in ("minute", "second") and not {"hour", "minute"} & set(parts)
            is_named_day = part in ("weekday", "day") and column.share(_WEEKDAY.match) > 0.9
            part = "weekday" if is_named_day else part
            if part not in parts and not is_lone and (is_named_day or fits(part, column)):
                parts[part] = column
                break
    if "year" not in parts:  # then "mm" is more likely rain than a month
        parts = {p: c for p, c in parts.items() if len(_key_of(c)) > 2 or p in ("hour", "minute")}
    if (
        by_place
        and "year" not in parts
        and columns[1:]
        and _numbers_of(columns[0].cells).min() > 1700
    ):
        for part, column in zip(_IN_ORDER, columns, strict=False):
            # Without names, the last column is the series, and a part must go through its range.
            is_data = not column.title and part != "year" and column.distinct < 4
            if is_data or not fits(part, column) or (not column.title and column is columns[-1]):
                break
            parts[part] = column
    return parts


def _dates_from(parts: dict[str, Column]) -> Any:
    import pandas as pd

    values = {part: _numbers_of(column.cells) for part, column in parts.items()}
    year = _numbers_of(forward_filled(parts["year"].cells))  # which may be merged cells
    if np.nanmax(year) < 100 and len(parts) == 1:
        return None
    year = np.where(year < 100, year + np.where(year > LAST_YEAR % 100, 1900, 2000), year)

    def on(month: Any, day: Any) -> Any:
        fields = pd.DataFrame({"year": year, "month": month, "day": day})
        return pd.DatetimeIndex(pd.to_datetime(fields, errors="coerce"))

    if "month" in values and "day" in values:
        return on(values["month"], values["day"])
    if (days := values.get("day_of_year", values.get("day"))) is not None:
        return on(1, 1) + pd.to_timedelta(days - 1, "D")
    if "week" in values:  # an ISO year's first week holds 4 January
        return on(1, 4) + pd.to_timedelta(7 * values["week"] - 7 - on(1, 4).day_of_week, "D")
    return on(values.get("month", 3 * values.get("quarter", 1) - 2), 1)
