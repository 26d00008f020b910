"""Reading images with more than 8 bits to a sample, as microscopes and raw converters write."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.TiffImagePlugin import BITSPERSAMPLE, PLANAR_CONFIGURATION

FULL_RANGE = 65535
MOST_CLIPPED = 0.05  # the share of samples that may be far above a white level that still applies

Levels = NDArray[np.float32]
"""(height, width) for grey, or (height, width, channels)."""

_OTHER_BYTE = {"16B": "16L", "16L": "16B", "16N": "16B" if sys.byteorder == "little" else "16L"}


def is_deep(image: Image.Image) -> bool:
    """Whether samples have over 8 bits. Pillow drops deep colour on loading, so ask before that."""
    if image.mode[0] in "IF":
        return True
    tiles = getattr(image, "tile", None)
    if tiles and image.format == "TIFF":
        return 16 in image.tag_v2.get(BITSPERSAMPLE, ())  # type: ignore[attr-defined]
    return bool(tiles and image.format == "PNG" and tiles[0].args.endswith(";16B"))


def levels_of(image: Image.Image) -> Levels:
    """Return the samples of a deep image at their full depth.

    Pillow keeps only the high byte of 16-bit colour, and that of 12-bit data is nearly black. The
    file is therefore decoded again with the opposite byte order, which keeps the low byte.
    """
    if image.mode[0] in "IF":
        return np.nan_to_num(np.asarray(image, np.float32), posinf=np.inf)
    file: Any = image
    if image.format == "TIFF" and file.tag_v2.get(PLANAR_CONFIGURATION) == 2:
        raise ValueError("it has 16-bit colours in separate planes; save it interleaved, or as PNG")

    def decoded(rawmode: str) -> NDArray[np.uint8]:
        again: Any = Image.open(file.fp, formats=[file.format])
        again.tile = [
            tile._replace(args=rawmode if file.format == "PNG" else (rawmode, *tile.args[1:]))
            for tile in again.tile
        ]
        return np.asarray(again)

    rawmode = file.tile[0].args if image.format == "PNG" else file.tile[0].args[0]
    if rawmode == "LA;16B":  # it has no twin, but its four bytes fit an RGBA pixel
        return decoded("RGBA").view(">u2")[..., [0, 0, 0, 1]].astype(np.float32)
    rawmode = rawmode.replace("RGBa", "RGBA")  # a single byte cannot be divided by its alpha
    high, low = decoded(rawmode), decoded(rawmode[:-3] + _OTHER_BYTE[rawmode[-3:]])
    return high * np.float32(256) + low


def white_of(levels: Levels, mode: str) -> float:
    """Return the largest value of as many bits as the brightest sample needs, apart from alpha."""
    colours = levels[..., :3] if mode == "RGBA" else levels
    brightest = float(colours.max(initial=1, where=np.isfinite(colours)))
    return float(2 ** np.ceil(np.log2(brightest + 1)) - 1)


def to_8_bits(levels: Levels, mode: str, white: float) -> Image.Image:
    """Scale `white` to 255. If it is 0 or would clip the image, use the image's own white level."""
    colours = levels[..., :3] if mode == "RGBA" else levels
    if not white or np.mean(colours > 1.5 * white) > MOST_CLIPPED:
        white = white_of(levels, mode)
    scaled = levels * (255 / white)
    if levels.ndim == 2:
        return Image.fromarray(scaled.round().clip(0, 255).astype(np.uint8))
    if white == FULL_RANGE:  # the high byte, as Pillow gives it
        scaled = levels // 256
    elif mode == "RGBA" and levels[..., 3].max() > white:  # alpha may use all 16 bits by itself
        scaled[..., 3] = levels[..., 3] // 256
    pixels = scaled.round().clip(0, 255).astype(np.uint8)
    return Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
