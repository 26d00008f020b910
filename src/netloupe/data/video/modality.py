"""Video as a modality: each clip is decoded once, to a few small frames."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from io import BytesIO
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from netloupe.data.batching import Gathered, Rows
from netloupe.data.copies.images import similar_images
from netloupe.data.copies.links import Link
from netloupe.data.display import InputForm
from netloupe.data.examples import Example, evenly
from netloupe.data.image.modality import shrunk
from netloupe.data.image.proportions import described, fitted, median_size, padded
from netloupe.data.image.readers import data_url, opened
from netloupe.data.modality import FileBacked, Rendering
from netloupe.data.video import readers as clips
from netloupe.data.video.augment import ClipAugmentation
from netloupe.errors import UserError, extra
from netloupe.settings import Options, Settings
from netloupe.storage import stored

AUGMENTATIONS = "crop", "warp", "flip", "scale", "rotate"
PASS_PIXELS = 2**21  # in one batch of predictions


class Clip(NamedTuple):
    frames: NDArray[np.uint8]  # (time, height, width, 3)
    seconds: float


def are_animated(paths: Sequence[str]) -> bool:
    """Return whether most of some GIF files are clips, and not pictures."""
    moving = []
    for path in evenly(paths, 9):
        with suppress(UserError), opened(path) as image:
            moving.append(getattr(image, "is_animated", False))
    return 2 * sum(moving) > len(moving)


@dataclass(frozen=True)
class Video(FileBacked[Clip]):
    name: ClassVar[str] = "video"
    noun: ClassVar[str] = "clips"
    tensors: ClassVar[tuple[str, ...]] = ("clips",)
    input_form = InputForm("clip", files="video/*,image/gif", takes_bytes=True)

    frames: int = stored("frames")
    height: int = stored("height")
    width: int = stored("width")
    # for all channels, or for each
    mean: list[float] = stored("mean", default_factory=lambda: [0.0])
    std: list[float] = stored("deviation", default_factory=lambda: [1.0])
    side: int = stored("side", default=0)  # of the square that a pretrained network gets
    # by padding; runs of format 1 stretch
    keeps_proportions: bool = stored("keeps_proportions", default=False)
    # the height and width of the files
    typical: list[int] = stored("typical", default_factory=list)

    @classmethod
    def infer(cls, inputs: Sequence[Any], options: Options) -> Self:
        """The typical shape, shrunk to `image_size` squared."""
        extra("av", "video")
        sizes = []
        for input in evenly(inputs, 15):
            with suppress(UserError):
                sizes.append(clips.upright_size(input))
        height, width = median_size(sizes)
        frames, typical = options.get("frames", Settings.frames), [round(height), round(width)]
        return cls(frames, *shrunk(height, width, options), keeps_proportions=True, typical=typical)

    def describe(self) -> str:
        return f"{self.frames} frames of {described((self.height, self.width), self.typical)}"

    @property
    def max_batch_size(self) -> int:
        pixels = self.frames * (self.side**2 or self.height * self.width)
        return max(1, min(128, PASS_PIXELS // pixels))

    def decode(self, input: Any) -> Clip:
        box = self.height, self.width
        size = fitted(clips.upright_size(input), box) if self.keeps_proportions else box
        frames, seconds = clips.sample(input, self.frames, *size)
        return Clip(padded(frames, box), seconds)

    def is_slow(self, inputs: Sequence[Any]) -> bool:
        return len(inputs) > 1

    def to_cache(self, value: Clip) -> Clip:
        return value

    def from_cache(self, path: str, array: NDArray[Any], *rest: Any) -> Clip:
        return Clip(array, *rest)

    def fingerprint(self, value: Clip) -> bytes:
        return hashlib.sha256(value.frames.data).digest()

    def near_copies(self, values: Sequence[Clip]) -> list[Link]:
        return similar_images([clip.frames for clip in values])

    def fit(self, examples: Sequence[Example], settings: Settings) -> Self:
        if self.side:  # a pretrained network expects its own statistics
            return self
        sample = np.stack([e.input.frames[self.frames // 2] for e in evenly(examples, 200)])
        return replace(self, mean=[float(sample.mean())], std=[max(1.0, float(sample.std()))])

    def encode(self, values: Sequence[Clip]) -> Rows:
        return Gathered(values, lambda clip: clip.frames, channels_last=True)

    def augmentation(self, settings: Settings) -> ClipAugmentation:
        names = AUGMENTATIONS[:2] if settings.augment == "auto" else settings.augment.split(",")
        return ClipAugmentation(names, settings.shift)

    def render(self, value: Clip) -> Rendering:
        step = value.seconds / self.frames
        places = 0 if step > 5 else 1 if step > 0.2 else 2
        return {
            "image": data_url(value.frames[self.frames // 2]),
            "text": f"{self.frames} frames of {value.seconds:.1f} s",
            "moments": [f"{(i + 0.5) * step:.{places}f} s" for i in range(self.frames)],
        }

    def frames_of(self, value: Clip) -> NDArray[np.uint8]:
        return value.frames

    def dummy_input(self) -> bytes:
        """A square that moves to the right."""
        frames = np.zeros((16, 64, 64), np.uint8)
        for i, frame in enumerate(frames):
            frame[24:40, 3 * i : 3 * i + 16] = 255
        first, *rest = map(Image.fromarray, frames)
        first.save(file := BytesIO(), "GIF", save_all=True, append_images=rest, duration=100)
        return file.getvalue()
