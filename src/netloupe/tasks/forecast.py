"""The next rows of a series, each with an interval."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.data.batching import Batch, Gathered, Rows
from netloupe.data.examples import Example
from netloupe.data.series.modality import Moment, Series
from netloupe.data.table.numbers import Numbers
from netloupe.models.forecaster import Forecaster
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.task import EvalBatch, Prediction, Task

ENDS = "prediction", "lower", "upper"
OUTLYING = 0.5  # standard deviations, past which an error weighs by its size and not its square


@dataclass(frozen=True)
class Forecast(Task[Series, Moment, Moment, Numbers]):
    """What is scored is (horizon, targets, 3) in the data's units. A baseline has no interval."""

    name: ClassVar[str] = "forecast"
    greater_is_better: ClassVar[bool] = False
    main_metric: ClassVar[str] = "mse_scaled"
    baseline_name: ClassVar[str] = "repeating the last row"
    other_baselines: ClassVar = dict(seasonal="repeating the last season", mean="the training mean")

    std: list[float] = stored("deviation")  # of each target
    horizon: int = stored("horizon")
    season: int = stored("season")
    coverage: float = stored("coverage")
    from_last: list[bool] = stored("from_last")  # whether a column starts from its last row
    # for each column, its usual standard deviation within a window, scaled
    spreads: list[float] = stored("spreads")
    mean: list[float] = stored("mean")  # of each target

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Series, settings: Settings
    ) -> Self:
        moments = [example.input for example in examples[:: 1 + len(examples) // 500]]
        last, mean = (
            np.nansum(
                [(m.after(modality.horizon) - m.before(rows).mean(0)) ** 2 for m in moments], (0, 1)
            )
            for rows in (1, modality.window)
        )
        both = (np.vstack([m.before(modality.window), m.after(modality.horizon)]) for m in moments)
        spreads = np.mean([np.nanstd(modality.scaled(rows), 0) for rows in both], 0).tolist()
        std, from_last = modality.std[: modality.targets], (last < mean).tolist()
        shape = modality.horizon, modality.season
        return cls(
            std,
            *shape,
            settings.coverage,
            from_last,
            spreads,
            modality.mean[: modality.targets],
        )

    def _truth(self, moment: Moment) -> Numbers:
        return moment.after(self.horizon)[:, : len(self.std)]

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

    def calibrate(self, model: nn.Module, batches: Iterable[EvalBatch]) -> None:
        """Scales the intervals so that they hold their share of the validation part."""
        assert isinstance(model, Forecaster)
        needed = []
        for batch in batches:
            middle, lower, upper = batch.outputs.unbind(3)
            error = batch.targets[0] - middle
            widths = torch.where(error > 0, upper - middle, middle - lower)
            factors = error.abs() / widths.clamp(1e-9)
            needed.append(factors[~factors.isnan()].numpy())
        factor = np.quantile(np.concatenate(needed), self.coverage, method="higher")
        model.widening.mul_(1.0001 * float(factor))

    def eval_outputs(self, batch: EvalBatch[Series, Moment]) -> list[Numbers]:
        mean, std = np.array([self.mean, self.std])[..., None]
        return list(batch.outputs.numpy() * std + mean)

    def predict(self, batch: EvalBatch[Series, Moment]) -> list[Prediction]:
        predictions, names = [], batch.modality.names[: len(self.std)]
        for moment, found in zip(batch.values, self.eval_outputs(batch), strict=True):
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
        return rows[:, : len(self.std), None]

    def baseline_predict(self, modality: Series, example: Example) -> Numbers:
        return self.repeated(example.input, 1)

    def score(self, truths: Sequence[Moment], predictions: Sequence[Any]) -> dict[str, float]:
        totals, count = np.zeros(4), 0
        for start in range(0, len(truths), 1024):
            true = np.stack([self._truth(moment) for moment in truths[start : start + 1024]])
            found, known = np.stack(predictions[start : start + 1024]), ~np.isnan(true)
            errors = np.where(known, true - found[..., 0], 0)
            inside = (found[..., -2:].min(-1) <= true) & (true <= found[..., -1])
            parts = errors**2, np.abs(errors), (errors / self.std) ** 2, inside
            totals, count = totals + [part.sum() for part in parts], count + int(known.sum())
        mse, mae, scaled, covered = (totals / count).tolist()
        scores = {"mse": mse, "rmse": mse**0.5, "mae": mae, "mse_scaled": scaled}
        return scores | {"coverage": covered} if predictions[0].shape[-1] > 1 else scores

    def score_notes(self, truths: Sequence[Moment]) -> dict[str, Any]:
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

    def table_rows(self, prediction: Prediction) -> list[dict[str, object]]:
        rows = [dict(row) for row in prediction["prediction"]]
        for step, row in enumerate(rows):
            for name in [name for name, value in row.items() if isinstance(value, float)]:
                row |= {f"{name} {end}": prediction[end][step][name] for end in ENDS[1:]}
        return rows
