"""Random changes to spectrograms during training."""

from collections.abc import Collection

import torch
from torch import Tensor

from netloupe.data.batching import Batch
from netloupe.data.examples import Augmentation
from netloupe.data.signals import jitter, resampled, stretched


class SoundAugmentation(Augmentation):
    """Applies `mask`, which is SpecAugment (Park et al., 2019), and `warp` of pace and voice."""

    def __init__(self, names: Collection[str], mean: Tensor) -> None:
        self.names, self.mean = names, mean

    def __call__(self, inputs: Batch) -> Batch:
        (frames, lengths), rows = inputs, len(inputs[0])
        count = frames.shape[2]  # of mel bands
        if "warp" in self.names:
            frames, lengths = stretched(inputs, 0.15)
            places = (torch.arange(count) * jitter(rows, 0.08).exp()).clamp(max=count - 1)
            colour = resampled(0.6 * torch.randn(rows, 6, 1), places * 5 / (count - 1)).mT
            frames = resampled(frames.mT, places).mT + colour
        if "mask" in self.names:
            bands = _stripes(count, torch.full_like(lengths, count), 2, count / 6)
            steps = frames.shape[1]
            moments = _stripes(steps, lengths, 1 + steps // 60, min(12, steps / 10))
            frames = torch.where(bands[:, None] | moments[..., None], self.mean, frames)
        return frames, lengths


def _stripes(size: int, lengths: Tensor, count: int, widest: float) -> Tensor:
    """Return a (rows, size) mask that is true in `count` random stripes of each row."""
    starts, widths = torch.rand(2, len(lengths), count, 1)
    offsets = torch.arange(size) - starts * lengths[:, None, None]
    return torch.any((offsets >= 0) & (offsets < widths * widest), 1)
