"""Which answers a saved page holds: the most useful first, for as long as there is room."""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from netloupe.errors import UserError
from netloupe.explorer.failures import contained
from netloupe.explorer.params import Params
from netloupe.explorer.subjects import Session
from netloupe.explorer.views import View
from netloupe.explorer.views.plans import Wanted
from netloupe.explorer.wire import pack

ROOM = 12_300_000  # bytes of answers. With the scripts, a page is then under 15 MB
MOST_INPUTS = 12  # that are saved with all their views
GLANCES = 0.3  # the share of the room for inputs that are saved with one view each
# The first of these that a page has is the one view of such an input.
_GLANCED = "reading", "signal", "film", "board", "attention", "beam", "why", "gates", "pair"


def squeeze(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 5, mtime=0)).decode()


def _key(request: str, params: Params) -> str:
    return json.dumps([request, params], sort_keys=True)


class Shelf:
    """Answers by request. Equal ones are stored once."""

    def __init__(self, answer: Callable[[str, Params], dict[str, Any]]) -> None:
        self.answer = answer
        self._index: dict[str, int] = {}
        self._contents: dict[str, int] = {}
        self.only_views: dict[str, str] = {}  # by the request of an input that has only one
        self.used = 0

    def add(self, request: str, params: Params, limit: float = float("inf")) -> None:
        """Unless that would take the shelf past `limit` bytes."""
        key = _key(request, params)
        if key in self._index or self.used > limit:
            return
        try:
            with contained(f"The request {request}"):
                content = squeeze(pack(self.answer(request, params), quantise=True))
        except UserError as error:  # the view then shows it, as a served page would
            content = squeeze(pack({"error": str(error)}))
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


def stock(
    shelf: Shelf, subject: Session, number: int, views: Mapping[str, View], limit: float
) -> None:
    """Save one view of each mistake and each offer, and then all views of as many as fit."""
    variants = [*subject.variants(), *(params for params, _ in subject.offers())]
    mistakes: list[Params] = []
    if "mistakes" in views and subject.examples:
        with suppress(UserError):
            worst = shelf.answer("mistakes", {"subject": number})["worst"]
            mistakes = [{"example": mistake["example"]} for mistake in worst]

    def save(input: Params, wanted: Iterable[Wanted]) -> int:
        """Return the bytes that the input's own answers take."""
        size = 0
        for request, params, rank, of_input in sorted(wanted, key=lambda item: item.rank):
            before, full = shelf.used, {"subject": number, **params, **(input if of_input else {})}
            shelf.add(request, full, limit if rank else float("inf"))
            size += shelf.used - before if of_input else 0
        return size

    if glanced := next((name for name in _GLANCED if name in views), None):
        end = shelf.used + GLANCES * (limit - shelf.used)
        for input in [*mistakes, *variants]:
            if shelf.used < end:
                wanted = _wanted(subject, input, [views[glanced]])
                save(input, [item for item in wanted if item.of_input and not item.rank])
                shelf.only_views[_key("input", {"subject": number, **input})] = glanced
    size = 0
    for input in [{}, *variants[:2], *mistakes[:4], *variants[2:]][:MOST_INPUTS]:
        if input and shelf.used + 1.1 * size > limit:
            break
        own = [view for view in views.values() if view.of_input or not input]
        size = max(size, save(input, _wanted(subject, input, own)))
        shelf.only_views.pop(_key("input", {"subject": number, **input}), None)


def _wanted(subject: Session, input: Params, views: Iterable[View]) -> list[Wanted]:
    """A view whose plan fails is left out, and the page then says that it needs Python."""
    wanted = [Wanted("input")]
    for plan in (plan for view in views for plan in view.saves):
        with suppress(UserError), contained("Saving a view"):
            wanted += [plan] if isinstance(plan, Wanted) else plan(subject, subject.specimen(input))
    return wanted
