"""The fused executor: the kernel, joined to autograd."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from netloupe.nn.backends.eager import run_loop
from netloupe.nn.compiler import launch
from netloupe.nn.sequences import Call, Result
from netloupe.nn.wiring import Wiring


def run_kernel(wiring: Wiring, call: Call) -> Result:
    """The call's tensors must be float32 and on the CPU."""
    if call.needs_gradients():
        results = _Fused.apply(wiring, call, call.x, *call.states, *call.parameters)
    else:
        results, _, _ = launch.forward(wiring, call, "infer")
    return results[: len(call.watch)], results[len(call.watch) :]


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, wiring: Wiring, call: Call, *tensors: Tensor | None) -> Any:
        results, tape, ctx.work = launch.forward(wiring, call, "forward")
        ctx.save_for_backward(tape, call.reset, *tensors)
        ctx.wiring, ctx.call = wiring, (call.layout, call.directions, call.watch)
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        tape, reset, x, *rest = ctx.saved_tensors
        wiring, (layout, directions, watch) = ctx.wiring, ctx.call
        needed, states = ctx.needs_input_grad[2:], len(wiring.cell.states)
        call = Call(x, layout, directions, rest[states:], rest[:states], reset, watch)
        if torch.is_grad_enabled() or any(map(_is_transformed, gradients)):
            return None, None, *_differentiable_backward(wiring, call, gradients, needed)
        return None, None, *launch.backward(wiring, call, tape, ctx.work, gradients, needed)


def _is_transformed(tensor: Tensor | None) -> bool:
    """Whether a tensor stands for a batch of gradients, and so has no memory of its own."""
    functorch = torch._C._functorch
    return tensor is not None and (
        functorch.is_functorch_wrapped_tensor(tensor) or functorch.is_legacy_batchedtensor(tensor)
    )


def _differentiable_backward(
    wiring: Wiring, call: Call, gradients: launch.Tensors, needed: Sequence[bool]
) -> launch.Tensors:
    """Second derivatives need a backward pass that autograd can see into: the plain loop's."""
    create_graph, states = torch.is_grad_enabled(), len(call.states)
    with torch.enable_grad():
        # Views of their own, or a tensor that is given twice, or that made another, counts twice.
        tensors: list[Any] = [
            t if t is None else t.view_as(t) for t in (call.x, *call.states, *call.parameters)
        ]
        own = call._replace(
            x=tensors[0], states=tensors[1 : 1 + states], parameters=tensors[1 + states :]
        )
        watched, finals = run_loop(wiring, own)
    results = zip([*watched, *finals], gradients, strict=True)
    used = {result: seed for result, seed in results if seed is not None and result.requires_grad}
    wanted = [tensor for tensor, need in zip(tensors, needed, strict=True) if need]
    found = iter(
        torch.autograd.grad(
            list(used), wanted, list(used.values()), create_graph=create_graph, allow_unused=True
        )
    )
    return [next(found) if need else None for need in needed]
