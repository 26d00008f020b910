"""The plain loop: a cell's equations evaluated step by step with PyTorch's own operations.

It runs on any device and type, under any transform, and is the reference for the fused kernel.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from netloupe.nn.graph.equations import OPERATIONS, Value, evaluate
from netloupe.nn.parameters import ParamLayout
from netloupe.nn.sequences import LayerCall, LayerResult, check_lengths

OnSteps = Callable[[list[dict[str, Tensor]]], None]
"""Gets each direction of each layer in turn: the very tensors of each step's named values."""


def run_layer(params: ParamLayout, call: LayerCall, on_steps: OnSteps | None = None) -> LayerResult:
    params, (x, lengths) = params.for_call(call), call.layout.time_first(call.x)
    valid = None
    if lengths is not None:
        if not torch.compiler.is_compiling():
            check_lengths(lengths.tolist(), len(x))
        valid = (torch.arange(len(x), device=x.device)[:, None] < lengths.to(x.device))[..., None]
        x = torch.where(valid, x, 0)  # whatever the padding holds must not reach a gradient
    outputs, finals, batch, initial = [], [], x.shape[1], params.initial_states(call)
    for direction, parameters in enumerate(call.by_direction):
        states = {n: s[direction] for n, s in zip(params.cell.states, initial, strict=True)}
        reset = None if call.reset is None else call.layout.time_first(call.reset[direction])[0]
        step, history = step_function(params, parameters, x, reset), []
        for t in reversed(range(len(x))) if direction else range(len(x)):
            known = step(t, states)
            values = {name: known[value] for name, value in params.cell.values.items()}
            history.append(values if on_steps else {name: values[name] for name in call.outputs})
            for name, old in states.items():
                new = values[name].expand_as(old)
                states[name] = new if valid is None else torch.where(valid[t], new, old)
        steps = history[::-1] if direction else history
        if on_steps:
            on_steps(steps)
        outputs.append([torch.stack([v[n].expand(batch, -1) for v in steps]) for n in call.outputs])
        finals.append(list(states.values()))
    joined = [torch.cat(both, dim=-1) for both in zip(*outputs, strict=True)]
    if valid is not None:
        joined = [torch.where(valid, value, 0) for value in joined]
    last = [torch.stack(both) for both in zip(*finals, strict=True)]
    return [call.layout.like_input(value) for value in joined], last


class Hoisted(NamedTuple):
    """All of a cell that does not depend on its state, in the order of its graph."""

    per_step: dict[Value, Tensor]  # (time, batch, width)
    fixed: dict[Value, Tensor]  # the same at each step
    matrices: dict[Value, dict[int, Tensor]]  # what each linear has yet to add, by input position


def is_per_step(value: Value) -> bool:
    """Return whether the hoisted part of a value differs from step to step."""
    reads_x = value.op == "linear" and any(arg.op == "input" for arg in value.args)
    return reads_x or value.op in ("input", "reset")


def hoist(
    params: ParamLayout, parameters: Sequence[Tensor], x: Tensor, reset: Tensor | None
) -> Hoisted:
    per_step, fixed, matrices = hoisted = Hoisted({}, {}, {})
    for value in params.cell.graph:
        if value.op == "constant":
            fixed[value] = x.new_full((1, 1), value.number or 0.0)
        elif value.op == "input":
            per_step[value] = x
        elif value.op == "reset" and reset is not None:
            per_step[value] = reset.to(x.dtype)
        elif value.op in ("weight", "linear"):
            total, matrices[value] = params.vector(parameters, value)[None], {}
            for position, arg in enumerate(value.args):
                matrix = params.matrix(parameters, value, position)
                if arg.op == "input":
                    total = total + functional.linear(x, matrix)
                else:
                    matrices[value][position] = matrix
            (per_step if is_per_step(value) else fixed)[value] = total
    return hoisted


def step_function(
    params: ParamLayout, parameters: Sequence[Tensor], x: Tensor, reset: Tensor | None = None
) -> Callable[[int, dict[str, Tensor]], dict[Value, Tensor]]:
    """Return a function from a step's number and the old states to every value of the cell."""
    per_step, fixed, matrices = hoist(params, parameters, x, reset)
    unbound = {value: steps.unbind() for value, steps in per_step.items()}

    def step(t: int, states: dict[str, Tensor]) -> dict[Value, Tensor]:
        hoisted = {**fixed, **{value: steps[t] for value, steps in unbound.items()}}

        def compute(value: Value, operands: list[Tensor]) -> Tensor:
            if value.op != "linear":
                return OPERATIONS[value.op][1](*operands)
            terms = (functional.linear(operands[i], m) for i, m in matrices[value].items())
            return sum(terms, hoisted[value])

        return evaluate(params.cell.graph, hoisted, states, compute)

    return step
