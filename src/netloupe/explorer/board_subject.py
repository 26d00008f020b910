"""A Go run as a subject. The page names a position by its moves."""

from __future__ import annotations

from typing import Any

from netloupe.data.examples import evenly
from netloupe.data.go.games import from_moves, to_moves
from netloupe.data.go.positions import Position, Positions, at_end
from netloupe.explorer.inputs import Input
from netloupe.explorer.params import Params
from netloupe.explorer.run_subject import Data, RunSession

MOST_POSITIONS = 1000
OPENING_MOVE = 50  # an empty board shows nothing of the planes


class BoardSession(RunSession):
    def as_shown(self, data: Data) -> Data:
        if len(data.examples) <= MOST_POSITIONS:
            return data
        examples, raw = (list(evenly(own, MOST_POSITIONS)) for own in (data.examples, data.raw))
        return Data(examples, raw, data.unreadable, len(data.examples) + len(data.unreadable))

    def opening(self) -> Input:
        if not self.examples:
            return super().opening()
        distances = [abs(example.input.played - OPENING_MOVE) for example in self.examples]
        return self.find({"example": distances.index(min(distances))})

    def find(self, params: Params) -> Input:
        if "text" not in params:
            return super().find(params)
        assert isinstance(
            self.pipeline.modality, Positions
        )  # whose `decode` would take a file's name too
        moves = str(params["text"])
        return Input(at_end(from_moves(moves, self.pipeline.modality.size)), moves)

    def show(self, value: Position) -> dict[str, Any]:
        """`earlier` lists the positions one and two moves back, as far as there are moves."""
        earlier = []
        for count in range(value.played - 1, max(-1, value.played - 3), -1):
            if not value.game.events[count, 2]:  # a stone that was set up
                break
            earlier.append(to_moves(value.game, count))
        return {**super().show(value), "earlier": earlier}
