"""Telling what the axes of arrays mean, or asking where that is in doubt.

N runs over the examples, T over time, C over channels, and H and W over an image's rows and
columns. The shapes here are those of one example, and so have no N.
"""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from netloupe.data.examples import evenly
from netloupe.errors import UserError

IMAGE_AXES = "NHW", "NHWC", "NCHW"
SMALLEST_SIDE = 8  # of an image that has no axis for its channels
_MEANINGS = {
    "NT": "series of {0} steps",
    "NTC": "series of {0} steps with {1} channels",
    "NCT": "series of {1} steps with {0} channels",
    "NHW": "grey images of {1}×{0} pixels",
    "NHWC": "images of {1}×{0} pixels with {2} channels",
    "NCHW": "images of {2}×{1} pixels with {0} channels",
}


@runtime_checkable
class TakesArrays(Protocol):
    def is_one_input(self, shape: tuple[int, ...]) -> bool:
        """Return whether an array of this shape is a single input, and not one on each row."""


def find_axes(rows: Sequence[NDArray[Any]], chosen: str, where: str) -> str:
    """Return the axes that the user has `chosen`, or else the only likely ones."""
    shape = rows[0].shape
    if chosen != "auto":
        if len(chosen) != 1 + len(shape):
            raise UserError(f"axes={chosen} does not fit {where}, of shape {(len(rows), *shape)}.")
        return chosen
    if _may_be_ids(rows):
        raise UserError(
            f"{where} holds whole numbers that jump about, as the ids of tokens do. Give the texts "
            "themselves, or a network of your own that embeds ids. If they are series, set axes=NT."
        )
    options = likely_axes(rows)
    if len(options) == 1:
        return options[0]
    if not options:
        raise UserError(
            f"{where} has the shape {(len(rows), *shape)}. netloupe's networks take (N, T) or "
            "(N, T, C) series, and (N, H, W, C) or (N, C, H, W) images. A network of your own, as "
            "--model, can take any shape."
        )
    cures = (f"axes={axes} for {_MEANINGS[axes].format(*shape)}" for axes in options)
    raise UserError(
        f"The axes of {where}, of shape {(len(rows), *shape)}, are in doubt. Set "
        f"{', or '.join(cures)}."
    )


def likely_axes(rows: Sequence[NDArray[Any]]) -> list[str]:
    shape = rows[0].shape
    if len(shape) == 3:
        return image_axes(shape)
    if len(shape) != 2:
        return ["NT"] if len(shape) == 1 else []
    steps, channels = shape
    if len({row.shape[1:] for row in evenly(rows, 50)}) > 1 or steps == 1:
        return ["NCT"]  # only time can differ in length
    is_large = min(shape) >= SMALLEST_SIDE
    if is_large and rows[0].dtype == np.uint8:
        return ["NHW"]
    if len({len(row) for row in evenly(rows, 50)}) > 1 or channels < max(steps, SMALLEST_SIDE):
        return ["NTC"]
    if channels <= 4 * steps and not _is_smooth_across(rows):
        return ["NTC"]
    return ["NTC", "NCT", "NHW"] if is_large else ["NTC", "NCT"]


def image_axes(shape: Sequence[int]) -> list[str]:
    """Return where an image's channels may be: those of colours, or the odd axis of a square."""
    first, middle, last = shape
    for is_first, is_last in (
        (first in (1, 3), last in (1, 3)),
        (first <= 4, last <= 4),
        (middle == last, first == middle),
    ):
        if is_first != is_last:
            return ["NCHW" if is_first else "NHWC"]
    return ["NHWC", "NCHW"]


def _may_be_ids(rows: Sequence[NDArray[Any]]) -> bool:
    if rows[0].ndim > 1 or rows[0].dtype not in (np.int32, np.int64):
        return False
    values = np.concatenate([np.trim_zeros(row[:256]) for row in evenly(rows, 50)]).astype(float)
    return len(values) > 1 and values.min() >= 0 and np.diff(values).var() > 1.5 * values.var() > 0


def _is_smooth_across(rows: Sequence[NDArray[Any]]) -> bool:
    """Return whether neighbours along the last axis are alike, as steps and pixels are."""
    sample = np.nan_to_num(np.array([row[:64, :256] for row in evenly(rows, 50)], float))
    sample -= sample.mean(0)
    return bool(np.square(np.diff(sample)).mean() < np.square(sample).mean())
