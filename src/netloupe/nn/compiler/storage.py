"""The buffers in which a step keeps its values, and the matrix products between their slots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from netloupe.nn.graph.equations import Value
from netloupe.nn.parameters import ParamLayout, ParamOffset

Mode = Literal["infer", "forward", "backward"]  # "forward" also writes the tape
BUFFERS = {
    "tape": "a row per token, kept for the backward pass: the linears' results and the old states",
    "block": "a row per token of the current block of steps: x, and going backward the gradients",
    "carry": "a row per sequence: the states (going backward, their gradients) and spilled values",
    "vectors": "one row: the biases and the weight vectors",
    "output": "the caller's tensor for each returned value (going backward, for its gradient)",
}


@dataclass(frozen=True)
class Slot:
    """`width` columns of a buffer, from column `start` of the buffer's `number`th allocation."""

    buffer: str
    number: int
    label: str
    width: int
    start: int = 0

    def __str__(self) -> str:
        return f"{self.buffer}[{self.label}]"

    def in_buffer(self, buffer: str) -> Self:
        """Return the same columns of another buffer that begins with the same allocations."""
        return replace(self, buffer=buffer)


Store = tuple[Value, Slot]


class Storage:
    """Gives a slot to each linear, weight vector, input, state and output of a lowered graph."""

    def __init__(
        self, graph: list[Value], params: ParamLayout, outputs: Sequence[str], mode: Mode
    ) -> None:
        # Each buffer's allocations, in order. A target decides where they lie in memory.
        self.buffers: dict[str, list[Slot]] = {name: [] for name in BUFFERS}
        self.slots: dict[Value, Slot] = {}  # of each value that the step loads and does not compute
        buffers, slots, allocate = self.buffers, self.slots, self.allocate
        by_inputs: dict[tuple[Value, ...], list[Value]] = {}
        for linear in (value for value in graph if value.op == "linear"):
            by_inputs.setdefault(linear.args, []).append(linear)
        self.groups = list(by_inputs.values())  # the Nth shares the tape's Nth allocation
        for group in self.groups:
            widths = [params.widths[linear] for linear in group]
            whole = allocate("tape", " ".join(v.name for v in group), sum(widths))
            for i, linear in enumerate(group):
                start = sum(widths[:i])
                slots[linear] = replace(whole, label=linear.name, start=start, width=widths[i])
        buffers["vectors"] = [slot.in_buffer("vectors") for slot in buffers["tape"]]  # the biases
        for weight in (value for value in graph if value.op == "weight"):
            slots[weight] = allocate("vectors", weight.name, params.widths[weight])
        if mode == "backward":  # summed over the tokens, these columns are the vectors' gradients
            buffers["block"] = [slot.in_buffer("block") for slot in buffers["vectors"]]
        self.x = allocate("block", "x", params.widths.of("input"))
        self.reset = allocate("block", "reset mask", 1)
        self.states = {n: allocate("carry", n, width) for n, width in params.state_widths.items()}
        taped = {} if mode == "infer" else params.state_widths
        self.taped_states = {n: allocate("tape", f"old {n}", width) for n, width in taped.items()}
        self.outputs = {n: allocate("output", n, params.value_widths[n]) for n in outputs}
        old_states = self.taped_states if mode == "backward" else self.states
        for value in graph:
            if value.op == "state":
                slots[value] = old_states[value.name]
            elif value.op in ("input", "reset"):
                slots[value] = self.x if value.op == "input" else self.reset

    def allocate(self, buffer: str, label: str, width: int) -> Slot:
        slots = self.buffers[buffer]
        if namesakes := sum(slot.label.partition(" #")[0] == label for slot in slots):
            label += f" #{namesakes + 1}"
        slots.append(Slot(buffer, len(slots), label, width))
        return slots[-1]

    def load(self, slot: Slot, computed_from: Sequence[Value] = ()) -> Value:
        """Return a new value that stands for the contents of a slot."""
        value = Value("load", tuple(computed_from), size=slot.width)
        self.slots[value] = slot
        return value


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
                sources[arg] = storage.allocate(buffer, label, params.widths[arg])
            offsets = {storage.slots[v]: params.matrices[v.name, position] for v in group}
            blocks = [WeightBlock(offset, s.start, s.width) for s, offset in offsets.items()]
            matmuls.append(MatMul(sources[arg], target, blocks, [arg], group, arg.op == "input"))
    return matmuls
