"""Pictures as a kind of data. Each is decoded once, to the size that the network takes."""

from __future__ import annotations

import base64
import hashlib
import io
import math
import os
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from torch import nn

from netloupe.data.augment import ImageAugmentation
from netloupe.data.examples import Rows, Stacked
from netloupe.data.files import walk
from netloupe.data.folders import suffix
from netloupe.errors import UserError
from netloupe.nn.convolutional import Standardise, convolutions
from netloupe.settings import Settings

Pixels = NDArray[np.uint8]  # (height, width, channels)

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "AVIF")
SUFFIXES = frozenset(
    f".{ending}"
    for ending in [
        "png",
        "jpg",
        "jpeg",
        "jpe",
        "jfif",
        "gif",
        "bmp",
        "tif",
        "tiff",
        "webp",
        "ppm",
        "pgm",
        "pbm",
        "avif",
        "heic",
        "heif",
    ]
)  # HEIC is listed so that it is named as unreadable, not passed over
MOST_PIXELS = 150_000_000
_SURVEYED = 200


@dataclass(frozen=True)
class Images:
    name: ClassVar[str] = "image"
    noun: ClassVar[str] = "images"

    channels: int
    height: int
    width: int
    white: float = 65535  # the value of white in pictures deeper than 8 bits
    mean: float = 0
    deviation: float = 1

    @classmethod
    def survey(cls, inputs: Sequence[Any], given: Mapping[str, Any]) -> Images:
        """The typical shape, shrunk to `image_size` squared, and colour if any picture has it."""
        sizes, colour, brightest = [], False, 0.0
        for input in _sample(inputs, _SURVEYED):
            with suppress(UserError), _opened(input) as image:
                turned = image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
                turned &= image.format != "TIFF"  # whose size Pillow has turned already
                sizes.append(image.size if turned else image.size[::-1])
                colour |= Image.getmodebase(image.mode) != "L"
                if _is_deep(image):
                    brightest = max(
                        brightest, float(np.nan_to_num(np.asarray(image), posinf=0).max())
                    )
        height, width = (statistics.median(side) for side in zip(*sizes or [(1, 1)], strict=True))
        scale = given.get("image_size", Settings.image_size) / math.sqrt(height * width)
        scale = scale if "image_size" in given else min(1, scale)
        white = 2 ** math.ceil(math.log2(brightest + 1)) - 1 if brightest else cls.white
        down, across = (max(1, round(side * scale)) for side in (height, width))
        return cls(3 if colour else 1, down, across, white)

    def find_inputs(self, data: Path, *columns: str | None) -> list[str]:
        paths = [p for p in walk(data) if suffix(p) in SUFFIXES] if data.is_dir() else [str(data)]
        if not paths:
            raise UserError(f"{data} has no images in or below it.")
        return paths

    def decode(self, input: Any) -> Pixels:
        """A path, a file's bytes, a Pillow image or an array, upright and on a white background."""
        size, mode = (self.width, self.height), "RGB" if self.channels == 3 else "L"
        with _opened(input) as image:
            if image is not input:
                image.draft(None, (2 * max(size),) * 2)  # JPEG can skip detail that would be lost
            image.load()
            if image.format != "PNG" or len(image.info):
                image = ImageOps.exif_transpose(image)
            if _is_deep(image):
                levels = np.nan_to_num(np.asarray(image, np.float32)) * (255 / self.white)
                image = Image.fromarray(levels.round().clip(0, 255).astype(np.uint8))
            if image.has_transparency_data:
                image = _without_transparency(image.convert("RGBA"))
            if image.mode != mode:
                image = image.convert(mode)
            if image.size != size:
                image = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=3)
            pixels = np.frombuffer(image.tobytes(), np.uint8)
        return pixels.reshape(self.height, self.width, self.channels)

    def is_slow(self, inputs: Sequence[Any]) -> bool:
        """Small files spend their time in Python, where threads only get in each other's way."""
        files = [i for i in _sample(inputs, 20) if isinstance(i, str) and os.path.isfile(i)]
        return len(files) > 1 and statistics.mean(map(os.path.getsize, files)) > 8_000

    def fingerprint(self, value: Pixels) -> bytes:
        return hashlib.sha256(value.data).digest()

    def defaults(self, values: Sequence[Pixels], given: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "model": "cnn",
            "size": 32,
            "image_size": round(math.sqrt(self.height * self.width)),
            "augment": "auto",
            "shift": 1 / 8 if len(values) < 20_000 else 1 / 16,  # few pictures are seen often
            "dropout": 0.2,
            "precision": "auto",
            "batch_size": max(8, min(128, 2 ** int(math.log2(max(1, len(values) // 16))))),
            "epochs": max(2, min(40, 300_000 // max(1, len(values)))),
        }

    def fit(self, values: Sequence[Pixels], settings: Settings) -> Images:
        sample = np.stack(_sample(values, 1000))
        return replace(self, mean=float(sample.mean()), deviation=max(1.0, float(sample.std())))

    def encode(self, values: Sequence[Pixels]) -> Rows:
        return _ChannelsLast(torch.from_numpy(np.stack(values)))

    def augmentation(self, settings: Settings) -> ImageAugmentation:
        return ImageAugmentation(settings.augment.split(","), settings.shift)

    def encoder(self, settings: Settings) -> tuple[dict[str, nn.Module], int]:
        layers, width = convolutions((self.channels, self.height, self.width), settings.size)
        return {"standardise": Standardise(self.mean, self.deviation), **layers}, width

    def show(self, value: Pixels) -> dict[str, Any]:
        file = io.BytesIO()
        Image.fromarray(value[..., 0] if self.channels == 1 else value).save(file, "PNG")
        return {"image": "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()}

    def placeholder(self) -> Image.Image:
        """A ring and a bar, which have edges in every direction."""
        y, x = np.mgrid[-1:1:128j, -1:1:128j]
        ring, bar = abs(np.hypot(x, y) - 0.6) < 0.12, (abs(x + y) < 0.15) & (abs(x) < 0.8)
        return Image.fromarray(
            (np.stack([ring | bar, ring, ring | bar], -1) * 255).astype(np.uint8)
        )


class _ChannelsLast(Stacked):
    """Batches are (batch, channels, height, width), with channels last in memory."""

    def __getitem__(self, indices: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return (super().__getitem__(indices)[0].permute(0, 3, 1, 2),)


def _sample(items: Sequence[Any], most: int) -> Sequence[Any]:
    return items[:: math.ceil(len(items) / most) or 1]


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _without_transparency(image: Image.Image) -> Image.Image:
    """On white, as a viewer shows it, unless that would hide a drawing made in white."""
    pixels = np.asarray(image)
    visible = pixels[pixels[..., 3] > 0][:, :3]
    background = "black" if visible.size and visible.min() > 240 else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, background), image)


@contextmanager
def _opened(input: Any) -> Iterator[Image.Image]:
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
