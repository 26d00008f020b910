"""The regular steps that dates lie on."""

from __future__ import annotations

from typing import Any

import numpy as np

_DAY = 86_400 * 10**6  # microseconds
MONTH = 30.44  # days


def step_of(dates: Any) -> str:
    """pandas's name for the usual step between two or more ordered dates."""
    import pandas as pd

    steps, counts = np.unique(np.diff(dates.as_unit("us").asi8), return_counts=True)
    step = int(steps[counts.argmax()])
    is_weekly = len(set(dates.day_of_week)) == 1 and len(set(dates.day)) > 1
    if step >= 28 * _DAY and not is_weekly and dates.to_period("M").is_unique:
        return f"{round(step / _DAY / MONTH)}{'ME' if np.median(dates.day) > 25 else 'MS'}"
    if step == _DAY and dates.day_of_week.max() < 5 and (dates[-1] - dates[0]).days > 6:
        return "B"
    return str(pd.tseries.frequencies.to_offset(pd.Timedelta(microseconds=step)).freqstr)


def snapped(dates: Any, step: str) -> Any:
    """Monthly dates that wander, as last working days do, moved to the month's start or end."""
    if step.endswith("ME") or (step.endswith("MS") and len(set(dates.day)) > 1):
        return (
            dates.to_period("M")
            .to_timestamp(how="end" if step.endswith("ME") else "start")
            .normalize()
        )
    return dates


def calendar(dates: Any, step: str, count: int | None = None) -> Any:
    """Every step from the first of the dates to the last, or `count` from the first."""
    import pandas as pd

    shift = pd.Timedelta(days=dates[0].day - 1 if step.endswith("MS") else 0)
    if count is None and step[-1] not in "BSE":  # a stray date must not fill the memory
        length = pd.Timedelta(step if step[0].isdigit() else f"1{step}")
        count = min(10 * len(dates), (dates[-1] - dates[0]) // length + 1)
    end = None if count else dates[-1] - shift
    return pd.date_range(dates[0] - shift, end, count, step) + shift


def written(dates: Any) -> list[str]:
    if (dates == dates.normalize()).all():
        return list(dates.strftime("%Y-%m-%d"))
    return [date.isoformat(" ") for date in dates]
