"""The `Modality` protocol, which every type of input follows, and the abilities that it may add."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import torch
from numpy.typing import NDArray

from netloupe.data.batching import Rows
from netloupe.data.examples import Augmentation, Example, Value
from netloupe.data.files import content_digest
from netloupe.data.request import Request, Source
from netloupe.errors import UserError
from netloupe.settings import Options, Settings

DECODED_AHEAD = 256

Rendering = dict[str, Any]
"""A value as the explorer draws it. It has a `text`, an `image` as a data URL, or both.

A text may add its `words`, the indices of those that the model will `read`, and their `spans`.
"""


class Modality(Protocol[Value]):
    """Turns raw inputs into values, and values into tensors. It knows no task and no network.

    A modality is a frozen dataclass, and a run saves its `stored` fields. A subclass must write the
    methods that have no body here. The protocols below, and in display.py, are optional.
    """

    name: ClassVar[str]
    tensors: ClassVar[tuple[str, ...]] = "tokens", "lengths"  # names those that `encode` gives
    is_sequence: ClassVar[bool] = True  # whether the first tensor is (batch, time of any length)

    @property
    def noun(self) -> str:
        """The plural by which messages call the examples, such as "images"."""

    @property
    def max_batch_size(self) -> int:
        """The most examples that are predicted in one batch."""
        return 128

    @classmethod
    def infer(cls, inputs: Sequence[object], options: Options) -> Self:
        """Decide how to decode, from a quick look at the raw inputs."""
        return cls()

    def decode(self, input: object) -> Value:
        """Turn a raw input from a reader or a user into a value, or raise a `UserError`."""

    def fit(self, examples: Sequence[Example[Value, object]], settings: Settings) -> Self:
        """Learn what encoding needs, such as a vocabulary, from the training split alone."""
        return self

    def encode(self, values: Sequence[Value]) -> Rows:
        """Return a data set that gives a batch of tensors for a tensor of indices."""

    def fingerprint(self, value: Value) -> bytes:
        """Return bytes that are equal for copies, which a split keeps on one side."""

    def details(self, value: Value) -> bytes:
        """Return what a model can tell of a value beyond its fingerprint, such as capitals."""
        return b""

    def identity(self, input: object) -> bytes:
        """Return what tells a raw input from others, whatever its name, label or settings."""
        return self.fingerprint(self.decode(input))

    def describe(self) -> str:
        """Say in a phrase how inputs reach the network, if their examples do not show it."""
        return ""

    def render(self, value: Value) -> Rendering: ...

    def dummy_input(self) -> object:
        """Return a generated raw input. It may be made of the vocabulary's entries."""

    def public_input(self) -> object:
        """Return a raw input that reveals nothing of the data, for a shared page to open on."""
        return self.dummy_input()


@runtime_checkable
class Augments(Protocol):
    def augmentation(self, settings: Settings) -> Augmentation:
        """Return what changes each training batch at random."""


@runtime_checkable
class FindsNearCopies(Protocol):
    def near_copies(self, values: Sequence[Any]) -> Iterable[tuple[int, int]]:
        """Return pairs of indices of decoded values that are nearly the same, or that overlap."""


@runtime_checkable
class CutsRecords(Protocol):
    def cut_records(self, records: list[Example]) -> list[Example]:
        """Cut what a reader found, such as series or games, into windows or positions."""


@runtime_checkable
class Splits(Protocol):
    split_rule: ClassVar[str]  # says to the user what is held out

    def split(
        self, examples: Sequence[Example], share: float
    ) -> tuple[list[int], list[int]] | None:
        """Return the indices to train on and to validate on, or None to draw them at random."""


@runtime_checkable
class FindsInputs(Protocol):
    def find_inputs(self, data: Source, request: Request) -> list[Any] | None:
        """Return the raw inputs of an unlabelled source, or None to leave it to the reader."""


@runtime_checkable
class AnswersEachRow(Protocol):
    @property
    def request(self) -> Request:
        """How a later table is read."""

    def table_of(self, input: object) -> Source | None:
        """Return the table that a raw input is, if it is one. Each row then gets a prediction."""


@runtime_checkable
class ParsesArguments(Protocol):
    def from_arguments(self, arguments: Sequence[str]) -> list[Any]:
        """Return the raw inputs on a command line, where they are not one for each argument."""


@runtime_checkable
class WritesMidi(Protocol):
    def to_midi(self, result: Mapping[str, Any]) -> bytes: ...


class FileBacked(Modality[Value]):
    """A modality whose inputs are files, and whose values can be cached on disk as arrays."""

    def is_slow(self, inputs: Sequence[object]) -> bool:
        """Return whether decoding these inputs gains from threads."""
        return False

    def identity(self, input: object) -> bytes:
        return content_digest(input) if isinstance(input, str) else super().identity(input)

    @abstractmethod
    def to_cache(self, value: Value) -> tuple[Any, ...]:
        """Return a value's one large array, followed by any JSON values."""

    @abstractmethod
    def from_cache(self, path: str, array: NDArray[Any], *rest: Any) -> Value: ...


def examples_in(modality: Modality, records: list[Example]) -> list[Example]:
    """Return the examples in what a reader found."""
    return modality.cut_records(records) if isinstance(modality, CutsRecords) else records


def near_copies(modality: Modality[Value], values: Sequence[Value]) -> Iterable[tuple[int, int]]:
    return modality.near_copies(values) if isinstance(modality, FindsNearCopies) else ()


def decode_all(modality: Modality[Value], inputs: Sequence[object]) -> Iterator[Value | UserError]:
    """Yield each input's value, or the `UserError` that says why it has none."""

    def attempt(input: object) -> Value | UserError:
        if isinstance(input, UserError):  # a reader has already failed on it
            return input
        try:
            return modality.decode(input)
        except UserError as error:
            return error

    if not (isinstance(modality, FileBacked) and modality.is_slow(inputs)):
        yield from map(attempt, inputs)
        return
    pool = ThreadPoolExecutor(torch.get_num_threads())
    try:
        for start in range(0, len(inputs), DECODED_AHEAD):
            yield from pool.map(attempt, inputs[start : start + DECODED_AHEAD])
    finally:
        pool.shutdown(cancel_futures=True)
