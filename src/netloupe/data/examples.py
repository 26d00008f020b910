"""What every kind of data has in common: examples, their encoded rows, and the `Modality` protocol."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from netloupe.data.batching import (
    Batch,
    Rows,
)
from netloupe.data.files import content_digest
from netloupe.errors import UserError
from netloupe.settings import Settings

DECODED_AHEAD = 256


class Example(NamedTuple):
    input: Any  # as a reader found it, such as a path; once decoded, the kind's own value
    target: Any
    source: str  # the file, and the line if it has several examples
    group: Hashable = None  # examples that must stay on one side of a split


def evenly(items: Sequence[Any], most: int) -> Sequence[Any]:
    return items[:: math.ceil(len(items) / most) or 1]


class Augmentation:
    """This one changes nothing."""

    decided: bool | None = None  # by `review`, once and for all

    def __call__(self, inputs: Batch) -> Batch:
        """A training batch, changed at random."""
        return inputs

    def follow(self, targets: Batch) -> Batch:
        """The targets of the batch that was last changed."""
        return targets

    def review(self, answers: Callable[[Batch], Tensor], inputs: Rows, targets: Rows) -> str | None:
        """Adapt to a partly trained model's `answers` on validation rows. Returns any news."""
        return None


class Modality(Protocol):
    """A kind of data. It is a dataclass of plain values, which the run stores."""

    name: ClassVar[str]
    tensors: ClassVar[tuple[str, ...]] = "tokens", "lengths"  # the names of those in a batch
    split_rule: ClassVar[str] = ""  # what `split` holds out, for people
    is_cached: ClassVar[bool] = False  # whether each input is a file, whose value can be kept

    @property
    def noun(self) -> str:
        """What to call its examples."""

    @property
    def max_batch_size(self) -> int:
        """In one batch of predictions."""
        return 128

    @classmethod
    def infer(cls, inputs: Sequence[Any], given: Mapping[str, Any]) -> Self:
        """Decide how to decode, from a quick look at the raw inputs."""
        return cls()

    def select(self, found: list[Example]) -> list[Example]:
        """The examples in what a reader found."""
        return found

    def split(
        self, examples: Sequence[Example], share: float
    ) -> tuple[list[int], list[int]] | None:
        """Those to train on and those to validate on, unless they can be drawn at random."""
        return None

    def find_inputs(self, data: Any, request: Any) -> list[Any] | None:
        """Return the raw inputs of a source in a format of this kind's own, or else None."""
        return None

    def from_arguments(self, arguments: Sequence[str]) -> list[Any]:
        """The raw inputs on a command line."""
        return list(arguments)

    def decode(self, input: Any) -> Any:
        """A raw input, from a reader or a user, as this kind's value. Raises `UserError`."""

    def is_slow(self, inputs: Sequence[Any]) -> bool:
        """Whether decoding these inputs gains from threads."""
        return False

    def to_cache(self, value: Any) -> tuple[Any, ...]:
        """A value's one large array, and then any plain values."""
        return (value,)

    def from_cache(self, path: str, array: NDArray[Any], *rest: Any) -> Any:
        return array

    def fingerprint(self, value: Any) -> bytes:
        """Equal for values that are copies of each other."""

    def identity(self, input: Any) -> bytes:
        """Return what tells a raw input from others, whatever its name, label or settings."""
        if self.is_cached and isinstance(input, str):
            return content_digest(input)
        return self.fingerprint(self.decode(input))

    def describe(self) -> str:
        """Say in a phrase how inputs reach the network, if their examples do not show it."""
        return ""

    def near_copies(self, values: Sequence[Any]) -> Iterable[tuple[int, int]]:
        """Return pairs of indices of decoded values that are nearly the same, or that overlap."""
        return ()

    def details(self, value: Any) -> bytes:
        """What a model can tell of a value beyond its fingerprint, such as a word's capitals."""
        return b""

    def defaults(self, values: Sequence[Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that apply to this kind, chosen from the size and shape of the data."""

    def fit(self, examples: Sequence[Example], settings: Settings) -> Self:
        """Learn what encoding needs, from the training part alone."""

    def encode(self, values: Sequence[Any]) -> Rows: ...

    def augmentation(self, settings: Settings) -> Augmentation:
        return Augmentation()

    def render(self, value: Any) -> dict[str, Any]:
        """A value as the page draws it."""

    def dummy_input(self) -> Any:
        """A generated raw input, which may be made of the vocabulary's entries."""

    def opening(self) -> Any:
        """Return the raw input that a page opens on when it may hold nothing from the data."""
        return self.dummy_input()


class Classifiable(Modality, Protocol):
    def encoder(self, settings: Settings) -> tuple[dict[str, nn.Module], int]:
        """The named layers that turn a batch into features, and the features' width."""


class Translatable(Modality, Protocol):
    def steps(self, settings: Settings) -> nn.Module:
        """What turns a batch into (batch, steps, width) vectors and lengths. It has a `width`."""


def located(example: Example, problem: UserError | str) -> str:
    return str(problem) if example.source in str(problem) else f"{example.source}: {problem}"


def decode_all(modality: Modality, inputs: Sequence[Any]) -> Iterator[Any]:
    """Each input's value, or the `UserError` that says why it has none."""

    def attempt(input: Any) -> Any:
        if isinstance(input, UserError):  # a reader has already failed on it
            return input
        try:
            return modality.decode(input)
        except UserError as error:
            return error

    if not modality.is_slow(inputs):
        yield from map(attempt, inputs)
        return
    pool = ThreadPoolExecutor(torch.get_num_threads())
    try:
        for start in range(0, len(inputs), DECODED_AHEAD):
            yield from pool.map(attempt, inputs[start : start + DECODED_AHEAD])
    finally:
        pool.shutdown(cancel_futures=True)
