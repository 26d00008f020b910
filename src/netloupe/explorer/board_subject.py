"""A Go run as a subject. The page names a position by its moves."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from netloupe.data.examples import Example, evenly
from netloupe.data.go.games import from_moves
from netloupe.data.go.positions import Positions, at_end
from netloupe.explorer.run_subject import RunSubject
from netloupe.explorer.subjects import Params

MOST_POSITIONS = 1000
OPENING_MOVE = 50  # an empty board shows nothing of the planes


class BoardSubject(RunSubject):
    @cached_property
    def examples(self) -> list[Example]:
        return list(evenly(self._find_examples(), MOST_POSITIONS))

    def opening(self) -> tuple[Any, dict[str, Any]]:
        if self._first is not None or not self.examples:
            return super().opening()
        distances = [abs(example.input.played - OPENING_MOVE) for example in self.examples]
        return self.find({"example": distances.index(min(distances))})

    def find(self, params: Params) -> tuple[Any, dict[str, Any]]:
        if "text" not in params:
            return super().find(params)
        assert isinstance(self.job.kind, Positions)  # whose `decode` would take a file's name too
        return at_end(from_moves(str(params["text"]), self.job.kind.size)), {}
