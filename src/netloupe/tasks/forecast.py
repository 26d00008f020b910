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
from netloupe.models.forecaster import Forecaster
from netloupe.models.pooling import ConvolutionalReader
from netloupe.nn import Cell
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.task import EvalBatch, Prediction, Task, recurrent_layer

ENDS = "prediction", "lower", "upper"
OUTLYING = 0.5  # standard deviations, past which an error weighs by its size and not its square


@dataclass(frozen=True)
class Forecast(Task):
    """An attempt is (horizon, targets, 3) in the data's own units. A baseline's has no interval."""

    name: ClassVar[str] = "forecast"
    main_metric: ClassVar[str] = "mse_scaled"
    has_labels: ClassVar[bool] = False
    calibrates: ClassVar[bool] = True
    baseline_name: ClassVar[str] = "repeating the last row"

    deviation: list[float] = stored("deviation")  # of each target
    horizon: int = stored("horizon")
    season: int = stored("season")
    coverage: float = stored("coverage")
    from_last: list[bool] = stored("from_last")  # whether a column starts from its last row
    # for each column, its usual standard deviation within a window, scaled
    spreads: list[float] = stored("spreads")
    mean: list[float] = stored("mean")  # of each target

    def merit(self, scores: Mapping[str, float]) -> float:
        return -scores["mse_scaled"]

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Series, settings: Settings
    ) -> Forecast:
        moments = [example.input for example in examples[:: 1 + len(examples) // 500]]
        last, mean = (
            np.nansum(
                [(m.after(modality.horizon) - m.before(rows).mean(0)) ** 2 for m in moments], (0, 1)
            )
            for rows in (1, modality.window)
        )
        both = (np.vstack([m.before(modality.window), m.after(modality.horizon)]) for m in moments)
        spreads = np.mean([np.nanstd(modality.scaled(rows), 0) for rows in both], 0).tolist()
        deviation, from_last = modality.deviation[: modality.targets], (last < mean).tolist()
        shape = modality.horizon, modality.season
        return cls(
            deviation,
            *shape,
            settings.coverage,
            from_last,
            spreads,
            modality.mean[: modality.targets],
        )

    @staticmethod
    def defaults(
        modality: Series, examples: Sequence[Example], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        if (model := given.get("model", "rnn")) not in ("rnn", "cnn"):
            raise UserError(f"There is no model {model!r} for forecasts. Use rnn or cnn.")
        count, rows = max(1, len(examples)), max(1, len(examples) * len(modality.names))
        is_seasonal = modality.season > 1 and modality.window >= 3 * modality.season
        # The widest network ends a little better, if the minutes leave it time for ten epochs.
        large = 256 if given.get("minutes", 0) > rows / 150_000 else 128
        size = 32 if rows < 2000 else 64 if rows < 20_000 else large
        chosen = {
            "model": model, "layers": 1,
            "size": size,
            "stride": modality.season if is_seasonal else max(1, modality.window // 8),
            "learning_rate": 8e-3 if size == 128 else 1e-3,
            "coverage": 0.9, "dropout": 0.3, "weight_decay": 0.1,
            "batch_size": max(8, min(64, count // 32)), "epochs": max(3, min(60, 500_000 // rows)),
        }  # fmt: skip
        return chosen | {"cell": "gru", "forget_bias": 0.0} if model == "rnn" else chosen

    def network(self, modality: Series, settings: Settings, cell: Cell | None) -> nn.Module:
        size = settings.size
        return Forecaster(
            ConvolutionalReader(size, size, settings.layers)
            if cell is None
            else recurrent_layer(cell, size, replace(settings, direction="forward")),
            (modality.window, len(modality.names), modality.horizon), len(self.deviation), settings.stride,
            size, len(modality.cycles), self.from_last, self.spreads, settings.dropout,
        )  # fmt: skip

    def _truth(self, moment: Moment) -> Numbers:
        return moment.after(self.horizon)[:, : len(self.deviation)]

    def encode(self, modality: Series, examples: Sequence[Example]) -> Rows:
        return Gathered([e.target for e in examples], lambda m: modality.scaled(self._truth(m)))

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

    def calibrate(self, model: nn.Module, eval_batches: Iterable[EvalBatch]) -> None:
        """Scales the intervals so that they hold their share of the validation part."""
        needed = []
        for batch in eval_batches:
            middle, lower, upper = batch.outputs.unbind(3)
            error = batch.targets[0] - middle
            factors = error.abs() / torch.where(error > 0, upper - middle, middle - lower).clamp(
                1e-9
            )
            needed.append(factors[~factors.isnan()].numpy())
        factor = np.quantile(np.concatenate(needed), self.coverage, method="higher")
        model.get_buffer("widening").mul_(1.0001 * float(factor))

    def _rows(self, batch: EvalBatch) -> Numbers:
        mean, deviation = np.array([self.mean, self.deviation])[..., None]
        return batch.outputs.numpy() * deviation + mean  # type: ignore[no-any-return]

    def eval_outputs(self, batch: EvalBatch) -> list[Prediction]:
        return [{"prediction": rows} for rows in self._rows(batch)]

    def predict(self, batch: EvalBatch) -> list[Prediction]:
        predictions, names = [], batch.modality.names[: len(self.deviation)]
        for moment, found in zip(batch.values, self._rows(batch), strict=True):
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

    def baseline_predict(self, modality: Series, example: Example) -> Numbers:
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
