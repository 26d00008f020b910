"""Opening an image as a viewer would show it, and writing one for a page."""

import base64
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from netloupe.data.image.depth import is_deep, levels_of, to_8_bits
from netloupe.errors import UserError

Pixels = NDArray[np.uint8]  # (height, width, channels)

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "AVIF")
# HEIC is listed so that it is named as unreadable, not passed over.
_ENDINGS = "png jpg jpeg jpe jfif gif bmp tif tiff webp ppm pgm pbm avif heic heif"
SUFFIXES = frozenset(f".{ending}" for ending in _ENDINGS.split())
MOST_PIXELS = 150_000_000
LARGEST_LOSSLESS = 96 * 96  # pixels
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}  # by EXIF orientation


def upright(input: Any, mode: str, side: int, white: float = 0) -> Image.Image:
    """Open a path, bytes, a Pillow image or an array, turned upright and without transparency.

    A JPEG may be decoded smaller, but at no less than `side`. `white` is the value of white in an
    image deeper than 8 bits, which otherwise follows from its brightest pixel.
    """
    with opened(input) as image:
        if image is not input:
            image.draft(None, (side, side))
            _refuse_a_stack(image)
        if is_deep(image):
            stored, image = image, to_8_bits(levels_of(image), image.mode, white)
        else:
            (stored := image).load()
        if (orientation := _orientation(stored)) in _TURNS:
            image = image.transpose(_TURNS[orientation])
        if image.has_transparency_data:
            image = _without_transparency(image.convert("RGBA"))
        return image if image.mode == mode else image.convert(mode)


def data_url(pixels: Pixels, lossless: bool = True) -> str:
    """Encode pixels as a data URL. A small image is always lossless."""
    image, file = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), io.BytesIO()
    format = "png" if lossless or image.width * image.height <= LARGEST_LOSSLESS else "jpeg"
    image.save(file, format, compress_level=1, quality=75)
    return f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}"


def upright_size(image: Image.Image) -> tuple[int, int]:
    """Return the height and width that a viewer would show."""
    return image.size if _orientation(image) in (5, 6, 7, 8) else image.size[::-1]


def _orientation(image: Image.Image) -> int:
    """Read this one tag, as `exif_transpose` also rewrites the others and fails on a bad one."""
    if image.format != "TIFF":  # which Pillow turns by itself
        with suppress(Exception):  # a viewer ignores EXIF that it cannot parse
            return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _refuse_a_stack(image: Image.Image) -> None:
    """Refuse a TIFF with several pages of data. Smaller pages are only previews of the first."""
    if image.format == "TIFF" and getattr(image, "is_animated", False):
        pixels = image.width * image.height
        image.seek(1)
        is_preview = image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1  # type: ignore[attr-defined]
        if not is_preview and 2 * image.width * image.height > pixels:
            raise ValueError("it has several pages; save the one to use as a file of its own")
        image.seek(0)


def _without_transparency(image: Image.Image) -> Image.Image:
    """Put an image on white as a viewer does, or on black if it is a drawing in white."""
    pixels = np.asarray(image)
    visible = pixels[pixels[..., 3] > 0][:, :3]
    background = "black" if visible.size and visible.min() > 240 else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image)


@contextmanager
def opened(input: Any) -> Iterator[Image.Image]:
    """Open an image. Whatever goes wrong while it is open becomes an error that names it."""
    name = os.fspath(input) if isinstance(input, str | os.PathLike) else "The picture"
    try:
        if isinstance(input, Image.Image | np.ndarray):
            yield input if isinstance(input, Image.Image) else _from_array(input)
            return
        if not isinstance(input, str | os.PathLike | bytes):
            raise TypeError(f"give a path, bytes, a Pillow image or an array, not {type(input)}")
        # Given a path, Pillow maps the file into memory, which scrambles a turned TIFF.
        file = io.BytesIO(input) if isinstance(input, bytes) else open(input, "rb")  # noqa: SIM115
        with file, _open(file) as image:
            if image.width * image.height > MOST_PIXELS:
                raise ValueError(f"it has more than {MOST_PIXELS:,} pixels; scale it down")
            if image.format == "TIFF":  # Pillow parses these on loading, and fails on a bad one
                for directory in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo, ExifTags.IFD.Interop):
                    image.getexif().pop(directory, None)
            yield image
    except UnidentifiedImageError:
        raise UserError(f"{name} is damaged, or not one of {', '.join(_FORMATS)}.") from None
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise UserError(f"{name} cannot be read as an image: {reason}.") from None


def _open(file: BinaryIO) -> Image.Image:
    """Open a file. Pillow rejects a JPEG for some bad EXIF resolutions, so EXIF is then hidden."""
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        file.seek(0)
        if file.read(2) != b"\xff\xd8":
            raise
    before, marker, after = (b"\xff\xd8" + file.read()).partition(b"Exif\0\0")
    image = Image.open(io.BytesIO(before + bytes(len(marker)) + after), formats=["JPEG"])
    image.info["exif"] = marker + after[: int.from_bytes(before[-2:])]  # its segment's length
    return image


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.dtype not in (np.uint8, np.uint16):
        raise TypeError(f"an array must be uint8 or uint16, not {array.dtype}")
    return Image.fromarray(array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array)
