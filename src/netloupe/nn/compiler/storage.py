"""The buffers in which a step keeps its values. Each is a table, cut by columns into slots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from netloupe.nn.graph.equations import Value
from netloupe.nn.parameters import ParamLayout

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


class Buffers(dict[str, list[Slot]]):
    """Each buffer's allocations, in order. A target decides where they lie in memory."""

    def allocate(self, buffer: str, label: str, width: int) -> Slot:
        if namesakes := sum(slot.label.partition(" #")[0] == label for slot in self[buffer]):
            label += f" #{namesakes + 1}"
        self[buffer].append(Slot(buffer, len(self[buffer]), label, width))
        return self[buffer][-1]


@dataclass(frozen=True)
class Storage:
    buffers: Buffers
    slots: dict[Value, Slot]  # of each value that the step loads and does not compute
    groups: list[list[Value]]  # linears with the same inputs, which share the tape's Nth allocation
    x: Slot
    reset: Slot
    states: dict[str, Slot]
    taped_states: dict[str, Slot]
    outputs: dict[str, Slot]

    def load(self, slot: Slot, computed_from: Sequence[Value] = ()) -> Value:
        """Return a new value that stands for the contents of a slot."""
        value = Value("load", tuple(computed_from), size=slot.width)
        self.slots[value] = slot
        return value


def assign_storage(
    graph: list[Value], params: ParamLayout, output_names: Sequence[str], mode: Mode
) -> Storage:
    """Give a slot to each linear, weight vector, input, state and output of a lowered graph."""
    buffers, slots = Buffers({name: [] for name in BUFFERS}), {}
    groups: dict[tuple[Value, ...], list[Value]] = {}
    for linear in (value for value in graph if value.op == "linear"):
        groups.setdefault(linear.args, []).append(linear)
    for group in groups.values():
        widths = [params.widths[linear] for linear in group]
        whole = buffers.allocate("tape", " ".join(v.name for v in group), sum(widths))
        for i, linear in enumerate(group):
            start = sum(widths[:i])
            slots[linear] = replace(whole, label=linear.name, start=start, width=widths[i])
    buffers["vectors"] = [slot.in_buffer("vectors") for slot in buffers["tape"]]  # the biases
    for weight in (value for value in graph if value.op == "weight"):
        slots[weight] = buffers.allocate("vectors", weight.name, params.widths[weight])
    if mode == "backward":  # summed over the tokens, these columns are the vectors' gradients
        buffers["block"] = [slot.in_buffer("block") for slot in buffers["vectors"]]
    x = buffers.allocate("block", "x", params.widths.of("input"))
    reset = buffers.allocate("block", "reset mask", 1)
    states, taped = {}, {}
    for name, width in params.state_widths.items():
        states[name] = buffers.allocate("carry", name, width)
        if mode != "infer":
            taped[name] = buffers.allocate("tape", f"old {name}", width)
    for value in graph:
        if value.op == "state":
            slots[value] = taped[value.name] if mode == "backward" else states[value.name]
        elif value.op in ("input", "reset"):
            slots[value] = x if value.op == "input" else reset
    outputs = {n: buffers.allocate("output", n, params.value_widths[n]) for n in output_names}
    return Storage(buffers, slots, list(groups.values()), x, reset, states, taped, outputs)
