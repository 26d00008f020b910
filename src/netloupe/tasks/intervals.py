"""Prediction intervals from the errors on a validation split, by conformal prediction.

Errors often depend on the prediction: a large price is off by more than a small one. So a table
holds, for each of a few `knots` along the predictions, how far the interval reaches below and
above. It is interpolated between them. This needs nothing of the network but its predictions.
"""

import math
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from netloupe.data.table.numbers import Numbers

KNOTS = 6
FEWEST_EACH = 100  # examples that a knot needs for its own quantiles
NARROWEST = 0.1  # of the mean reach, so that no error is infinitely many reaches


def uncalibrated(targets: int, coverage: float) -> Tensor:
    """Return (targets, 3, KNOTS) tables whose intervals suit a model that has learned nothing."""
    tables = torch.full((targets, 3, KNOTS), NormalDist().inv_cdf(0.5 + coverage / 2))
    tables[:, 0] = torch.arange(KNOTS)
    return tables


def around(predictions: Tensor, tables: Tensor) -> tuple[Tensor, Tensor]:
    """Return the lower and the upper ends for (batch, targets) predictions."""
    knots, below, above = tables.to(predictions).unbind(1)
    gaps = (knots[:, 1:] - knots[:, :-1]).clamp(min=1e-6)
    passed = ((predictions[..., None] - knots[:, :-1]) / gaps).clamp(0, 1)
    down, up = (r[:, 0] + (passed * (r[:, 1:] - r[:, :-1])).sum(2) for r in (below, above))
    return predictions - down, predictions + up


def fit(predicted: Numbers, true: Numbers, bounds: tuple[float, float], coverage: float) -> Tensor:
    """Return one target's table, whose intervals hold `coverage` of these true values."""
    errors, tail = true - predicted, (1 - coverage) / 2
    errors[predicted.clip(*bounds).astype(np.float32) == true] = 0  # a bound makes these right
    parts = np.array_split(predicted.argsort(), max(1, min(KNOTS, len(true) // FEWEST_EACH)))
    rows = [[np.median(predicted[p]), *np.quantile(errors[p], [tail, 1 - tail])] for p in parts]
    knots, below, above = np.array(rows + rows[-1:] * (KNOTS - len(rows))).T
    reaches = np.stack([-below, above])
    if len(true) < FEWEST_EACH:  # too few to tell the two sides apart
        reaches[:] = np.abs(errors).mean()
    reaches = reaches.clip(max(1e-6, NARROWEST * np.abs(reaches).mean()))
    down, up = (np.interp(predicted, knots, reach) for reach in reaches)
    needed = np.sort(np.where(errors > 0, errors / up, -errors / down))
    # Each quantile that was fitted to these errors makes them look one example better.
    rank = math.ceil((len(true) + 1) * coverage) + len(parts) - 1
    factor = 1.0001 * needed[min(rank, len(true)) - 1]
    return torch.from_numpy(np.stack([knots, *(factor * reaches)]))
