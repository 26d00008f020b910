"""Optional abilities with which a task tells the explorer how to show its predictions."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from numpy.typing import NDArray
from torch import Tensor

from netloupe.tasks.task import EvalBatch, Prediction


class Wording(NamedTuple):
    """The page's words for a task."""

    verb: str = "Predict"  # on the button beside a typed input
    truth: str = "Target"  # before an example's target
    mistakes: str = "that differ from their target, highest loss first."  # after "24 of the 90"


LABEL_MISTAKES = "with a mistake, highest loss first. A confident mistake is often a wrong label."
REFERENCE_MISTAKES = (
    "that are not exactly their reference, starting with the references that it finds least likely."
)


class StepAnswers(NamedTuple):
    """The prediction, step by step. A decoder need not choose each step's likeliest output."""

    labels: list[str]
    indices: list[int]  # among the model's outputs
    probs: Tensor  # (steps, outputs)
    alphabet: Sequence[str] = ()  # with CTC, each output's symbol. The blank's is empty


@runtime_checkable
class HasWording(Protocol):
    wording: Wording


@runtime_checkable
class HasClasses(Protocol):
    """A task that chooses one class for each input or, with `AnswersEachStep`, for each step."""

    @property
    def classes(self) -> Sequence[str]: ...

    def class_logits(self, outputs: Tensor) -> Tensor:
        """Return the (batch, classes) or (batch, time, classes) logits in a model's outputs."""


@runtime_checkable
class HasNumbers(Protocol):
    """A task that is scored on (targets, 3) arrays: a prediction, and the ends of its interval."""

    names: list[str]  # of the targets, if there are several

    def numbers(self, truths: Sequence[Any]) -> NDArray[Any]:
        """Return targets as (examples, targets)."""


@runtime_checkable
class AnswersEachStep(Protocol):
    def step_answers(self, batch: EvalBatch, prediction: Prediction) -> StepAnswers:
        """Spread the prediction for a batch of one over the steps of the model's output."""
