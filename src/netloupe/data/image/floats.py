"""Images that come as arrays of any numbers, such as normalised tensors or satellite bands.

They keep their values and their channels. They become bytes only to be shown and compared.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from netloupe.data.image.proportions import Size, fitted, padded
from netloupe.data.image.readers import Pixels

Planes = NDArray[Any]
"""(height, width, channels)"""
SAMPLED = 2**20  # numbers, from which a range is measured


def channels_last(array: NDArray[Any], is_first: bool) -> Planes:
    return np.atleast_3d(np.moveaxis(array, 0, -1) if is_first and array.ndim == 3 else array)


def are_bytes(image: Planes) -> bool:
    """Return whether Pillow can take an array as a grey or a colour image."""
    return image.dtype in (np.uint8, np.uint16) and image.shape[2] in (1, 3, 4)


def value_range(images: Sequence[Planes]) -> tuple[list[float], list[float], bool]:
    """Return each channel's black and white, and whether the values were 8-bit pixels once.

    They were if they lie on the 256 levels from black to white, as those of `ToTensor` and
    `Normalize` do. A picture file can then be given the same values.
    """
    rows = [image.reshape(-1, image.shape[2]) for image in images]
    rows = [row[np.isfinite(row).all(1)] for row in rows]
    step = 1 + sum(row.size for row in rows) // SAMPLED
    values = np.concatenate([row[::step] for row in rows], dtype=np.float64)
    least = np.min([row.min(0) for row in rows if len(row)] or [0], 0).astype(float)
    most = np.max([row.max(0) for row in rows if len(row)] or [1], 0).astype(float)
    most = np.where(most > least, most, least + 1)
    for low, high in ((0, 1), (0, 255), (-1, 1), (least, most)):
        levels = (values - low) / (high - low) * 255
        if np.allclose(levels, levels.round().clip(0, 255), 0, 0.02):
            black, white = (np.broadcast_to(v, least.shape).astype(float) for v in (low, high))
            return black.tolist(), white.tolist(), images[0].shape[2] in (1, 3)
    return least.tolist(), most.tolist(), False


def as_bytes(image: Planes, black: Sequence[float], white: Sequence[float]) -> Pixels:
    """Stretch the channels to 8 bits. Any number of them but three is shown as their mean."""
    levels = (image - np.array(black, np.float32)) * (
        255 / np.subtract(white, black, dtype=np.float32)
    )
    levels = levels if image.shape[2] == 3 else levels.mean(2, keepdims=True)
    pixels: Pixels = levels.round().clip(0, 255).astype(np.uint8)
    return pixels


def from_bytes(pixels: Pixels, black: Sequence[float], white: Sequence[float]) -> Planes:
    return np.asarray(black + pixels / 255 * np.subtract(white, black), np.float32)


def resized(image: Planes, box: Size, black: Sequence[float]) -> Planes:
    """Fit an image into a box, on black. One that has the size already is not copied."""
    if image.shape[:2] == box:
        return image
    ground = np.array(black, np.float32)
    planes = torch.from_numpy((image - ground).astype(np.float32)).movedim(-1, 0)[None]
    planes = functional.interpolate(
        planes, fitted(image.shape[:2], box), mode="bilinear", antialias=True
    )
    return padded(planes[0].movedim(0, -1).numpy(), box) + ground
