"""The fused back end: generated kernels, joined to autograd.

The CPU target is imported where it is used, so that LLVM loads only when it is needed.
"""

from collections.abc import Sequence
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from netloupe.nn import memory
from netloupe.nn.backends import eager
from netloupe.nn.compiler.cpu import threads  # noqa: F401 - it must be loaded to notice a fork
from netloupe.nn.parameters import ParamLayout
from netloupe.nn.sequences import LayerCall, LayerResult
from netloupe.nn.stack import CallArguments, Stack, Unrolled, checked_call, run_layers


def run(stack: Stack, arguments: CallArguments) -> Unrolled:
    import netloupe.nn.compiler.cpu.launch as launch

    return run_layers(partial(run_layer, launch), stack, arguments, _concatenate)


def run_as_operator(stack: Stack, arguments: CallArguments) -> Unrolled:
    if not isinstance(arguments.input, Tensor):  # a packed layout is data: it leaves the graph
        return torch.compiler.disable(run)(stack, arguments)  # type: ignore[no-any-return]
    from netloupe.nn.compiler.cpu import custom_op

    return run_layers(custom_op.run_layer, stack, arguments)


def explain(stack: Stack, arguments: CallArguments) -> dict[str, str]:
    """Return the stages of each layer by title, leaving out those that repeat an earlier one."""
    from netloupe.nn.compiler.cpu.listing import list_stages

    call, sections = checked_call(stack, arguments), dict[str, str]()
    if stack.recurrent_dropout:
        call = call._replace(states=[*call.states, None])
    for depth, params in enumerate(stack.layouts):
        call = call._replace(parameters=[*call.parameters, *stack.weights[depth]])
        for title, text in list_stages(params, call).items():
            if text not in sections.values():
                sections[f"{title}, where layer {depth} differs" if depth else title] = text
    return sections


def run_layer(target: ModuleType, params: ParamLayout, call: LayerCall) -> LayerResult:
    """Run one layer with a target's `forward` and `backward`, as in compiler/cpu/launch.py."""
    if call.needs_gradients():
        results = _Fused.apply(target, params, call, call.x, *call.states, *call.parameters)
    else:
        results, _, _ = target.forward(params, call, "infer")
    return results[: len(call.outputs)], results[len(call.outputs) :]


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, target: Any, params: ParamLayout, call: LayerCall, *tensors: Any) -> Any:
        results, tape, ctx.work = target.forward(params, call, "forward")
        ctx.save_for_backward(tape, call.reset, *tensors)
        ctx.target, ctx.params = target, params
        ctx.call = call.layout, call.directions, len(call.states), call.outputs
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        tape, reset, x, *rest = ctx.saved_tensors
        (layout, directions, states, outputs), needed = ctx.call, ctx.needs_input_grad[3:]
        call = LayerCall(x, layout, directions, rest[states:], rest[:states], reset, outputs)
        if torch.is_grad_enabled() or any(g is not None and _is_batched(g) for g in gradients):
            results = _differentiable_backward(ctx.params, call, gradients, needed)
        else:
            results = ctx.target.backward(ctx.params, call, tape, ctx.work, gradients, needed)
        return None, None, None, *results


def _is_batched(tensor: Tensor) -> bool:
    """Return whether a tensor stands for a batch of gradients, and so has no memory of its own."""
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return is_wrapped or torch._C._functorch.is_legacy_batchedtensor(tensor)


def _differentiable_backward(
    params: ParamLayout, call: LayerCall, gradients: Sequence[Tensor | None], needed: Sequence[bool]
) -> list[Tensor | None]:
    """Differentiate the plain loop, since second derivatives need a pass that autograd can see."""
    create_graph, end = torch.is_grad_enabled(), 1 + len(call.states)
    with torch.enable_grad():
        # Views of their own, or a tensor that is given twice, or that made another, counts twice.
        tensors = call.x, *call.states, *call.parameters
        views: list[Any] = [t if t is None else t.view_as(t) for t in tensors]
        call = call._replace(x=views[0], states=views[1:end], parameters=views[end:])
        outputs, finals = eager.run_layer(params, call)
    results = zip([*outputs, *finals], gradients, strict=True)
    seeds = {result: seed for result, seed in results if seed is not None and result.requires_grad}
    inputs = [view for view, need in zip(views, needed, strict=True) if need]
    grad = partial(torch.autograd.grad, create_graph=create_graph, allow_unused=True)
    of_inputs = iter(grad(list(seeds), inputs, list(seeds.values())))
    return [next(of_inputs) if need else None for need in needed]


def _concatenate(layers: list[Tensor]) -> Tensor:
    """Join the layers' gates. Without autograd, that is into memory that is quick to fault in."""
    if torch.is_grad_enabled():
        return torch.cat(layers)
    return torch.cat(layers, out=memory.empty(sum(map(len, layers)), *layers[0].shape[1:]))
