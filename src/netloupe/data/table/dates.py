"""Parsing dates and clock times. pandas reads the dates, and this decides among its readings."""

import datetime
import re
import warnings
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from netloupe.data.table.table import MONTH, MONTHS, month_of
from netloupe.errors import UserError

LAST_YEAR = 2036  # that two digits stand for
_STAMP = re.compile(
    r"""
    (?P<day>.+?)
    (?:
        (?: [T\ ,_]+ | (?<=\d{4}): )
        (?P<clock>
            \d\d? (?:[:.]\d\d){1,2} (?:[.,]\d+)? (?:\ ?[ap]\.?m\.?)?
            | \d\d? \ ?[ap]\.?m\.?
            | (?<=\d{8}.) \d{4,6}
        )
        \ ?(?P<name>[a-z]{1,5})? (?P<offset>[-+]\d\d?(?::?\d\d)?)? (?:\ [a-z]{3,5})?
    )?
    """,
    re.IGNORECASE | re.VERBOSE,
)
_CLOCK = re.compile(
    r"(\d\d?)(?:[:.h]?(\d\d)(?:[:.]?(\d\d(?:[.,]\d+)?))?)? ?(?:([ap])\.?m\.?)?", re.I
)
_MONTHS = [starts[:3].title() for starts in MONTHS]
_MONTH_NAME = re.compile(rf"(?i)(?<![^\W\d]){MONTH}\.?")
_PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]([01]\d|2[0-3])(:\d\d){1,2}(\.\d+)?)?")
_OF_DIGITS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNGUESSED = [  # by pandas
    *(f"%{a}{s}%{b}{s}%y" for (a, b), s in product([("d", "m"), ("m", "d")], "/.-")),
    *("%b-%y", "%b %y", "%d-%b-%y", "%d %b %y"),
    *("%b %Y", "%B %Y", "%b-%Y", "%Y %b", "%Y-%b", "%y-%b"),
    *("%m/%Y", "%Y/%m", "%YM%m", "%G-W%V-%u", "%d%b%Y", "%b %d, %Y", "%B %d, %Y", "%d %B %Y"),
]


@lru_cache(maxsize=2**17)
def seconds_of(clock: str) -> float:
    """Return the seconds since midnight of a time such as `7:30 PM` or `19.30.00`, or NaN."""
    if not (match := _CLOCK.fullmatch(clock)):
        return np.nan
    hour, minute, second = (float((part or "0").replace(",", ".")) for part in match.groups()[:3])
    hour = hour % 12 + (12 if match[4] in "pP" else 0) if match[4] else hour
    return 3600 * hour + 60 * minute + second if hour <= 24 and minute < 60 else np.nan


def parse_dates(cells: Sequence[str], where: str, order: str) -> tuple[Any, str]:
    """Return a DatetimeIndex with NaT for bad cells, or None if most are bad.

    Also return whether the day or the month comes first, which `order` says if it is known.

    Times with offsets get the zone of the latest one, unless all have one time of day.
    """
    import pandas as pd

    if all(map(_PLAIN_ISO.fullmatch, cells)):
        return pd.to_datetime(list(cells), format="ISO8601", errors="coerce"), order
    cells = [re.sub(r"(?<=:\d\d) - .*", "", cell) for cell in cells]  # a span counts by its start
    stamps = [_STAMP.fullmatch(cell) if len(cell) < 60 else None for cell in cells]
    codes, days = pd.factorize(np.array([stamp["day"] if stamp else "" for stamp in stamps]))
    readings = {f: d for f, d in _readings(list(days)).items() if d[codes].notna().mean() > 0.8}
    if not readings:
        return None, order
    clocks = [seconds_of(stamp["clock"] or "0") if stamp else 0 for stamp in stamps]
    format = _likeliest(readings, where, order, has_clocks=len(set(clocks)) > 1)
    dates = readings[format][codes] + pd.to_timedelta(clocks, "s")
    order = _order_of(format) or order
    zones = [stamp and (stamp["offset"] or stamp["name"]) for stamp in stamps]
    is_zoned = any(zone and (zone[0] in "+-" or zone in ("Z", "UTC")) for zone in zones)
    if not is_zoned or len(set(clocks)) == 1:
        return dates, order
    offsets = [_offset(zone or "") for zone in zones]
    instants = (dates - pd.to_timedelta(offsets, "s")).tz_localize("UTC")
    zone = datetime.timezone(datetime.timedelta(0, offsets[instants.argmax()]))
    return instants.tz_convert(zone), order


