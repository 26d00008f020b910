"""Normalising a drawing such as a digit, so that its pen and paper make no difference."""

from typing import Any

import numpy as np
from PIL import Image

from netloupe.data.image.readers import Pixels

SEARCHED = 64, 384  # the least and the most pixels along the side at which the mark is found
INK = 0.42  # of the strongest contrast with the paper
FAINTEST = 16  # grey levels of contrast, under which the paper is blank
SPECK = 0.05  # of the largest blot's area
SIDE = 64  # of the mark while its strokes are thickened
STROKE, FILLED = 0.14, 0.8  # the least width of a stroke, of the mark; the mark's share of the box


def as_drawing(image: Image.Image, box: tuple[int, int]) -> Pixels:
    """Return a grey image's mark in white on black: centred, of one size, in thick strokes."""
    canvas = Image.new("L", box[::-1])
    if (mark := _ink(image)).any():
        rows, columns = (np.flatnonzero(mark.any(axis)) for axis in (1, 0))
        mark = _thickened(mark[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1])
        small = _scaled(mark, FILLED * min(np.divide(box, mark.shape)), Image.Resampling.BOX)
        canvas.paste(small, ((box[1] - small.width) // 2, (box[0] - small.height) // 2))
    return np.asarray(canvas)[..., None]


def _scaled(mask: Any, scale: float, method: Image.Resampling) -> Image.Image:
    size = [max(1, round(side * scale)) for side in mask.shape[::-1]]
    return Image.fromarray(mask.astype(np.uint8) * 255).resize((size[0], size[1]), method)


def _ink(image: Image.Image) -> Any:
    """Return where the image differs from its paper, which may be light, dark or unevenly lit."""
    from scipy import ndimage

    scale = float(np.clip(max(image.size), *SEARCHED)) / max(image.size)
    width, height = (max(1, round(side * scale)) for side in image.size)
    grey = np.asarray(image.resize((width, height), Image.Resampling.BICUBIC), np.int16)
    paper = np.median(np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]]))
    light = -grey if paper - grey.min() > grey.max() - paper else grey
    contrast = ndimage.white_tophat(light, size=round(0.7 * max(width, height)))
    blots, _ = ndimage.label(contrast > max(FAINTEST, INK * contrast.max()), np.ones((3, 3)))
    areas = np.bincount(blots.ravel())
    areas[0] = 0
    return (areas > SPECK * areas.max())[blots]


def _thickened(mark: Any) -> Any:
    from scipy import ndimage

    small = np.asarray(_scaled(mark, SIDE / max(mark.shape), Image.Resampling.BILINEAR))
    mask = np.pad(small >= min(128, 0.4 * small.max()), 1)
    edge = mask & ~ndimage.binary_erosion(mask)
    growth = max(0.0, STROKE * SIDE / 2 - mask.sum() / edge.sum())
    return ndimage.distance_transform_edt(~np.pad(mask, int(growth))) <= growth
