"""Runs stacked recurrent layers, with any back end, apart from the module that holds them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from netloupe.nn.parameters import ParamLayout
from netloupe.nn.sequences import BatchLayout, LayerCall, LayerResult, Lengths, State, layout_of


class Stack(NamedTuple):
    """A module's layers as they are at this call."""

    layouts: Sequence[ParamLayout]  # one for each layer
    weights: Sequence[Sequence[Tensor]]  # each layer's, with the forward direction's first
    directions: int
    batch_first: bool
    dropout: float  # both are zero outside training
    recurrent_dropout: float
    with_gates: bool
    optional_backends: tuple[str, ...] = ()
    torch_forward: Callable[..., tuple[Any, Any]] | None = None  # a drop-in layer's base class's

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the values that each layer returns. The cell's output is the first."""
        cell = self.layouts[0].cell
        if not self.with_gates:
            return (cell.output,)
        return cell.output, *(name for name in cell.values if name != cell.output)


class CallArguments(NamedTuple):
    """What a layer was called with. `Recurrent.forward` gives the shapes."""

    input: Tensor | PackedSequence
    state: State | None = None
    lengths: Lengths | None = None
    reset: Tensor | None = None

    @staticmethod
    def of(
        input: Any, state: Any = None, lengths: Any = None, reset: Any = None, hx: Any = None
    ) -> "CallArguments":
        """Bind the arguments of `forward`, where `hx` is torch's name for the state."""
        return CallArguments(input, state if hx is None else hx, lengths, reset)

    @property
    def states(self) -> Sequence[Tensor]:
        return (self.state,) if isinstance(self.state, Tensor) else self.state or ()

    @property
    def is_unbatched(self) -> bool:
        return isinstance(self.input, Tensor) and self.input.dim() == 2


class Unrolled(NamedTuple):
    """A layer's results, and each named value as (layers * directions, batch, time, width)."""

    output: Any
    state: State
    gates: dict[str, Tensor]


def run_layers(
    run_layer: Callable[[ParamLayout, LayerCall], LayerResult],
    stack: Stack,
    arguments: CallArguments,
    concatenate: Callable[[list[Tensor]], Tensor] = torch.cat,
) -> Unrolled:
    """Give each layer in turn to `run_layer`, and put the results into the input's form."""
    x, layout, directions, _, states, reset, outputs = checked_call(stack, arguments)
    finals, values = [], []
    for depth, (params, weights) in enumerate(zip(stack.layouts, stack.weights, strict=True)):
        if depth:
            x = functional.dropout(x, stack.dropout)
        rows = slice(depth * directions, (depth + 1) * directions)
        initial = [s if s is None or len(stack.layouts) == 1 else s[rows] for s in states]
        if stack.recurrent_dropout:
            width = next(iter(params.state_widths.values()))
            ones = weights[0].new_ones(directions, layout.batch, width)
            initial.append(functional.dropout(ones, stack.recurrent_dropout))
        if is_autocast(x):  # the layer keeps its own precision
            x = x.to(weights[0].dtype)
            initial = [state if state is None else state.to(x.dtype) for state in initial]
        call = LayerCall(x, layout, directions, weights, initial, reset, outputs)
        results, last = run_layer(params, call)
        x = results[0]
        values.append(results)
        finals.append(last[: len(states)])
    final = finals[0] if len(finals) == 1 else [torch.cat(s) for s in zip(*finals, strict=True)]
    gates = {}
    for name in stack.layouts[0].cell.values if stack.with_gates else ():
        layers = [results[outputs.index(name)] for results in values]
        gates[name] = concatenate([_by_direction(value, layout, directions) for value in layers])
    if arguments.is_unbatched:
        x, final = x.squeeze(0 if stack.batch_first else 1), [s.squeeze(1) for s in final]
    output = x if layout.packed is None else layout.packed._replace(data=x)
    return Unrolled(output, final[0] if len(final) == 1 else tuple(final), gates)


def checked_call(stack: Stack, arguments: CallArguments) -> LayerCall:
    """Check the arguments, and return the first layer's call, but with every layer's states."""
    input, is_unbatched = arguments.input, arguments.is_unbatched
    if isinstance(input, Tensor) and is_unbatched:
        input = input.unsqueeze(0 if stack.batch_first else 1)
    x, layout = layout_of(input, arguments.lengths, stack.batch_first)
    input_size = stack.layouts[0].widths.sizes["input"]
    if x.shape[-1] != input_size:
        raise RuntimeError(f"Expected {input_size} input features, got shape {x.shape}.")
    states, reset = _initial_states(stack, arguments, layout.batch), arguments.reset
    if reset is not None:
        expected = (layout.steps,) if is_unbatched else tuple(x.shape[:-1])
        if reset.shape != expected:
            raise RuntimeError(f"Expected reset of shape {expected}, got {tuple(reset.shape)}.")
        reset = _reset_masks(reset, x, layout, stack.directions)
    return LayerCall(x, layout, stack.directions, stack.weights[0], states, reset, stack.outputs)


def _initial_states(stack: Stack, arguments: CallArguments, batch: int) -> list[Tensor | None]:
    widths = stack.layouts[0].state_widths
    if arguments.state is None:
        return [None] * len(widths)
    states, is_unbatched = arguments.states, arguments.is_unbatched
    rows = len(stack.layouts) * stack.directions
    expected = [(rows, w) if is_unbatched else (rows, batch, w) for w in widths.values()]
    if [state.shape for state in states] != expected:
        raise RuntimeError(
            f"Expected the state ({', '.join(widths)}) with shapes {expected}, got "
            f"{[tuple(state.shape) for state in states]}."
        )
    return [state[:, None] if is_unbatched else state for state in states]


def _reset_masks(reset: Tensor, x: Tensor, layout: BatchLayout, directions: int) -> Tensor:
    """Return a mask for each direction. Going backward, a sequence begins one step earlier."""
    forward = (reset != 0).to(x.device, torch.float32).reshape(*x.shape[:-1], 1)
    if directions == 1:
        return forward[None]
    by_time, lengths = layout.time_first(forward)
    if lengths is not None:
        is_token = torch.arange(layout.steps)[:, None] < lengths.cpu()
        by_time = by_time * is_token[..., None].to(forward)
    earlier = torch.cat([by_time[1:], torch.zeros_like(by_time[:1])])
    return torch.stack([forward, layout.like_input(earlier)])


def _by_direction(value: Tensor, layout: BatchLayout, directions: int) -> Tensor:
    """Turn a value that lies like the input into (directions, batch, time, width)."""
    return torch.unflatten(layout.time_first(value)[0], -1, (directions, -1)).permute(2, 1, 0, 3)


def is_autocast(x: Tensor) -> bool:
    return torch.is_autocast_enabled("cpu") and x.is_cpu


def check_recurrent_dropout(probability: float) -> None:
    if not 0 <= probability < 1:
        raise ValueError(f"recurrent_dropout must be from 0 to under 1, got {probability}.")
