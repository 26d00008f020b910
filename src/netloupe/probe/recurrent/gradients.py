"""How much each step's state moves an output, and the matrices that make that vanish or explode."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from netloupe.errors import UserError
from netloupe.nn import Recurrent
from netloupe.nn.backends import eager
from netloupe.nn.replica import RECURRENT, recurrent_matrices, replica
from netloupe.nn.stack import run_layers
from netloupe.probe.recurrent.recurrence import Recurrence, recurrences
from netloupe.probe.tracing.replay import as_returned, bind_arguments
from netloupe.probe.tracing.running import as_inputs, evaluating, no_layer, run_hooked, tensors_in
from netloupe.probe.tracing.trace import trace

NO_GRADIENT = "The model passes no gradient from that output to this layer."


def find_recurrence(model: nn.Module, x: Any, name: str | None) -> Recurrence:
    """Return the recurrence of that name, or the first if the name is None."""
    by_name = recurrences(trace(model, *as_inputs(x)))
    if not by_name:
        raise UserError("This model has no recurrent layer.")
    if name is not None and name not in by_name:
        raise no_layer(name, list(by_name))
    return by_name[next(iter(by_name)) if name is None else name]


def through_time(
    model: nn.Module,
    x: Any,
    layer: str | Recurrence | None = None,
    output: Callable[[Any], Tensor] | None = None,
    *,
    step: int = -1,
    unit: int | None = None,
    index: int | None = None,
    gain: float = 1.0,
) -> dict[str, Tensor]:
    """Return the (passes, time) norms of one number's gradient for each state of a sequence.

    `output` picks that number from the model's output. Without it, it is the layer's own output
    at `step`, or that of its pass `index`: one `unit`, or the sum of all. `gain` multiplies the
    recurrent matrices first. The sequence is the first of the layer's batch, or that of a given
    `Recurrence`. The layer runs on the CPU in float64, so that a vanishing gradient is not rounded
    to zero.
    """
    recurrence = layer if isinstance(layer, Recurrence) else find_recurrence(model, x, layer)
    rnn, steps, cell = recurrence.layer, len(recurrence.inputs), recurrence.layer.cell
    width = rnn.output_size if index is None else recurrence.gates[cell.output].shape[2]
    if not -steps <= step < steps or not 0 <= (unit or 0) < width:
        raise UserError(f"This layer has {steps} steps and {width} outputs.")
    if not 0 <= (index or 0) < rnn.passes:
        raise UserError(f"There is no pass {index}. There are {rnn.passes}, from 0.")
    passes: list[list[dict[str, Tensor]]] = [[] for _ in range(rnn.passes)]  # then by step
    stack = _scaled_copy(rnn, gain).as_stack()

    def replace_call(name: str, module: nn.Module, args: Any, kwargs: Any, original: Any) -> Any:
        if name not in recurrence.calls:
            return None
        arguments = tree_map_only(Tensor, _to_float64, bind_arguments(module, args, kwargs))
        histories = iter(passes)  # the loop reports the passes in their order
        loop = partial(eager.run_layer, on_steps=lambda values: next(histories).extend(values))
        with torch.enable_grad():  # the model may keep a frozen layer under no_grad
            return _placed_like(original, as_returned(module, run_layers(loop, stack, arguments)))

    with evaluating(model, gradients=True):
        result = run_hooked(model, as_inputs(x), replace_call)
        passes = [history[:steps] for history in passes]
        if output is None:
            last = passes[-rnn.directions :] if index is None else [passes[index]]
            outputs = torch.cat([one[step][cell.output][recurrence.row] for one in last])
            chosen = outputs.sum() if unit is None else outputs[unit]
        else:
            chosen = output(result)
        if not chosen.requires_grad:
            raise UserError(NO_GRADIENT)
        states = [values[name] for name in cell.states for one in passes for values in one]
        gradients = torch.autograd.grad(chosen, states, allow_unused=True)
        if all(gradient is None for gradient in gradients):
            raise UserError(NO_GRADIENT)
    zero = torch.zeros((), dtype=torch.float64)
    norms = torch.stack([zero if g is None else _norm(g[recurrence.row]) for g in gradients])
    return dict(zip(cell.states, norms.view(len(cell.states), len(passes), steps), strict=True))


def _norm(vector: Tensor) -> Tensor:
    """Return a vector's norm without squaring values near the end of float64's range."""
    peak = vector.abs().max().clamp(min=1e-300)
    norm: Tensor = peak * (vector / peak).norm()
    return norm


def _to_float64(tensor: Tensor) -> Tensor:
    """Move a tensor to the CPU, as some devices have no float64, and convert its floats."""
    return tensor.cpu().double() if tensor.is_floating_point() else tensor.cpu()


def _placed_like(output: Any, replayed: Any) -> Any:
    """Give each tensor the type and then the device of the one that it stands in for."""
    originals = iter(tensors_in(output))

    def place(tensor: Tensor) -> Tensor:
        original = next(originals)
        return tensor.to(original.dtype).to(original.device)

    return tree_map_only(Tensor, place, replayed)


def _scaled_copy(layer: Recurrent, gain: float) -> Recurrent:
    """Return a trainable float64 copy, with its recurrent matrices multiplied by `gain`."""
    copy = replica(layer, lambda weight: weight.detach().cpu().to(torch.float64, copy=True))
    for index in range(copy.passes):
        for matrix in recurrent_matrices(copy, index).values():
            matrix *= gain
    return replica(copy, lambda weight: weight.requires_grad_())


def spectrum(module: nn.Module, index: int = 0) -> dict[str, Tensor]:
    """Return the eigenvalues of each matrix that multiplies an old state, in one pass.

    One that is not square has none, and gives its singular values, as real numbers.
    """
    if not isinstance(module, RECURRENT):
        raise UserError(f"Give a recurrent layer of the model, not a {type(module).__name__}.")
    layer = replica(module, lambda weight: weight.detach().cpu().float().nan_to_num(0, 0, 0))
    if not 0 <= index < layer.passes:
        raise UserError(f"There is no pass {index}. There are {layer.passes}, counted from 0.")
    return {
        name: (torch.linalg.eigvals if len(m) == m.shape[1] else torch.linalg.svdvals)(m)
        for name, m in recurrent_matrices(layer, index).items()
    }
