"""Images as a modality. Each is decoded once, to the size that the network takes."""

import hashlib
import math
import os
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from netloupe.data.batching import Gathered, Rows
from netloupe.data.copies.images import similar_images
from netloupe.data.copies.links import Link
from netloupe.data.display import PICTURE_FORM
from netloupe.data.examples import Example, evenly
from netloupe.data.image import floats
from netloupe.data.image.augment import ImageAugmentation
from netloupe.data.image.depth import FULL_RANGE, is_deep, levels_of, white_of
from netloupe.data.image.drawings import SEARCHED, as_drawing
from netloupe.data.image.proportions import Size, described, fitted, median_size, padded
from netloupe.data.image.readers import Pixels, data_url, opened, upright, upright_size
from netloupe.data.memory.axes import image_axes
from netloupe.data.memory.columns import Photo, as_numpy, is_numeric
from netloupe.data.memory.files import read_if_file
from netloupe.data.memory_map import release
from netloupe.data.modality import FileBacked, Rendering
from netloupe.errors import UserError
from netloupe.settings import Options, Settings
from netloupe.storage import stored

_MEASURED = 200
_DRAWING_SIDE = 28
_SEARCHED_FOR_COLOUR = 100_000  # of which only the headers are read
_SAMPLED_NUMBERS = 2**24  # at most, from which the statistics are measured
_PASS_PIXELS = 2**22  # in one batch of predictions


