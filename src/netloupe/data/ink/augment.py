"""Random changes to handwriting during training."""

import torch

from netloupe.data.batching import Batch
from netloupe.data.examples import Augmentation
from netloupe.data.signals import jitter, resampled, stretched


class StrokeAugmentation(Augmentation):
    """Imitates another writer: wider or narrower, slanted, and a little unsteady."""

    def __call__(self, inputs: Batch) -> Batch:
        frames, lengths = stretched(inputs, 0.25)
        (across, up, height, lifted), (rows, steps, _) = frames.unbind(2), frames.shape

        def drift(every: int, std: float) -> torch.Tensor:
            places = (torch.arange(steps) / every).expand(rows, -1)
            return resampled(std * torch.randn(rows, steps // every + 2, 1), places)[..., 0]

        across = across * (jitter(rows, 0.35) + drift(20, 0.2)).exp() + jitter(rows, 0.45) * up
        angle = torch.atan2(up, across) + jitter(rows, 0.12) + drift(6, 0.12)
        pace = frames[..., :2].norm(dim=2)
        height = height * (jitter(rows, 0.2) + drift(30, 0.12)).exp() + drift(40, 0.25)
        return torch.stack([pace * angle.cos(), pace * angle.sin(), height, lifted], 2), lengths
