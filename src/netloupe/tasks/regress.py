"""A number for each example, or several, each with an interval."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.data.batching import Batch, Rows, Stacked
from netloupe.data.examples import Example
from netloupe.data.modality import Modality
from netloupe.data.table.numbers import Numbers
from netloupe.errors import UserError, listing
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks import intervals
from netloupe.tasks.calibration import collect
from netloupe.tasks.display import Wording
from netloupe.tasks.target_scale import TargetScale
from netloupe.tasks.task import EvalBatch, Prediction, Task

ENDS = "prediction", "lower", "upper"
OUTLYING = 2.0  # standard deviations, past which an error weighs by its size and not its square
DOUBTED = 3.0  # an error of this many widths of its interval casts doubt on the target
MISTAKES = "that lie outside their interval, highest loss first. A far one is often a wrong value."

Quantity = float | dict[str, float | None]
"""One number, or several by their columns' names. One of several may be missing."""


@dataclass(frozen=True)
class Regress(Task[Modality, Any, Quantity, Numbers]):
    """The network gives scaled numbers. What is scored is (targets, 3) in the data's own units.

    Those three are the prediction and the ends of its interval. A baseline has only the first.
    """

    name: ClassVar[str] = "regress"
    metrics: ClassVar = "rmse", "mae", "r2"
    baseline_name: ClassVar[str] = "always the training mean"
    counts_unreadable: ClassVar[bool] = False
    wording = Wording("Predict it", "True value", MISTAKES)

    names: list[str] = stored("names")  # of the targets, if there are several
    scales: list[dict[str, Any]] = stored("scales")  # the fields of each one's `TargetScale`
    coverage: float = stored("coverage")

    @cached_property
    def _scales(self) -> list[TargetScale]:
        return [TargetScale(**fields) for fields in self.scales]

    @property
    def outputs(self) -> int:
        return len(self.scales)

    @property
    def main_metric(self) -> str:
        """Several targets have no unit in common, and a few large values decide a skewed RMSE."""
        return "r2" if self.names else "rmse" if self._scales[0].offset is None else "mae"

    @property
    def greater_is_better(self) -> bool:  # type: ignore[override]
        return self.main_metric == "r2"

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Modality, settings: Settings
    ) -> Self:
        first = examples[0].target
        names = list(first) if isinstance(first, dict) else []
        columns = _as_array([example.target for example in examples], len(names) or 1).T
        scales = []
        for name, column in zip(names or ["number"], columns, strict=True):
            if len(np.unique(values := column[~np.isnan(column)])) < 2:
                raise UserError(f"Every example in {data} has the same {name}. It must vary.")
            scales.append(TargetScale.fit(values)._asdict())
        return cls(names, scales, settings.coverage)

    def describe(self) -> str:
        phrases = [scale.describe() for scale in self._scales]
        named = [f"{name}: {phrase}" for name, phrase in zip(self.names, phrases, strict=False)]
        return listing(named or phrases, 3, "; ")

    def numbers(self, truths: Sequence[Quantity]) -> Numbers:
        """Return targets as (examples, targets), with NaN where one is missing."""
        named = [
            {name: t[name] for name in self.names}
            if isinstance(t, dict) and t.keys() == set(self.names)
            else t
            for t in truths
        ]
        return _as_array(named, self.outputs)

    def encode(self, modality: Modality, examples: Sequence[Example]) -> Rows:
        columns = self.numbers([example.target for example in examples]).T
        scaled = [scale.scaled(column) for scale, column in zip(self._scales, columns, strict=True)]
        return Stacked(torch.from_numpy(np.stack(scaled, 1)).float())

    def loss(self, outputs: Tensor, targets: Batch, smoothing: float = 0) -> Tensor:
        is_known = ~targets[0].isnan()
        return functional.huber_loss(
            outputs.float()[is_known], targets[0][is_known], delta=OUTLYING
        )

    def count(self, targets: Batch) -> int:
        return int((~targets[0].isnan()).sum())

    def prepare_model(self, model: nn.Module) -> None:
        model.register_buffer("intervals", intervals.uncalibrated(self.outputs, self.coverage))

    def decide(self, model: nn.Module, outputs: Tensor) -> dict[str, Tensor]:
        """Return the prediction and the ends of its interval, each as (batch, targets)."""
        ends = torch.stack([outputs, *intervals.around(outputs, model.get_buffer("intervals"))])
        columns = [scale.restored(ends[..., i]) for i, scale in enumerate(self._scales)]
        return dict(zip(ENDS, torch.stack(columns, 2), strict=True))

    def calibrate(self, model: nn.Module, batches: Iterable[EvalBatch]) -> None:
        outputs, targets = collect(batches)
        for i, table in enumerate(model.get_buffer("intervals")):
            if (is_known := ~targets[:, i].isnan()).any():
                pairs = outputs[is_known, i].double().numpy(), targets[is_known, i].double().numpy()
                table.copy_(intervals.fit(*pairs, self._scales[i].scaled_bounds(), self.coverage))

    def eval_outputs(self, batch: EvalBatch) -> list[Numbers]:
        ends = self.decide(batch.model, batch.outputs.double())
        return list(torch.stack(list(ends.values()), 2).numpy())

    def predict(self, batch: EvalBatch) -> list[Prediction]:
        def named(values: list[float]) -> Any:
            return dict(zip(self.names, values, strict=True)) if self.names else values[0]

        rows = (output.T.tolist() for output in self.eval_outputs(batch))
        return [dict(zip(ENDS, map(named, row), strict=True)) for row in rows]

    def baseline_predict(self, modality: Modality, example: Example) -> Numbers:
        return self._means

    @cached_property
    def _means(self) -> Numbers:
        return np.array([[scale.mean] for scale in self._scales])

    def _per_target(
        self, truths: Sequence[Quantity], predictions: Sequence[Numbers | None]
    ) -> dict[str, dict[str, float]]:
        read = [i for i, prediction in enumerate(predictions) if prediction is not None]
        true, predicted = self.numbers(truths)[read], np.array([predictions[i] for i in read])
        return {
            name: _scores(true[is_known, i], predicted[is_known, i])
            for i, name in enumerate(self.names or [""])
            if (is_known := ~np.isnan(true[:, i])).any()
        }

    def score(
        self, truths: Sequence[Quantity], predictions: Sequence[Numbers | None]
    ) -> dict[str, float]:
        """With several targets, each score is the mean of theirs."""
        rows = list(self._per_target(truths, predictions).values())
        return {name: math.fsum(row[name] for row in rows) / len(rows) for name in rows[0]}

    def breakdown(
        self, truths: Sequence[Quantity], predictions: Sequence[Numbers | None]
    ) -> Mapping[str, Any]:
        return {"per_target": self._per_target(truths, predictions)} if self.names else {}

    def score_notes(self, truths: Sequence[Quantity]) -> dict[str, Any]:
        return {"intended_coverage": self.coverage}

    def is_mistake(self, truth: Quantity, output: Numbers) -> bool:
        (true,) = self.numbers([truth])
        return bool(((true < output[:, 1]) | (true > output[:, 2])).any())

    def doubt(self, truth: Quantity, output: Numbers) -> tuple[float, str] | None:
        (true,), (predicted, lower, upper) = self.numbers([truth]), output.T
        usual = np.maximum(upper - lower, [scale.std / 2 for scale in self._scales])
        errors = np.nan_to_num(np.abs(true - predicted) / usual)
        if errors[i := int(errors.argmax())] < DOUBTED:
            return None
        name = f"{self.names[i]} " if self.names else ""
        return errors[i], f"{name}given as {true[i]:.6g}, predicted as {predicted[i]:.4g}"

    def summary(self, prediction: Prediction) -> str:
        columns = [self._columns(prediction[end]) for end in ENDS]
        parts = (f"{name} {_written(*(c[name] for c in columns))}" for name in columns[0])
        return ", ".join(map(str.lstrip, parts))

    def table_rows(self, prediction: Prediction) -> list[dict[str, object]]:
        names = [(name, end) for name in self.names or [""] for end in ENDS]
        return [{f"{n} {end}".strip(): self._columns(prediction[end])[n] for n, end in names}]

    def _columns(self, value: Any) -> dict[str, float]:
        return dict(value) if self.names else {"": value}


