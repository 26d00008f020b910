"""`Recurrent`: a cell run over sequences, stacked and in one or both directions."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from netloupe.nn.backends import builtin as native
from netloupe.nn.backends import dispatch as paths
from netloupe.nn.graph.definition import Cell
from netloupe.nn.stack import (
    Executor,
    Lengths,
    Stack,
    State,
    Unrolled,
    check_recurrent_dropout,
    features,
)
from netloupe.nn.wiring import Wiring, wire

__all__ = ["Recurrent", "State"]


class Recurrent(nn.Module):
    """A recurrent layer made of any cell, called like `torch.nn.GRU`.

    `sizes` gives numbers to the cell's named widths, as in `{"output": 10}`. `dropout` acts
    between layers. `recurrent_dropout` draws one mask for each sequence, and applies it at every
    step where the first state enters a `linear`.
    """

    executor: Executor | None = None  # in place of the fastest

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
        check_recurrent_dropout(self.recurrent_dropout)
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
        stack = self._stack()
        path, has_operator = stack.path(input), self.cell in native.OPERATORS
        if path.torch_could and has_operator and features(input).is_cuda:
            return path if stack.recurrent_dropout else path.left_to_torch()
        return path

    def forward(
        self,
        input: Tensor | PackedSequence,
        state: State | None = None,
        lengths: Lengths | None = None,
        reset: Tensor | None = None,  # torch's older ONNX exporter passes every default by position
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
        output, state, _ = self._stack().run(input, state if hx is None else hx, lengths, reset)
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
        return Unrolled(*self._stack().run(input, state, lengths, reset, with_gates=True))

    def _weights(self, depth: int) -> list[Tensor]:
        stored: Any = self._parameters  # getattr is slower, but pruning and weight norm need it
        return [
            stored[name] if name in stored else getattr(self, name) for name in self._names[depth]
        ]

    def _stack(self) -> Stack:
        dropouts = (self.dropout, self.recurrent_dropout) if self.training else (0.0, 0.0)
        weights = [self._weights(depth) for depth in range(self.num_layers)]
        return Stack(
            self._wirings, weights, self.directions, self.batch_first, *dropouts, self.executor
        )
