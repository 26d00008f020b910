"""Along one axis: which positions of the input each position of a later tensor depends on."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.float64]  # whole numbers, or infinite where a position depends on nothing
Taps = Callable[[Positions], Positions]
"""Takes a column of output positions, and returns a row of input positions (or NaN) for each."""


class Window(NamedTuple):
    """One convolution or pooling layer, along one axis."""

    kind: str  # "convolution" or "pooling"
    kernel: int
    stride: int = 1
    padding: int = 0
    dilation: int = 1


@dataclass(frozen=True, eq=False)
class Reach:
    """The first and last input position under each position of one period.

    The pattern repeats, `shift` input positions further on, without end in both directions, so a
    field counts the padding too. Plain convolutions have a period of one. Transposed ones and
    resizing have a longer period, as their neighbouring outputs see fields of different sizes.
    """

    low: Positions = field(default_factory=lambda: np.zeros(1))
    high: Positions = field(default_factory=lambda: np.zeros(1))
    shift: int = 1
    path: tuple[Window, ...] | None = ()  # the widest way here, if windows alone can describe it

    @property
    def stride(self) -> Fraction:
        return Fraction(self.shift, len(self.low))

    @property
    def size(self) -> int:
        return int(max(0, (self.high - self.low).max() + 1))

    def at(self, positions: Positions) -> tuple[Positions, Positions]:
        periods, within = np.divmod(positions.astype(np.int64), len(self.low))
        return self.low[within] + periods * self.shift, self.high[within] + periods * self.shift

    def through(self, step: Fraction, taps: Taps) -> Reach:
        """Return the reach after an operation whose outputs lie `step` of its inputs apart."""
        common = math.gcd(len(self.low), step.numerator)
        period = step.denominator * len(self.low) // common
        read = taps(np.arange(period, dtype=np.float64)[:, None])
        low, high = self.at(np.nan_to_num(read))
        low, high = np.where(np.isnan(read), np.inf, low), np.where(np.isnan(read), -np.inf, high)
        return Reach(low.min(1), high.max(1), self.shift * step.numerator // common, None)

    def slide(self, window: Window) -> Reach:
        _, kernel, stride, padding, dilation = window
        offsets = np.arange(kernel) * dilation - padding
        moved = self.through(Fraction(stride), lambda out: out * stride + offsets)
        return replace(moved, path=None if self.path is None else (*self.path, window))

    def spread(self, window: Window) -> Reach:
        """Follow a transposed convolution. Input i writes i * stride - padding + k * dilation."""
        _, kernel, stride, padding, dilation = window

        def taps(out: Positions) -> Positions:
            source = (out + padding - np.arange(kernel) * dilation) / stride
            return np.where(source % 1 == 0, source, np.nan)

        return self.through(Fraction(1, stride), taps)

    def adapt(self, inputs: int, outputs: int) -> Reach:
        """Follow adaptive pooling: output o reads floor(o * n / m) up to ceil((o + 1) * n / m)."""
        if inputs % outputs == 0:
            return self.slide(Window("pooling", inputs // outputs, inputs // outputs))

        def taps(out: Positions) -> Positions:
            first, last = out * inputs // outputs, -(-(out + 1) * inputs // outputs) - 1
            return np.minimum(first + np.arange(inputs // outputs + 2), last)

        return self.through(Fraction(inputs, outputs), taps)

    def resize(self, step: Fraction, mode: str, align_corners: bool = False) -> Reach:
        """Follow interpolation: "nearest", "exact" (nearest-exact), "linear" or "cubic"."""
        above, below = step.numerator, step.denominator

        def taps(out: Positions) -> Positions:
            if mode in ("nearest", "exact"):
                return (2 * out + (mode == "exact")) * above // (2 * below)
            centre = (2 * out * above + (0 if align_corners else above - below)) / (2 * below)
            around = np.arange(2) if mode == "linear" else np.arange(-1, 3)
            return np.where(centre % 1 == 0, centre, np.floor(centre) + around)

        return self.through(step, taps)

    def union(self, other: Reach, length: int) -> Reach:
        """Return the reach of two branches that meet in a tensor of `length` positions."""
        if other is self:
            return self
        alike = self.stride == other.stride
        period = math.lcm(len(self.low), len(other.low)) if alike else length
        positions = np.arange(period, dtype=np.float64)
        (low, high), (other_low, other_high) = self.at(positions), other.at(positions)
        shift = round(max(self.stride, other.stride) * period)
        widest = max(self, other, key=lambda reach: reach.size)
        return Reach(np.minimum(low, other_low), np.maximum(high, other_high), shift, widest.path)
