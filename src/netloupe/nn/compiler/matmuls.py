"""The matrix products of a step: one for each input of each group of linears."""

from dataclasses import dataclass
from typing import NamedTuple

from netloupe.nn.compiler.storage import Mode, Slot, Storage
from netloupe.nn.graph.equations import Value
from netloupe.nn.parameters import ParamLayout, ParamOffset


class WeightBlock(NamedTuple):
    """One linear's weights within a product: those of `rows` outputs, from output `first` on."""

    offset: ParamOffset
    first: int
    rows: int


@dataclass(frozen=True, eq=False)
class MatMul:
    """Forward, `target += source @ W.T`. Backward, `source_gradient = target_gradient @ W`."""

    source: Slot
    target: Slot
    blocks: list[WeightBlock]
    reads: list[Value]  # what this pass must know before the product
    writes: list[Value]  # what it knows after
    is_hoisted: bool  # its source is x, so it is done for a block of steps at once
    source_gradient: Slot | None = None  # set in the backward pass

    @property
    def operand(self) -> Slot:
        """The slot that this pass multiplies by the weights."""
        return self.target.in_buffer("block") if self.source_gradient else self.source

    @property
    def result(self) -> Slot:
        return self.source_gradient or self.target


def plan_matmuls(storage: Storage, params: ParamLayout, mode: Mode) -> list[MatMul]:
    """Return the forward products, and allocate each source that the step has to compute."""
    # Going backward, a source stays in the block until the weights' gradients are summed.
    buffer = "block" if mode == "backward" else "carry"
    sources, matmuls = dict(storage.slots), []
    for group, target in zip(storage.groups, storage.buffers["tape"], strict=False):
        for position, arg in enumerate(group[0].args):
            if arg not in sources:
                label = f"input of {target.label}"
                sources[arg] = storage.buffers.allocate(buffer, label, params.widths[arg])
            offsets = {storage.slots[v]: params.matrices[v.name, position] for v in group}
            blocks = [WeightBlock(offset, s.start, s.width) for s, offset in offsets.items()]
            matmuls.append(MatMul(sources[arg], target, blocks, [arg], group, arg.op == "input"))
    return matmuls
