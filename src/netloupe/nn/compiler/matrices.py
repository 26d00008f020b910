"""Matrix routines in vector code, compiled once and called by every cell's kernel.

A *packed* matrix is cut into panels of `Machine.panel` columns, each stored whole, row after
row, so that a product reads it straight through.
"""

from __future__ import annotations

import operator
from functools import cache, reduce
from itertools import zip_longest
from typing import NamedTuple

from llvmlite import binding, ir

from netloupe.nn.compiler.code import Function, Int, Pointer, Variable, Vector
from netloupe.nn.compiler.machine import Machine

SUMS_IN_FLIGHT = 8  # two multiply-add units, four cycles each
DOTS = 4  # rows of an unpacked matrix that are read at once
STRIP = 32  # rows of it that are read in order even when going backwards


class Matrix(NamedTuple):
    """An operand of `multiply`. Column c of row r lies at r * row + c // P * panel + c % P."""

    start: Pointer
    row: Int | int
    panel: Int | int  # P itself, for an ordinary matrix

    def column(self, c: Int | int, machine: Machine) -> Pointer:
        return self.start + (c // machine.panel * self.panel + c % machine.panel)


@cache
def library(machine: Machine) -> binding.ExecutionEngine:
    return machine.load(write_library(machine))


def write_library(machine: Machine) -> ir.Module:
    module = ir.Module()
    for write in (_multiply, _multiply_unpacked, _add, _pack, _pack_transposed, _unpack):
        write(module, machine)
    return module


def _tile(module: ir.Module, machine: Machine, rows: int, vectors: int) -> Function:
    """`rows` by `vectors` of the result, summed in registers."""
    with Function(module, f"tile{rows}x{vectors}", "ipiipiipiii", machine.lanes) as f:
        depth, a, a_row, a_step, *rest, accumulate = f.arguments
        b, c = Matrix(*rest[:3]), Matrix(*rest[3:])
        columns = [j * machine.lanes for j in range(vectors)]
        places = [(i, j) for i in range(rows) for j in columns]
        # Each sum waits for its last addition, so a small tile takes turns among several sets.
        turns = max(1, min(4, SUMS_IN_FLIGHT // len(places)))
        sets = [{place: Variable(f.constant(0)) for place in places} for _ in range(turns)]

        def add_term(sums: dict[tuple[int, int], Variable[Vector]], k: Int) -> None:
            across = {j: (b.column(j, machine) + k * b.row).load() for j in columns}
            for i in range(rows):
                scale = (a + (i * a_row + k * a_step)).broadcast()
                for j in columns:
                    sums[i, j].set(sums[i, j].get() + scale * across[j])

        whole = depth - depth % turns
        for k in f.range(0, whole, turns):
            for turn, sums in enumerate(sets):
                add_term(sums, k + turn)
        for k in f.range(whole, depth) if turns > 1 else ():
            add_term(sets[0], k)
        outputs = {place: c.column(place[1], machine) + place[0] * c.row for place in places}
        with f.when(accumulate > 0):
            for place, total in sets[0].items():
                total.set(total.get() + outputs[place].load())
        for place in places:
            outputs[place].store(reduce(operator.add, (sums[place].get() for sums in sets)))
    return f


def _multiply(module: ir.Module, machine: Machine) -> None:
    """C = A @ B, or C += A @ B, in whole vectors. A[i, k] lies at i * a_row + k * a_step.

    `backwards` takes B's panels from the last, to begin with what the previous step left cached.
    """
    most_rows, per_panel = machine.tile
    shapes = [(m, n) for m in range(1, most_rows + 1) for n in range(1, per_panel + 1)]
    tiles = {shape: _tile(module, machine, *shape) for shape in shapes}
    with Function(module, "multiply", "iiipiipiipiiii", machine.lanes) as f:
        rows, vectors, depth, a, a_row, a_step, *rest, accumulate, backwards = f.arguments
        b, c = Matrix(*rest[:3]), Matrix(*rest[3:])
        panels = (vectors + (per_panel - 1)) // per_panel
        for count in f.range(0, panels):
            panel = count.choose(backwards > 0, panels - 1 - count)
            n = (vectors - panel * per_panel).at_most(per_panel)
            row = Variable(f.int(0))
            for _ in f.repeat(lambda: row.get() < rows):  # noqa: B023
                i = row.get()
                m = (rows - i).at_most(most_rows)
                m = m.choose(f.builder.and_(rows - i > most_rows, rows - i <= 8), 4)  # no thin tile
                b_tile = b._replace(start=b.start + panel * b.panel)
                c_tile = c._replace(start=c.start + (panel * c.panel + i * c.row))
                arguments = depth, a + i * a_row, a_row, a_step, *b_tile, *c_tile, accumulate
                cases = {m * per_panel + n: tile for (m, n), tile in tiles.items()}
                for tile in f.switch(m * per_panel + n, cases):
                    f.call(tile, *arguments)
                row.set(i + m)


def _multiply_unpacked(module: ir.Module, machine: Machine) -> None:
    """C += A @ W.T with W as torch stores it, for calls too short to repay packing.

    Each element is a dot product of two rows, so its vector of sums must be added across.
    """
    most_rows = machine.lanes // DOTS
    with Function(module, "multiply_unpacked", "iiipipipii", machine.lanes) as f:
        rows, outputs, depth, a, a_row, w, w_row, c, c_row, backwards = f.arguments

        def tile(top: Int, height: int, left: Int) -> None:
            width = (outputs - left).at_most(DOTS)
            starts = [w + (left + f.int(j).at_most(width - 1)) * w_row for j in range(DOTS)]
            sums = [[Variable(f.constant(0)) for _ in starts] for _ in range(height)]
            for k, count in f.across(depth):
                weights = [(start + k).load(count) for start in starts]
                for i in range(height):
                    inputs = (a + ((top + i) * a_row + k)).load(count)
                    for total, weight in zip(sums[i], weights, strict=True):
                        total.set(total.get() + inputs * weight)
            dots = _add_across([total.get() for row in sums for total in row])
            for i in range(height):
                own = dots.shuffle(dots, [i * DOTS + lane % DOTS for lane in range(f.lanes)])
                place = c + ((top + i) * c_row + left)
                place.store(place.load(width) + own, width)

        heights = {height: height for height in range(1, most_rows + 1)}
        for done in f.range(0, outputs, STRIP):
            first = done.choose(backwards > 0, (outputs - 1) // STRIP * STRIP - done)
            for left in f.range(first, (first + STRIP).at_most(outputs), DOTS):
                for top in f.range(0, rows, most_rows):
                    for height in f.switch((rows - top).at_most(most_rows), heights):
                        tile(top, height, left)


def _add_across(vectors: list[Vector]) -> Vector:
    """A vector whose lane i is the sum of all lanes of `vectors[i]`."""
    lanes = vectors[0].f.lanes
    for _ in range(lanes.bit_length() - 1):
        pairs = zip_longest(vectors[::2], vectors[1::2], fillvalue=vectors[-1])
        vectors = [
            a.shuffle(b, range(0, 2 * lanes, 2)) + a.shuffle(b, range(1, 2 * lanes, 2))
            for a, b in pairs
        ]
    return vectors[0]


def _add(module: ir.Module, machine: Machine) -> None:
    """target += source, for one row."""
    with Function(module, "add", "ppi", machine.lanes) as f:
        target, source, width = f.arguments
        for column, count in f.across(width):
            total = (target + column).load(count) + (source + column).load(count)
            (target + column).store(total, count)


def _pack(module: ir.Module, machine: Machine) -> None:
    """packed[r, c] = source[r, c], for rows from `first` to `last`."""
    with Function(module, "pack", "pipiiii", machine.lanes) as f:
        start, panel, source, stride, first, last, width = f.arguments
        packed = Matrix(start, machine.panel, panel)
        for row in f.range(first, last):
            for column, count in f.across(width):
                vector = (source + (row * stride + column)).load(count)
                (packed.column(column, machine) + row * packed.row).store(vector)


def _unpack(module: ir.Module, machine: Machine) -> None:
    """The inverse of `pack`, summing `copies` packed matrices that lie `apart`, in order."""
    with Function(module, "unpack", "pipiiiiii", machine.lanes) as f:
        start, panel, target, stride, first, last, width, copies, apart = f.arguments
        packed = Matrix(start, machine.panel, panel)
        for row in f.range(first, last):
            for column, count in f.across(width):
                place = packed.column(column, machine) + row * packed.row
                total = Variable(place.load())
                for copy in f.range(1, copies):
                    total.set(total.get() + (place + copy * apart).load())
                (target + (row * stride + column)).store(total.get(), count)


def _pack_transposed(module: ir.Module, machine: Machine) -> None:
    """packed[c, offset + r] = source[r, c], for rows from `first` to `last`."""
    lanes = machine.lanes
    with Function(module, "pack_transposed", "pipiiiii", lanes) as f:
        start, panel, source, stride, first, last, width, offset = f.arguments
        packed = Matrix(start, machine.panel, panel)
        row = Variable(first)
        for _ in f.repeat(lambda: row.get() < last):
            top = row.get()
            rows = (lanes - (offset + top) % lanes).at_most(last - top)  # within one packed vector
            target = packed.column(offset + top, machine)
            for column, count in f.across(width):
                square = [
                    (source + ((top + f.int(i).at_most(rows - 1)) * stride + column)).load(count)
                    for i in range(lanes)
                ]
                for i, vector in enumerate(_transpose(square)):
                    place = target + (column + i) * packed.row
                    if count is None:
                        place.store(vector, rows)
                    else:
                        with f.when(f.int(count) > i):
                            place.store(vector, rows)
            row.set(top + rows)


def _transpose(rows: list[Vector]) -> list[Vector]:
    """Interleaving the two halves of a square log2(n) times transposes it."""
    n = len(rows)
    zipped = [lane // 2 + lane % 2 * n for lane in range(n)]
    for _ in range(n.bit_length() - 1):
        rows = [
            rows[i].shuffle(rows[i + n // 2], [pick + half for pick in zipped])
            for i in range(n // 2)
            for half in (0, n // 2)
        ]
    return rows
