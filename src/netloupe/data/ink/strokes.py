"""The pen strokes of one piece of writing, as a reader hands them on."""

import numpy as np
from numpy.typing import NDArray

from netloupe.data.examples import Example

Stroke = NDArray[np.float64]
"""(points, 2), with y upward."""


class Ink(str):
    """Strokes from a file, under the name of where they are."""

    strokes: list[Stroke]


def ink_example(
    source: str, strokes: list[Stroke], label: str | None, writer: str | None
) -> Example:
    ink = Ink(source)
    ink.strokes = strokes
    return Example(ink, label, source, writer)
