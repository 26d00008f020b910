"""A Go run's session. The page names a position by its moves."""

from typing import Any

from netloupe.data.go.games import from_moves, to_moves
from netloupe.data.go.positions import Position, Positions, at_end
from netloupe.explorer.inputs import Input
from netloupe.explorer.params import Params
from netloupe.explorer.sessions.base import subsample
from netloupe.explorer.sessions.run import RunSession, ShownData

MOST_POSITIONS = 1000
OPENING_MOVE = 50  # an empty board shows nothing of the planes


class BoardSession(RunSession):
    modality: Positions
    has_board = True

    def as_shown(self, data: ShownData) -> ShownData:
        if len(data.examples) <= MOST_POSITIONS:
            return data
        examples, raw = (subsample(items, MOST_POSITIONS) for items in (data.examples, data.raw))
        return ShownData(examples, raw, data.unreadable, len(data.examples) + len(data.unreadable))

    def opening(self) -> Input:
        if not self.examples:
            return super().opening()
        distances = [abs(example.input.played - OPENING_MOVE) for example in self.examples]
        return self.find({"example": distances.index(min(distances))})

    def find(self, params: Params) -> Input:
        if "text" not in params:
            return super().find(params)
        moves = str(params["text"])  # not for `decode`, which would take a file's name too
        return Input(at_end(from_moves(moves, self.modality.size)), moves)

    def render(self, value: Position) -> dict[str, Any]:
        """`earlier` lists the positions one and two moves back, as far as there are moves."""
        earlier = []
        for count in range(value.played - 1, max(-1, value.played - 3), -1):
            if not value.game.events[count, 2]:  # a stone that was set up
                break
            earlier.append(to_moves(value.game, count))
        return {**super().render(value), "earlier": earlier}
