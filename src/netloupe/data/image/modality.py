"""Pictures as a kind of data. Each is decoded once, to the size that the network takes."""

from __future__ import annotations

import hashlib
import math
import os
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from PIL import Image
from torch import nn

from netloupe.data.batching import Gathered, Rows
from netloupe.data.copies.links import Link
from netloupe.data.copies.pictures import similar_pictures
from netloupe.data.examples import Example, Modality, evenly
from netloupe.data.image.augment import ImageAugmentation
from netloupe.data.image.depth import FULL_RANGE, is_deep, levels_of, white_of
from netloupe.data.image.drawings import SEARCHED, as_drawing
from netloupe.data.image.proportions import described, fitted, median_size, padded
from netloupe.data.image.readers import Pixels, data_url, opened, upright, upright_size
from netloupe.errors import UserError
from netloupe.models.classics import CLASSICS, LENET_SIDE
from netloupe.models.encoders.images import MapSteps, Standardise
from netloupe.models.pretrained import timm_config
from netloupe.recipes import images as image_networks
from netloupe.settings import Settings, pretrained_name
from netloupe.storage import stored

_SURVEYED = 200
_DRAWING_SIDE = 28
_SEARCHED_FOR_COLOUR = 100_000  # of which only the headers are read
_PASS_PIXELS = 2**22  # in one batch of predictions


@dataclass(frozen=True)
class Images(Modality):
    name: ClassVar[str] = "image"
    noun: ClassVar[str] = "images"
    tensors: ClassVar[tuple[str, ...]] = ("pixels",)
    is_cached: ClassVar[bool] = True

    channels: int = stored("channels")
    height: int = stored("height")
    width: int = stored("width")
    # in pictures deeper than 8 bits; with 0, each has its own
    white: float = stored("white", default=FULL_RANGE)
    # for all channels, or for each
    mean: list[float] = stored("mean", default_factory=lambda: [0.0])
    deviation: list[float] = stored("deviation", default_factory=lambda: [1.0])
    interpolation: str = stored("interpolation", default="bilinear")
    side: int = stored("side", default=0)  # to which a pretrained network enlarges what it gets
    # by padding; runs of format 1 stretch
    keeps_proportions: bool = stored("keeps_proportions", default=False)
    # the height and width of the files
    typical: list[int] = stored("typical", default_factory=list)
    drawings: bool = stored("drawings", default=False)  # whether each picture is cropped to a mark

    @classmethod
    def infer(cls, inputs: Sequence[Any], given: Mapping[str, Any]) -> Images:
        """The typical shape, shrunk to `image_size` squared, and colour if any picture has it."""
        sizes, white = [], 0.0
        for input in evenly(inputs, _SURVEYED):
            with suppress(UserError), opened(input) as image:
                if is_deep(image):
                    white = max(white, white_of(levels_of(image), image.mode))
                sizes.append(upright_size(image))
        height, width = median_size(sizes)
        model, typical = given.get("model", "cnn"), [round(height), round(width)]
        if given.get("drawings"):
            if model not in ("cnn", "feedforward"):
                raise UserError("drawings=true takes the model cnn or feedforward.")
            side = given.get("image_size", _DRAWING_SIDE)
            modality = cls(1, side, side, drawings=True)
        elif name := pretrained_name(model):
            modality = cls._for_pretrained(name, typical, len(inputs), given)
        else:
            size = image_networks.shrunk(height, width, given)
            if model == "lenet5":
                if given.get("image_size", LENET_SIDE) != LENET_SIDE:
                    raise UserError(f"lenet5 takes only pictures of {LENET_SIDE} pixels.")
                size = LENET_SIDE, LENET_SIDE
            needs_colour = model in CLASSICS and model != "lenet5"
            colour = needs_colour or any(map(_has_colour, evenly(inputs, _SEARCHED_FOR_COLOUR)))
            modality = cls(3 if colour else 1, *size)
        return replace(modality, white=white, keeps_proportions=True, typical=typical)

    @classmethod
    def _for_pretrained(
        cls, name: str, typical: list[int], count: int, given: Mapping[str, Any]
    ) -> Images:
        """Its own size and statistics, but no crop, which could cut away what a label is for.

        Small pictures are kept small, and the network enlarges them.
        """
        config, side = (
            timm_config(name),
            image_networks.pretrained_side(name, min(typical), count, given),
        )
        mean, deviation = image_networks.pretrained_statistics(name)
        kept = max(typical) if 2 * max(typical) <= side else side
        return cls(
            config["input_size"][0], kept, kept,
            mean=mean, deviation=deviation, interpolation=config["interpolation"], side=side,
        )  # fmt: skip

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

    def fingerprint(self, value: Pixels) -> bytes:
        return hashlib.sha256(value.data).digest()

    def near_copies(self, values: Sequence[Pixels]) -> list[Link]:
        return similar_pictures(values)

    def defaults(self, values: Sequence[Pixels], given: Mapping[str, Any]) -> dict[str, Any]:
        side = self.side or round(math.sqrt(self.height * self.width))
        drawings = {"drawings": self.drawings} if "drawings" in given else {}
        return {"image_size": side, **drawings, **image_networks.defaults(len(values), given)}

    def fit(self, examples: Sequence[Example], settings: Settings) -> Images:
        if self.side:  # a pretrained network expects its own statistics
            return self
        sample = np.stack([example.input for example in evenly(examples, 1000)])
        return replace(self, mean=[float(sample.mean())], deviation=[max(1.0, float(sample.std()))])

    def encode(self, values: Sequence[Pixels]) -> Rows:
        return Gathered(values, lambda pixels: pixels, channels_last=True)

    def augmentation(self, settings: Settings) -> ImageAugmentation:
        return ImageAugmentation(settings.augment.split(","), settings.shift)

    def encoder(self, settings: Settings) -> tuple[dict[str, nn.Module], int]:
        layers, width = image_networks.network((self.channels, self.height, self.width), settings)
        return {"standardise": Standardise(self.mean, self.deviation), **layers}, width

    def steps(self, settings: Settings) -> nn.Module:
        """The cells of the last feature maps, row by row, or a pretrained network's one vector."""
        layers, features = self.encoder(settings)
        return MapSteps(layers, features, settings.size if self.side else None)

    def render(self, value: Pixels) -> dict[str, Any]:
        return {"image": data_url(value)}

    def dummy_input(self) -> Image.Image:
        """A ring and a bar, which have edges in every direction."""
        y, x = np.mgrid[-1:1:128j, -1:1:128j]
        ring, bar = abs(np.hypot(x, y) - 0.6) < 0.12, (abs(x + y) < 0.15) & (abs(x) < 0.8)
        return Image.fromarray(
            (np.stack([ring | bar, ring, ring | bar], -1) * 255).astype(np.uint8)
        )


def _has_colour(input: Any) -> bool:
    with suppress(UserError), opened(input) as image:
        return Image.getmodebase(image.mode) != "L"
    return False
