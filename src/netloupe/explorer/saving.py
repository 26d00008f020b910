"""Which responses a saved page holds: the most useful first, for as long as there is room."""

import base64
import gzip
import json
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from netloupe.errors import UserError
from netloupe.explorer.failures import contained
from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.view import Prefetch, View
from netloupe.explorer.views import input as describe_input
from netloupe.explorer.wire import pack

ROOM = 12_300_000  # bytes of responses. With the scripts, a page is then under 15 MB
MOST_INPUTS = 12  # that are saved with all their views
PREVIEWS = 0.3  # the share of the room for inputs that are saved with one view each


def compress(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 5, mtime=0)).decode()


def _key(request: str, params: Params) -> str:
    return json.dumps([request, params], sort_keys=True)


class ResponseCache:
    """Holds compressed responses by request. Equal ones are stored once."""

    def __init__(self, respond: Callable[[str, Params], Response]) -> None:
        self.respond = respond
        self._index: dict[str, int] = {}
        self._contents: dict[str, int] = {}
        self.only_views: dict[str, str] = {}  # by the request of an input that has only one
        self.used = 0

    def add(self, request: str, params: Params, limit: float = math.inf) -> None:
        """Store a request's response, unless that would take the cache past `limit` bytes."""
        key = _key(request, params)
        if key in self._index or self.used > limit:
            return
        try:
            with contained(f"The request {request}"):
                content = compress(pack(self.respond(request, params), quantise=True))
        except UserError as error:  # the view then shows it, as a served page would
            content = compress(pack({"error": str(error)}))
        cost = len(key) + (0 if content in self._contents else len(content))
        if self.used + cost <= limit:
            self._index[key] = self._contents.setdefault(content, len(self._contents))
            self.used += cost

    def to_json(self) -> str:
        index, views = (
            ",".join(f"[{key},{json.dumps(value)}]" for key, value in table.items())
            for table in (self._index, self.only_views)
        )
        contents = json.dumps(list(self._contents))
        return f'{{"index":[{index}],"only_views":[{views}],"contents":{contents}}}'


def prefetch(
    cache: ResponseCache, session: Session, number: int, views: Mapping[str, View], limit: float
) -> None:
    """Save one view of each mistake and each offer, and then all views of as many as fit."""
    variants = [*session.variants(), *(params for params, _ in session.offers())]
    mistakes: list[Params] = []
    if "mistakes" in views and session.examples:
        with suppress(UserError):
            worst = cache.respond("mistakes", {"session": number})["worst"]
            mistakes = [{"example": mistake["example"]} for mistake in worst]

    def save(input: Params, requests: Iterable[Prefetch]) -> int:
        """Return the bytes that the input's own responses take."""
        size = 0
        for handler, params, rank, of_input in sorted(requests, key=lambda request: request.rank):
            before, full = cache.used, {"session": number, **params, **(input if of_input else {})}
            cache.add(handler.__name__, full, limit if rank else math.inf)
            size += cache.used - before if of_input else 0
        return size

    if previews := [name for name, view in views.items() if view.preview_rank]:
        name = min(previews, key=lambda name: views[name].preview_rank)
        end = cache.used + PREVIEWS * (limit - cache.used)
        for input in [*mistakes, *variants]:
            if cache.used < end:
                requests = saved_requests(session, input, [views[name]])
                save(input, [r for r in requests if r.of_input and not r.rank])
                cache.only_views[_key("input", {"session": number, **input})] = name
    size = 0
    for input in [{}, *variants[:2], *mistakes[:4], *variants[2:]][:MOST_INPUTS]:
        if input and cache.used + 1.1 * size > limit:
            break
        needed = [view for view in views.values() if view.of_input or not input]
        size = max(size, save(input, saved_requests(session, input, needed)))
        cache.only_views.pop(_key("input", {"session": number, **input}), None)


def saved_requests(session: Session, input: Params, views: Iterable[View]) -> list[Prefetch]:
    """List what the views save. If that fails for one, the page says that it needs Python."""
    requests = [Prefetch(describe_input)]
    for view in views:
        for saved in view.saved or [Prefetch(h, of_input=view.of_input) for h in view.requests]:
            with suppress(UserError), contained("Saving a view"):
                if isinstance(saved, Prefetch):
                    requests.append(saved)
                else:
                    requests += saved(session, session.traced(input))
    return requests
