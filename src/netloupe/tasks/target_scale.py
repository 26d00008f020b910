"""Between a quantity in its own units and the number near zero that a network learns."""

import math
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

from netloupe.data.table.numbers import Numbers

SKEWED = 1.5  # the skewness from which a quantity that is never negative is learned as a logarithm
PILED_UP = 0.03  # the share of values, and at least five, that must equal an extreme to bound it


class TargetScale(NamedTuple):
    """The network learns `(y - centre) / spread`, where y is the value or its logarithm."""

    centre: float
    spread: float
    offset: float | None  # if it is not None, y is log(value + offset)
    lowest: float | None  # that a prediction can be
    highest: float | None
    mean: float  # in the quantity's own units
    std: float

    @classmethod
    def fit(cls, values: Numbers) -> Self:
        """Leave the most extreme values out, as one typing error would flatten the rest."""
        ordered, trimmed = np.sort(values), math.ceil(len(values) / 200) if len(values) > 20 else 0
        usual = ordered.clip(ordered[trimmed], ordered[-1 - trimmed])
        usual = usual if np.ptp(usual) else ordered
        offset, y = None, usual
        if ordered[0] >= 0 and _skewness(usual) > SKEWED:
            least = 0.0 if ordered[0] else float(ordered[ordered > 0][0])
            if abs(_skewness(logs := np.log(usual + least))) < _skewness(usual) / 2:
                offset, y = least, logs
        lowest, highest = (
            float(end) if np.sum(values == end) >= max(5, PILED_UP * len(values)) else None
            for end in ordered[[0, -1]]
        )
        lowest = 0.0 if lowest is None and ordered[0] >= 0 else lowest
        moments = float(values.mean()), float(usual.std())
        return cls(float(y.mean()), float(y.std()), offset, lowest, highest, *moments)

    def describe(self) -> str:
        phrases = [f"mean {self.mean:.4g}"]
        if self.lowest is not None:
            phrases.append(f"never predicted below {self.lowest:g}")
        if self.highest is not None:
            phrases.append(f"never predicted above {self.highest:g}")
        if self.offset is not None:
            phrases.append("skewed, so learned as a logarithm")
        return ", ".join(phrases)

    def scaled(self, values: Numbers) -> Numbers:
        """A value too small to have a logarithm becomes one far below the others."""
        if self.offset is not None:
            least = math.exp(self.centre - 10 * self.spread)
            values = np.log(np.maximum(values + self.offset, least))
        return (values - self.centre) / self.spread

    def scaled_bounds(self) -> tuple[float, float]:
        low = -math.inf if self.lowest is None else self.lowest
        high = math.inf if self.highest is None else self.highest
        bounds = self.scaled(np.array([low, high]))
        return bounds[0], bounds[1]

    def restored(self, outputs: Tensor) -> Tensor:
        values = outputs * self.spread + self.centre
        if self.offset is not None:
            values = values.exp() - self.offset
        is_bounded = self.lowest is not None or self.highest is not None
        return values.clamp(self.lowest, self.highest) if is_bounded else values


def _skewness(values: Numbers) -> float:
    return float(np.mean(((values - values.mean()) / values.std()) ** 3))
