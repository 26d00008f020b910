"""Where a program's slots and packed weights lie in memory on one processor. Sizes count floats."""

from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

from netloupe.nn.compiler.cpu.machine import Machine, round_up
from netloupe.nn.compiler.program import Program
from netloupe.nn.compiler.storage import Slot, WeightBlock

LINE = 16  # floats in a cache line
GROUP = 96  # sequences that go through time together
BLOCK = 128  # tokens gathered for the products that do not wait for the state; at least GROUP


class CpuLayout:
    """Aligns each allocation to a vector, and pads each packed matrix to whole panels."""

    def __init__(self, program: Program, machine: Machine) -> None:
        self.program, self.machine, storage = program, machine, program.storage
        self.columns = {  # where each allocation of a buffer begins, and the last ends
            buffer: [0, *accumulate(round_up(slot.width, machine.lanes) for slot in slots)]
            for buffer, slots in storage.buffers.items()
        }
        # A row is an odd number of cache lines, so that those of a column spread over the cache.
        self.strides = {n: (-(-ends[-1] // LINE) | 1) * LINE for n, ends in self.columns.items()}
        self.bias_width = self.columns["vectors"][len(storage.groups)]
        self.vector_width = self.columns["vectors"][-1]
        self.vectors = [  # the parts of the parameters that are added up into the row of vectors
            WeightBlock(offset, self.column(slot), slot.width)
            for value, slot in storage.slots.items()
            if value.op in ("linear", "weight")
            for offset in program.params.vectors.get(value.name, ())
        ]
        sizes = [m.operand.width * round_up(m.result.width, machine.panel) for m in program.matmuls]
        *starts, end = accumulate(sizes, initial=self.vector_width)
        self.packed = dict(zip(program.matmuls, starts, strict=True))  # where each matrix begins
        self.packed_size = round_up(end, LINE)

    def column(self, slot: Slot) -> int:
        return self.columns[slot.buffer][slot.number] + slot.start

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
