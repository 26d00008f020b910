"""Reading a date that is spread over columns for its year, month, day and so on."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from netloupe.data.table import names
from netloupe.data.table.dates import LAST_YEAR
from netloupe.data.table.table import Column, month_of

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


def agrees(part: str, column: Column, dates: Any) -> bool:
    """Whether a column named for a part of the date follows from that part, or is a measurement."""
    if part in ("year", "week"):
        return True
    expected = getattr(dates, {"weekday": "day_of_week"}.get(part, part))
    values = expected if part != "day" or column.distinct <= 31 else dates.day_of_year
    return len(set(zip(column.cells, values, strict=True))) <= 2 * int(values.nunique())


def key_of(column: Column) -> str:
    """Return a title without a unit or a zone, so that `Time (UTC)` is `time`."""
    return _DECORATION.sub("", "_".join(names.words_of(column.title)))


def numbers_of(column: Column) -> Any:
    """Read a counter or a part of a date. A month may be a name, and a quarter such as `Q3`."""

    def number(cell: str) -> float:
        if month := month_of(cell):
            return month
        match = re.fullmatch(r"(?i)[MQW]?(-?\d{1,19}([.,]\d*)?(e[-+]?\d\d?)?)", cell)
        return float(match[1].replace(",", ".")) if match else np.nan

    known = {cell: number(cell) for cell in set(column.cells)}
    return np.array([known[cell] for cell in column.cells])


def find_date_parts(columns: Sequence[Column], by_place: bool) -> dict[str, Column]:
    """Find a date's parts by their names and ranges, or `by_place` as year, month and so on."""
    parts: dict[str, Column] = {}

    def fits(part: str, column: Column) -> bool:
        values, (low, high) = numbers_of(column), _RANGES[part]
        is_whole = values % (0.25 if part == "hour" else 1) == 0
        is_in_range = (low <= values) & (values <= high) & is_whole
        is_blank = np.isnan(values) if part == "year" else False  # under a merged cell
        return bool(is_in_range.any() and (is_in_range | is_blank).mean() > 0.9)

    for column in columns:
        wanted = [part for part, usual in names.DATE_PARTS.items() if key_of(column) in usual]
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
        parts = {p: c for p, c in parts.items() if len(key_of(c)) > 2 or p in ("hour", "minute")}
    if by_place and "year" not in parts and columns[1:] and numbers_of(columns[0]).min() > 1700:
        for part, column in zip(_IN_ORDER, columns, strict=False):
            # Without names, the last column is the series, and a part must go through its range.
            is_data = not column.title and part != "year" and column.distinct < 4
            if is_data or not fits(part, column) or (not column.title and column is columns[-1]):
                break
            parts[part] = column
    return parts


def dates_from(parts: dict[str, Column]) -> Any:
    import pandas as pd

    values = {part: numbers_of(column) for part, column in parts.items()}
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
