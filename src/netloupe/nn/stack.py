"""One call of stacked recurrent layers, apart from the module that holds their weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from netloupe.nn.backends import dispatch as paths
from netloupe.nn.compiler import memory
from netloupe.nn.sequences import Call, Layout, Result, describe
from netloupe.nn.wiring import Wiring

State = Tensor | tuple[Tensor, ...]
Lengths = Tensor | Sequence[int]
Executor = Callable[[Wiring, Call], Result]


class Unrolled(NamedTuple):
    """A layer's results, and each named value as (layers * directions, batch, time, width)."""

    output: Any
    state: State
    gates: dict[str, Tensor]


class Stack(NamedTuple):
    """A module's layers as they are at this call. Both dropouts are zero outside training."""

    wirings: Sequence[Wiring]  # one for each layer
    weights: Sequence[Sequence[Tensor]]  # each layer's, with the forward direction's first
    directions: int
    batch_first: bool
    dropout: float
    recurrent_dropout: float
    executor: Executor | None = None  # in place of the fastest

    def path(self, input: Tensor | PackedSequence) -> paths.Path:
        """Return the executor that the first layer would get, and the reason."""
        x, weights = features(input), self.weights[0]
        return paths.choose(weights[0] if _is_autocast(x) else x, weights)

    def run(
        self,
        input: Tensor | PackedSequence,
        state: State | None,
        lengths: Lengths | None,
        reset: Tensor | None,
        with_gates: bool = False,
    ) -> tuple[Any, State, dict[str, Tensor]]:
        """Return the output, the last state and the gates. `Recurrent.forward` gives the shapes."""
        unbatched = isinstance(input, Tensor) and input.dim() == 2
        if isinstance(input, Tensor) and unbatched:
            input = input[None] if self.batch_first else input[:, None]
        x, layout = describe(input, lengths, self.batch_first)
        cell, input_size = self.wirings[0].cell, self.wirings[0].widths.sizes["input"]
        if x.shape[-1] != input_size:
            raise RuntimeError(f"Expected {input_size} input features, got shape {x.shape}.")
        states = self._initial(state, layout.batch, unbatched)
        resets = None if reset is None else self._resets(reset, x, layout, unbatched)
        gates, ways = tuple(cell.values) if with_gates else (), self.directions
        watch = tuple(dict.fromkeys((cell.output, *gates)))
        finals, seen = [], []
        for depth, wiring in enumerate(self.wirings):
            if depth:
                x = functional.dropout(x, self.dropout)
            own = [s if s is None else s[depth * ways : (depth + 1) * ways] for s in states]
            call = Call(x, layout, ways, self.weights[depth], own, resets, watch)
            watched, last = self._execute(wiring, call)
            x = watched[0]
            finals.append(last[: len(states)])
            seen.append(watched)
        final = finals[0] if len(finals) == 1 else [torch.cat(s) for s in zip(*finals, strict=True)]
        values = {
            name: _join([_by_direction(layer[watch.index(name)], layout, ways) for layer in seen])
            for name in gates
        }
        if unbatched:
            x, final = x.squeeze(0 if self.batch_first else 1), [s.squeeze(1) for s in final]
        result = x if layout.packed is None else layout.packed._replace(data=x)
        return result, final[0] if len(final) == 1 else tuple(final), values

    def _execute(self, wiring: Wiring, call: Call) -> Result:
        if self.recurrent_dropout:
            width = next(iter(wiring.state_widths.values()))
            ones = call.parameters[0].new_ones(call.directions, call.layout.batch, width)
            mask = functional.dropout(ones, self.recurrent_dropout)
            call = call._replace(states=[*call.states, mask])
        if _is_autocast(call.x):  # the layer keeps its own precision
            dtype = call.parameters[0].dtype
            states = [state if state is None else state.to(dtype) for state in call.states]
            call = call._replace(x=call.x.to(dtype), states=states)
        return (self.executor or paths.execute)(wiring, call)

    def _initial(self, state: State | None, batch: int, unbatched: bool) -> list[Tensor | None]:
        widths = self.wirings[0].state_widths
        if state is None:
            return [None] * len(widths)
        given = (state,) if isinstance(state, Tensor) else state
        rows = len(self.wirings) * self.directions
        expected = [(rows, w) if unbatched else (rows, batch, w) for w in widths.values()]
        if [s.shape for s in given] != expected:
            raise RuntimeError(
                f"Expected the state ({', '.join(widths)}) with shapes {expected}, got "
                f"{[tuple(s.shape) for s in given]}."
            )
        return [s[:, None] if unbatched else s for s in given]

    def _resets(self, reset: Tensor, x: Tensor, layout: Layout, unbatched: bool) -> Tensor:
        """One mask for each direction: going backward, a sequence begins one step earlier."""
        expected = (layout.steps,) if unbatched else tuple(x.shape[:-1])
        if reset.shape != expected:
            raise RuntimeError(f"Expected reset of shape {expected}, got {tuple(reset.shape)}.")
        forward = (reset != 0).to(x.device, torch.float32).reshape(*x.shape[:-1], 1)
        if self.directions == 1:
            return forward[None]
        by_time, lengths = layout.time_first(forward)
        if lengths is not None:
            by_time = by_time * (torch.arange(layout.steps)[:, None] < lengths.cpu())[..., None].to(
                forward
            )
        earlier = torch.cat([by_time[1:], torch.zeros_like(by_time[:1])])
        return torch.stack([forward, layout.like_input(earlier)])


def features(input: Tensor | PackedSequence) -> Tensor:
    return input.data if isinstance(input, PackedSequence) else input


def check_recurrent_dropout(probability: float) -> None:
    if not 0 <= probability < 1:
        raise ValueError(f"recurrent_dropout must be from 0 to under 1, got {probability}.")


def _is_autocast(x: Tensor) -> bool:
    return torch.is_autocast_enabled("cpu") and x.is_cpu


def _by_direction(value: Tensor, layout: Layout, directions: int) -> Tensor:
    """From the input's layout to (directions, batch, time, width)."""
    return torch.unflatten(layout.time_first(value)[0], -1, (directions, -1)).permute(2, 1, 0, 3)


def _join(layers: list[Tensor]) -> Tensor:
    """Where nothing needs to follow the operation, into memory that is quick to fault in."""
    if torch.is_grad_enabled() or paths.choose(layers[0], layers) is not paths.FUSED:
        return torch.cat(layers)
    return torch.cat(layers, out=memory.empty(sum(map(len, layers)), *layers[0].shape[1:]))
