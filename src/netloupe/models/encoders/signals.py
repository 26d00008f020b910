"""The encoder of sounds, pen strokes and sensor readings: two strided 1-D convolutions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from netloupe.models.base import Encoder, Parts, step_mask

KERNEL = 5
STRIDES = {1: (1, 1), 2: (2, 1), 4: (2, 2), 8: (4, 2), 16: (4, 4)}


class SignalEncoder(Encoder):
    """(batch, frames, features) and lengths in; (batch, steps, width) and lengths out.

    A step is `stride` frames. Each is normalised alone, so neither padding nor the batch matters.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, mean: Sequence[float], std: Sequence[float], width: int, stride: int
    ) -> None:
        super().__init__()
        self.width = width
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(inputs, width, KERNEL, step, KERNEL // 2)
            for inputs, step in zip((len(mean), width), STRIDES[stride], strict=True)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in self.convolutions)
        self.relus = nn.ModuleList(nn.ReLU() for _ in self.convolutions)

    def parts(self) -> Parts:
        return Parts(activation=self.relus[-1])

    def forward(self, frames: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        x = (frames - self.mean) / self.std
        for convolution, norm, relu in zip(self.convolutions, self.norms, self.relus, strict=True):
            assert isinstance(convolution, nn.Conv1d)
            maps = convolution((x * step_mask(x.shape[1], lengths)).mT)
            x, lengths = relu(norm(maps.mT.float())), -(-lengths // convolution.stride[0])
        return x, lengths
