"""Opening a picture as a viewer would show it, and writing one for a page."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from netloupe.errors import UserError

Pixels = NDArray[np.uint8]  # (height, width, channels)

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "AVIF")
# HEIC is listed so that it is named as unreadable, not passed over.
_ENDINGS = "png jpg jpeg jpe jfif gif bmp tif tiff webp ppm pgm pbm avif heic heif"
SUFFIXES = frozenset(f".{ending}" for ending in _ENDINGS.split())
MOST_PIXELS = 150_000_000
LARGEST_LOSSLESS = 96 * 96  # pixels


def upright(input: Any, mode: str, side: int, white: float | None = None) -> Image.Image:
    """A path, a file's bytes, a Pillow image or an array, turned upright and without transparency.

    A JPEG may be decoded smaller, but at no less than `side`. `white` is the value of white in a
    picture deeper than 8 bits, which otherwise follows from its brightest pixel.
    """
    with opened(input) as image:
        if image is not input:
            image.draft(None, (side, side))
        image.load()
        if image.format != "PNG" or len(image.info):
            image = ImageOps.exif_transpose(image)
        if is_deep(image):
            scale = 255 / (white or white_of(image))
            levels = np.nan_to_num(np.asarray(image, np.float32)) * scale
            image = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
        if image.has_transparency_data:
            image = _without_transparency(image.convert("RGBA"))
        return image if image.mode == mode else image.convert(mode)


def data_url(pixels: Pixels, lossless: bool = True) -> str:
    """Small pictures are always exact."""
    image, file = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), io.BytesIO()
    kind = "png" if lossless or image.width * image.height <= LARGEST_LOSSLESS else "jpeg"
    image.save(file, kind, compress_level=1, quality=75)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def white_of(image: Image.Image) -> float:
    """The largest value of as many bits as the brightest pixel needs."""
    brightest = max(1.0, float(np.nan_to_num(np.asarray(image), posinf=0).max()))
    return float(2 ** np.ceil(np.log2(brightest + 1)) - 1)


def _without_transparency(image: Image.Image) -> Image.Image:
    """On white, as a viewer shows it, unless that would hide a drawing made in white."""
    pixels = np.asarray(image)
    visible = pixels[pixels[..., 3] > 0][:, :3]
    background = "black" if visible.size and visible.min() > 240 else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image)


@contextmanager
def opened(input: Any) -> Iterator[Image.Image]:
    """Whatever goes wrong while the picture is open becomes an error that names it."""
    name = os.fspath(input) if isinstance(input, str | os.PathLike) else "The picture"
    try:
        if isinstance(input, Image.Image | np.ndarray):
            yield input if isinstance(input, Image.Image) else _from_array(input)
            return
        if not isinstance(input, str | os.PathLike | bytes):
            raise TypeError(f"give a path, bytes, a Pillow image or an array, not {type(input)}")
        # Given a path, Pillow maps the file into memory, which scrambles a turned TIFF.
        file = io.BytesIO(input) if isinstance(input, bytes) else open(input, "rb")  # noqa: SIM115
        with file, Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MOST_PIXELS:
                raise ValueError(f"it has more than {MOST_PIXELS:,} pixels; scale it down")
            yield image
    except UnidentifiedImageError:
        raise UserError(f"{name} is damaged, or not one of {', '.join(_FORMATS)}.") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise UserError(f"{name} cannot be read as an image: {reason}.") from None


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.dtype not in (np.uint8, np.uint16):
        raise TypeError(f"an array must be uint8 or uint16, not {array.dtype}")
    return Image.fromarray(array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array)
