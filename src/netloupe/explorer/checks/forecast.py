"""Checks of a forecast's data and of its errors."""

from netloupe.data.series.leaks import CURE, leaks
from netloupe.errors import listing
from netloupe.explorer.checks import Finding, NotRun, Results
from netloupe.explorer.sessions.forecast import ForecastSession

FEWEST_VALUES = 30  # of a series, for its error to be compared with the baseline's
WORSE = 1.2  # times the baseline's error


def leaking_columns(session: ForecastSession) -> Results:
    if not session.examples:
        yield NotRun(session.no_examples)
        return
    series = session.modality
    for leak in leaks(list(series.ends(session.examples)), series.season, series.horizon):
        yield Finding("leak", "A known column may give the target away", leak, CURE, {})


def weak_series(session: ForecastSession, may_name: bool) -> Results:
    """Report the series for which repeating the last season does clearly better."""
    if not (rows := session.run.scores.get("per_series")):
        yield NotRun("This run was saved without the scores of each series.")
        return
    judged = {name: row for name, row in rows.items() if row["n"] >= FEWEST_VALUES}
    if weak := [name for name, row in judged.items() if row["mae"] > WORSE * row["naive_mae"]]:
        names = f": {listing(weak, 3, '; ')}" if may_name else ""
        yield Finding(
            "baseline",
            "Series that the baseline forecasts better",
            f"On the validation part, {len(weak):,} of {len(rows):,} series have an error over "
            f"{WORSE:g} times that of repeating the last season{names}.",
            "Look for a change or an event in them, and name its column with --known.",
            {"view": "errors"},
        )
