"""A forecaster that is told what is known of each row, in the window and in the horizon.

Its sizes were tuned on the validation parts of the bike rentals and of generated shops.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.models.dropout import Dropout
from netloupe.models.forecaster import BaseForecaster, Shape, zeroed
from netloupe.models.pooling import ConvolutionalPooling
from netloupe.nn.recurrent import Recurrent

DECODERS, WIDTH, HEADS, KEY_SIZE = 4, 64, 2, 8
NOISE = 0.3  # of a known column's spread in a window. Without it, days are learned by their weather
DISAGREEMENT = 2  # standard deviations among the decoders, by which an interval widens
MOST_SEASONS = 8  # from which a decoder gets the row at the same place in the season
PRIOR = 0.5  # how firmly a series is expected to respond to the known columns as others do
HEADROOM = 1.1  # times a window's height over its floor, so that the floor has a logarithm
MOST_HEIGHT = 50  # standard deviations. So far from its floor, a window's logarithm is linear
CALM = 0.3  # the spread of logarithms under which effects are in units of the spread, and add up
MOST_GROWTH = 6  # the logarithm of the largest forecast, over its window's height


class LogScale(NamedTuple):
    """Standardises the logarithm of each window's height over its floor, so that effects multiply.

    Each field is (batch, columns, 1).
    """

    mean: Tensor
    height: Tensor
    level: Tensor  # the mean of the logarithms
    spread: Tensor  # and their standard deviation

    @classmethod
    def of(cls, x: Tensor, floors: Tensor, least_std: Tensor) -> tuple[Self, Tensor]:
        """Return the scale of (batch, columns, window) values, and the values on that scale."""
        mean = x.mean(2, keepdim=True)
        height = HEADROOM * (mean - floors.minimum(x.amin(2, keepdim=True))) + least_std
        height = height.minimum(MOST_HEIGHT * _std(x, least_std))
        logs = (1 + (x - mean) / height).clamp(min=0.01).log()
        level, spread = logs.mean(2, keepdim=True), _std(logs, least_std / height)
        return cls(mean, height, level, spread), (logs - level) / spread

    def restore(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return the values that standardised ones stand for, and the slope at each."""
        growth = (self.level + self.spread * z).clamp(max=MOST_GROWTH).exp()
        return self.mean + self.height * (growth - 1), self.height * self.spread * growth


def _std(x: Tensor, least: Tensor | float) -> Tensor:
    return (x.var(2, correction=0, keepdim=True) + least**2).sqrt()


