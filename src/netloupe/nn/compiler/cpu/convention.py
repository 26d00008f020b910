"""The calling convention. The launcher writes a kernel's arguments, and the kernel reads them.

A kernel gets the address of an array of 64-bit integers: a `Header`, then the addresses of the
outputs, the states in, the states out, and each direction's parameters. Going backward, the first
three are gradients, and the parameters' gradients come last. An absent tensor's address is zero.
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


class Header(NamedTuple, Generic[N]):  # N is `int` in the launcher and `Int` in the kernel
    omp_get_thread_num: N  # the addresses of three OpenMP functions, or zero on a single thread
    omp_get_num_threads: N
    GOMP_barrier: N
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


# A token's row of x is its step's offset plus its sequence's. A chunk is a range of the sequences.
SEQUENCE_FIELDS = ("length", "offset", "state_index")
CHUNK_FIELDS = ("first", "end", "tape_row")


def write_table(
    step_offsets: Iterable[int], chunks: list[slice], **sequences: Sequence[int]
) -> "array[int]":
    """Return an offset for each step, then each sequence's fields, then each chunk's."""
    entries = list(zip(*(sequences[field] for field in SEQUENCE_FIELDS), strict=True))
    table, bounds, first, tape_row = list(step_offsets), [], 0, 0
    for chunk in chunks:
        lengths = sequences["length"][chunk]
        table += chain.from_iterable(entries[chunk])
        bounds += [first, first + len(lengths), tape_row]
        first, tape_row = first + len(lengths), tape_row + sum(lengths)
    return array("q", table + bounds)


def write_arguments(header: Header[int], operands: Tensors) -> bytes:
    addresses = [0 if tensor is None else tensor.data_ptr() for tensor in operands]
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
        return self._entry(index, SEQUENCE_FIELDS.index(field))

    def chunk(self, index: Int, field: str) -> Int:
        return self._entry(self.header.batch + index, CHUNK_FIELDS.index(field))

    def _entry(self, row: Int, column: int) -> Int:
        width = len(SEQUENCE_FIELDS)  # a chunk has as many
        return self._table[self.header.steps + width * row + column]
