"""Examples that cannot be read. Readers pass them on, so that each is named and counted."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from netloupe.data.examples import Example
from netloupe.errors import UserError

MOST_UNREADABLE = 3, 0.05  # training stops past both this count and this share
UNKNOWN = "?"  # the target of an example that has none to read, so that it is scored as an error


class Unreadable(str):
    """An input to predict for that names where it is, and fails when it is decoded."""

    problem: UserError

    @classmethod
    def of(cls, source: str, problem: UserError) -> Unreadable:
        name = cls(source)
        name.problem = problem
        return name


def inputs_of(examples: Iterable[Example]) -> list[Any]:
    """Return one input to predict for from each example, whether or not it could be read."""
    return [
        Unreadable.of(source, input) if isinstance(input, UserError) else input
        for input, _, source, *_ in examples
    ]


def raise_if_unreadable(input: Any) -> None:
    problem = input.problem if isinstance(input, Unreadable) else input
    if isinstance(problem, UserError):
        raise problem


def are_too_many(unreadable: int, total: int) -> bool:
    count, share = MOST_UNREADABLE
    return unreadable > max(count, share * total)
