"""Runs the cells that torch has a layer for with that layer: cuDNN on CUDA, oneDNN on the CPU."""

import warnings
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from netloupe.nn import cells
from netloupe.nn.parameters import ParamLayout
from netloupe.nn.sequences import LayerCall, LayerResult, check_lengths, features, layout_of
from netloupe.nn.stack import CallArguments, Stack, Unrolled, is_autocast, run_layers
from netloupe.nn.torch_layout import GATE_ORDERS, stack_gates

TORCH_LAYERS = {cells.elman: nn.RNN, cells.lstm: nn.LSTM, cells.gru: nn.GRU}


def suits_base(stack: Stack, arguments: CallArguments) -> bool:
    """Return whether this is a call of a drop-in layer that torch's base class can do."""
    input, _, lengths, reset = arguments
    if not stack.torch_forward or stack.with_gates or stack.recurrent_dropout or reset is not None:
        return False
    x = features(input)
    if is_autocast(x) and x.dtype is torch.float32 and stack.weights[0][0].dtype is not x.dtype:
        return False  # the input must be cast to the layer's precision, which torch does not do
    if lengths is None:
        return True
    # Torch takes lengths only by packing, which needs their values, and none of them zero.
    is_padded = isinstance(input, Tensor) and input.dim() == 3
    return is_padded and not torch.compiler.is_compiling() and bool(torch.as_tensor(lengths).all())


def run_base(stack: Stack, arguments: CallArguments) -> Unrolled:
    """Run all the layers of a drop-in module with the `forward` of torch's class."""
    output, state = _call(_untraced(stack.torch_forward), arguments, stack.batch_first)
    return Unrolled(output, state, {})


def suits(stack: Stack, arguments: CallArguments) -> bool:
    """Return whether torch has a layer for the cell, and the call needs nothing that it lacks."""
    is_plain = arguments.reset is None and not stack.recurrent_dropout and stack.outputs == ("h",)
    has_tokens = features(arguments.input).numel() > 0
    return stack.layouts[0].cell in TORCH_LAYERS and is_plain and has_tokens


def run(stack: Stack, arguments: CallArguments, dtype: torch.dtype | None = None) -> Unrolled:
    """Run each layer as torch's, computing in `dtype`, and answer in the parameters' type."""
    return run_layers(_untraced(partial(_run_layer, dtype=dtype)), stack, arguments)


run_in_bfloat16 = partial(run, dtype=torch.bfloat16)


def _run_layer(params: ParamLayout, call: LayerCall, dtype: torch.dtype | None) -> LayerResult:
    stored_dtype = call.parameters[0].dtype
    x, lengths = call.layout.time_first(call.x.to(dtype or stored_dtype))
    states = [state.to(x.dtype).contiguous() for state in params.initial_states(call)]
    if lengths is not None:  # an empty sequence cannot be packed, so it gets a step that is undone
        check_lengths(lengths.tolist(), len(x))
        has_steps = (lengths > 0).to(x.device)[:, None]
        x, lengths = x.where(has_steps, 0), lengths.clamp(min=1)
    arguments = CallArguments(x, states[0] if len(states) == 1 else tuple(states), lengths)
    # The weights are copied for each call anyway, which is all that cuDNN's warning is about.
    with torch.autocast(x.device.type, enabled=False), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "RNN module weights")
        output, state = _call(_torch_layer(params, call, x.dtype).forward, arguments, False)
    last = [state] if isinstance(state, Tensor) else state
    if lengths is not None:
        output = output * has_steps
        last = [new.where(has_steps, old) for new, old in zip(last, states, strict=True)]
    output, *last = (result.to(stored_dtype) for result in (output, *last))
    return [call.layout.like_input(output)], last


def _torch_layer(params: ParamLayout, call: LayerCall, dtype: torch.dtype) -> Any:
    """Return a layer of torch's that computes with this call's weights."""
    template = _template(params, call.directions)
    order = GATE_ORDERS[type(template).__name__]["torch"]
    weights = [w.to(dtype) for one in call.by_direction for w in stack_gates(params, one, order)]
    layer = object.__new__(type(template))
    vars(layer).update(vars(template), _flat_weights=weights, training=call.needs_gradients())
    return layer


@cache
def _template(params: ParamLayout, directions: int) -> Any:
    sizes = params.widths.of("input"), params.widths.of("hidden")
    return TORCH_LAYERS[params.cell](*sizes, bidirectional=directions == 2, device="meta")


def _call(forward: Any, arguments: CallArguments, batch_first: bool) -> Any:
    """Call the `forward` of one of torch's layers, packing the input if it has lengths."""
    if arguments.lengths is None:
        return forward(arguments.input, arguments.state)
    x, layout = layout_of(arguments.input, arguments.lengths, batch_first)
    lengths = torch.as_tensor(arguments.lengths).cpu()
    check_lengths(lengths.tolist(), layout.steps)
    output, state = forward(pack_padded_sequence(x, lengths, batch_first, False), arguments.state)
    return pad_packed_sequence(output, batch_first, total_length=layout.steps)[0], state


def _untraced(function: Any) -> Any:
    """Keep a function out of `torch.compile`'s graph, as it does with torch's own layers."""
    is_compiling = torch.compiler.is_dynamo_compiling() and not torch.compiler.is_exporting()
    return torch.compiler.disable(function) if is_compiling else function