def _written(value: float, lower: float, upper: float) -> str:
    """Write a prediction and its interval, to about a hundredth of the interval's width."""
    width = upper - lower if 0 < upper - lower < math.inf else 1.0
    form = f",.{min(12, max(0, 2 - math.floor(math.log10(width))))}f"
    return f"{value:{form}} ({lower:{form}} to {upper:{form}})"


def _as_array(truths: Sequence[Quantity], width: int) -> Numbers:
    rows = [list(truth.values()) if isinstance(truth, dict) else [truth] for truth in truths]
    if rows and len(rows[0]) != width:
        raise UserError(f"The run predicts {width} numbers, and the data has {len(rows[0])}.")
    return np.array(rows, float).reshape(-1, width)


def _scores(true: Numbers, predicted: Numbers) -> dict[str, float]:
    """Score one target. As in scikit-learn, the R² of a constant target is 1 or 0."""
    errors = true - predicted[:, 0]
    mse, variance = float(np.mean(errors**2)), float(true.var())
    r2 = 1 - mse / variance if variance else float(mse == 0)
    scores = {"mae": float(np.abs(errors).mean()), "rmse": mse**0.5, "r2": r2}
    if predicted.shape[1] > 1:
        scores["coverage"] = float(np.mean((predicted[:, 1] <= true) & (true <= predicted[:, 2])))
    return scores
