"""What sounds, pen strokes and sensor windows share: each is decoded to frames of numbers."""

from __future__ import annotations

import hashlib
import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from netloupe.data.batching import Batch, Padded, Rows
from netloupe.data.examples import Example, Modality
from netloupe.errors import UserError
from netloupe.models.encoders.signals import STRIDES, FrontEnd
from netloupe.settings import Settings
from netloupe.storage import stored

Frames = NDArray[np.float32]
"""(time, features)"""

USUAL_STEPS = 16  # that a classifier reads, at least, after its front end


class Framed(NamedTuple):
    frames: Frames
    original: Any = None  # what the page needs to show it


@dataclass(frozen=True)
class Signal(Modality):
    tensors: ClassVar[tuple[str, ...]] = "frames", "lengths"
    augmentations: ClassVar[tuple[str, ...]] = ()  # the first is what `auto` means

    mean: list[float] = stored("mean", default_factory=list)  # of each feature
    deviation: list[float] = stored("deviation", default_factory=list)

    def to_cache(self, value: Framed) -> tuple[Frames]:
        return (value.frames,)

    def from_cache(self, path: str, array: Frames, *rest: Any) -> Framed:
        return Framed(array, path)

    def fingerprint(self, value: Framed) -> bytes:
        return hashlib.sha256(value.frames.tobytes()).digest()

    def defaults(self, values: Sequence[Framed], given: Mapping[str, Any]) -> dict[str, Any]:
        if (model := given.get("model", "rnn")) not in ("rnn", "cnn"):
            raise UserError(f"There is no model {model!r} for {self.noun}. Use rnn or cnn.")
        names = ("auto", "none", *self.augmentations)
        if not set(given.get("augment", "auto").split(",")) <= set(names):
            raise UserError(f"For {self.noun}, augment takes {', '.join(names)}.")
        if given.get("stride", 1) not in STRIDES:
            raise UserError(f"stride must be one of {', '.join(map(str, STRIDES))}.")
        lengths = [len(value.frames) for value in values] or [1]
        usual = statistics.median(lengths)
        chosen = {
            "model": model, "size": 128, "layers": 1 if model == "rnn" else 3, "dropout": 0.2,
            "stride": max(s for s in STRIDES if s == 1 or usual >= USUAL_STEPS * s),
            "precision": "auto", "muon": True, "learning_rate": 3e-3, "weight_decay": 0.05,
            "batch_size": max(4, min(32, len(values) // 16)),
            "epochs": max(5, min(60, 10_000_000 // sum(lengths))),
        }  # fmt: skip
        chosen |= {"augment": "auto"} if self.augmentations else {}
        recurrent = {"cell": "lstm", "direction": "both", "forget_bias": 0.0}
        return chosen | recurrent if model == "rnn" else chosen

    def fit(self, examples: Sequence[Example], settings: Settings) -> Self:
        frames = np.concatenate([e.input.frames for e in examples[:: 1 + len(examples) // 2000]])
        mean, deviation = frames.mean(0, np.float64), frames.std(0, np.float64)
        deviation[deviation <= 1e-6 * np.abs(mean)] = 1
        return replace(self, mean=mean.tolist(), deviation=deviation.tolist())

    def encode(self, values: Sequence[Framed]) -> Rows:
        return Padded([value.frames for value in values], np.array(self.mean, np.float32))

    def chosen(self, settings: Settings) -> Collection[str]:
        return self.augmentations[:1] if settings.augment == "auto" else settings.augment.split(",")

    def steps(self, settings: Settings) -> nn.Module:
        return FrontEnd(self.mean, self.deviation, settings.size, settings.stride)


def jitter(rows: int, most: float) -> Tensor:
    """(rows, 1) numbers between plus and minus `most`."""
    return torch.empty(rows, 1).uniform_(-most, most)


def resampled(x: Tensor, places: Tensor) -> Tensor:
    """(batch, n, features) read between its rows, at (batch, m) places."""
    below, rows = places.long(), torch.arange(len(x))[:, None]
    above = (below + 1).clamp(max=x.shape[1] - 1)
    return torch.lerp(x[rows, below], x[rows, above], (places - below)[..., None])


def stretched(inputs: Batch, most: float) -> Batch:
    """Each row made longer or shorter, by up to that share."""
    frames, lengths = inputs
    new = (lengths * jitter(len(frames), most)[:, 0].exp()).round().long().clamp(min=1)
    places = torch.arange(int(new.max())) * (lengths / new)[:, None]
    return resampled(frames, places.minimum(lengths[:, None] - 1)), new
