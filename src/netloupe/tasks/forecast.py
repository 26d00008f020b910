"""The next rows of a series, each with an interval."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.data.batching import Batch, Gathered, Rows
from netloupe.data.examples import Example
from netloupe.data.series.modality import Moment, Series
from netloupe.data.table.numbers import Numbers
from netloupe.errors import UserError
from netloupe.nn import Cell
from netloupe.models.forecaster import Forecaster
from netloupe.models.pooling import ConvolutionalReader
from netloupe.settings import Settings
from netloupe.tasks.task import Prediction, Task, Trial, recurrent_layer

ENDS = "prediction", "lower", "upper"
OUTLYING = 0.5  # standard deviations, past which an error weighs by its size and not its square


@dataclass(frozen=True)
class Forecast(Task):
    """An attempt is (horizon, targets, 3) in the data's own units. A baseline's has no interval."""

    name: ClassVar[str] = "forecast"
    headline: ClassVar[str] = "mse_scaled"
    has_labels: ClassVar[bool] = False
    calibrates: ClassVar[bool] = True
    trivial: ClassVar[str] = "repeating the last row"

    deviation: list[float]  # of each target
    horizon: int
    season: int
    coverage: float
    from_last: list[
        bool
    ]  # for each column, whether its last row is a better start than the window's mean
    spreads: list[float]  # for each column, its usual standard deviation within a window, scaled
    mean: list[float]  # of each target

    def merit(self, scores: Mapping[str, float]) -> float:
        return -scores["mse_scaled"]

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, kind: Series, settings: Settings
    ) -> Forecast:
        moments = [example.input for example in examples[:: 1 + len(examples) // 500]]
        last, mean = (
            np.nansum(
                [(m.after(kind.horizon) - m.before(rows).mean(0)) ** 2 for m in moments], (0, 1)
            )
            for rows in (1, kind.window)
        )
        both = (np.vstack([m.before(kind.window), m.after(kind.horizon)]) for m in moments)
        spreads = np.mean([np.nanstd(kind.scaled(rows), 0) for rows in both], 0).tolist()
        deviation, from_last = kind.deviation[: kind.targets], (last < mean).tolist()
        shape = kind.horizon, kind.season
        return cls(
            deviation, *shape, settings.coverage, from_last, spreads, kind.mean[: kind.targets]
        )

    @staticmethod
    def defaults(
        kind: Series, examples: Sequence[Example], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        if (model := given.get("model", "rnn")) not in ("rnn", "cnn"):
            raise UserError(f"There is no model {model!r} for forecasts. Use rnn or cnn.")
        count, rows = max(1, len(examples)), max(1, len(examples) * len(kind.names))
        is_seasonal = kind.season > 1 and kind.window >= 3 * kind.season
        # The widest network ends a little better, if the minutes leave it time for ten epochs.
        large = 256 if given.get("minutes", 0) > rows / 150_000 else 128
        size = 32 if rows < 2000 else 64 if rows < 20_000 else large
        chosen = {
            "model": model, "layers": 1,
            "size": size,
            "stride": kind.season if is_seasonal else max(1, kind.window // 8),
            "learning_rate": 8e-3 if size == 128 else 1e-3,
            "coverage": 0.9, "dropout": 0.3, "weight_decay": 0.1,
            "batch_size": max(8, min(64, count // 32)), "epochs": max(3, min(60, 500_000 // rows)),
        }  # fmt: skip
        return chosen | {"cell": "gru", "forget_bias": 0.0} if model == "rnn" else chosen

    def network(self, kind: Series, settings: Settings, cell: Cell | None) -> nn.Module:
        size = settings.size
        return Forecaster(
            ConvolutionalReader(size, size, settings.layers)
            if cell is None
            else recurrent_layer(cell, size, replace(settings, direction="forward")),
            (kind.window, len(kind.names), kind.horizon), len(self.deviation), settings.stride,
            size, len(kind.cycles), self.from_last, self.spreads, settings.dropout,
        )  # fmt: skip

    def _truth(self, moment: Moment) -> Numbers:
        return moment.after(self.horizon)[:, : len(self.deviation)]

    def encode(self, kind: Series, examples: Sequence[Example]) -> Rows:
        return Gathered([e.target for e in examples], lambda m: kind.scaled(self._truth(m)))

    def loss(self, outputs: Tensor, targets: Batch, smoothing: float = 0) -> Tensor:
        """Huber's loss for the forecast, and the pinball loss for the ends of its interval."""
        known, tail = ~targets[0].isnan(), (1 - self.coverage) / 2
        errors = (targets[0].nan_to_num()[..., None] - outputs) * known[..., None]
        middle, lower, upper = errors.unbind(3)
        huber = functional.smooth_l1_loss(
            middle, 0 * middle.detach(), reduction="sum", beta=OUTLYING
        )
        pinball = tail * (lower - upper) + (-lower).relu() + upper.relu()
        return (huber + pinball.sum()) / known.sum()

    def count(self, targets: Batch) -> int:
        return int((~targets[0].isnan()).sum())

    def calibrate(self, model: nn.Module, trials: Iterable[Trial]) -> None:
        """Scales the intervals so that they hold their share of the validation part."""
        needed = []
        for trial in trials:
            middle, lower, upper = trial.outputs.unbind(3)
            error = trial.targets[0] - middle
            factors = error.abs() / torch.where(error > 0, upper - middle, middle - lower).clamp(
                1e-9
            )
            needed.append(factors[~factors.isnan()].numpy())
        factor = np.quantile(np.concatenate(needed), self.coverage, method="higher")
        model.get_buffer("widening").mul_(1.0001 * float(factor))

    def _rows(self, trial: Trial) -> Numbers:
        mean, deviation = np.array([self.mean, self.deviation])[..., None]
        return trial.outputs.numpy() * deviation + mean  # type: ignore[no-any-return]

    def attempt(self, trial: Trial) -> list[Prediction]:
        return [{"prediction": rows} for rows in self._rows(trial)]

    def predict(self, trial: Trial) -> list[Prediction]:
        predictions, names = [], trial.kind.names[: len(self.deviation)]
        for moment, found in zip(trial.values, self._rows(trial), strict=True):
            record = moment.record
            labels = [dict(record.key) for _ in found]
            for label, date in zip(labels, moment.written(self.horizon), strict=False):
                label[record.date_name] = date
            predictions.append(
                {
                    end: [
                        label | dict(zip(names, row, strict=True))
                        for label, row in zip(labels, found[..., i].tolist(), strict=True)
                    ]
                    for i, end in enumerate(ENDS)
                }
            )
        return predictions

    def repeated(self, moment: Moment, period: int) -> Numbers:
        """The last `period` rows over and over, as (horizon, targets, 1)."""
        rows = moment.before(period)[np.arange(self.horizon) % period]
        return rows[:, : len(self.deviation), None]

    def guess(self, kind: Series, example: Example) -> Numbers:
        return self.repeated(example.input, 1)

    def score(self, truths: Sequence[Moment], predictions: Sequence[Numbers]) -> dict[str, float]:
        totals, count = np.zeros(4), 0
        for start in range(0, len(truths), 1024):
            true = np.stack([self._truth(moment) for moment in truths[start : start + 1024]])
            found, known = np.stack(predictions[start : start + 1024]), ~np.isnan(true)
            errors = np.where(known, true - found[..., 0], 0)
            inside = (found[..., -2:].min(-1) <= true) & (true <= found[..., -1])
            parts = errors**2, np.abs(errors), (errors / self.deviation) ** 2, inside
            totals, count = totals + [part.sum() for part in parts], count + int(known.sum())
        mse, mae, scaled, covered = (totals / count).tolist()
        scores = {"mse": mse, "rmse": mse**0.5, "mae": mae, "mse_scaled": scaled}
        return scores | {"coverage": covered} if predictions[0].shape[-1] > 1 else scores

    def remarks(self, truths: Sequence[Moment]) -> dict[str, Any]:
        seasonal = self.score(truths, [self.repeated(moment, self.season) for moment in truths])
        level = np.tile(np.array(self.mean)[:, None], (self.horizon, 1, 1))
        baselines = {"seasonal": seasonal, "mean": self.score(truths, [level] * len(truths))}
        return {"intended_coverage": self.coverage, "season": self.season, **baselines}

    def summary(self, prediction: Prediction) -> str:
        lines = (
            "  ".join(
                value
                if isinstance(value, str)
                else f"{name} {value:.6g} ({low[name]:.4g} to {high[name]:.4g})"
                for name, value in row.items()
            )
            for row, low, high in zip(*(prediction[end] for end in ENDS), strict=True)
        )
        return "".join(f"\n  {line}" for line in lines)
