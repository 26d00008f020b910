"""One input with the one pass and the one answer that all its views share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import Tensor, nn

from netloupe.errors import UserError
from netloupe.explorer.inputs import Input
from netloupe.probe.recurrent.recurrence import Recurrence, recurrences
from netloupe.probe.tracing.trace import ModuleTrace, trace

if TYPE_CHECKING:
    from netloupe.explorer.subjects import Session


class Place(NamedTuple):
    """The rows at which a model holds the input that is shown."""

    batch: int = 1
    output: int | None = 0  # None if the row of the output cannot be told
    layers: Mapping[str, int] = {}  # of each recurrent call, where that is not the first
    doubt: str = ""  # what the page must say, if the rows could not be followed


class StepAnswers(NamedTuple):
    """The prediction, step by step. A decoder need not choose each step's likeliest output."""

    labels: list[str]
    indices: list[int]  # among the model's outputs
    shares: Tensor  # (steps, outputs) probabilities


class TracedInput:
    def __init__(self, subject: Session, input: Input, opens: bool = False) -> None:
        self._subject, self.opens = subject, opens
        self.value, self.raw, self.facts = input.value, input.raw, input.facts
        self.inputs = subject.batch([input.value])

    @property
    def x(self) -> Tensor:
        if len(self.inputs) != 1 or not isinstance(self.inputs[0], Tensor):
            raise UserError("This view needs a model whose input is one tensor.")
        return self.inputs[0][:1]

    @cached_property
    def seen(self) -> dict[str, ModuleTrace]:
        return trace(self._subject.model, *self.inputs)

    @property
    def output(self) -> Any:
        return self.seen[""].output if "" in self.seen else None

    @cached_property
    def place(self) -> Place:
        return self._subject.locate(self)

    @cached_property
    def answer(self) -> dict[str, Any] | None:
        """The prediction, in the form that `predict` gives it."""
        return self._subject.predict(self)

    def scores_in(self, output: Any) -> Tensor | None:
        """Return this input's score for each class, from an output of its batch."""
        if output is None or self.place.output is None:
            return None
        scores = self._subject.read_scores(output, self.place.batch)
        return None if scores is None else scores[self.place.output]

    @cached_property
    def scores(self) -> Tensor | None:
        """One for each class, if the model is a classifier."""
        scores = self.scores_in(self.output)
        return None if scores is None else scores.cpu()

    @cached_property
    def recurrences(self) -> dict[str, Recurrence]:
        rows = self.place.layers
        by_row = {row: recurrences(self.seen, row) for row in {0, *rows.values()}}
        return {name: by_row[rows.get(name, 0)].get(name, own) for name, own in by_row[0].items()}


class SequenceTrace(NamedTuple):
    """A recurrent layer along one input."""

    model: nn.Module
    inputs: tuple[Any, ...]
    found: Recurrence
    tokens: list[str] | None  # for each step
    times: tuple[str, list[str]] | None = None  # the axis's name, and each step's place on it
    shape: str = "tagging"  # of the network: also "many to one" or "CTC"
    answers: list[str] | None = None  # the prediction, for each step or for the whole
    score: Callable[[Any, int], Tensor] | None = None  # of that at a step, from the model's output

    @property
    def each_step(self) -> bool:
        return self.answers is not None and self.shape != "many to one"
