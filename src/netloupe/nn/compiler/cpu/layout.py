"""Where a program's slots and packed weights lie in memory on one processor. Sizes count floats."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from netloupe.nn.compiler.cpu.machine import Machine, round_up
from netloupe.nn.compiler.matmuls import MatMul, WeightBlock
from netloupe.nn.compiler.program import Program
from netloupe.nn.compiler.storage import Slot

LINE = 16  # floats in a cache line
GROUP = 96  # sequences that go through time together
BLOCK = 128  # tokens gathered for the products that do not wait for the state; at least GROUP


@dataclass(frozen=True, eq=False)
class CpuLayout:
    program: Program
    machine: Machine
    columns: dict[str, list[int]]  # where each allocation of a buffer begins, and the last ends
    strides: dict[str, int]  # from one row of a buffer to the next
    packed: dict[MatMul, int]  # where each matrix begins. The vectors come before the first
    packed_size: int

    def column(self, slot: Slot) -> int:
        return self.columns[slot.buffer][slot.number] + slot.start

    @property
    def bias_width(self) -> int:
        return self.columns["vectors"][len(self.program.storage.groups)]

    @property
    def vector_width(self) -> int:
        return self.columns["vectors"][-1]

    @property
    def vectors(self) -> list[WeightBlock]:
        """The parts of the parameters that are added up into the row of vectors."""
        return [
            WeightBlock(offset, self.column(slot), slot.width)
            for value, slot in self.program.storage.slots.items()
            if value.op in ("linear", "weight")
            for offset in self.program.params.vectors.get(value.name, ())
        ]

    def scratch_buffers(
        self, batch: Any, tokens: Any, at_most: Callable[[Any, int], Any] = min
    ) -> Iterator[tuple[str, Any]]:
        """Yield each buffer in a work item's scratch memory and its size, as `int` or as `Int`."""
        yield "carry", at_most(batch, GROUP) * self.strides["carry"]
        rows = at_most(tokens, BLOCK)
        yield "block", rows * self.strides["block"]
        if self.program.mode == "infer":  # no backward pass follows, so one block's tape is enough
            yield "tape", rows * self.strides["tape"]

    def scratch_size(self, steps: int, batch: int, tokens: int) -> int:
        """Return a work item's scratch: its buffers, and a 64-bit count of tokens for each step."""
        buffers: int = sum(size for _, size in self.scratch_buffers(batch, tokens))
        return buffers + round_up(2 * (steps + 1), LINE) + LINE


def lay_out(program: Program, machine: Machine) -> CpuLayout:
    """Align each allocation to a vector, and pad each packed matrix to whole panels."""
    columns = {
        buffer: [0, *accumulate(round_up(slot.width, machine.lanes) for slot in slots)]
        for buffer, slots in program.storage.buffers.items()
    }
    # An odd number of cache lines, so that the rows of a column spread over the cache.
    strides = {name: (-(-ends[-1] // LINE) | 1) * LINE for name, ends in columns.items()}
    sizes = [m.operand.width * round_up(m.result.width, machine.panel) for m in program.matmuls]
    *starts, end = accumulate(sizes, initial=columns["vectors"][-1])
    packed = dict(zip(program.matmuls, starts, strict=True))
    return CpuLayout(program, machine, columns, strides, packed, round_up(end, LINE))
