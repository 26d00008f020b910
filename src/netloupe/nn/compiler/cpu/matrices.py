"""Matrix routines in vector code, compiled once and called by every cell's kernel.

A *packed* matrix is cut into panels of `Machine.panel` columns, each stored whole, row after
row, so that a product reads it straight through.
"""

import operator
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache, reduce
from itertools import product, zip_longest
from typing import NamedTuple

from llvmlite import binding, ir

from netloupe.nn.compiler.cpu import builder
from netloupe.nn.compiler.cpu.builder import Address, Function, Int, Variable, Vector, define
from netloupe.nn.compiler.cpu.machine import Machine

SUMS_IN_FLIGHT = 8  # two multiply-add units, four cycles each
DOTS = 4  # rows of an unpacked matrix that are read at once
STRIP = 32  # rows of it that are read in order even when going backwards


class Panels(NamedTuple):
    """A matrix whose column c of row r lies at r * row + c // P * panel + c % P."""

    start: Address
    row: Int | int
    panel: Int | int  # P itself, which is `Machine.panel`, for an ordinary matrix

    def column(self, c: Int | int) -> Address:
        width = self.start.f.machine.panel
        return self.start + (c // width * self.panel + c % width)


class Strided(NamedTuple):
    """A matrix whose column c of row r lies at r * row + c * column."""

    start: Address
    row: Int | int
    column: Int | int


class RowMajor(NamedTuple):
    """A matrix whose column c of row r lies at r * row + c."""

    start: Address
    row: Int | int


class RowRange(NamedTuple):
    """The part of a matrix that is packed or unpacked: rows `first` to `end`, `width` wide."""

    first: Int | int
    end: Int | int
    width: Int | int


class Packed(NamedTuple):
    """A packed matrix, with `panel` floats from one panel to the next."""

    start: Address
    panel: Int | int

    def panels(self) -> Panels:
        return Panels(self.start, self.start.f.machine.panel, self.panel)

    def from_row(self, row: int) -> "Packed":
        return self._replace(start=self.start + row * self.start.f.machine.panel)


@cache
def library(machine: Machine) -> binding.ExecutionEngine:
    return machine.load(write_library(machine))


def write_library(machine: Machine) -> ir.Module:
    module = ir.Module()
    for routine in (multiply, multiply_unpacked, add, pack, pack_transposed, unpack):
        define(module, machine, routine)
    return module


def _tile(rows: int, vectors: int) -> Callable[..., None]:
    """Return the routine that sums `rows` by `vectors` of a product in registers."""

    def tile(f: Function, depth: Int, a: Strided, b: Panels, c: Panels, accumulate: Int) -> None:
        columns = [j * f.lanes for j in range(vectors)]
        places = [(i, j) for i in range(rows) for j in columns]
        # Each sum waits for its last addition, so a small tile takes turns among several sets.
        turns = max(1, min(4, SUMS_IN_FLIGHT // len(places)))
        sets = [{place: Variable(f.constant(0)) for place in places} for _ in range(turns)]

        def add_term(sums: dict[tuple[int, int], Variable[Vector]], k: Int) -> None:
            b_row = {j: (b.column(j) + k * b.row).load() for j in columns}
            for i in range(rows):
                scale = (a.start + (i * a.row + k * a.column)).broadcast()
                for j in columns:
                    sums[i, j].set(sums[i, j].get() + scale * b_row[j])

        whole = depth - depth % turns
        for k in f.range(0, whole, turns):
            for turn, sums in enumerate(sets):
                add_term(sums, k + turn)
        for k in f.range(whole, depth) if turns > 1 else ():
            add_term(sets[0], k)
        outputs = {place: c.column(place[1]) + place[0] * c.row for place in places}
        with f.if_(accumulate > 0):
            for place, total in sets[0].items():
                total.set(total.get() + outputs[place].load())
        for place in places:
            outputs[place].store(reduce(operator.add, (sums[place].get() for sums in sets)))

    return tile


def multiply(
    f: Function,
    rows: Int,
    vectors: Int,
    depth: Int,
    a: Strided,
    b: Panels,
    c: Panels,
    accumulate: Int,
    reverse: Int,
) -> None:
    """C = A @ B, or C += A @ B, where C has `rows` rows of `vectors` whole vectors.

    `reverse` takes B's panels from the last, to begin with what the previous step left cached.
    """
    most_rows, per_panel = f.machine.tile
    tiles = {}
    for height, width in product(range(1, most_rows + 1), range(1, per_panel + 1)):
        body, name = _tile(height, width), f"tile{height}x{width}"
        tiles[height * per_panel + width] = define(f.module, f.machine, body, name)
    panels = (vectors + (per_panel - 1)) // per_panel
    for count in f.range(0, panels):
        panel = count.replace_if(reverse > 0, panels - 1 - count)
        n = (vectors - panel * per_panel).at_most(per_panel)
        row = Variable(f.int(0))
        for _ in f.while_(lambda: row.get() < rows):  # noqa: B023
            i = row.get()
            m = (rows - i).at_most(most_rows)
            m = m.replace_if(f.builder.and_(rows - i > most_rows, rows - i <= 8), 4)  # no thin tile
            tile_b = b._replace(start=b.start + panel * b.panel)
            tile_c = c._replace(start=c.start + (panel * c.panel + i * c.row))
            tile_a = a._replace(start=a.start + i * a.row)
            operands = dict(depth=depth, a=tile_a, b=tile_b, c=tile_c, accumulate=accumulate)
            for tile in f.switch(m * per_panel + n, tiles):
                f.call(tile, *builder.by_position(body, **operands))
            row.set(i + m)


def multiply_unpacked(
    f: Function,
    rows: Int,
    outputs: Int,
    depth: Int,
    a: RowMajor,
    w: RowMajor,
    c: RowMajor,
    reverse: Int,
) -> None:
    """C += A @ W.T with W as torch stores it, for calls too short to repay packing.

    Each element is a dot product of two rows, so its vector of sums must be added across.
    """

    def tile(top: Int, height: int, left: Int) -> None:
        width = (outputs - left).at_most(DOTS)
        starts = [w.start + (left + f.int(j).at_most(width - 1)) * w.row for j in range(DOTS)]
        sums = [[Variable(f.constant(0)) for _ in starts] for _ in range(height)]
        for k, count in f.vectors(depth):
            weights = [(start + k).load(count) for start in starts]
            for i in range(height):
                inputs = (a.start + ((top + i) * a.row + k)).load(count)
                for total, weight in zip(sums[i], weights, strict=True):
                    total.set(total.get() + inputs * weight)
        dots = _add_across([total.get() for row in sums for total in row])
        for i in range(height):
            row_dots = dots.shuffle(dots, [i * DOTS + lane % DOTS for lane in range(f.lanes)])
            target = c.start + ((top + i) * c.row + left)
            target.store(target.load(width) + row_dots, width)

    most_rows = f.lanes // DOTS
    heights = {height: height for height in range(1, most_rows + 1)}
    for done in f.range(0, outputs, STRIP):
        first = done.replace_if(reverse > 0, (outputs - 1) // STRIP * STRIP - done)
        for left in f.range(first, (first + STRIP).at_most(outputs), DOTS):
            for top in f.range(0, rows, most_rows):
                for height in f.switch((rows - top).at_most(most_rows), heights):
                    tile(top, height, left)


def _add_across(vectors: list[Vector]) -> Vector:
    """Return a vector whose lane i is the sum of all lanes of `vectors[i]`."""
    lanes = vectors[0].f.lanes
    even, odd = range(0, 2 * lanes, 2), range(1, 2 * lanes, 2)
    for _ in range(lanes.bit_length() - 1):
        pairs = zip_longest(vectors[::2], vectors[1::2], fillvalue=vectors[-1])
        vectors = [a.shuffle(b, even) + a.shuffle(b, odd) for a, b in pairs]
    return vectors[0]


def add(f: Function, target: Address, source: Address, width: Int) -> None:
    """target += source, for one row."""
    for column, count in f.vectors(width):
        total = (target + column).load(count) + (source + column).load(count)
        (target + column).store(total, count)


def pack(f: Function, packed: Packed, source: RowMajor, part: RowRange) -> None:
    """packed[r, c] = source[r, c]."""
    target = packed.panels()
    for row in f.range(part.first, part.end):
        for column, count in f.vectors(part.width):
            vector = (source.start + (row * source.row + column)).load(count)
            (target.column(column) + row * target.row).store(vector)


def unpack(
    f: Function, packed: Packed, target: RowMajor, part: RowRange, copies: Int, apart: Int
) -> None:
    """target[r, c] = packed[r, c], summed in order over `copies` matrices that lie `apart`."""
    source = packed.panels()
    for row in f.range(part.first, part.end):
        for column, count in f.vectors(part.width):
            address = source.column(column) + row * source.row
            total = Variable(address.load())
            for copy in f.range(1, copies):
                total.set(total.get() + (address + copy * apart).load())
            (target.start + (row * target.row + column)).store(total.get(), count)


def pack_transposed(
    f: Function, packed: Packed, source: RowMajor, part: RowRange, offset: Int
) -> None:
    """packed[c, offset + r] = source[r, c]."""
    target, row = packed.panels(), Variable(f.int(part.first))
    for _ in f.while_(lambda: row.get() < part.end):
        top = row.get()
        rows = (f.lanes - (offset + top) % f.lanes).at_most(part.end - top)  # within one vector
        start = target.column(offset + top)
        for column, count in f.vectors(part.width):
            indices = (top + f.int(i).at_most(rows - 1) for i in range(f.lanes))
            square = [(source.start + (i * source.row + column)).load(count) for i in indices]
            for i, vector in enumerate(_transpose(square)):
                address = start + (column + i) * target.row
                with nullcontext() if count is None else f.if_(f.int(count) > i):
                    address.store(vector, rows)
        row.set(top + rows)


def _transpose(rows: list[Vector]) -> list[Vector]:
    """Transpose a square by interleaving its two halves log2(n) times."""
    n = len(rows)
    zipped = [lane // 2 + lane % 2 * n for lane in range(n)]
    for _ in range(n.bit_length() - 1):
        rows = [
            rows[i].shuffle(rows[i + n // 2], [pick + half for pick in zipped])
            for i in range(n // 2)
            for half in (0, n // 2)
        ]
    return rows
