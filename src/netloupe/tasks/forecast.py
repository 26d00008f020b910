"""The next rows of a series, each with an interval."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.data.batching import Batch, Gathered, Rows
from netloupe.data.examples import Example, evenly
from netloupe.data.series.modality import Moment, Series
from netloupe.data.series.readers import Record
from netloupe.data.table.numbers import Numbers
from netloupe.models.forecaster import BaseForecaster
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.forecast_metrics import Statistics, Totals
from netloupe.tasks.task import EvalBatch, Prediction, Task

ENDS = "prediction", "lower", "upper"
SQUARED = "mse_scaled", "mse", "rmse"
OUTLYING = 0.5  # units, past which an error weighs by its size and not its square


def _key(record: Record) -> str:
    """A series is stored under a hash, so that an exported network names no shop or patient."""
    return hashlib.sha256(ascii(record.name.casefold()).encode()).hexdigest()[:12]


def _levels_and_spreads(
    series: Series, moments: Sequence[Moment], are_several: bool
) -> tuple[list[bool], list[float]]:
    """Return whether each column is nearer its last row than its mean, and its usual spread."""
    windows = [series.scaled(moment.before(series.window)) for moment in moments]
    ahead = [series.scaled(moment.after(series.horizon)) for moment in moments]
    pairs = list(zip(windows, ahead, strict=True))
    levels = ([(y - x[-count:].mean(0)) ** 2 for x, y in pairs] for count in (1, series.window))
    errors = np.nansum(list(levels), 2)
    spreads = np.array([np.nanstd(np.vstack(pair), 0) for pair in pairs])
    if are_several:  # the smallest series counts as much as the largest, and sets the unit
        errors /= errors.sum(0).clip(min=1e-300)
        spreads = np.where(spreads > 1e-9, spreads, spreads.max(0)).min(0, keepdims=True)
    last, mean = errors.sum(1)
    return (last < mean).tolist(), spreads.mean(0).tolist()


@dataclass(frozen=True)
class Forecast(Task[Series, Moment, Moment, Numbers]):
    """What is scored is (horizon, targets, 3) in the data's units. A baseline has no interval."""

    name: ClassVar[str] = "forecast"
    greater_is_better: ClassVar[bool] = False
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
    nonnegative: list[bool] = stored("nonnegative", default_factory=list)  # of each target
    # those of each series' training rows
    statistics: dict[str, list[list[float]]] = stored("statistics", default_factory=dict)
    main_metric: str = stored("main_metric", default="mse_scaled")
    is_squared: bool = stored("squared", default=False)  # whether the loss is the squared error

    @property
    def metrics(self) -> Sequence[str]:
        return "mase", "mae", *SQUARED

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Series, settings: Settings
    ) -> Self:
        targets, horizon, season = modality.targets, modality.horizon, modality.season
        rows = {r: r.values[:end, :targets] for r, end in modality.ends(examples).items()}
        moments = [example.input for example in evenly(examples, 500)]
        from_last, spreads = _levels_and_spreads(modality, moments, are_several=len(rows) > 1)
        return cls(
            std=modality.std[:targets],
            horizon=horizon,
            season=season,
            coverage=settings.coverage,
            from_last=from_last,
            spreads=spreads,
            mean=modality.mean[:targets],
            nonnegative=(~np.any([(own < 0).any(0) for own in rows.values()], 0)).tolist(),
            statistics={
                _key(record): np.array(Statistics.of(own, season)).tolist()
                for record, own in rows.items()
            },
            main_metric="mase" if len(rows) > 1 or modality.known else "mse_scaled",
            is_squared=settings.metric in SQUARED,
        )

    @property
    def usual_spreads(self) -> list[float]:
        """Keep the spreads from zero, with room for a series far smaller than the others."""
        return [spread + (1e-6 if len(self.statistics) > 1 else 1e-4) for spread in self.spreads]

    @cached_property
    def floors(self) -> list[float]:
        """Return zero as the network's scale has it, for each target that was never negative."""
        zeros = -np.array(self.mean) / self.std
        return np.where(self.nonnegative or False, zeros, -np.inf).tolist()  # type: ignore[no-any-return]

    def statistics_of(self, record: Record) -> Statistics:
        """Return those of a series' training rows. A new series has its own rows' changes."""

        def find() -> Statistics:
            if trained := self.statistics.get(_key(record)):
                return Statistics(*np.array(trained))
            own = Statistics.of(record.values[:, : len(self.std)], self.season)
            return own._replace(mean=np.array(self.mean))

        return record.cached(self, find)

    def _truth(self, moment: Moment) -> Numbers:
        return moment.after(self.horizon)[:, : len(self.std)]

    def encode(self, modality: Series, examples: Sequence[Example]) -> Rows:
        """Return the scaled rows to come, and the unit in which each target's error is measured.

        For MASE that is the series' own usual change, and otherwise the deviation of all series.
        """

        @cache
        def units(record: Record) -> Numbers:
            changes = self.statistics_of(record).nonzero_change / self.std
            return np.where((self.main_metric == "mase") & (changes > 0), changes, 1)[None]

        moments = [example.target for example in examples]
        return Gathered(
            moments, lambda m: modality.scaled(self._truth(m)), lambda m: units(m.record)
        )

    def loss(self, outputs: Tensor, targets: Batch, smoothing: float = 0) -> Tensor:
        """Add the forecast's loss, which is Huber's by default, to its interval's pinball loss."""
        (truth, units), tail = targets, (1 - self.coverage) / 2
        is_measured = ~truth.isnan()
        errors = (truth.nan_to_num()[..., None] - outputs) * (is_measured / units)[..., None]
        middle, lower, upper = errors.unbind(3)
        if self.is_squared:  # which gives the mean, and so the right total of intermittent counts
            error = middle.square().sum() / 2
        else:
            zeros = torch.zeros_like(middle)
            error = functional.smooth_l1_loss(middle, zeros, reduction="sum", beta=OUTLYING)
        pinball = tail * (lower - upper) + (-lower).relu() + upper.relu()
        return (error + pinball.sum()) / is_measured.sum()

    def count(self, targets: Batch) -> int:
        return int((~targets[0].isnan()).sum())

    def calibrate(self, model: nn.Module, batches: Iterable[EvalBatch]) -> None:
        """Scales the intervals so that they hold their share of the validation part."""
        assert isinstance(model, BaseForecaster)
        needed, floors = [], torch.tensor(self.floors)
        with model.unbounded():
            for batch in batches:
                truth, (middle, lower, upper) = batch.targets[0], batch.outputs.unbind(3)
                error = (truth - middle).masked_fill((truth == floors) & (middle < floors), 0)
                widths = torch.where(error > 0, upper - middle, middle - lower)
                factors = error.abs() / widths.clamp(1e-12)
                needed.append(factors[~factors.isnan()].numpy())
        factor = np.quantile(np.concatenate(needed), self.coverage, method="higher")
        model.widening.mul_(1.0001 * float(factor))

    def eval_outputs(self, batch: EvalBatch[Series, Moment]) -> list[Numbers]:
        mean, std = np.array([self.mean, self.std])[..., None]
        outputs, floors = batch.outputs.numpy(), np.array(self.floors, np.float32)[:, None]
        return list(np.where(outputs == floors, 0, outputs * std + mean))  # and not -1e-9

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

    def _totals(
        self, truths: Sequence[Moment], predictions: Sequence[Any]
    ) -> tuple[list[Record], Totals]:
        records = list(dict.fromkeys(moment.record for moment in truths))
        places = {record: place for place, record in enumerate(records)}
        sums = np.zeros((len(records), 4, len(self.std)))
        for start in range(0, len(truths), 1024):
            moments = truths[start : start + 1024]
            true = np.array([self._truth(moment) for moment in moments])
            found, is_measured = np.array(predictions[start : start + 1024]), ~np.isnan(true)
            errors = np.where(is_measured, true - found[..., 0], 0)
            inside = (found[..., -2:].min(-1) <= true) & (true <= found[..., -1])
            parts = np.stack([is_measured, np.abs(errors), errors**2, inside], 1).sum(2)
            np.add.at(sums, [places[moment.record] for moment in moments], parts)
        naive = np.array([self.statistics_of(record).change for record in records])
        variance = np.broadcast_to(np.square(self.std), naive.shape)
        return records, Totals(*sums.swapaxes(0, 1), variance, naive)  # type: ignore[call-arg]

    def scaled_errors(self, truths: Sequence[Moment], predictions: Sequence[Any]) -> Any:
        """Return the (windows, horizon, targets) terms of MASE, masked where it has none."""
        errors = (
            np.array([self._truth(moment) for moment in truths]) - np.array(predictions)[..., 0]
        )
        naive = np.array([self.statistics_of(moment.record).change for moment in truths])
        return np.ma.masked_invalid(np.abs(errors)) / naive[:, None]

    def score(self, truths: Sequence[Moment], predictions: Sequence[Any]) -> dict[str, float]:
        return self._totals(truths, predictions)[1].scores(predictions[0].shape[-1] > 1)

    def breakdown(
        self, truths: Sequence[Moment], predictions: Sequence[Any]
    ) -> Mapping[str, Mapping[str, Mapping[str, float]]]:
        """Score each series and each target, worst first. A lone series' columns are series too."""
        records, totals = self._totals(truths, predictions)
        _, naive = self._totals(truths, [self.repeated(moment, self.season) for moment in truths])

        def table(parts: Mapping[str, Any]) -> dict[str, dict[str, float]]:
            rows = {}
            for name, index in parts.items():
                if count := int((part := totals.part(index)).measured.sum()):
                    scores = part.scores(has_interval=True)
                    rows[name] = {key: scores[key] for key in ("mae", "rmse", "mase", "coverage")}
                    rows[name] |= {"naive_mae": naive.part(index).scores(False)["mae"], "n": count}
            return dict(sorted(rows.items(), key=lambda row: -row[1]["mase"]))

        names = records[0].names[: len(self.std)]
        by_target = table({name: np.s_[:, i] for i, name in enumerate(names)})
        if not records[0].key:
            return {"per_series": by_target}
        by_series = table({record.name: i for i, record in enumerate(records)})
        return {"per_series": by_series} | ({"per_target": by_target} if names[1:] else {})

    def score_notes(self, truths: Sequence[Moment]) -> dict[str, Any]:
        seasonal = self.score(truths, [self.repeated(moment, self.season) for moment in truths])
        shape = self.horizon, len(self.std), 1
        means = [np.broadcast_to(self.statistics_of(m.record).mean[:, None], shape) for m in truths]
        baselines = {"seasonal": seasonal, "mean": self.score(truths, means)}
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
