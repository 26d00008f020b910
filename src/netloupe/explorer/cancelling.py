"""Stopping a slow request that the page no longer waits for, so that the next one can start."""

from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")

is_cancelled: ContextVar[Event] = ContextVar("is_abandoned")
"""The server sets this event when the page that made the current request has moved on."""


class Cancelled(BaseException):
    """Like a cancelled task, this is no failure, so `except Exception` lets it pass."""


def stop_if_cancelled() -> None:
    if (event := is_cancelled.get(None)) and event.is_set():
        raise Cancelled


def cancellable(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items of a long loop, unless the request is cancelled on the way."""
    for item in items:
        stop_if_cancelled()
        yield item
