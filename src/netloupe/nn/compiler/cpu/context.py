"""What the code of a kernel, and of one work item in it, can refer to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from netloupe.nn.compiler.cpu.builder import Address, Function, Int, by_position
from netloupe.nn.compiler.cpu.convention import KernelArguments
from netloupe.nn.compiler.cpu.layout import CpuLayout
from netloupe.nn.compiler.cpu.matrices import Packed, Panels, RowMajor
from netloupe.nn.compiler.storage import MatMul, Slot, WeightBlock


@dataclass(frozen=True)
class KernelContext:
    """The kernel as thread `rank` of `num_threads` sees it, where those share some work."""

    f: Function
    layout: CpuLayout
    arguments: KernelArguments
    find_routine: Callable[[str], int]  # the address of a function in matrices.py
    rank: Int
    num_threads: Int

    def call(self, routine: Callable[..., None], **arguments: Any) -> None:
        self.f.call(self.find_routine(routine.__name__), *by_position(routine, **arguments))

    def barrier(self) -> None:
        with self.f.if_(self.num_threads > 1):
            self.f.call(self.arguments.header.GOMP_barrier)

    def share(self, total: int, unit: int) -> tuple[Int, Int]:
        """Return where this thread's part of `total` things begins and ends, in whole units."""
        units = -(-total // unit)
        edges = ((self.rank + i) * units // self.num_threads * unit for i in (0, 1))
        first, end = (edge.at_most(total) for edge in edges)
        return first, end

    def stored(self, block: WeightBlock, direction: Int, gradient: bool = False) -> RowMajor:
        """Return a block of weights where it lies in its parameter, or in that one's gradient."""
        parameter, row, column = block.offset
        shape = list(self.layout.program.params.shapes.values())[parameter]
        stride = shape[1] if len(shape) > 1 else 1
        start = self.arguments.parameter(parameter, direction, gradient)
        return RowMajor(start + (row * stride + column), stride)

    def packed(self, start: Address, matmul: MatMul) -> Packed:
        """Return a product's matrix among the packed weights, or sums, that begin at `start`."""
        panel = matmul.operand.width * self.f.machine.panel
        return Packed(start + self.layout.packed[matmul], panel)


class WorkItem:
    """One direction of one chunk of the batch, and its memory. `kernel` has its threads."""

    def __init__(self, kernel: KernelContext, index: Int) -> None:
        self.kernel, header = kernel, kernel.arguments.header
        self.direction, self.chunk = index // header.chunks, index % header.chunks
        # The packed weights begin with the buffer "vectors", and `sums` holds their gradients.
        self.buffers = {"vectors": header.packed.address() + self.direction * header.packed_size}
        self.sums = header.sums.address() + index * header.packed_size
        free = header.scratch.address() + index * header.scratch_size
        for name, size in kernel.layout.scratch_buffers(header.batch, header.tokens, Int.at_most):
            self.buffers[name], free = free, free + size
        self.starts = free  # starts[s] counts the current group's tokens before step s

    def address(self, slot: Slot, row: Int | int = 0, token: Int | int = 0) -> Address:
        """Return a slot's address, for a sequence of the group and a token of the block."""
        layout, start = self.kernel.layout, self.buffers[slot.buffer]
        if slot.buffer == "vectors":
            return start + layout.column(slot)
        index = row if slot.buffer == "carry" else token
        return start + (index * layout.strides[slot.buffer] + layout.column(slot))

    def matrix(self, slot: Slot, token: Int | int = 0) -> Panels:
        """Return a slot's columns as a matrix, from the first sequence or from `token` on."""
        stride = self.kernel.layout.strides[slot.buffer]
        return Panels(self.address(slot, 0, token), stride, self.kernel.f.machine.panel)
