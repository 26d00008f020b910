"""The kernel as one operator that `torch.compile` can call, which would otherwise unroll the loop.

An operator takes only tensors and plain values, so a `Wiring` is passed by its key.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from netloupe.nn.compiler import launch
from netloupe.nn.compiler.memory import empty
from netloupe.nn.compiler.work import divide
from netloupe.nn.sequences import Call, Result, describe
from netloupe.nn.wiring import BY_KEY, Wiring


def run_operator(wiring: Wiring, call: Call) -> Result:
    """For padded input. `wiring` is that of the cell itself, before `for_call`."""
    states, layout = len(call.states), call.layout
    widths = [*wiring.state_widths.values()] * 2  # a dropout mask is as wide as the first state
    shape = call.directions, layout.batch
    given = [
        call.x.new_zeros(*shape, w) if s is None else s
        for s, w in zip(call.states, widths, strict=False)
    ]
    tensors = [call.x, *given, *call.parameters]
    numbers = [call.directions, states, int(layout.batch_first), int(call.needs_gradients())]
    results = _forward(
        tensors, layout.lengths, call.reset, wiring.key, "\n".join(call.watch), numbers
    )
    return results[: len(call.watch)], results[len(call.watch) : -1]


def _rebuild(
    tensors: Sequence[Tensor],
    lengths: Tensor | None,
    reset: Tensor | None,
    key: str,
    watch: str,
    numbers: Sequence[int],
) -> tuple[Wiring, Call, str]:
    directions, states, batch_first, training = numbers
    x, layout = describe(tensors[0], lengths, bool(batch_first))
    call = Call(
        x,
        layout,
        directions,
        tensors[1 + states :],
        tensors[1 : 1 + states],
        reset,
        tuple(watch.split("\n")),
    )
    return BY_KEY[key].for_call(call), call, "forward" if training else "infer"


def _tape_size(wiring: Wiring, call: Call, mode: str) -> int:
    """Room for the padding too, as a compiled graph's shapes cannot depend on the lengths."""
    tokens = call.layout.steps * call.layout.batch
    return launch.kernel_for(wiring, call, mode).tape_size(tokens if mode == "forward" else 0)


@torch.library.custom_op("netloupe::recur", mutates_args=())
def _forward(
    tensors: list[Tensor],
    lengths: Tensor | None,
    reset: Tensor | None,
    key: str,
    watch: str,
    numbers: list[int],
) -> list[Tensor]:
    job = _rebuild(tensors, lengths, reset, key, watch, numbers)
    tape = empty(_tape_size(*job) + 1)
    results, _, work = launch.forward(*job, tape)
    tape[-1] = work.threads  # the backward pass must divide the batch in the same way
    return [*results, tape]


@torch.library.custom_op("netloupe::recur_backward", mutates_args=())
def _backward(
    gradients: list[Tensor],
    tape: Tensor,
    tensors: list[Tensor],
    lengths: Tensor | None,
    reset: Tensor | None,
    key: str,
    watch: str,
    numbers: list[int],
) -> list[Tensor]:
    wiring, call, mode = _rebuild(tensors, lengths, reset, key, watch, numbers)
    work = divide(
        call.layout, call.directions, launch.kernel_for(wiring, call, mode).weights, int(tape[-1])
    )
    found = launch.backward(wiring, call, tape, work, gradients, [True] * len(tensors))
    return [gradient for gradient in found if gradient is not None]


@_forward.register_fake
def _(*arguments: Any) -> list[Tensor]:
    wiring, call, mode = _rebuild(*arguments)
    widths = launch.kernel_for(wiring, call, mode).widths
    shapes = [(*call.layout.positions, width) for width in widths]
    shapes += [(call.directions, call.layout.batch, w) for w in wiring.state_widths.values()]
    return [call.x.new_empty(shape) for shape in [*shapes, (_tape_size(wiring, call, mode) + 1,)]]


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
