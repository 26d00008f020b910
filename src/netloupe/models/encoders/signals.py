"""The convolutions between a signal's frames and the layers that read it."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

KERNEL = 5
STRIDES = {1: (1, 1), 2: (2, 1), 4: (2, 2), 8: (4, 2), 16: (4, 4)}


def step_mask(steps: int, lengths: Tensor) -> Tensor:
    """(batch, steps, 1), and false on padding."""
    return (torch.arange(steps, device=lengths.device) < lengths[:, None])[..., None]


class FrontEnd(nn.Module):
    """(batch, frames, features) and lengths in; (batch, steps, width) and lengths out.

    A step is `stride` frames. Each is normalised alone, so neither padding nor the batch matters.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(
        self, mean: Sequence[float], deviation: Sequence[float], width: int, stride: int
    ) -> None:
        super().__init__()
        self.width = width
        for name, values in (("mean", mean), ("deviation", deviation)):
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(inputs, width, KERNEL, step, KERNEL // 2)
            for inputs, step in zip((len(mean), width), STRIDES[stride], strict=True)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in self.convolutions)
        self.relus = nn.ModuleList(nn.ReLU() for _ in self.convolutions)

    def forward(self, frames: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x = (frames - self.mean) / self.deviation
        for convolution, norm, relu in zip(self.convolutions, self.norms, self.relus, strict=True):
            assert isinstance(convolution, nn.Conv1d)
            maps = convolution((x * step_mask(x.shape[1], lengths)).mT)
            x, lengths = relu(norm(maps.mT.float())), -(-lengths // convolution.stride[0])
        return x, lengths
