"""Finding the regular steps that a series' dates lie on."""

from typing import Any

import numpy as np

_SECOND = 10**6  # microseconds
_DAY = 86_400 * _SECOND
MONTH = 30.44  # days
TOLERANCE = 0.3  # of a step: how far a reading may be from its place
_ROUND_STEPS = np.array(
    [n * unit for unit in (10**3, 10**4, 10**5) for n in (1, 2, 5)]
    + [n * unit * _SECOND for unit in (1, 60) for n in (1, 2, 3, 5, 6, 10, 15, 20, 30)]
    + [n * 3600 * _SECOND for n in (1, 2, 3, 4, 6, 8, 12, 24, 168, 336)]
)


def step_of(dates: Any) -> str:
    """Return pandas's name for the usual step between two or more ordered, different dates."""
    import pandas as pd

    gaps = np.diff(dates.as_unit("us").asi8)
    steps, counts = np.unique(gaps, return_counts=True)
    step = int(steps[counts.argmax()])
    is_weekly = len(set(dates.day_of_week)) == 1 and len(set(dates.day)) > 1
    if step >= 27 * _DAY and not is_weekly and dates.tz_localize(None).to_period("M").is_unique:
        return f"{round(step / _DAY / MONTH)}{'ME' if np.median(dates.day) > 25 else 'MS'}"
    if step % steps[0] == 0 and steps[0] in _ROUND_STEPS and counts[0] > 0.3 * counts.max():
        step = int(steps[0])
    elif 2 * counts.max() < len(gaps) and (gaps % step).any():  # every reading is a little off
        step = int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / np.median(gaps))).argmin()])
    if step == _DAY and dates.day_of_week.max() < 5 and (dates[-1] - dates[0]).days > 6:
        return "B"
    return str(pd.tseries.frequencies.to_offset(pd.Timedelta(microseconds=step)).freqstr)


def snapped(dates: Any, step: str) -> Any:
    """Move each date to its step, or return None if they lie on no calendar of that step."""
    import pandas as pd

    if step.endswith(("ME", "MS")):  # such dates wander, as last working days do
        if step.endswith("ME") or len(set(dates.day)) > 1:
            months = dates.tz_localize(None).to_period("M")
            dates = months.to_timestamp(how="end" if step.endswith("ME") else "start").normalize()
        is_on = ((12 * dates.year + dates.month) % int(step[:-2])).nunique() == 1
        return dates if is_on and dates.is_unique else None
    length = _length(step) // pd.Timedelta(microseconds=1)
    phases = dates.as_unit("us").asi8 % length
    latest = phases[-20:]  # which a forecast goes on from, even after a change of the clocks
    values, counts = np.unique(latest, return_counts=True)
    usual = values[counts.argmax()]
    if 3 * counts.max() < len(latest):
        usual = np.angle(np.exp(2j * np.pi * phases / length).sum()) * length / (2 * np.pi)
        usual = 0 if abs(usual) < TOLERANCE * length else round(usual)
    late = (phases - usual + length // 2) % length - length // 2
    dates = dates - pd.to_timedelta(late, "us")
    return dates if dates.is_unique and (np.abs(late) <= TOLERANCE * length).mean() > 0.95 else None


def _length(step: str) -> Any:
    import pandas as pd

    return pd.Timedelta("1D" if step == "B" else step if step[0].isdigit() else f"1{step}")


def steps_between(dates: Any, step: str) -> int:
    """Count about how many steps there are from the first date to the last, without making them."""
    days: float = (dates[-1] - dates[0]).total_seconds() / 86_400
    if step.endswith(("ME", "MS")):
        return 1 + round(days / MONTH / int(step[:-2]))
    per_day: float = 5 / 7 if step == "B" else 86_400 / _length(step).total_seconds()
    return 1 + round(days * per_day)


def calendar(dates: Any, step: str, count: int | None = None) -> Any:
    """Return every step from the first of the dates to the last, or `count` from the first."""
    import pandas as pd

    shift = pd.Timedelta(days=dates[0].day - 1 if step.endswith("MS") else 0)
    end = None if count else dates[-1] - shift
    return pd.date_range(dates[0] - shift, end, count, step) + shift


def in_repeated_hour(dates: Any) -> Any:
    """Mark the local times that can occur twice, as clocks go back on a Sunday night."""
    is_night = (dates.day_of_week == 6) & (dates.hour <= 3)
    return is_night & dates.month.isin([3, 4, 9, 10, 11]) & (dates.tz is None)


def in_days(dates: Any) -> Any:
    """Return each date as a number of days since 1970."""
    return dates.as_unit("us").asi8 / _DAY


def written(dates: Any) -> list[str]:
    for unit in ("D", "s") if dates.tz is None else ():  # NumPy is far quicker than pandas
        if ((whole := dates.to_numpy().astype(f"M8[{unit}]")) == dates.to_numpy()).all():
            return [date.replace("T", " ") for date in np.datetime_as_string(whole).tolist()]
    return [date.isoformat(" ") for date in dates]


def in_words(step: str) -> str:
    """Spell a step for people, as in "3 months"."""
    if step == "B":
        return "working day"
    if step.endswith(("ME", "MS")):
        amount, units = float(step[:-2]), {"year": 12.0, "month": 1.0}
    else:
        amount = _length(step).total_seconds()
        units = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}
    unit = next((name for name, size in units.items() if amount % size == 0), "second")
    return unit if amount == units[unit] else f"{amount / units[unit]:g} {unit}s"
