"""What the training loop needs from a shape of answer."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self

from torch import Tensor, nn

from netloupe.data.examples import Batch, Example, Rows
from netloupe.nn import Cell, Recurrent
from netloupe.nn.replica import favour_keeping
from netloupe.settings import Settings

Prediction = dict[str, Any]
"""`prediction`, and whatever the task puts beside it."""


class Task(Protocol):
    """A task is a dataclass of plain values, which the run stores. `kind` is its input's `Kind`."""

    name: ClassVar[str]
    headline: ClassVar[str]  # the score that picks the best epoch
    trivial: ClassVar[str]  # what the baseline does

    @staticmethod
    def stratum(example: Example) -> Hashable:
        """Validation takes its share from each stratum."""

    @classmethod
    def fit(cls, examples: Sequence[Example], data: str) -> Self:
        """Learn the labels and the baseline from the training part, which `data` names."""

    @staticmethod
    def defaults(given: Mapping[str, Any]) -> dict[str, Any]: ...

    def cell(self, name: str) -> Cell:
        """The form of a built-in cell that suits this task."""

    def network(self, kind: Any, settings: Settings, cell: Cell | None) -> nn.Module: ...

    def encode(self, kind: Any, examples: Sequence[Example]) -> Rows: ...

    def loss(self, outputs: Tensor, targets: Batch, smoothing: float = 0) -> Tensor:
        """The mean over the targets. Those with a label that training never saw are left out."""

    def count(self, targets: Batch) -> int:
        """How many terms the loss is the mean of."""

    def decode(self, kind: Any, outputs: Tensor, values: Sequence[Any]) -> list[Prediction]: ...

    def guess(self, value: Any) -> Any:
        """The baseline's prediction."""

    def tidy(self, truth: Any) -> Any:
        """A target as a right prediction would spell it."""

    def unseen(self, truths: Sequence[Any]) -> list[str]:
        """The labels among these that training never saw."""

    def score(self, truths: Sequence[Any], predictions: Sequence[Any]) -> dict[str, float]:
        """A prediction of None, for an input that could not be read, is wholly wrong."""

    def pairs(self, truth: Any, prediction: Any) -> list[tuple[str, str]]:
        """The true and predicted label of each decision in one example."""

    def summary(self, prediction: Prediction) -> str:
        """A prediction in one line, for people."""


IGNORED = -100  # the target of padding and of labels never seen; cross_entropy passes over it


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
