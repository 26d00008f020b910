"""The `Task` protocol, which says what is predicted and how it is scored, and its extensions."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Protocol, Self, cast, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import TypeVar

from netloupe.data.batching import Batch, Rows
from netloupe.data.examples import Example, Target, Value
from netloupe.data.modality import Modality
from netloupe.settings import Settings
from netloupe.tasks.losses import cross_entropy

M = TypeVar("M", bound=Modality, default=Modality)
Output = TypeVar("Output", default=Target)

Prediction = dict[str, Any]
"""What a user gets for one input: `prediction`, and whatever the task puts beside it."""

IGNORED = -100  # the target of padding and of labels never seen; cross_entropy passes over it


def run_model(model: nn.Module, arguments: Batch) -> Tensor:
    """Return a model's outputs in float32 on the CPU, wherever it runs."""
    device = next(model.parameters()).device
    with torch.no_grad():
        outputs: Tensor = model(*(tensor.to(device) for tensor in arguments))
    return outputs.float().cpu()


@dataclass(frozen=True)
class EvalBatch(Generic[M, Value]):
    """One batch to predict for. The model runs only if its `outputs` are asked for."""

    model: nn.Module
    modality: M
    settings: Settings
    order: list[int]  # each row's index among all the inputs
    values: Sequence[Value]
    inputs: Batch
    targets: Batch  # empty if they are not known
    arguments: Batch

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    @cached_property
    def outputs(self) -> Tensor:
        return run_model(self.model, self.arguments)


class Task(Protocol[M, Value, Target, Output]):
    """Encodes targets, gives the loss, and turns a model's outputs into predictions and scores.

    It is generic in the modality, its values, the targets, and the outputs that are scored. A task
    is a frozen dataclass, and a run saves its `stored` fields. A subclass must write the methods
    that have no body here. The others suit a network with a logit for each choice of each target.
    """

    name: ClassVar[str]
    greater_is_better: ClassVar[bool] = True  # of the main metric
    decoding: ClassVar[tuple[str, ...]] = ()  # the settings that a trained run can still change
    takes_blank: ClassVar[bool] = False  # whether an empty input means something
    unanswered: ClassVar[str | None] = None  # the prediction for a blank or unreadable input
    counts_unreadable: ClassVar[bool] = True  # as errors, or else `score` leaves them out
    stateful: ClassVar[bool] = False  # whether each example continues the one before
    other_baselines: ClassVar[Mapping[str, str]] = {}  # in `score_notes`, and what each predicts

    @property
    def main_metric(self) -> str:
        """The name of the score that picks the best epoch, unless the user chooses another."""

    @property
    def metrics(self) -> Sequence[str]:
        """The names of the scores that the setting `metric` can choose."""
        return [self.main_metric]

    @property
    def baseline_name(self) -> str:
        """A phrase that says what the baseline predicts."""

    @classmethod
    def fit(
        cls, examples: Sequence[Example[Value, Target]], data: str, modality: M, settings: Settings
    ) -> Self:
        """Learn the labels and the baseline from the training split, which `data` names."""

    def describe(self) -> str:
        """Say in a phrase how targets are learned, if that follows from the data."""
        return ""

    def encode(self, modality: M, examples: Sequence[Example[Value, Target]]) -> Rows:
        """Return the targets, as a data set that gives a batch for a tensor of indices."""

    def arguments(self, inputs: Batch, targets: Batch) -> Batch:
        """Return what the model is called with when the targets are known."""
        return inputs

    def loss(self, outputs: Tensor, targets: Batch, smoothing: float = 0) -> Tensor:
        """Return the mean loss of the targets, without those whose label training never saw."""
        return cross_entropy(outputs.flatten(0, -2), targets[0].flatten(), smoothing)

    def count(self, targets: Batch) -> int:
        """Return the number of terms that the loss is the mean of."""
        return int((targets[0] != IGNORED).sum())

    def predict(self, batch: EvalBatch[M, Value]) -> list[Prediction]: ...

    def eval_outputs(self, batch: EvalBatch[M, Value]) -> list[Output]:
        """Return what `score` compares with each row's target."""
        return [cast(Output, prediction["prediction"]) for prediction in self.predict(batch)]

    def baseline_predict(self, modality: M, example: Example[Value, Target]) -> Output:
        """Return the output of a trivial model, whose scores stand beside the network's."""

    def score(
        self, truths: Sequence[Target], predictions: Sequence[Output | None]
    ) -> dict[str, float]:
        """Return each metric. A prediction of None, for an unreadable input, is wholly wrong."""

    def breakdown(
        self, truths: Sequence[Target], predictions: Sequence[Output | None]
    ) -> Mapping[str, Mapping[str, Mapping[str, float]]]:
        """Return tables of scores, such as `per_class`, with a row for each class or series."""
        return {}

    def score_notes(self, truths: Sequence[Target]) -> Mapping[str, object]:
        """Return what must be known to compare the scores with others."""
        return {}

    def normalise(self, truth: Target) -> Target:
        """Spell a target as a right prediction would."""
        return truth

    def is_mistake(self, truth: Target, output: Output) -> bool:
        return bool(np.any(truth != output))

    def summary(self, prediction: Prediction) -> str:
        """Write a prediction for people to read."""
        return str(prediction["prediction"])

    def table_rows(self, prediction: Prediction) -> list[dict[str, object]]:
        """Write a prediction as rows of a table, for a CSV file."""
        row = {"prediction": prediction["prediction"], "summary": self.summary(prediction)}
        if "confidence" in prediction:
            row["confidence"] = round(prediction["confidence"], 6)
        return [row]


@runtime_checkable
class HasLabels(Protocol):
    """A task whose targets are made of class labels."""

    def labels_in(self, truth: Any) -> list[str]:
        """Return the classes that one example's target holds."""

    def unseen(self, truths: Sequence[Any]) -> list[str]:
        """Return the labels in these targets that training never saw."""

    def label_pairs(self, truth: Any, prediction: Any) -> list[tuple[str, str]]:
        """Return the true and the predicted label of each decision in one example."""


@runtime_checkable
class HasOutputs(Protocol):
    """A task whose network gives one (batch, `outputs`) tensor."""

    @property
    def outputs(self) -> int: ...


@runtime_checkable
class Stratified(Protocol):
    @staticmethod
    def stratum(example: Example) -> Hashable:
        """Return an example's class. Validation takes its share from each."""


@runtime_checkable
class TunesDecoding(Protocol):
    def tune_decoding(self, model: nn.Module, batches: Iterable[EvalBatch]) -> None:
        """Adjust how outputs become predictions, on a sample, before each validation."""


@runtime_checkable
class Calibrates(Protocol):
    def calibrate(self, model: nn.Module, batches: Iterable[EvalBatch]) -> None:
        """Adjust the trained model on the validation split."""


@runtime_checkable
class Decides(Protocol):
    """A task whose predictions depend on values that calibration chooses, such as thresholds.

    Those are buffers of the model, so that they stay with the weights that they were chosen for.
    """

    def prepare_model(self, model: nn.Module) -> None:
        """Give a new model those buffers, and a good start for its outputs."""

    def decide(self, model: nn.Module, outputs: Tensor) -> dict[str, Tensor]:
        """Return what predictions are read from, which an export gives too.

        The outputs themselves are called `scores`, unless that key is among these.
        """


@runtime_checkable
class DoubtsTargets(Protocol):
    def doubt(self, truth: Any, output: Any) -> tuple[float, str] | None:
        """If a target is probably wrong, return how sure that is, and the evidence in a phrase."""
