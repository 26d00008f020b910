"""Matrix routines in vector code, compiled once and called by every cell's kernel.

A *packed* matrix is cut into panels of `Machine.panel` columns, each stored whole, row after
row, so that a product reads it straight through.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from llvmlite import binding, ir

from netloupe.nn.compiler.code import Function, Int, Pointer, Variable, Vector
from netloupe.nn.compiler.machine import Machine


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
    for write in (_multiply, _add, _pack, _pack_transposed, _unpack):
        write(module, machine)
    return module


def _tile(module: ir.Module, machine: Machine, rows: int, vectors: int) -> Function:
    """`rows` by `vectors` of the result, summed in registers."""
    with Function(module, f"tile{rows}x{vectors}", "ipiipiipiii", machine.lanes) as f:
        depth, a, a_row, a_step, *rest, accumulate = f.arguments
        b, c = Matrix(*rest[:3]), Matrix(*rest[3:])
        columns = [j * machine.lanes for j in range(vectors)]
        sums = [[Variable(f.constant(0)) for _ in columns] for _ in range(rows)]
        for k in f.range(0, depth):
            across = [(b.column(j, machine) + k * b.row).load() for j in columns]
            for i in range(rows):
                scale = (a + (i * a_row + k * a_step)).broadcast()
                for total, vector in zip(sums[i], across, strict=True):
                    total.set(total.get() + scale * vector)
        outputs = [
            (total, c.column(j, machine) + i * c.row)
            for i in range(rows)
            for total, j in zip(sums[i], columns, strict=True)
        ]
        with f.when(accumulate > 0):
            for total, place in outputs:
                total.set(total.get() + place.load())
        for total, place in outputs:
            place.store(total.get())
    return f


def _multiply(module: ir.Module, machine: Machine) -> None:
    """C = A @ B, or C += A @ B, in whole vectors. A[i, k] lies at i * a_row + k * a_step.

    Each element is summed in the same order whatever the tile, so a row's result does not depend
    on the other rows of its batch.
    """
    most_rows, per_panel = machine.tile
    shapes = [(m, n) for m in range(1, most_rows + 1) for n in range(1, per_panel + 1)]
    shapes += [(1, 2 * per_panel), (2, 2 * per_panel)]  # few rows need more sums in flight
    tiles = {shape: _tile(module, machine, *shape) for shape in shapes}
    with Function(module, "multiply", "iiipiipiipiii", machine.lanes) as f:
        rows, vectors, depth, a, a_row, a_step, *rest, accumulate = f.arguments
        b, c = Matrix(*rest[:3]), Matrix(*rest[3:])
        done = Variable(f.int(0))
        for _ in f.repeat(lambda: done.get() < vectors):
            panel, left = done.get() // per_panel, vectors - done.get()
            double = f.builder.and_(rows <= 2, left >= 2 * per_panel)
            n = left.at_most(per_panel).choose(double, 2 * per_panel)
            row = Variable(f.int(0))
            for _ in f.repeat(lambda: row.get() < rows):  # noqa: B023
                i = row.get()
                m = (rows - i).at_most(most_rows)
                m = m.choose(f.builder.and_(rows - i > most_rows, rows - i <= 8), 4)  # no thin tile
                after = f.function.append_basic_block()
                switch = f.builder.switch((m * 16 + n).value, after)
                for (tile_rows, tile_vectors), tile in tiles.items():
                    f.builder.position_at_end(f.function.append_basic_block())
                    switch.add_case(tile_rows * 16 + tile_vectors, f.builder.block)
                    b_tile = b._replace(start=b.start + panel * b.panel)
                    c_tile = c._replace(start=c.start + (panel * c.panel + i * c.row))
                    f.call(tile, depth, a + i * a_row, a_row, a_step, *b_tile, *c_tile, accumulate)
                    f.builder.branch(after)
                f.builder.position_at_end(after)
                row.set(i + m)
            done.set(done.get() + n)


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
