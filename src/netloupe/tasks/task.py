"""What the training loop needs from a shape of answer."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self

import torch
from torch import Tensor, nn

from netloupe.data.batching import Batch, Rows
from netloupe.data.examples import Example
from netloupe.models.seq2seq import Encoder
from netloupe.nn import Cell, Recurrent, cells
from netloupe.nn.replica import favour_keeping
from netloupe.settings import Settings
from netloupe.tasks.losses import cross_entropy

Prediction = dict[str, Any]
"""`prediction`, and whatever the task puts beside it."""

IGNORED = -100  # the target of padding and of labels never seen; cross_entropy passes over it


def run(model: nn.Module, arguments: Batch) -> Tensor:
    """A model's outputs in float32 on the CPU, wherever it runs."""
    device = next(model.parameters()).device
    with torch.no_grad():
        outputs: Tensor = model(*(tensor.to(device) for tensor in arguments))
    return outputs.float().cpu()


@dataclass(frozen=True)
class EvalBatch:
    """One batch before a model, which runs only if its outputs are asked for."""

    model: nn.Module
    modality: Any
    settings: Settings
    order: list[int]  # each row's place among all the inputs
    values: Sequence[Any]
    inputs: Batch
    targets: Batch  # empty if they are not known
    arguments: Batch

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    @cached_property
    def outputs(self) -> Tensor:
        return run(self.model, self.arguments)


class Task(Protocol):
    """A task is a dataclass of plain values, which the run stores. `modality` is its input's `Modality`.

    What is written out here suits a network that scores each choice of each target.
    """

    name: ClassVar[str]
    decoding: ClassVar[tuple[str, ...]] = ()  # the settings that a trained run can still change
    has_labels: ClassVar[bool] = True  # which label smoothing applies to
    calibrates: ClassVar[bool] = False
    takes_blank: ClassVar[bool] = False  # whether an empty input means something
    unanswered: ClassVar[Any] = None  # the prediction for an input that is blank or unreadable
    stateful: ClassVar[bool] = False  # whether each example carries on from the one before

    @property
    def main_metric(self) -> str:
        """The score that picks the best epoch."""

    @property
    def baseline_name(self) -> str:
        """What the baseline does."""

    def merit(self, scores: Mapping[str, float]) -> float:
        """More is better."""
        return scores[self.main_metric]

    @staticmethod
    def stratum(example: Example) -> Hashable:
        """Validation takes its share from each stratum."""
        return None

    @classmethod
    def fit(cls, examples: Sequence[Example], data: str, modality: Any, settings: Settings) -> Self:
        """Learn the labels and the baseline from the training part, which `data` names."""

    @staticmethod
    def defaults(
        modality: Any, examples: Sequence[Example], given: Mapping[str, Any]
    ) -> dict[str, Any]: ...

    def cell(self, name: str) -> Cell:
        """The form of a built-in cell that suits this task."""
        return cells.BY_NAME[name]

    def network(self, modality: Any, settings: Settings, cell: Cell | None) -> nn.Module: ...

    def encode(self, modality: Any, examples: Sequence[Example]) -> Rows: ...

    def arguments(self, inputs: Batch, targets: Batch) -> Batch:
        """What the model is called with where the targets are known."""
        return inputs

    def loss(self, outputs: Tensor, targets: Batch, smoothing: float = 0) -> Tensor:
        """The mean over the targets. Those with a label that training never saw are left out."""
        return cross_entropy(outputs.flatten(0, -2), targets[0].flatten(), smoothing)

    def count(self, targets: Batch) -> int:
        """How many terms the loss is the mean of."""
        return int((targets[0] != IGNORED).sum())

    def predict(self, batch: EvalBatch) -> list[Prediction]: ...

    def eval_outputs(self, batch: EvalBatch) -> list[Prediction]:
        """What is scored."""
        return self.predict(batch)

    def tune_decoding(self, model: nn.Module, eval_batches: Iterable[EvalBatch]) -> None:
        """Adjust how outputs become predictions, on a sample, before each validation."""
        return

    def calibrate(self, model: nn.Module, eval_batches: Iterable[EvalBatch]) -> None:
        """Adjust the trained model on the validation part."""
        return

    def baseline_predict(self, modality: Any, example: Example) -> Any:
        """The baseline's attempt."""

    def normalise(self, truth: Any) -> Any:
        """A target as a right prediction would spell it."""
        return truth

    def labels_in(self, truth: Any) -> list[str]:
        """Return the classes that one example's target holds, to be counted."""
        return []

    def unseen(self, truths: Sequence[Any]) -> list[str]:
        """The labels among these that training never saw."""
        return []

    def score(self, truths: Sequence[Any], predictions: Sequence[Any]) -> dict[str, float]:
        """A prediction of None, for an input that could not be read, is wholly wrong."""

    def remarks(self, truths: Sequence[Any]) -> dict[str, Any]:
        """What must be known to compare the scores with others."""
        return {}

    def pairs(self, truth: Any, prediction: Any) -> list[tuple[str, str]]:
        """The true and predicted label of each decision in one example."""
        return []

    def summary(self, prediction: Prediction) -> str:
        """A prediction in one line, for people."""
        return str(prediction["prediction"])


def starting_bias(counts: Sequence[int], smoothing: float) -> Tensor:
    """Scores that say how common each choice is, or the first steps would saturate the states."""
    shares = torch.tensor(counts).clamp(min=0.01) / sum(counts)
    scores = ((1 - smoothing) * shares + smoothing / len(shares)).log()
    return scores - scores.mean()


def recurrent_layer(cell: Cell, inputs: int, settings: Settings, **sizes: int) -> Recurrent:
    """As the settings describe it, for (batch, time, inputs)."""
    layer = Recurrent(
        cell,
        inputs,
        settings.size,
        settings.layers,
        batch_first=True,
        dropout=settings.dropout,
        bidirectional=settings.direction == "both",
        sizes=sizes,
    )
    favour_keeping(layer, settings.forget_bias)
    return layer


def encoder_of(steps: Any, cell: Cell, settings: Settings) -> Encoder:
    """Recurrent layers as wide as a kind's `steps`, over both directions together."""
    size = max(1, steps.width // 2) if settings.direction == "both" else steps.width
    own = replace(settings, size=size, layers=1)
    layers = [recurrent_layer(cell, steps.width, own) for _ in range(settings.layers)]
    return Encoder(steps, layers, settings.dropout)
