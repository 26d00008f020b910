"""The encoder of sounds, pen strokes and sensor readings: two strided 1-D convolutions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from netloupe.models.base import Encoder, Parts, step_mask

KERNEL = 5
SLOPE_GAIN = 12  # makes the slope of a full window its rise from the first row to the last
STRIDES = {1: (1, 1), 2: (2, 1), 4: (2, 2), 8: (4, 2), 16: (4, 4)}


class SignalEncoder(Encoder):
    """(batch, frames, features) and lengths in; (batch, steps, width) and lengths out.

    A step is `stride` frames. With `norm`, each is normalised alone, so neither padding nor the
    batch matters. That speeds up learning a shape, but hides a level or an amplitude.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        mean: Sequence[float],
        std: Sequence[float],
        width: int,
        stride: int,
        norm: bool = True,
    ) -> None:
        super().__init__()
        self.width = width
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(inputs, width, KERNEL, step, KERNEL // 2)
            for inputs, step in zip((len(mean), width), STRIDES[stride], strict=True)
        )
        self.norms = nn.ModuleList(
            nn.LayerNorm(width) if norm else nn.Identity() for _ in self.convolutions
        )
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


class WindowEncoder(SignalEncoder):
    """Adds to every step a linear function of each column's mean, slope and spread in the window.

    A slow drift lies far below the noise of single rows. A network that has to find it alone
    learns that noise by heart first.
    """

    def __init__(
        self, mean: Sequence[float], std: Sequence[float], width: int, stride: int, window: int
    ) -> None:
        super().__init__(mean, std, width, stride, norm=False)
        self.window, self.summary = window, nn.Linear(3 * len(mean) + 1, width)

    def forward(self, frames: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        mask, count = step_mask(frames.shape[1], lengths), lengths[:, None].clamp(min=1)
        x = (frames - self.mean) / self.std * mask
        level = x.sum(1) / count
        places = torch.arange(x.shape[1], device=x.device) - (count - 1) / 2
        slope = SLOPE_GAIN * (x * places[..., None]).sum(1) / (count * self.window)
        spread = ((x - level[:, None]).abs() * mask).sum(1) / count
        summary = self.summary(torch.cat([level, slope, spread, 1 - count / self.window], 1))
        steps, lengths = super().forward(frames, lengths)
        return steps + summary[:, None], lengths
