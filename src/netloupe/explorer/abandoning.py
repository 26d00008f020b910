"""Stopping a slow request that the page no longer waits for, so that the next one can start."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")

is_abandoned: ContextVar[Event] = ContextVar("is_abandoned")
"""The server sets this event when the page that made the current request has moved on."""


class Abandoned(BaseException):
    """Like a cancelled task, this is no failure, so `except Exception` lets it pass."""


def stop_if_abandoned() -> None:
    if (event := is_abandoned.get(None)) and event.is_set():
        raise Abandoned


def while_wanted(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items of a long loop, unless the request is abandoned on the way."""
    for item in items:
        stop_if_abandoned()
        yield item
