"""Fitting an image or a clip into the size that a network takes, without stretching it."""

import statistics
from collections.abc import Sequence

import numpy as np

from netloupe.data.image.readers import Pixels

Size = tuple[int, int]
"""A height and a width."""

ROUNDING = 0.75  # pixels by which rounding, here and in a JPEG's quick decoding, can move a side


def median_size(sizes: Sequence[Size]) -> tuple[float, float]:
    """Return the median height and width, or one pixel if no file could be measured."""
    heights, widths = zip(*sizes or [(1, 1)], strict=True)
    return statistics.median(heights), statistics.median(widths)


def fitted(size: Size, box: Size) -> Size:
    """Return the largest size with the proportions of `size` that fits in `box`.

    That is the box itself if the two differ only as much as the rounding of its sides explains.
    """
    (height, width), (down, across) = size, box
    least = max((down - ROUNDING) / height, (across - ROUNDING) / width)
    if least <= min((down + ROUNDING) / height, (across + ROUNDING) / width):
        return box
    scale = min(down / height, across / width)
    return max(1, round(height * scale)), max(1, round(width * scale))


def padded(pixels: Pixels, box: Size) -> Pixels:
    """Centre (..., height, width, channels) on a black ground of the size of `box`."""
    gaps = [side - inner for side, inner in zip(box, pixels.shape[-3:-1], strict=True)]
    if not any(gaps):
        return pixels
    margins = [(gap // 2, gap - gap // 2) for gap in gaps]
    return np.pad(pixels, [(0, 0)] * (pixels.ndim - 3) + [*margins, (0, 0)])


def described(box: Size, typical: list[int], detail: str = "") -> str:
    """Return a phrase such as "64×48 pixels in colour, from about 512×384"."""
    phrase = f"{box[1]}×{box[0]} pixels{detail}"
    if typical and tuple(typical) != box:
        return f"{phrase}, from about {typical[1]}×{typical[0]}"
    return phrase