@dataclass(frozen=True)
class Images(FileBacked[Pixels]):
    name: ClassVar[str] = "image"
    noun: ClassVar[str] = "images"
    tensors: ClassVar[tuple[str, ...]] = ("pixels",)
    is_sequence: ClassVar[bool] = False
    planes_are_colours: ClassVar[bool] = True
    input_form = PICTURE_FORM

    channels: int = stored("channels")
    height: int = stored("height")
    width: int = stored("width")
    # in pictures deeper than 8 bits; with 0, each has its own
    white: float = stored("white", default=FULL_RANGE)
    # for all channels, or for each
    mean: list[float] = stored("mean", default_factory=lambda: [0.0])
    std: list[float] = stored("deviation", default_factory=lambda: [1.0])
    interpolation: str = stored("interpolation", default="bilinear")
    side: int = stored("side", default=0)  # to which a pretrained network enlarges what it gets
    # by padding; runs of format 1 stretch
    keeps_proportions: bool = stored("keeps_proportions", default=False)
    # the height and width of the files
    typical: list[int] = stored("typical", default_factory=list)
    drawings: bool = stored("drawings", default=False)  # whether each picture is cropped to a mark
    axes: str = stored("axes", default="auto")  # of the arrays that training had, such as NCHW
    # each channel's black and white, if those arrays were not bytes
    low: list[float] = stored("low", default_factory=list)
    high: list[float] = stored("high", default_factory=list)
    keeps_floats: bool = stored("keeps_floats", default=False)  # or else they are made bytes
    takes_pictures: bool = stored("takes_pictures", default=True)  # as well as such arrays

    @classmethod
    def infer(cls, inputs: Sequence[object], options: Options, channels: int = 0) -> Self:
        """Take the typical shape, shrunk. Without `channels`, take colour if any image has it."""
        axes = options.get("reading", {}).get("format", {}).get("axes", "auto")
        arrays = [i for i in evenly(inputs, _MEASURED) if isinstance(i, np.ndarray) and i.ndim > 1]
        arrays = [floats.channels_last(array, axes == "NCHW") for array in arrays]
        if arrays and not floats.are_bytes(arrays[0]):
            return replace(cls._infer_floats(arrays, options, channels), axes=axes)
        inputs = arrays or inputs
        sizes, white = [], 0.0
        for input in evenly(inputs, _MEASURED):
            with suppress(UserError), opened(input) as image:
                if is_deep(image):
                    white = max(white, white_of(levels_of(image), image.mode))
                sizes.append(upright_size(image))
        if not channels and not options.get("drawings"):
            channels = 3 if any(map(_has_colour, evenly(inputs, _SEARCHED_FOR_COLOUR))) else 1
        return replace(cls._sized(sizes, options, channels), white=white, axes=axes)

    @classmethod
    def _infer_floats(cls, arrays: Sequence[Any], options: Options, channels: int) -> Self:
        """Keep the values, unless the network is made for pictures of so many `channels`."""
        low, high, were_bytes = floats.value_range(arrays)
        keeps_floats = not channels and not options.get("drawings")
        if not keeps_floats and len(low) not in (1, 3):
            raise UserError(f"These images have {len(low)} channels. Use the model cnn for them.")
        images = cls._sized([array.shape[:2] for array in arrays], options, channels or len(low))
        return replace(
            images, low=low, high=high, keeps_floats=keeps_floats, takes_pictures=were_bytes
        )

    @classmethod
    def _sized(cls, sizes: Sequence[Size], options: Options, channels: int) -> Self:
        height, width = median_size(sizes)
        size, typical = shrunk(height, width, options), [round(height), round(width)]
        if drawings := options.get("drawings", False):
            channels, size = 1, (options.get("image_size", _DRAWING_SIDE),) * 2
        return cls(channels, *size, 0.0, keeps_proportions=True, typical=typical, drawings=drawings)

    def describe(self) -> str:
        if self.drawings:
            return f"each one's mark, in white on {self.height} × {self.width} black pixels"
        detail = {1: " in grey", 3: " in colour"}.get(
            self.channels, f" of {self.channels} channels"
        )
        if self.low:
            detail += f", with values from {min(self.low):.3g} to {max(self.high):.3g}"
        return described((self.height, self.width), self.typical, detail)

    @property
    def max_batch_size(self) -> int:
        return max(1, min(128, _PASS_PIXELS // (self.side**2 or self.height * self.width)))

    def is_one_input(self, shape: tuple[int, ...]) -> bool:
        is_grey_stack = self.channels == 1 and shape[-1] not in (1, 3, 4)
        return len(shape) < 3 or (len(shape) == 3 and not is_grey_stack)

    def decode(self, input: Any) -> Pixels:
        """An array that has the network's size and channels already is not copied."""
        input = as_numpy(read_if_file(input))
        if isinstance(input, np.ndarray):
            is_photo, input = isinstance(input, Photo), self._planes(input)
            is_picture = is_photo or (self.takes_pictures and input.dtype == np.uint8)
            if self.low and not is_picture:
                return self._from_floats(input)
        if not self.takes_pictures:
            raise UserError(f"This run takes arrays like training's, of {self.describe()}.")
        pixels = self._from_picture(input)
        return floats.from_bytes(pixels, self.low, self.high) if self.keeps_floats else pixels

    def _planes(self, array: floats.Planes) -> floats.Planes:
        if not is_numeric(array) or array.ndim not in (2, 3) or not array.size:
            raise UserError(f"An image cannot be an array of {array.dtype} of shape {array.shape}.")
        likely = image_axes(array.shape) if array.ndim == 3 else []
        is_trained = self.axes in ("NCHW", "NHWC") and (
            array.shape[0 if self.axes == "NCHW" else -1] == (len(self.low) or self.channels)
        )
        is_first = self.axes == "NCHW" if is_trained else likely == ["NCHW"]
        return floats.channels_last(np.asarray(array), is_first)

    def _from_floats(self, image: floats.Planes) -> Pixels:
        if image.shape[2] != len(self.low):
            raise UserError(f"The image has {image.shape[2]} channels, and not {len(self.low)}.")
        if not np.isfinite(image).all():
            raise UserError(
                "The image holds NaN or infinity. Fill those in, as np.nan_to_num does."
            )
        release()
        if self.keeps_floats:
            return floats.resized(image, (self.height, self.width), self.low)
        return self._from_picture(floats.as_bytes(image, self.low, self.high))

    def _from_picture(self, input: Any) -> Pixels:
        box = self.height, self.width
        is_bytes = isinstance(input, np.ndarray) and input.dtype == np.uint8
        if is_bytes and input.shape == (*box, self.channels) and not self.drawings:
            return np.asarray(input)
        if self.drawings:
            return as_drawing(upright(input, "L", SEARCHED[1], self.white), box)
        image = upright(input, "RGB" if self.channels == 3 else "L", 2 * max(box), self.white)
        size = fitted(image.size[::-1], box) if self.keeps_proportions else box
        if image.size != size[::-1]:
            method = Image.Resampling[self.interpolation.upper()]
            image = image.resize(size[::-1], method, reducing_gap=3)
        return padded(np.frombuffer(image.tobytes(), np.uint8).reshape(*size, -1), box)

    def is_slow(self, inputs: Sequence[Any]) -> bool:
        """Small files spend their time in Python, where threads only get in each other's way."""
        files = [i for i in evenly(inputs, 20) if isinstance(i, str) and os.path.isfile(i)]
        return len(files) > 1 and statistics.mean(map(os.path.getsize, files)) > 8_000

    def to_cache(self, value: Pixels) -> tuple[Pixels]:
        return (value,)

    def from_cache(self, path: str, array: Pixels, *rest: object) -> Pixels:
        return array

    def _typed(self, value: Pixels) -> NDArray[Any]:
        return np.ascontiguousarray(value, np.float32 if self.keeps_floats else np.uint8)

    def _shown(self, value: Pixels) -> Pixels:
        return floats.as_bytes(value, self.low, self.high) if self.keeps_floats else value

    def fingerprint(self, value: Pixels) -> bytes:
        return hashlib.sha256(self._typed(value).data).digest()

    def near_copies(self, values: Sequence[Pixels]) -> list[Link]:
        return similar_images(values, self._shown)

    def fit(self, examples: Sequence[Example], settings: Settings) -> Self:
        if self.side:  # a pretrained network expects its own statistics
            return self
        most = max(1, min(1000, _SAMPLED_NUMBERS // examples[0].input.size))
        sample = np.stack([self._typed(example.input) for example in evenly(examples, most)])
        if not self.keeps_floats:
            return replace(self, mean=[float(sample.mean())], std=[max(1.0, float(sample.std()))])
        mean, std = sample.mean((0, 1, 2), float), sample.std((0, 1, 2), float)
        return replace(self, mean=mean.tolist(), std=np.where(std > 0, std, 1).tolist())

    def encode(self, values: Sequence[Pixels]) -> Rows:
        return Gathered(values, self._typed, channels_last=True)

    def augmentation(self, settings: Settings) -> ImageAugmentation:
        return ImageAugmentation(settings.augment.split(","), settings.shift)

    def render(self, value: Pixels) -> Rendering:
        return {"image": data_url(self._shown(value))}

    def dummy_input(self) -> Any:
        """A ring and a bar, which have edges in every direction."""
        y, x = np.mgrid[-1:1:128j, -1:1:128j]
        ring, bar = abs(np.hypot(x, y) - 0.6) < 0.12, (abs(x + y) < 0.15) & (abs(x) < 0.8)
        pixels = (np.stack([ring | bar, ring, ring | bar], -1) * 255).astype(np.uint8)
        if self.takes_pictures:
            return Image.fromarray(pixels)
        planes = floats.from_bytes(pixels[..., :1], self.low, self.high)
        return np.moveaxis(planes, -1, 0) if self.axes == "NCHW" else planes


def shrunk(height: float, width: float, options: Options) -> tuple[int, int]:
    """Scale a shape to `image_size` squared pixels. By default nothing is enlarged."""
    scale = options.get("image_size", Settings.image_size) / math.sqrt(height * width)
    scale = scale if "image_size" in options else min(1, scale)
    return max(1, round(height * scale)), max(1, round(width * scale))


def _has_colour(input: Any) -> bool:
    with suppress(UserError), opened(input) as image:
        return Image.getmodebase(image.mode) != "L"
    return False
