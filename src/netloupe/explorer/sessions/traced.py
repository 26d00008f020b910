"""One input with the one forward pass and the one prediction that all its views share."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from torch import Tensor, nn

from netloupe.errors import UserError
from netloupe.explorer.inputs import Input
from netloupe.probe.recurrent.recurrence import Recurrence, recurrences
from netloupe.probe.tracing.trace import ModuleTrace, trace
from netloupe.tasks.task import Prediction


class BatchRows(NamedTuple):
    """The rows of its batches at which a model holds the input that is shown."""

    batch: int = 1  # the size of the batch
    output: int | None = 0  # None if the row of the output cannot be told
    layers: Mapping[str, int] = {}  # of each recurrent call, where that is not the first
    doubt: str = ""  # what the page must say, if the rows could not be followed


class Predictor(Protocol):
    """The part of a session that calls its model and reads the output."""

    model: nn.Module

    def batch(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """Return the model's arguments for some decoded values."""
        raise NotImplementedError

    def locate(self, traced: "TracedInput") -> BatchRows:
        return BatchRows()

    def read_scores(self, output: Any, batch: int) -> Tensor | None:
        """Return a classifier's (batch, classes) logits."""
        raise NotImplementedError

    def predict(self, traced: "TracedInput") -> Prediction | None:
        raise NotImplementedError


class TracedInput:
    def __init__(self, session: Predictor, input: Input, is_opening: bool = False) -> None:
        self._session, self.is_opening = session, is_opening
        self.value, self.raw, self.facts = input.value, input.raw, input.facts
        self.inputs = session.batch([input.value])
        self.cache: dict[str, Any] = {}  # for what its session works out about it

    @property
    def x(self) -> Tensor:
        if len(self.inputs) != 1 or not isinstance(self.inputs[0], Tensor):
            raise UserError("This view needs a model whose input is one tensor.")
        return self.inputs[0][:1]

    @cached_property
    def calls(self) -> dict[str, ModuleTrace]:
        return trace(self._session.model, *self.inputs)

    def output_of(self, module: nn.Module | None) -> Any:
        """Return what a module gave when it was last called, or None if it never was."""
        return next((c.output for c in reversed(self.calls.values()) if c.module is module), None)

    @property
    def output(self) -> Any:
        return self.calls[""].output if "" in self.calls else None

    @cached_property
    def rows(self) -> BatchRows:
        return self._session.locate(self)

    @cached_property
    def answer(self) -> Prediction | None:
        """The prediction, in the form that `predict` gives it."""
        return self._session.predict(self)

    def scores_in(self, output: Any) -> Tensor | None:
        """Return this input's logit for each class, from an output of its batch."""
        if output is None or self.rows.output is None:
            return None
        scores = self._session.read_scores(output, self.rows.batch)
        return None if scores is None else scores[self.rows.output]

    @cached_property
    def scores(self) -> Tensor | None:
        """The logit of each class, if the model is a classifier."""
        scores = self.scores_in(self.output)
        return None if scores is None else scores.cpu()

    @cached_property
    def recurrences(self) -> dict[str, Recurrence]:
        rows = self.rows.layers
        by_row = {row: recurrences(self.calls, row) for row in {0, *rows.values()}}
        return {name: by_row[rows.get(name, 0)].get(name, r) for name, r in by_row[0].items()}


class SequenceTrace(NamedTuple):
    """A recurrent layer along one input."""

    model: nn.Module
    inputs: tuple[Any, ...]
    recurrence: Recurrence
    tokens: list[str] | None  # for each step
    times: tuple[str, list[str]] | None = None  # the axis's name, and each step's place on it
    shape: str = "tagging"  # of the network: also "many to one" or "CTC"
    answers: list[str] | None = None  # the prediction, for each step or for the whole
    score: Callable[[Any, int], Tensor] | None = None  # of that at a step, from the model's output

    @property
    def steps(self) -> int:
        return len(self.recurrence.inputs)

    @property
    def each_step(self) -> bool:
        return self.answers is not None and self.shape != "many to one"
