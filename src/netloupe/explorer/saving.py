"""Which answers a saved page holds: the most useful first, for as long as there is room."""

from __future__ import annotations

import base64
import gzip
import json
from collections.abc import Callable, Mapping
from typing import Any

from netloupe.errors import UserError
from netloupe.explorer.subjects import Params, Subject
from netloupe.explorer.views import View
from netloupe.explorer.views.plans import Wanted
from netloupe.explorer.wire import pack

ROOM = 12_300_000  # bytes of answers. With the scripts, a page is then under 15 MB
MOST_INPUTS = 12


def squeeze(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 5, mtime=0)).decode()


class Shelf:
    """Answers by request. Equal ones are stored once."""

    def __init__(self, answer: Callable[[str, Params], dict[str, Any]]) -> None:
        self.answer = answer
        self._index: dict[str, int] = {}
        self._contents: dict[str, int] = {}
        self.used = 0

    def add(self, request: str, params: Params, limit: float = float("inf")) -> None:
        """Unless that would take the shelf past `limit` bytes."""
        key = json.dumps([request, params], sort_keys=True)
        if key in self._index or self.used > limit:
            return
        try:
            answer = self.answer(request, params)
        except UserError as error:  # the view then shows it, as a served page would
            answer = {"error": str(error)}
        content = squeeze(pack(answer, quantise=True))
        cost = len(key) + len(content) * (content not in self._contents)
        if self.used + cost <= limit:
            self._index[key] = self._contents.setdefault(content, len(self._contents))
            self.used += cost

    def to_json(self) -> str:
        index = ",".join(f"[{key},{place}]" for key, place in self._index.items())
        return f'{{"index":[{index}],"contents":{json.dumps(list(self._contents))}}}'


def stock(
    shelf: Shelf, subject: Subject, number: int, views: Mapping[str, View], limit: float
) -> None:
    """Saves the opening input's views, and then those of as many others as fit whole."""
    size = 0
    inputs: list[Params] = [{}, *(params for params, _ in subject.offers())]
    if "mistakes" in views and subject.examples:
        worst = shelf.answer("mistakes", {"subject": number})["worst"]
        inputs[3:3] = [{"example": mistake["example"]} for mistake in worst[:4]]
    for input in inputs[:MOST_INPUTS]:
        if shelf.used + 1.1 * size > limit:
            break
        specimen, wanted, of_input = subject.specimen(input), [Wanted("input")], 0
        plans = [p for view in views.values() if view.of_input or not input for p in view.saves]
        for plan in plans:
            wanted += [plan] if isinstance(plan, Wanted) else plan(subject, specimen)
        for request, params, rank, is_own in sorted(wanted, key=lambda item: item.rank):
            before, full = shelf.used, {"subject": number, **params, **(input if is_own else {})}
            shelf.add(request, full, limit if rank else float("inf"))
            of_input += (shelf.used - before) * is_own
        size = max(size, of_input)
