"""Stones, chains, captures and ladders, compiled by Numba. Nothing here uses Numba's threads.

A `Board` is flat, with a ring of EDGE around its points. Every change to it goes into a journal,
so that a search can take its moves back.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from netloupe.data.go.events import BLACK, EMPTY, PASS, WHITE, Events
from netloupe.errors import extra

Function = TypeVar("Function", bound=Callable[..., Any])
Numbers = NDArray[np.int32]

EDGE = 3
LEGAL, OCCUPIED, SUICIDE, KO = range(4)
FAULTS = "", "is on a stone", "is suicide", "retakes a ko at once"
DEEPEST, MOST_TRIED = 160, 600  # moves of a ladder. One that needs more counts as an escape
WIDEST = 8  # answers to an atari that a ladder tries
_KEYS = np.random.default_rng(0).integers(1, 2**63, (21 * 21, 3)) * [0, 1, 1]  # Zobrist's


def compiled(function: Function) -> Function:
    return extra("numba", "go").njit(function, cache=True, nogil=True)  # type: ignore[no-any-return]


class Board(NamedTuple):
    width: int
    cells: Numbers
    counters: NDArray[np.int64]  # the journal's length, the last mark, and the position's hash
    journal: Numbers  # rows of a cell and what it held
    marks: NDArray[np.int64]
    stones: Numbers  # of the chain that was last looked at
    liberties: Numbers


@compiled
def new_board(size: int) -> Board:
    width = size + 2
    cells = np.empty(width * width, np.int32)
    for cell in range(len(cells)):
        is_inside = 0 < cell // width <= size and 0 < cell % width <= size
        cells[cell] = EMPTY if is_inside else EDGE
    return Board(
        width, cells, np.zeros(3, np.int64), np.empty((len(cells) + 4 * DEEPEST, 2), np.int32),
        np.zeros(len(cells), np.int64), np.empty_like(cells), np.empty_like(cells),
    )  # fmt: skip


@compiled
def cell_of(point: int, size: int) -> int:
    return (point // size + 1) * (size + 2) + point % size + 1


@compiled
def around(cell: int, width: int) -> tuple[int, int, int, int]:
    return cell - width, cell - 1, cell + 1, cell + width


@compiled
def chain(board: Board, start: int, enough: int) -> tuple[int, int]:
    """List a chain's stones and liberties, and count both. Stop at `enough` liberties."""
    cells, marks, stones = board.cells, board.marks, board.stones
    board.counters[1] += 1
    mark, colour = board.counters[1], cells[start]
    stones[0], marks[start] = start, mark
    count, done, liberties = 1, 0, 0
    while done < count and liberties < enough:
        for cell in around(stones[done], board.width):
            if marks[cell] != mark:
                marks[cell] = mark
                if cells[cell] == EMPTY:
                    board.liberties[liberties] = cell
                    liberties += 1
                elif cells[cell] == colour:
                    stones[count] = cell
                    count += 1
        done += 1
    return count, liberties


@compiled
def put(board: Board, cell: int, colour: int) -> None:
    length, old = board.counters[0], board.cells[cell]
    board.journal[length, 0], board.journal[length, 1] = cell, old
    board.counters[0] += 1
    board.counters[2] ^= _KEYS[cell, old] ^ _KEYS[cell, colour]
    board.cells[cell] = colour


@compiled
def take_back(board: Board, length: int) -> None:
    """Undo the changes to the board until its journal has this length."""
    for row in range(board.counters[0] - 1, length - 1, -1):
        cell, old = board.journal[row, 0], board.journal[row, 1]
        board.counters[2] ^= _KEYS[cell, old] ^ _KEYS[cell, board.cells[cell]]
        board.cells[cell] = old
    board.counters[0] = length


@compiled
def play(board: Board, cell: int, colour: int) -> int:
    """Put a stone on an empty cell, and return how many it captures. Suicide is not checked."""
    put(board, cell, colour)
    captured = 0
    for near in around(cell, board.width):
        if board.cells[near] == BLACK + WHITE - colour:
            stones, liberties = chain(board, near, 1)
            if not liberties:
                for i in range(stones):
                    put(board, board.stones[i], EMPTY)
                captured += stones
    return captured


