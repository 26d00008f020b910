"""The plain executor: a cell's equations evaluated step by step with PyTorch's own operations.

It runs on any device and type, under any transform, and is the reference for the fused kernel.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from netloupe.nn.graph.equations import OPERATIONS, Value
from netloupe.nn.sequences import Call, Result
from netloupe.nn.wiring import Wiring

Tap = Callable[[int, list[dict[str, Tensor]]], None]
"""Told a direction, and the very tensors of each step's named values, in the order of time."""


def run_loop(wiring: Wiring, call: Call, tap: Tap | None = None) -> Result:
    x, lengths = call.layout.time_first(call.x)
    valid = None
    if lengths is not None:
        valid = (torch.arange(len(x), device=x.device)[:, None] < lengths.to(x.device))[..., None]
        x = torch.where(valid, x, 0)  # whatever the padding holds must not reach a gradient
    watched, finals = [], []
    for direction, parameters in enumerate(call.ways):
        states = {
            name: x.new_zeros(x.shape[1], width) if given is None else given[direction]
            for (name, width), given in zip(wiring.state_widths.items(), call.states, strict=True)
        }
        reset = None if call.reset is None else call.layout.time_first(call.reset[direction])[0]
        step = Step(wiring, parameters, x, reset)
        history = []
        for t in reversed(range(len(x))) if direction else range(len(x)):
            values = step(t, states)
            history.append(values if tap else {name: values[name] for name in call.watch})
            for name, old in states.items():
                new = values[name].expand_as(old)
                states[name] = new if valid is None else torch.where(valid[t], new, old)
        in_order = history[::-1] if direction else history
        if tap:
            tap(direction, in_order)
        watched.append(
            [torch.stack([v[name].expand(x.shape[1], -1) for v in in_order]) for name in call.watch]
        )
        finals.append(list(states.values()))
    joined = [torch.cat(both, dim=-1) for both in zip(*watched, strict=True)]
    if valid is not None:
        joined = [torch.where(valid, value, 0) for value in joined]
    return (
        [call.layout.like_input(value) for value in joined],
        [torch.stack(both) for both in zip(*finals, strict=True)],
    )


class Hoisted(NamedTuple):
    """All of a cell that does not depend on its state."""

    ready: dict[Value, Tensor]  # for every step
    fixed: dict[Value, Tensor]  # the same at each
    matrices: dict[Value, list[tuple[Value, Tensor]]]  # what each linear has yet to add, and from


def hoist(wiring: Wiring, parameters: Sequence[Tensor], x: Tensor, reset: Tensor | None) -> Hoisted:
    ready, fixed, matrices = found = Hoisted({}, {}, {})
    for value in wiring.cell.graph:
        if value.op == "constant":
            fixed[value] = x.new_full((1, 1), value.number or 0.0)
        elif value.op == "input":
            ready[value] = x
        elif value.op == "reset" and reset is not None:
            ready[value] = reset.to(x.dtype)
        elif value.op in ("weight", "linear"):
            total, matrices[value] = wiring.vector(parameters, value)[None], []
            for position, arg in enumerate(value.args):
                matrix = wiring.matrix(parameters, value, position)
                if arg.op == "input":
                    total = total + functional.linear(x, matrix)
                else:
                    matrices[value].append((arg, matrix))
            (ready if total.dim() == 3 else fixed)[value] = total
    return found


class Step:
    """Evaluates one step."""

    def __init__(
        self, wiring: Wiring, parameters: Sequence[Tensor], x: Tensor, reset: Tensor | None
    ) -> None:
        self.cell = wiring.cell
        ready, self.fixed, self.matrices = hoist(wiring, parameters, x, reset)
        self.ready = {value: steps.unbind() for value, steps in ready.items()}

    def __call__(self, t: int, states: dict[str, Tensor]) -> dict[str, Tensor]:
        known = self.evaluate(t, states)
        return {name: known[value] for name, value in self.cell.values.items()}

    def evaluate(self, t: int, states: dict[str, Tensor]) -> dict[Value, Tensor]:
        known = {**self.fixed, **{value: steps[t] for value, steps in self.ready.items()}}
        for value in self.cell.graph:
            if value.op == "state":
                known[value] = states[value.name]
            elif value.op == "linear":
                for arg, matrix in self.matrices[value]:
                    known[value] = known[value] + functional.linear(known[arg], matrix)
            elif value.args:
                known[value] = OPERATIONS[value.op][1](*(known[arg] for arg in value.args))
        return known
