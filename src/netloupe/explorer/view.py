"""What a view declares. Each file in views/ has one `VIEW`, and a script of the same name."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.sessions.traced import TracedInput

INSIDE, ANSWER, TRAINING = "Inside", "The answer", "Training"
CONVOLUTIONAL, RECURRENT = "Convolution lessons", "Recurrence lessons"

Handler = Callable[[Any, Params], Response]
"""Answers the request that has its name. It gets only a session that its view applies to."""


class Prefetch(NamedTuple):
    """A request whose response a saved page holds. Those of a lower `rank` get the room first."""

    handler: Handler
    params: Params = {}  # noqa: RUF012 - never changed
    rank: int = 0  # with 0, it is saved however full the page is
    of_input: bool = True  # whether each input has its own response


def once(handler: Handler, **params: Any) -> Prefetch:
    """Save one response for all inputs."""
    return Prefetch(handler, params, of_input=False)


Prefetches = Iterable[Prefetch]
Prefetcher = Callable[[Any, TracedInput], Prefetches]
Saved = Sequence[Prefetch | Prefetcher]


def always(session: Session) -> bool:
    return True


class View(NamedTuple):
    title: str
    group: str
    applies: Callable[[Session], object]  # the view is offered if this gives a true value
    requests: Sequence[Handler]  # that its script makes
    saved: Saved = ()  # by default, each request without parameters
    of_input: bool = True  # whether the page offers inputs above it
    charts: Callable[[Session], bool] = lambda _: False  # whether a saved page needs plotly for it
    preview_rank: int = 0  # an input that is saved with only one view gets the lowest above 0
    run_requests: Sequence[Handler] = ()  # that its script makes only for a run
