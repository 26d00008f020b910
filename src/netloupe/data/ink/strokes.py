"""The pen strokes of one piece of writing, as a reader hands them on."""

import numpy as np
from numpy.typing import NDArray

from netloupe.data.examples import Example
from netloupe.data.unreadable import Sourced

Stroke = NDArray[np.float64]
"""(points, 2), with y upward."""


def ink_example(
    source: str, strokes: list[Stroke], label: str | None, writer: str | None
) -> Example:
    return Example(Sourced.of(source, strokes), label, source, writer)
