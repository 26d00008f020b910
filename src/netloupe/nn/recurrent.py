"""`Recurrent`: a cell run over sequences, stacked and in one or both directions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from netloupe.nn.backends import dispatch
from netloupe.nn.graph.definition import Cell
from netloupe.nn.parameters import ParamLayout, lay_out_parameters
from netloupe.nn.sequences import Lengths, State
from netloupe.nn.stack import CallArguments, Stack, Unrolled, check_recurrent_dropout

__all__ = ["Recurrent", "State", "enable_backend"]


class Recurrent(nn.Module):
    """A recurrent layer made of any cell, called like `torch.nn.GRU`.

    `sizes` gives numbers to the cell's named widths, as in `{"output": 10}`. `dropout` acts
    between layers. `recurrent_dropout` draws one mask for each sequence, and applies it at every
    step where the first state enters a `linear`.
    """

    _optional_backends: tuple[str, ...] = ()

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
        self.num_layers, self.batch_first = num_layers, batch_first
        self.bidirectional = bidirectional
        self.dropout, self.recurrent_dropout = float(dropout), float(recurrent_dropout)
        layouts, inputs = [], input_size
        for _ in range(num_layers):
            widths = {**self.sizes, "input": inputs, "hidden": hidden_size}
            layouts.append(lay_out_parameters(cell, tuple(widths.items())))
            inputs = layouts[-1].value_widths[cell.output] * self.directions
        if layouts[0].state_widths != layouts[-1].state_widths:
            raise ValueError("Layers cannot be stacked when a state is as wide as the input.")
        check_recurrent_dropout(self.recurrent_dropout)
        if self.recurrent_dropout:
            layouts[0].with_dropout  # noqa: B018 - refuses a cell that it cannot apply to
        self._use_layouts(layouts)
        for params, names in zip(layouts, self._names, strict=True):
            for name, shape in zip(names, [*params.shapes.values()] * self.directions, strict=True):
                empty = torch.empty(shape, device=device, dtype=dtype)
                self.register_parameter(name, nn.Parameter(empty))
        self.reset_parameters()

    @property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1

    @property
    def passes(self) -> int:
        """The number of passes along the sequence: one for each direction of each layer."""
        return self.num_layers * self.directions

    @property
    def weight_names(self) -> list[str]:
        return [name for names in self._names for name in names]

    def pass_weights(self, index: int) -> tuple[ParamLayout, list[Tensor]]:
        """Return one pass's weights, and their layout."""
        depth, direction = divmod(index, self.directions)
        params = self._layouts[depth]
        start = direction * len(params.shapes)
        return params, self._weights(depth)[start : start + len(params.shapes)]

    @property
    def output_size(self) -> int:
        """The width of the output, with both directions side by side."""
        return self._layouts[-1].value_widths[self.cell.output] * self.directions

    def _use_layouts(self, layouts: Sequence[ParamLayout]) -> None:
        self._layouts, suffixes = layouts, ["", "_reverse"][: self.directions]
        self._names = [
            [f"{name}_l{depth}{suffix}" for suffix in suffixes for name in params.shapes]
            for depth, params in enumerate(layouts)
        ]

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
        shown = [f"{name}={getattr(self, name)}" for name in options if getattr(self, name)]
        sizes = f"{self.input_size}, {self.hidden_size}, num_layers={self.num_layers}"
        return ", ".join([self.cell.name, sizes, *shown])

    def path(self, input: Tensor | PackedSequence) -> dispatch.BackendChoice:
        """Return the back end that this input would get here and now, and the reason."""
        return dispatch.path(self.as_stack(), CallArguments(input))

    def explain(self, input: Tensor | PackedSequence, *args: Any, **kwargs: Any) -> str:
        """Return the compiler's stages for a call with these arguments, as text. Nothing is run."""
        return dispatch.explain(self.as_stack(), CallArguments.of(input, *args, **kwargs))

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
        return dispatch.run(self.as_stack(), CallArguments.of(input, state, lengths, reset, hx))[:2]

    def unroll(self, input: Tensor | PackedSequence, *args: Any, **kwargs: Any) -> Unrolled:
        """Run the layer as `forward` does, and also return every named value at every step."""
        stack = self.as_stack(with_gates=True)
        return dispatch.run(stack, CallArguments.of(input, *args, **kwargs))

    def as_stack(self, with_gates: bool = False) -> Stack:
        """Return the weights and settings as they are now, in the form that back ends take."""
        dropouts = (self.dropout, self.recurrent_dropout) if self.training else (0.0, 0.0)
        weights = [self._weights(depth) for depth in range(self.num_layers)]
        settings = self.directions, self.batch_first, *dropouts, with_gates
        return Stack(self._layouts, weights, *settings, self._optional_backends)

    def _weights(self, depth: int) -> list[Tensor]:
        stored: Any = self._parameters  # getattr is slower, but pruning and weight norm need it
        return [stored[n] if n in stored else getattr(self, n) for n in self._names[depth]]


def enable_backend(model: nn.Module, name: Literal["bfloat16", "onnx"]) -> None:
    """Let the table of back ends pick an optional one for each `Recurrent` in a model."""
    for layer in model.modules():
        if isinstance(layer, Recurrent):
            layer._optional_backends += (name,)
