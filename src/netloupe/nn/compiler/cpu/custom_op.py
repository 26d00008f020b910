"""The kernel as one operator that `torch.compile` can call, which would otherwise unroll the loop.

An operator takes only tensors and plain values, so a `ParamLayout` is passed by its key.
"""

from typing import Any

import torch
from torch import Tensor

from netloupe.nn.compiler.cpu import launch
from netloupe.nn.compiler.storage import Mode
from netloupe.nn.memory import empty
from netloupe.nn.parameters import LAYOUTS_BY_KEY, ParamLayout
from netloupe.nn.sequences import LayerCall, LayerResult, layout_of


def run_layer(params: ParamLayout, call: LayerCall) -> LayerResult:
    """Run one layer on padded input."""
    layout, count = call.layout, len(call.outputs)
    states = params.initial_states(call)
    tensors, outputs = [call.x, *states, *call.parameters], "\n".join(call.outputs)
    numbers = [call.directions, len(states), int(layout.batch_first), int(call.needs_gradients())]
    results = _forward(tensors, layout.lengths, call.reset, params.key, outputs, numbers)
    return results[:count], results[count:-1]


def _rebuild(*arguments: Any) -> tuple[ParamLayout, LayerCall, Mode]:
    """Turn the operator's arguments back into those of `launch.forward`."""
    (x, *rest), lengths, reset, key, outputs, (directions, count, batch_first, training) = arguments
    layout, names = layout_of(x, lengths, bool(batch_first))[1], tuple(outputs.split("\n"))
    call = LayerCall(x, layout, directions, rest[count:], rest[:count], reset, names)
    return LAYOUTS_BY_KEY[key], call, "forward" if training else "infer"


def _tape_size(params: ParamLayout, call: LayerCall, mode: Mode) -> int:
    """Count the padding too, as a graph's shapes cannot depend on lengths, and one float more."""
    tokens = call.layout.steps * call.layout.batch if mode == "forward" else 0
    return launch.kernel_for(params, call, mode).tape_size(tokens) + 1


_TENSORS = "Tensor[] tensors, Tensor? lengths, Tensor? reset"
_ARGUMENTS = f"{_TENSORS}, str key, str outputs, SymInt[] numbers"
_FORWARD = f"({_ARGUMENTS}) -> Tensor[]"
_BACKWARD = f"(Tensor[] gradients, Tensor tape, {_ARGUMENTS}) -> Tensor[]"


@torch.library.custom_op("netloupe::recur", mutates_args=(), schema=_FORWARD)
def _forward(*arguments: Any) -> list[Tensor]:
    params, call, mode = _rebuild(*arguments)
    tape = empty(_tape_size(params, call, mode))
    results, _, work = launch.forward(params, call, mode, tape)
    tape[-1] = work.num_threads  # the backward pass must divide the batch in the same way
    return [*results, tape]


@torch.library.custom_op("netloupe::recur_backward", mutates_args=(), schema=_BACKWARD)
def _backward(gradients: list[Tensor], tape: Tensor, *arguments: Any) -> list[Tensor]:
    (params, call, mode), needed = _rebuild(*arguments), [True] * len(arguments[0])
    work = launch.kernel_for(params, call, mode).partition(call.layout, int(tape[-1]))
    results = launch.backward(params, call, tape, work, gradients, needed)
    return [gradient for gradient in results if gradient is not None]


@_forward.register_fake
def _(*arguments: Any) -> list[Tensor]:
    params, call, mode = _rebuild(*arguments)
    kernel = launch.kernel_for(params, call, mode)
    shapes = [(*call.layout.positions, width) for width in kernel.output_widths]
    shapes += [(call.directions, call.layout.batch, width) for width in kernel.state_widths]
    return [call.x.new_empty(shape) for shape in [*shapes, (_tape_size(params, call, mode),)]]


@_backward.register_fake
def _(gradients: Any, tape: Tensor, tensors: list[Tensor], *_: Any) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in tensors]


def _save(ctx: Any, inputs: Any, output: list[Tensor]) -> None:
    tensors, lengths, reset, *ctx.plain = inputs
    ctx.save_for_backward(output[-1], lengths, reset, *tensors)


def _differentiate(ctx: Any, gradients: list[Tensor]) -> Any:
    tape, lengths, reset, *tensors = ctx.saved_tensors
    return _backward(gradients[:-1], tape, tensors, lengths, reset, *ctx.plain), *[None] * 5


_forward.register_autograd(_differentiate, setup_context=_save)
