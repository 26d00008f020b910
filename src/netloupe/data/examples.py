"""An example with its target, and the base class of augmentations."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, NamedTuple

from torch import Tensor
from typing_extensions import TypeVar

from netloupe.data.batching import Batch, Rows
from netloupe.errors import UserError

Value = TypeVar("Value", default=Any)
Target = TypeVar("Target", default=Any)


class Example(NamedTuple, Generic[Value, Target]):
    input: Value  # as a reader found it, such as a path, or as the modality decoded it
    target: Target
    source: str  # the file, and the line if it has several examples
    group: Hashable = None  # examples that must stay on one side of a split


def evenly(items: Sequence[Value], most: int) -> Sequence[Value]:
    """Return at most so many of the items, evenly spaced."""
    return items[:: math.ceil(len(items) / most) or 1]


def located(example: Example, problem: UserError | str) -> str:
    """Return the problem's message, with the example's source unless it names that already."""
    return str(problem) if example.source in str(problem) else f"{example.source}: {problem}"


class Augmentation:
    """Changes training batches at random. This base class changes nothing."""

    decided: bool | None = None  # by `review`, once and for all

    def __call__(self, inputs: Batch) -> Batch:
        """Return a training batch, changed at random."""
        return inputs

    def follow(self, targets: Batch) -> Batch:
        """Change the targets in the same way as the latest batch of inputs."""
        return targets

    def review(self, answers: Callable[[Batch], Tensor], inputs: Rows, targets: Rows) -> str | None:
        """Adapt to a partly trained model's `answers` on validation rows. Returns any news."""
        return None
