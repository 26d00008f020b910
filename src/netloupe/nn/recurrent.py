"""`Recurrent`: a cell run over sequences, stacked and in one or both directions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from netloupe.nn import native, paths
from netloupe.nn.compiler import memory
from netloupe.nn.definition import Cell
from netloupe.nn.sequences import Call, Layout, Result, describe
from netloupe.nn.wiring import Wiring, wire

State = Tensor | tuple[Tensor, ...]
Lengths = Tensor | Sequence[int]


class Unrolled(NamedTuple):
    """A layer's results, and each named value as (layers * directions, batch, time, width)."""

    output: Any
    state: State
    gates: dict[str, Tensor]


class Recurrent(nn.Module):
    """A recurrent layer made of any cell, called like `torch.nn.GRU`.

    `sizes` gives numbers to the cell's named widths, as in `{"output": 10}`. `dropout` acts
    between layers. `recurrent_dropout` draws one mask for each sequence, and applies it at every
    step where the first state enters a `linear`.
    """

    executor: Callable[[Wiring, Call], Result] | None = None  # in place of the fastest

    def __init__(
        self,
        cell: Cell,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        recurrent_dropout: float = 0.0,
        sizes: Mapping[str, int] | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if not isinstance(cell, Cell):
            raise TypeError(f"cell must be a function decorated with @cell, got {cell!r}.")
        self.sizes = dict(sizes or {})
        counts = {"input_size": input_size, "hidden_size": hidden_size, "num_layers": num_layers}
        for name, count in (counts | self.sizes).items():
            if not isinstance(count, int) or count < 1:
                raise ValueError(f"{name} must be a positive whole number, got {count!r}.")
        named = {v.size for v in cell.graph if isinstance(v.size, str)} - {"input", "hidden"}
        if set(self.sizes) - named:
            raise ValueError(f"sizes can set {sorted(named)} for {cell.name}, got {self.sizes}.")
        if not 0 <= dropout <= 1:
            raise ValueError(f"dropout must be from 0 to 1, got {dropout}.")
        self.cell, self.input_size, self.hidden_size = cell, input_size, hidden_size
        self.num_layers, self.batch_first, self.bidirectional = (
            num_layers,
            batch_first,
            bidirectional,
        )
        self.dropout, self.recurrent_dropout = float(dropout), float(recurrent_dropout)
        self._connect()
        for wiring, names in zip(self._wirings, self._names, strict=True):
            for name, shape in zip(names, [*wiring.shapes.values()] * self.directions, strict=True):
                empty = torch.empty(shape, device=device, dtype=dtype)
                self.register_parameter(name, nn.Parameter(empty))
        self.reset_parameters()

    @property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1

    @property
    def passes(self) -> int:
        """Each direction of each layer is one pass along the sequence."""
        return self.num_layers * self.directions

    @property
    def weight_names(self) -> list[str]:
        return [name for names in self._names for name in names]

    def wired(self, index: int) -> tuple[Wiring, list[Tensor]]:
        """One pass's wiring and weights."""
        depth, way = divmod(index, self.directions)
        count = len(self._wirings[depth].shapes)
        return self._wirings[depth], self._weights(depth)[way * count : (way + 1) * count]

    @property
    def output_size(self) -> int:
        """The width of the output, with both directions side by side."""
        return self._wirings[-1].value_widths[self.cell.output] * self.directions

    def _wire(self, input_size: int) -> Wiring:
        sizes = {**self.sizes, "input": input_size, "hidden": self.hidden_size}
        return wire(self.cell, tuple(sizes.items()))

    def _connect(self) -> None:
        self._wirings: list[Wiring] = []
        for depth in range(self.num_layers):
            self._wirings.append(self._wire(self.output_size if depth else self.input_size))
        ways = ["", "_reverse"][: self.directions]
        self._names = [
            [f"{name}_l{depth}{way}" for way in ways for name in wiring.shapes]
            for depth, wiring in enumerate(self._wirings)
        ]
        if self._wirings[0].state_widths != self._wirings[-1].state_widths:
            raise ValueError("Layers cannot be stacked when a state is as wide as the input.")
        if not 0 <= self.recurrent_dropout < 1:
            raise ValueError(
                f"recurrent_dropout must be from 0 to under 1, got {self.recurrent_dropout}."
            )
        if self.recurrent_dropout:
            self._wirings[0].with_dropout  # noqa: B018 - refuses a cell that it cannot apply to

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_wirings"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._connect()

    def reset_parameters(self) -> None:
        """Draw uniformly within 1/sqrt(hidden) as torch does, unless a weight has a start."""
        bound = 1 / math.sqrt(self.hidden_size)
        starts = {f"weight_{v.name}": v.number for v in self.cell.graph if v.op == "weight"}
        for name in self.weight_names:
            start = starts.get(name.rpartition("_l")[0])
            if start is None:
                nn.init.uniform_(getattr(self, name), -bound, bound)
            else:
                nn.init.constant_(getattr(self, name), start)

    def extra_repr(self) -> str:
        options = "batch_first", "dropout", "bidirectional", "recurrent_dropout", "sizes"
        given = [f"{name}={getattr(self, name)}" for name in options if getattr(self, name)]
        sizes = f"{self.input_size}, {self.hidden_size}, num_layers={self.num_layers}"
        return ", ".join([self.cell.name, sizes, *given])

    def path(self, input: Tensor | PackedSequence) -> paths.Path:
        """Which executor this input would get here and now, and why."""
        x = input.data if isinstance(input, PackedSequence) else input
        weights = self._weights(0)
        path = paths.choose(
            weights[0] if torch.is_autocast_enabled("cpu") and x.is_cpu else x, weights
        )
        if (
            path.torch_could
            and self._torch_has(x)
            and not (self.training and self.recurrent_dropout)
        ):
            return paths.Path("torch", f"{path.reason}; torch's own layer is used, cuDNN on CUDA")
        return path

    def _torch_has(self, x: Tensor) -> bool:
        return x.is_cuda and self.cell in native.OPERATORS

    def forward(
        self,
        input: Tensor | PackedSequence,
        state: State | None = None,
        lengths: Lengths | None = None,
        *,
        reset: Tensor | None = None,
        hx: State | None = None,
    ) -> tuple[Any, State]:
        """Run the layer, and return its output and its last state.

        input    (time, batch, features), or batch first if so built; (time, features); or packed
        state    (layers * directions, batch, width), or a tuple of such for several states
        lengths  (batch,). The output is zero on padding, and the state is the last real step's
        reset    booleans shaped like the input without its features: true where a new sequence
                 begins, so that nothing is carried across that point in either direction
        hx       torch's name for `state`
        """
        output, state, _ = self._run(input, state if hx is None else hx, lengths, reset, ())
        return output, state

    def unroll(
        self,
        input: Tensor | PackedSequence,
        state: State | None = None,
        lengths: Lengths | None = None,
        *,
        reset: Tensor | None = None,
        hx: State | None = None,
    ) -> Unrolled:
        """Like a call, but with every named gate and state at every step. All have gradients."""
        state = state if hx is None else hx
        return Unrolled(*self._run(input, state, lengths, reset, tuple(self.cell.values)))

    def _weights(self, depth: int) -> list[Tensor]:
        stored: Any = self._parameters  # getattr is slower, but pruning and weight norm need it
        return [
            stored[name] if name in stored else getattr(self, name) for name in self._names[depth]
        ]

    def _run(
        self,
        input: Tensor | PackedSequence,
        state: State | None,
        lengths: Lengths | None,
        reset: Tensor | None,
        gates: tuple[str, ...],
    ) -> tuple[Any, State, dict[str, Tensor]]:
        unbatched = isinstance(input, Tensor) and input.dim() == 2
        if isinstance(input, Tensor) and unbatched:
            input = input[None] if self.batch_first else input[:, None]
        x, layout = describe(input, lengths, self.batch_first)
        if x.shape[-1] != self.input_size:
            raise RuntimeError(f"Expected {self.input_size} input features, got shape {x.shape}.")
        states = self._initial(state, layout.batch, unbatched)
        resets = None if reset is None else self._resets(reset, x, layout, unbatched)
        output, ways = self.cell.output, self.directions
        watch = tuple(dict.fromkeys((output, *gates)))
        finals, seen = [], []
        for depth, wiring in enumerate(self._wirings):
            if depth:
                x = functional.dropout(x, self.dropout, self.training)
            own = [s if s is None else s[depth * ways : (depth + 1) * ways] for s in states]
            call = Call(x, layout, ways, self._weights(depth), own, resets, watch)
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
        if self.training and self.recurrent_dropout:
            width = next(iter(wiring.state_widths.values()))
            ones = call.parameters[0].new_ones(call.directions, call.layout.batch, width)
            mask = functional.dropout(ones, self.recurrent_dropout)
            call = call._replace(states=[*call.states, mask])
        if torch.is_autocast_enabled("cpu") and call.x.is_cpu:  # the layer keeps its own precision
            dtype = call.parameters[0].dtype
            states = [state if state is None else state.to(dtype) for state in call.states]
            call = call._replace(x=call.x.to(dtype), states=states)
        return (self.executor or paths.execute)(wiring, call)

    def _initial(self, state: State | None, batch: int, unbatched: bool) -> list[Tensor | None]:
        widths = self._wirings[0].state_widths
        if state is None:
            return [None] * len(widths)
        given = (state,) if isinstance(state, Tensor) else state
        rows = self.passes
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
        if not self.bidirectional:
            return forward[None]
        by_time, lengths = layout.time_first(forward)
        if lengths is not None:
            by_time = by_time * (torch.arange(layout.steps)[:, None] < lengths.cpu())[..., None].to(
                forward
            )
        earlier = torch.cat([by_time[1:], torch.zeros_like(by_time[:1])])
        return torch.stack([forward, layout.like_input(earlier)])


def _by_direction(value: Tensor, layout: Layout, directions: int) -> Tensor:
    """From the input's layout to (directions, batch, time, width)."""
    return torch.unflatten(layout.time_first(value)[0], -1, (directions, -1)).permute(2, 1, 0, 3)


def _join(layers: list[Tensor]) -> Tensor:
    """Where nothing needs to follow the operation, into memory that is quick to fault in."""
    if torch.is_grad_enabled() or paths.choose(layers[0], layers) is not paths.FUSED:
        return torch.cat(layers)
    return torch.cat(layers, out=memory.empty(sum(map(len, layers)), *layers[0].shape[1:]))
