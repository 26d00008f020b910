"""Finding columns that are named as known in advance, but that give a target away."""

from collections.abc import Iterator, Sequence

import numpy as np

from netloupe.data.examples import evenly
from netloupe.data.series.readers import Record
from netloupe.data.table.numbers import Numbers
from netloupe.errors import listing

EXPLAINED = 0.8  # the share of a target's changes past which a cause is more likely a result
FEWEST_VALUES = 10  # of a column that can hold a measurement. A flag may well explain everything
MOST_SERIES, MOST_ROWS, LONGEST_LAG = 50, 5000, 32  # that are examined
CURE = (
    "A column that is measured with the target, or computed from it, is not known in advance, and "
    "makes the scores far better than real forecasts will be. If so, take it out of --known."
)


def leaks(records: Sequence[Record], season: int, horizon: int) -> Iterator[str]:
    """Yield a sentence for each target that known columns follow, alone, together or delayed.

    Changes are compared, without the season, as any two columns may share a trend or a cycle.
    """
    records = evenly(records, MOST_SERIES)
    first = records[0]
    places = [
        i
        for i, column in enumerate(first.known)
        if not column.is_text
        and len(set(np.concatenate([r.known[i].texts[:MOST_ROWS] for r in records])))
        > FEWEST_VALUES
    ]
    if not places:
        return
    names = np.array([first.known[i].name for i in places])
    changes = np.vstack([_changes(record, places, season) for record in records])
    if len(changes) < 20 * (len(places) + 1):
        return
    known = changes[:, first.targets :]
    for name, target in zip(first.names, changes[:, : first.targets].T, strict=False):
        if leak := _leak(target, known, names, horizon):
            yield f"{leak[0]} explains {leak[1]:.0%} of the changes in {name!r}."


def _changes(record: Record, places: Sequence[int], season: int) -> Numbers:
    """Return the standardised changes of a series' targets, and then of its known columns."""
    targets = record.values[:MOST_ROWS, : record.targets]
    rows = np.column_stack([targets, *(record.known[i].numbers[: len(targets)] for i in places)])
    changes = np.diff(rows[season:] - rows[:-season] if season > 1 else rows, axis=0)
    changes = np.nan_to_num(changes[~np.isnan(changes[:, : record.targets]).all(1)])
    sizes = np.sqrt((changes**2).sum(0) / max(1, len(changes)))
    return changes / np.where(sizes > 0, sizes, 1)  # type: ignore[no-any-return]


def _leak(
    target: Numbers, known: Numbers, names: Sequence[str] | np.ndarray, horizon: int
) -> tuple[str, float] | None:
    """Name what explains the target, with the share that it explains."""
    if not (total := target @ target):
        return None
    # Yesterday's sales are not known for the second day of a forecast.
    lags = [*range(min(horizon, LONGEST_LAG)), -1]
    products = np.array([np.roll(target, lag) @ known for lag in lags])
    shares = products**2 / total / (known**2).sum(0).clip(min=1e-12)
    weights = np.linalg.lstsq(known, target)[0]
    together = float(1 - ((target - known @ weights) ** 2).sum() / total)
    if together > max(EXPLAINED, 1 - (1 - shares.max()) / 2):
        parts = [repr(str(name)) for name, w in zip(names, weights, strict=True) if abs(w) > 0.1]
        return f"A sum of the known columns {listing(parts)}", together
    if shares.max() > EXPLAINED:
        name = str(names[int(shares.max(0).argmax())])
        return f"The known column {name!r}", float(shares.max())
    return None