class Decoder(nn.Module):
    """Forecasts standardised windows as the effect of what is known, plus what that leaves over."""

    lags: Tensor

    def __init__(self, shape: Shape, features: int, state: int, season: int) -> None:
        super().__init__()
        window, horizon = self.sizes = shape.window, shape.horizon
        seasons = torch.arange(1, min(MOST_SEASONS, window // season) + 1)
        lags = window - season * seasons + torch.arange(horizon)[:, None] % season
        self.register_buffer("lags", lags, persistent=False)
        self.embedding = nn.Sequential(
            nn.Linear(features, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU()
        )
        self.effect = zeroed(nn.Linear(WIDTH, len(shape.floors)))
        self.keys, self.queries = (nn.Linear(WIDTH, HEADS * KEY_SIZE) for _ in range(2))
        self.recency = nn.Parameter(torch.zeros(HEADS * window))  # a vector, so it does not decay
        self.direct = nn.Parameter(torch.zeros(horizon, window))
        self.steps = nn.Parameter(torch.zeros(horizon, WIDTH))
        clues = 2 * (len(seasons) + HEADS + 1)
        self.future, self.state, self.clues = (nn.Linear(n, WIDTH) for n in (WIDTH, state, clues))
        self.hidden = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU())
        self.change = zeroed(nn.Linear(WIDTH + clues, 1))
        self.spread = nn.Sequential(
            nn.Linear(WIDTH + 4, WIDTH // 2), nn.SiLU(), zeroed(nn.Linear(WIDTH // 2, 2))
        )

    def forward(
        self, z: Tensor, known: Tensor, state: Tensor, start: Tensor, spread: Tensor
    ) -> Tensor:
        """Return (batch, targets, horizon, 3): the forecast, and the widths below and above it.

        `z` is (batch, targets, window), and `known` is (batch, window + horizon, features).
        `state` is what the body read, `start` its own forecast, and `spread` the unit of `z`.
        """
        rows = self.embedding(known)
        past, future = rows.split(self.sizes, 1)
        residual, effect = self._separate(z, self.effect(rows).mT / spread.clamp(min=CALM))
        linear = start + residual @ self.direct.T
        history = torch.stack([z, residual], 3)
        lagged, guesses = history[:, :, self.lags].flatten(3), torch.stack([effect, linear], 3)
        clues = torch.cat([self._attend(future, past, history), lagged, guesses], 3)
        context = self.state(torch.cat([state, spread.log()], 2))[:, :, None] + self.steps
        hidden = self.hidden(self.future(future)[:, None] + context + self.clues(clues))
        middle = effect + linear + self.change(torch.cat([hidden, clues], 3))[..., 0]

        # The interval follows how much of the window, and of its end, was left unexplained.
        noise, recent = (
            rows.detach().abs().mean(2, keepdim=True) + 0.01
            for rows in (residual, residual[..., -self.sizes[1] :])
        )
        facts = torch.broadcast_tensors(noise.log(), recent.log(), spread.log(), middle * spread)
        widths = self.spread(torch.cat([hidden, torch.stack(facts, 3)], 3).detach())
        return torch.cat([middle[..., None], noise[..., None] * functional.softplus(widths + 1)], 3)

    def _separate(self, z: Tensor, effects: Tensor) -> tuple[Tensor, Tensor]:
        """Fit the effects to each window by ridge regression, as series respond more or less.

        Return the window's residuals, and the effects in the horizon.
        """
        centre = effects[..., : self.sizes[0]].mean(2, keepdim=True)
        before, ahead = (effects - centre).split(list(self.sizes), 2)
        covariance, variance = ((before * x).mean(2, keepdim=True) + PRIOR for x in (z, before))
        slope = covariance / variance
        return z - slope * before, slope * ahead

    def _attend(self, future: Tensor, past: Tensor, history: Tensor) -> Tensor:
        """Average the history over the past rows that are like each row to come."""
        queries, keys = (
            x.unflatten(2, (HEADS, -1)).transpose(1, 2)
            for x in (self.queries(future), self.keys(past))
        )
        weights = (queries @ keys.mT + 3 * self.recency.view(HEADS, 1, -1)).softmax(3)
        return torch.einsum("bahw,btwv->bthav", weights, history).flatten(3)


def _averaged(outputs: Tensor) -> Tensor:
    """Average the decoders. They disagree where rows are unlike training's, which adds width."""
    middles, widths = outputs[..., :1], outputs[..., 1:].mean(0)
    return torch.cat([middles.mean(0), widths + DISAGREEMENT * (middles.var(0) + 1e-12).sqrt()], 3)


class CovariateForecaster(BaseForecaster):
    """Takes scaled (batch, window, columns), and (batch, window + horizon, features) known ones.

    The body reads the window, and an ensemble of decoders gives each row to come. As windows
    overlap, an epoch shows each row many times, so each decoder trains on its own part of a batch.
    """

    def __init__(
        self,
        body: Recurrent | ConvolutionalPooling,
        shape: Shape,
        width: int,
        known: tuple[int, int],
        season: int,
        dropout: float,
    ) -> None:
        """`known` counts the known columns, which have the first features, and all features."""
        super().__init__(shape)
        self.known_columns, features = known
        others = len(shape.spreads) if self.targets < len(shape.spreads) else 0
        self.patches = nn.Linear(self.patch * (1 + others), width)
        self.columns = nn.Parameter(torch.zeros(self.targets, 1, width))
        self.body, self.dropout = body, Dropout(dropout)
        state = self._features(width)
        self.dense = zeroed(nn.Linear(state, self.horizon))
        features += 4 * self.known_columns
        self.decoders = nn.ModuleList(
            Decoder(shape, features, state + 1, season) for _ in range(DECODERS)
        )

    def forward(self, rows: Tensor, known: Tensor) -> Tensor:
        x, targets, least_std = rows.mT, self.targets, self.usual / 10
        scale, z = LogScale.of(x[:, :targets], self.floors, least_std[:targets])
        patches = self._patched(z)
        if targets < x.shape[1]:
            standardised = (x - x.mean(2, keepdim=True)) / _std(x, least_std)
            others = self._patched(standardised).transpose(1, 2).flatten(2)[:, None]
            patches = torch.cat([patches, others.expand(-1, targets, -1, -1)], 3)
        state = self.dropout(self._read((self.patches(patches) + self.columns).relu()))
        start = z[..., -1:] * self.from_last[:targets] + self.dense(state)
        inputs = z, self._in_context(known), state, start, scale.spread
        if self.training:
            parts = (tensor.tensor_split(DECODERS) for tensor in inputs)
            shares = zip(self.decoders, *parts, strict=True)
            outputs = torch.cat([decoder(*share) for decoder, *share in shares])
        else:
            outputs = _averaged(torch.stack([decoder(*inputs) for decoder in self.decoders]))
        middle, slope = scale.restore(outputs[..., 0])
        below, above = (slope.detach()[..., None] * outputs[..., 1:]).unbind(3)
        return self._with_interval(rows, middle, below, above)

    def _in_context(self, known: Tensor) -> Tensor:
        """Add how each known column differs from the window's, and from the rows around it."""
        x, rest = known[..., : self.known_columns].mT, known[..., self.known_columns :]
        past = x[..., : self.window]
        mean, std = past.mean(2, keepdim=True), _std(past, 1e-3)
        if self.training:
            x = x + NOISE * std * torch.randn_like(x)
        relative = ((x - mean) / (std + 0.05)).clamp(-4, 4)
        around = functional.pad(x, (4, 2), "replicate").unfold(2, 7, 1)  # four before, two after
        earlier, last, later = around[..., :3].mean(3), around[..., 3], around[..., 5:].mean(3)
        return torch.cat(
            [torch.cat([x, relative, earlier - x, last - x, later - x], 1).mT, rest], 2
        )
