"""What sounds, pen strokes and sensor windows share: each is decoded to frames of numbers."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from netloupe.data.batching import Batch, Padded, Rows
from netloupe.data.examples import Example
from netloupe.data.modality import FileBacked, Modality
from netloupe.settings import Settings
from netloupe.storage import stored

Frames = NDArray[np.float32]
"""(time, features). A view of a user's array keeps its own type of numbers until it is used."""
SAMPLED = 2**22  # numbers at most, from which the statistics are measured


class Framed(NamedTuple):
    frames: Frames
    original: Any = None  # what the page needs to show it


@dataclass(frozen=True)
class Signal(Modality[Framed]):
    tensors: ClassVar[tuple[str, ...]] = "frames", "lengths"
    augmentations: ClassVar[tuple[str, ...]] = ()  # the first is what `auto` means

    mean: list[float] = stored("mean", default_factory=list)  # of each feature
    std: list[float] = stored("deviation", default_factory=list)

    def fingerprint(self, value: Framed) -> bytes:
        return hashlib.sha256(value.frames.astype(np.float32, copy=False).tobytes()).digest()

    def fit(self, examples: Sequence[Example], settings: Settings) -> Self:
        sample = [example.input.frames for example in examples[:: 1 + len(examples) // 2000]]
        step = 1 + sum(frames.size for frames in sample) // SAMPLED
        frames = np.concatenate([frames[::step] for frames in sample], dtype=np.float32)
        mean, std = frames.mean(0, np.float64), frames.std(0, np.float64)
        std[std <= 1e-6 * np.abs(mean)] = 1
        return replace(self, mean=mean.tolist(), std=std.tolist())

    def encode(self, values: Sequence[Framed]) -> Rows:
        return Padded([value.frames for value in values], np.array(self.mean, np.float32))

    def chosen(self, settings: Settings) -> Collection[str]:
        return self.augmentations[:1] if settings.augment == "auto" else settings.augment.split(",")


class SignalFiles(Signal, FileBacked[Framed]):
    """A signal that has a file for each input."""

    def to_cache(self, value: Framed) -> tuple[Frames]:
        return (value.frames,)

    def from_cache(self, path: str, array: Frames, *rest: object) -> Framed:
        return Framed(array, path)


def jitter(rows: int, most: float) -> Tensor:
    """Return (rows, 1) numbers between plus and minus `most`."""
    return torch.empty(rows, 1).uniform_(-most, most)


def resampled(x: Tensor, places: Tensor) -> Tensor:
    """Return (batch, n, features) read between its rows, at (batch, m) places."""
    below, rows = places.long(), torch.arange(len(x))[:, None]
    above = (below + 1).clamp(max=x.shape[1] - 1)
    return torch.lerp(x[rows, below], x[rows, above], (places - below)[..., None])


def stretched(inputs: Batch, most: float) -> Batch:
    """Each row made longer or shorter, by up to that share."""
    frames, lengths = inputs
    new = (lengths * jitter(len(frames), most)[:, 0].exp()).round().long().clamp(min=1)
    places = torch.arange(int(new.max())) * (lengths / new)[:, None]
    return resampled(frames, places.minimum(lengths[:, None] - 1)), new
