"""Examples that cannot be read. Readers pass them on, so that each is named and counted."""

from collections.abc import Iterable
from typing import Any, Self

from netloupe.data.examples import Example
from netloupe.errors import UserError

MOST_UNREADABLE = 3, 0.05  # training stops past both this count and this share
UNKNOWN = "?"  # the target of an example that has none to read, so that it is scored as an error


class Sourced(str):
    """A string that says where an input is, and carries what was read there.

    Predictions show the string. `value` is a `UserError` if the input could not be read.
    """

    value: Any

    @classmethod
    def of(cls, source: str, value: Any) -> Self:
        sourced = cls(source)
        sourced.value = value
        return sourced


def error_or_input(input: Any) -> Any:
    """Return the error that an unreadable input carries, or else the input as it is."""
    is_unreadable = isinstance(input, Sourced) and isinstance(input.value, UserError)
    return input.value if is_unreadable else input


def inputs_of(examples: Iterable[Example]) -> list[Any]:
    """Return one input to predict for from each example, whether or not it could be read."""
    return [
        Sourced.of(source, input) if isinstance(input, UserError) else input
        for input, _, source, *_ in examples
    ]


def raise_if_unreadable(input: Any) -> None:
    if isinstance(problem := error_or_input(input), UserError):
        raise problem


def are_too_many(unreadable: int, total: int) -> bool:
    count, share = MOST_UNREADABLE
    return unreadable > max(count, share * total)
