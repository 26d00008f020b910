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
from PIL import Image

from netloupe.data.batching import Gathered, Rows
from netloupe.data.copies.images import similar_images
from netloupe.data.copies.links import Link
from netloupe.data.display import PICTURE_FORM
from netloupe.data.examples import Example, evenly
from netloupe.data.image.augment import ImageAugmentation
from netloupe.data.image.depth import FULL_RANGE, is_deep, levels_of, white_of
from netloupe.data.image.drawings import SEARCHED, as_drawing
from netloupe.data.image.proportions import described, fitted, median_size, padded
from netloupe.data.image.readers import Pixels, data_url, opened, upright, upright_size
from netloupe.data.modality import FileBacked, Rendering
from netloupe.errors import UserError
from netloupe.settings import Options, Settings
from netloupe.storage import stored

_MEASURED = 200
_DRAWING_SIDE = 28
_SEARCHED_FOR_COLOUR = 100_000  # of which only the headers are read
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

    @classmethod
    def infer(cls, inputs: Sequence[object], options: Options, channels: int = 0) -> Self:
        """Take the typical shape, shrunk. Without `channels`, take colour if any image has it."""
        sizes, white = [], 0.0
        for input in evenly(inputs, _MEASURED):
            with suppress(UserError), opened(input) as image:
                if is_deep(image):
                    white = max(white, white_of(levels_of(image), image.mode))
                sizes.append(upright_size(image))
        height, width = median_size(sizes)
        size = shrunk(height, width, options)
        if drawings := options.get("drawings", False):
            channels, size = 1, (options.get("image_size", _DRAWING_SIDE),) * 2
        elif not channels:
            channels = 3 if any(map(_has_colour, evenly(inputs, _SEARCHED_FOR_COLOUR))) else 1
        typical = [round(height), round(width)]
        return cls(
            channels, *size, white, keeps_proportions=True, typical=typical, drawings=drawings
        )

    def describe(self) -> str:
        if self.drawings:
            return f"each one's mark, in white on {self.height} × {self.width} black pixels"
        detail = " in colour" if self.channels == 3 else " in grey"
        return described((self.height, self.width), self.typical, detail)

    @property
    def max_batch_size(self) -> int:
        return max(1, min(128, _PASS_PIXELS // (self.side**2 or self.height * self.width)))

    def decode(self, input: Any) -> Pixels:
        box = self.height, self.width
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

    def fingerprint(self, value: Pixels) -> bytes:
        return hashlib.sha256(value.data).digest()

    def near_copies(self, values: Sequence[Pixels]) -> list[Link]:
        return similar_images(values)

    def fit(self, examples: Sequence[Example], settings: Settings) -> Self:
        if self.side:  # a pretrained network expects its own statistics
            return self
        sample = np.stack([example.input for example in evenly(examples, 1000)])
        return replace(self, mean=[float(sample.mean())], std=[max(1.0, float(sample.std()))])

    def encode(self, values: Sequence[Pixels]) -> Rows:
        return Gathered(values, lambda pixels: pixels, channels_last=True)

    def augmentation(self, settings: Settings) -> ImageAugmentation:
        return ImageAugmentation(settings.augment.split(","), settings.shift)

    def render(self, value: Pixels) -> Rendering:
        return {"image": data_url(value)}

    def dummy_input(self) -> Image.Image:
        """A ring and a bar, which have edges in every direction."""
        y, x = np.mgrid[-1:1:128j, -1:1:128j]
        ring, bar = abs(np.hypot(x, y) - 0.6) < 0.12, (abs(x + y) < 0.15) & (abs(x) < 0.8)
        return Image.fromarray(
            (np.stack([ring | bar, ring, ring | bar], -1) * 255).astype(np.uint8)
        )


def shrunk(height: float, width: float, options: Options) -> tuple[int, int]:
    """Scale a shape to `image_size` squared pixels. By default nothing is enlarged."""
    scale = options.get("image_size", Settings.image_size) / math.sqrt(height * width)
    scale = scale if "image_size" in options else min(1, scale)
    return max(1, round(height * scale)), max(1, round(width * scale))


def _has_colour(input: Any) -> bool:
    with suppress(UserError), opened(input) as image:
        return Image.getmodebase(image.mode) != "L"
    return False
