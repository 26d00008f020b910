"""A network that reads a window of a series in patches, and gives the rows to come."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.models.base import Model, Parts
from netloupe.models.dropout import Dropout
from netloupe.models.pooling import ConvolutionalPooling, with_feature_maps
from netloupe.nn.recurrent import Recurrent

FLATTEST = 1e-4  # a window's spread, in standard deviations of the whole series


class Forecaster(Model):
    """Scaled (batch, window, columns) and the (batch, cycles) phases of its last row in.

    Out come (batch, horizon, targets, 3): the forecast, and the two ends of its interval. Each
    window is measured from its own level, so the network sees shapes and never a new height. Its
    unit is twice its column's usual spread, unless it varies far more than that. With all the
    columns as `targets` each is read alone, by the same weights; otherwise the first is forecast
    from all.
    """

    widening: Tensor
    from_last: Tensor
    usual: Tensor

    def __init__(
        self,
        body: Recurrent | ConvolutionalPooling,
        shape: tuple[int, int, int],
        targets: int,
        patch: int,
        width: int,
        cycles: int,
        from_last: Sequence[bool],
        spreads: Sequence[float],
        dropout: float,
    ) -> None:
        super().__init__()
        window, columns, self.horizon = shape
        self.targets, self.patch = targets, patch
        self.register_buffer("from_last", torch.tensor(from_last)[:, None], persistent=False)
        self.register_buffer("usual", torch.tensor(spreads)[:, None] + FLATTEST, persistent=False)
        self.patches = nn.Linear(patch * (columns if targets < columns else 1), width)
        self.columns = nn.Parameter(torch.zeros(targets, 1, width))
        self.context = nn.Parameter(torch.randn(2 * cycles, width) * 0.25)
        self.body, self.dropout = body, Dropout(dropout)
        steps = -(-window // patch)
        features = body.output_size if isinstance(body, Recurrent) else steps * width
        self.dense = nn.Linear(features, self.horizon)
        self.direct = nn.Parameter(torch.zeros(self.horizon, window))
        self.spread = nn.Linear(features + 1, 2 * self.horizon)
        for layer in (self.dense, self.spread):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.register_buffer("widening", torch.ones(()))

    def parts(self) -> Parts:
        return with_feature_maps(Parts(head=self.dense), self.body)

    def forward(self, rows: Tensor, phases: Tensor) -> Tensor:
        x = rows.mT  # (batch, columns, window)
        level = x[..., -1:].where(self.from_last, x.mean(2, keepdim=True))
        std = (x.var(2, correction=0, keepdim=True) + (self.usual / 10) ** 2).sqrt()
        scale = (2 * self.usual).maximum(std / 2)
        unrest = (std / self.usual).log()[:, : self.targets]
        x = (x - level) / scale
        level, scale = level[:, : self.targets], scale[:, : self.targets]
        patches = functional.pad(x, (-x.shape[2] % self.patch, 0)).unfold(2, self.patch, self.patch)
        if self.targets < x.shape[1]:
            patches = patches.transpose(1, 2).flatten(2)[:, None]
        context = torch.cat([phases.sin(), phases.cos()], 1) @ self.context
        steps = (self.patches(patches) + self.columns + context[:, None, None]).relu().flatten(0, 1)
        if isinstance(self.body, Recurrent):
            features = self.body(steps)[0][:, -1]
        else:
            features = self.body.maps(steps).flatten(1)
        features = features.view(rows.shape[0], self.targets, -1)
        change = self.dense(self.dropout(features)) + x[:, : self.targets] @ self.direct.T
        middle = level + scale * change
        # The interval learns from the forecast's errors, and does not disturb it.
        widths = self.spread(torch.cat([features.detach(), unrest], 2))
        widths = self.widening * std[:, : self.targets] * functional.softplus(widths)
        below, above = widths.chunk(2, 2)
        ends = middle, middle.detach() - below, middle.detach() + above
        return torch.stack(ends, 3).transpose(1, 2)