@compiled
def _attempt(board: Board, cell: int, colour: int, ko: int) -> tuple[int, int]:
    """Play a move, and return its fault and the new ko. The caller takes back a faulty move."""
    if board.cells[cell] != EMPTY:
        return OCCUPIED, 0
    if cell == ko:
        return KO, 0
    captured = play(board, cell, colour)
    stones, liberties = chain(board, cell, 2)
    is_ko = captured == stones == liberties == 1
    return (LEGAL if liberties else SUICIDE), (int(board.liberties[0]) if is_ko else 0)


@compiled
def replay(board: Board, events: Events, hashes: NDArray[np.int64]) -> tuple[int, int]:
    """Play events until one is illegal, and return their count and the fault. Fill in `hashes`.

    A record may repeat a position in any way but by simple ko, as Japanese rules allow.
    """
    ko, banned = 0, EMPTY
    for i in range(len(events)):
        colour, point, is_move = int(events[i, 0]), int(events[i, 1]), events[i, 2]
        cell = cell_of(point, board.width - 2)
        if point == PASS:
            ko = 0
        elif not is_move:
            put(board, cell, colour)
            ko = 0
        else:
            fault, ko = _attempt(board, cell, colour, ko if colour == banned else 0)
            if fault:
                return i, fault
        board.counters[0], banned, hashes[i] = 0, BLACK + WHITE - colour, board.counters[2]
    return len(events), LEGAL


@compiled
def first_fault(events: Events, size: int) -> tuple[int, int]:
    return replay(new_board(size), events, np.empty(len(events), np.int64))


@compiled
def _ladder_moves(board: Board, prey: int, flees: bool, moves: Numbers) -> int:
    """List and count a ladder's next moves. 0 means that the prey is lost, and -1 free."""
    stones, liberties = chain(board, prey, 3)
    if liberties > (1 if flees else 2):
        return -1
    if not flees and liberties < 2:
        return 0
    moves[0], moves[1], count = board.liberties[0], board.liberties[1], liberties
    if flees:  # it can also capture a neighbour
        hunter = BLACK + WHITE - board.cells[prey]
        for stone in board.stones[:stones].copy():
            for near in around(stone, board.width):
                if board.cells[near] == hunter and chain(board, near, 2)[1] == 1:
                    is_new = count < WIDEST
                    for i in range(count):
                        is_new &= moves[i] != board.liberties[0]
                    if is_new:
                        moves[count] = board.liberties[0]
                        count += 1
    return count


@compiled
def is_caught(board: Board, prey: int, flees: bool) -> bool:
    """Whether ataris alone capture a chain, with its owner to move if it `flees`."""
    owner, start = int(board.cells[prey]), board.counters[0]
    moves = np.empty((DEEPEST, WIDEST), np.int32)
    left, lengths, kos = np.empty((3, DEEPEST), np.int64)  # for each depth
    left[0], lengths[0], kos[0] = _ladder_moves(board, prey, flees, moves[0]), start, 0
    if left[0] <= 0:
        return bool(left[0] == 0)
    depth = 0
    for _ in range(MOST_TRIED):
        take_back(board, lengths[depth])
        if left[depth]:
            left[depth] -= 1
            colour = owner if flees else BLACK + WHITE - owner
            fault, ko = _attempt(board, int(moves[depth, left[depth]]), colour, kos[depth])
            if fault:
                continue
            if depth + 1 == DEEPEST:
                break
            count = _ladder_moves(board, prey, not flees, moves[depth + 1])
            if count > 0:
                depth, flees = depth + 1, not flees
                left[depth], lengths[depth], kos[depth] = count, board.counters[0], ko
                continue
            if (count < 0) != flees:  # the move fails, so the next is tried
                continue
            caught, rise = not flees, 1  # it works, so the other side's last move failed
        else:
            caught, rise = flees, 2  # all have failed, so the other side's last move works
        if depth < rise:
            take_back(board, start)
            return caught
        depth, flees = depth - rise, flees == (rise == 2)
    take_back(board, start)
    return False
