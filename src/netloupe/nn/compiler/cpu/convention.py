"""The calling convention. The launcher writes a kernel's arguments, and the kernel reads them.

A kernel gets the address of an array of 64-bit integers: a `Header`, then the `Operands`. An absent
tensor's address is zero. A `Header` holds `int` in the launcher and `Int` in the kernel.
"""

import struct
from array import array
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Generic, NamedTuple, TypeVar

from torch import Tensor

from netloupe.nn.compiler.cpu.builder import Address, Int
from netloupe.nn.compiler.program import Program

N = TypeVar("N")
Tensors = Sequence[Tensor | None]


class Header(NamedTuple, Generic[N]):
    get_thread_num: N  # the addresses of three OpenMP functions, or zero on a single thread
    get_num_threads: N
    barrier: N
    split_columns: N  # if 1, all threads work on every item, each on its own columns of a product
    unpacked: N  # if 1, the matrices and their gradients are used where they lie
    chunks: N
    table: N  # see `write_table`
    steps: N
    batch: N
    tokens: N  # those that are not padding
    positions: N  # the rows of x, padding included
    packed: N
    packed_size: N  # floats for each direction
    scratch: N
    scratch_size: N  # floats for each work item
    sums: N  # each work item's gradients of the weights, laid out like the packed weights
    x: N
    reset: N
    tape: N
    x_gradient: N


class Operands(NamedTuple):
    """The tensors whose number depends on the cell. Backward, the first three are gradients."""

    outputs: Tensors
    states_in: Tensors
    states_out: Tensors
    parameters: Tensors  # each direction's; going backward, their gradients follow in that order


class SequenceEntry(NamedTuple):
    length: int
    offset: int  # a token's row of x is its step's offset plus its sequence's
    state_index: int


class ChunkEntry(NamedTuple):
    first: int  # of its sequences in the table
    end: int
    tape_row: int


def write_table(step_offsets: Iterable[int], chunks: list[list[SequenceEntry]]) -> "array[int]":
    """Return an offset for each step, then an entry for each sequence, then one for each chunk."""
    entries, first, tape_row = [], 0, 0
    for chunk in chunks:
        entries.append(ChunkEntry(first, first + len(chunk), tape_row))
        first, tape_row = first + len(chunk), tape_row + sum(entry.length for entry in chunk)
    return array("q", [*step_offsets, *chain(*chain(*chunks), *entries)])


def write_arguments(header: Header[int], operands: Operands) -> bytes:
    addresses = [0 if tensor is None else tensor.data_ptr() for tensor in chain(*operands)]
    return struct.pack(f"{len(header) + len(addresses)}q", *header, *addresses)


class KernelArguments:
    """Reads in the kernel what `write_arguments` and `write_table` wrote."""

    def __init__(self, start: Address, program: Program, directions: int) -> None:
        index, storage = count(), program.storage
        self.header: Header[Int] = Header(*(start[next(index)] for _ in Header._fields))
        self.outputs = [start[next(index)].address() for _ in storage.outputs]
        self.states_in = [start[next(index)].address() for _ in storage.states]
        self.states_out = [start[next(index)].address() for _ in storage.states]
        self._start, self._parameters = start, next(index)
        self._table = self.header.table.address()
        self._each, self.directions = len(program.params.shapes), directions

    def parameter(self, number: int, direction: Int, gradient: bool) -> Address:
        index = (direction + (self.directions if gradient else 0)) * self._each + number
        return self._start[self._parameters + index].address()

    def step_offset(self, step: Int) -> Int:
        return self._table[step]

    def sequence(self, index: Int, field: str) -> Int:
        return self._entry(index, SequenceEntry._fields.index(field))

    def chunk(self, index: Int, field: str) -> Int:
        return self._entry(self.header.batch + index, ChunkEntry._fields.index(field))

    def _entry(self, row: Int, column: int) -> Int:
        width = len(SequenceEntry._fields)  # which a chunk's entry has too
        return self._table[self.header.steps + width * row + column]
