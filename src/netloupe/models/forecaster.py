"""A network that reads a window of a series in patches, and what all forecasters share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.models.base import Model, Parts
from netloupe.models.dropout import Dropout
from netloupe.models.pooling import ConvolutionalPooling, with_feature_maps
from netloupe.nn.recurrent import Recurrent


def zeroed(layer: nn.Linear) -> nn.Linear:
    """Start a last layer at zero, so that an untrained network gives its window's level."""
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Shape(NamedTuple):
    window: int
    horizon: int
    patch: int  # rows in a step
    from_last: Sequence[bool]  # whether each column is measured from its last row, or its mean
    spreads: Sequence[float]  # each column's usual standard deviation within a window
    floors: Sequence[float]  # the least that each target can be. The targets are the first columns


class BaseForecaster(Model):
    """Gives (batch, horizon, targets, 3): the forecast, and the two ends of its interval."""

    widening: Tensor
    from_last: Tensor
    usual: Tensor
    floors: Tensor
    body: Recurrent | ConvolutionalPooling
    dense: nn.Linear

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.window, self.horizon, self.patch = shape.window, shape.horizon, shape.patch
        self.targets, self.is_bounded = len(shape.floors), True
        constants = {
            "from_last": torch.tensor(shape.from_last),
            "usual": torch.tensor(shape.spreads),
            "floors": torch.tensor(shape.floors),
        }
        for name, values in constants.items():
            self.register_buffer(name, values[:, None], persistent=False)
        self.register_buffer("widening", torch.ones(()))

    def parts(self) -> Parts:
        return with_feature_maps(Parts(head=self.dense), self.body)

    @contextmanager
    def unbounded(self) -> Iterator[None]:
        """Let the outputs pass their floors, so that an interval is linear in `widening`."""
        self.is_bounded = False
        try:
            yield
        finally:
            self.is_bounded = True

    def _patched(self, x: Tensor) -> Tensor:
        """From (..., window) to (..., steps, patch). The first patch may be short."""
        return functional.pad(x, (-self.window % self.patch, 0)).unfold(-1, self.patch, self.patch)

    def _read(self, steps: Tensor) -> Tensor:
        """From (batch, targets, steps, width) to (batch, targets, features)."""
        if isinstance(self.body, Recurrent):
            features: Tensor = self.body(steps.flatten(0, 1))[0][:, -1]
        else:
            features = self.body.maps(steps.flatten(0, 1)).flatten(1)
        return features.view(steps.shape[0], self.targets, -1)

    def _features(self, width: int) -> int:
        steps = -(-self.window // self.patch)
        return self.body.output_size if isinstance(self.body, Recurrent) else steps * width

    def _with_interval(self, rows: Tensor, middle: Tensor, below: Tensor, above: Tensor) -> Tensor:
        """Join (batch, targets, horizon) parts. A floor holds unless the window is below it."""
        fixed = middle.detach()  # the interval learns from the errors, and does not disturb them
        ends = torch.stack(
            [middle, fixed - self.widening * below, fixed + self.widening * above], 3
        )
        ends = ends.transpose(1, 2)
        if self.training or not self.is_bounded:
            return ends
        holds = rows[..., : self.targets].amin(1)[:, None, :, None] >= self.floors
        return self.floors.where(holds & (ends < self.floors), ends)


class Forecaster(BaseForecaster):
    """Takes scaled (batch, window, columns), and the (batch, cycles) phases of the last row.

    Each window is measured from its own level, so the network sees shapes and never a new height.
    Its unit is twice its column's usual spread, unless it varies far more than that. If all the
    columns are targets, each is read alone, by the same weights. Otherwise each is read with all.
    """

    def __init__(
        self,
        body: Recurrent | ConvolutionalPooling,
        shape: Shape,
        width: int,
        cycles: int,
        dropout: float,
    ) -> None:
        super().__init__(shape)
        patch, targets, columns = self.patch, self.targets, len(shape.spreads)
        self.patches = nn.Linear(patch * (columns if targets < columns else 1), width)
        self.columns = nn.Parameter(torch.zeros(targets, 1, width))
        self.context = nn.Parameter(torch.randn(2 * cycles, width) * 0.25)
        self.body, self.dropout = body, Dropout(dropout)
        features = self._features(width)
        self.dense = zeroed(nn.Linear(features, self.horizon))
        self.direct = nn.Parameter(torch.zeros(self.horizon, self.window))
        self.spread = zeroed(nn.Linear(features + 1, 2 * self.horizon))

    def forward(self, rows: Tensor, phases: Tensor) -> Tensor:
        x = rows.mT  # (batch, columns, window)
        level = x[..., -1:].where(self.from_last, x.mean(2, keepdim=True))
        std = (x.var(2, correction=0, keepdim=True) + (self.usual / 10) ** 2).sqrt()
        scale = (2 * self.usual).maximum(std / 2)
        unrest = (std / self.usual).log()[:, : self.targets]
        x = (x - level) / scale
        level, scale = level[:, : self.targets], scale[:, : self.targets]
        patches = self._patched(x)
        if self.targets < x.shape[1]:
            patches = patches.transpose(1, 2).flatten(2)[:, None]
        context = torch.cat([phases.sin(), phases.cos()], 1) @ self.context
        features = self._read(
            (self.patches(patches) + self.columns + context[:, None, None]).relu()
        )
        change = self.dense(self.dropout(features)) + x[:, : self.targets] @ self.direct.T
        widths = self.spread(torch.cat([features.detach(), unrest], 2))
        widths = std[:, : self.targets] * functional.softplus(widths)
        return self._with_interval(rows, level + scale * change, *widths.chunk(2, 2))