def _order_of(format: str) -> str | None:
    return {"%d%m": "day_first", "%m%d": "month_first"}.get(format[:2] + format[3:5])


def _offset(zone: str) -> float:
    seconds = seconds_of(zone[1:]) if zone[:1] in ("+", "-") else 0
    return 0 if not seconds < 86_400 else -seconds if zone[:1] == "-" else seconds


def _spelled_out(day: str) -> str:
    """Write a quarter or a week as its first day, and other dates without their ornaments."""
    if re.fullmatch(r"\d{4}\W?Q[1-4]|Q[1-4]\W\d{4}", day, re.IGNORECASE):
        year, quarter = re.findall(r"\d{4}", day)[0], re.findall(r"(?i)Q(\d)", day)[0]
        return f"{year}-{3 * int(quarter) - 2:02}"
    day = re.sub(r"^(\d{4})\W?W(\d\d?)$", r"\1-W\2-1", day)
    day = re.sub(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(st|nd|rd|th|日)\b", "", day)
    day = re.sub(r"^(\d{4})\. (\d\d?)\. (\d\d?)\.?$", r"\1-\2-\3", day)  # as in Korea
    day = _MONTH_NAME.sub(lambda name: _MONTHS[(month_of(name[0]) or 1) - 1], day)
    return re.sub(r"[年月] ?", "-", day).removesuffix("-")


def _readings(days: list[str]) -> dict[str, Any]:
    """Return the different ways in which the most of these days are dates, by their formats."""
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    seasons = [re.fullmatch(r"(\d{4})[-/](\d\d)", day) for day in days]  # such as 1970/71
    if len(days) > 2 and all(s and (int(s[1]) + 1) % 100 == int(s[2]) for s in seasons):
        days = [day[:4] for day in days]
    days = list(map(_spelled_out, days))
    samples = [day for day in days[:: 1 + len(days) // 5] if day] or [""]
    if samples[0].isdecimal():
        formats = [_OF_DIGITS.get(len(samples[0]))]
    elif any(re.match(r"\d{4}-\d\d?\b", sample) for sample in samples):
        formats = ["ISO8601"]
    else:
        with warnings.catch_warnings(action="ignore"):
            formats = [guess_datetime_format(c, first) for c in samples for first in (False, True)]
        formats += _UNGUESSED
    readings: dict[str, Any] = {}
    for format in dict.fromkeys(f for f in formats if f and not re.match("%Y.%d", f)):
        if pd.to_datetime(samples, format=format, errors="coerce", utc=True).notna().any():
            dates = pd.to_datetime(days, format=format, errors="coerce", utc=True).tz_localize(None)
            if "%y" in format:
                dates = dates.where(dates.year <= LAST_YEAR, dates - pd.DateOffset(years=100))
            if not any(dates.equals(other) for other in readings.values()):
                readings[format] = dates
    most = max((dates.notna().sum() for dates in readings.values()), default=0)
    return {format: dates for format, dates in readings.items() if dates.notna().sum() == most}


def _likeliest(readings: dict[str, Any], where: str, order: str, has_clocks: bool) -> str:
    """Tell whether the day or the month comes first by which reading leaves fewer gaps."""

    def gaps(format: str) -> int:
        dates = readings[format].dropna().unique().sort_values()
        days = np.diff(dates).astype("m8[D]").astype(int)
        months = np.diff(12 * dates.year + dates.month)
        steps = months if months.all() and not has_clocks else days
        unit = 1 if has_clocks else max(1, min(steps, default=1))
        return int((steps // unit - 1).sum())

    format, *others = sorted([f for f in readings if _order_of(f) == order] or readings, key=gaps)
    if others and gaps(format) == gaps(others[0]):
        raise UserError(
            f"In {where}, either the day or the month could come first. Say which with "
            "--set dates=day_first or --set dates=month_first."
        )
    return format
