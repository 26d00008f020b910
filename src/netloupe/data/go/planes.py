"""AlphaGo's 48 input planes (Silver et al., 2016, Extended Data Table 2)."""

import numpy as np
from numpy.typing import NDArray

from netloupe.data.go import rules
from netloupe.data.go.events import BLACK, EMPTY, PASS, WHITE, Events
from netloupe.data.go.rules import EDGE, Board, around, cell_of, chain, compiled, is_caught

OWN, OTHER, NO_STONE, ONES = range(4)
AGE, LIBERTIES, CAPTURES, SELF_ATARI, LIBERTIES_AFTER, LADDER_CAPTURE = range(4, 45, 8)
LADDER_ESCAPE, SENSIBLE = 45, 46
MOST = 8  # a count has a plane for each of 1 to 7, and one for this many or more


@compiled
def _is_eye(board: Board, cell: int, colour: int) -> bool:
    """Whether a cell is a true eye: the colour has all its sides, and the opponent few corners."""
    cells, width = board.cells, board.width
    for near in around(cell, width):
        if cells[near] != colour and cells[near] != EDGE:
            return False
    hostile = outside = 0
    for corner in (cell - width - 1, cell - width + 1, cell + width - 1, cell + width + 1):
        hostile += cells[corner] == BLACK + WHITE - colour
        outside |= cells[corner] == EDGE
    return hostile + outside < 2


@compiled
def fill(events: Events, size: int, mover: int, planes: NDArray[np.uint8]) -> None:
    """Set the ones in (points, 48) zeros. A move that repeats any position counts as illegal."""
    board, hashes = rules.new_board(size), np.zeros(len(events), np.int64)
    rules.replay(board, events, hashes)
    cells, other = board.cells, BLACK + WHITE - mover
    ages, was_movers, age = np.zeros(size * size, np.int64), np.zeros(size * size, np.bool_), 1
    for i in range(len(events) - 1, -1, -1):
        colour, point, is_move = events[i, 0], events[i, 1], events[i, 2]
        if point != PASS:
            was_movers[point] |= colour == mover
            if not ages[point]:
                ages[point] = age if is_move else MOST
        age += is_move
    liberties, in_atari, ataris = np.zeros(len(cells), np.int64), np.empty_like(cells), 0
    for point in range(size * size):
        cell = cell_of(point, size)
        planes[point, ONES] = 1
        if cells[cell] == EMPTY:
            continue
        if not liberties[cell]:
            stones, count = chain(board, cell, len(cells))
            for i in range(stones):
                liberties[board.stones[i]] = max(1, count)  # a set-up chain may have none
            if count == 1 and cells[cell] == mover:
                in_atari[ataris] = cell
                ataris += 1
        planes[point, OWN if cells[cell] == mover else OTHER] = 1
        planes[point, AGE + min(ages[point], MOST) - 1] = 1
        planes[point, LIBERTIES + min(liberties[cell], MOST) - 1] = 1
    for point in range(size * size):
        cell = cell_of(point, size)
        if cells[cell] != EMPTY:
            continue
        planes[point, NO_STONE], free, touches, helps = 1, 0, False, False
        for near in around(cell, board.width):
            free += cells[near] == EMPTY
            touches |= liberties[near] > 0
            helps |= liberties[near] == 1
        if not touches and not was_movers[point]:  # most points, for most of a game
            planes[point, LIBERTIES_AFTER + free - 1] = planes[point, SENSIBLE] = 1
            continue
        is_eye, captured = _is_eye(board, cell, mover), rules.play(board, cell, mover)
        stones, count = chain(board, cell, MOST)
        if count and not (was_movers[point] and board.counters[2] in hashes):
            planes[point, SENSIBLE] = not is_eye
            planes[point, LIBERTIES_AFTER + min(count, MOST) - 1] = 1
            if captured:
                planes[point, CAPTURES + min(captured, MOST) - 1] = 1
            if count == 1:
                planes[point, SELF_ATARI + min(stones, MOST) - 1] = 1
            for near in around(cell, board.width):
                if cells[near] == other and liberties[near] == 2 and is_caught(board, near, True):
                    planes[point, LADDER_CAPTURE] = 1
            for i in range(ataris if helps else 0):
                if not is_caught(board, int(in_atari[i]), False):
                    planes[point, LADDER_ESCAPE] = 1
        rules.take_back(board, 0)
