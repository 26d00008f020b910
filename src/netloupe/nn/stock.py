"""Drop-in `RNN`, `LSTM` and `GRU`: torch's arguments and parameters, run by netloupe's cells."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from netloupe.nn import cells
from netloupe.nn.definition import Cell
from netloupe.nn.equations import relu
from netloupe.nn.recurrent import Lengths, Recurrent, State
from netloupe.nn.sequences import check_lengths, describe
from netloupe.nn.wiring import Piece, Widths, Wiring

# Which block of rows each linear has in torch's weight_ih, weight_hh and their biases.
_BLOCKS = {"h": 0, "i": 0, "f": 1, "g": 2, "o": 3, "r": 0, "z": 1, "nx": 2, "nh": 2}
_CELLS = {
    "RNN_TANH": cells.elman,
    "RNN_RELU": cells.elman_with(relu),
    "LSTM": cells.lstm,
    "GRU": cells.gru,
}
_PROJECTED = cells.lstm_with(projection=True)
Model = TypeVar("Model", bound=nn.Module)


@cache
def _wire_like_torch(cell: Cell, inputs: int, hidden: int, outputs: int, bias: bool) -> Wiring:
    """A linear of both x and h has a block in each matrix, and the sum of two biases."""
    linears = [value for value in cell.graph if value.name in _BLOCKS and value.op == "linear"]
    rows = hidden * (1 + max(_BLOCKS[linear.name] for linear in linears))
    shapes: dict[str, tuple[int, ...]] = {"weight_ih": (rows, inputs), "weight_hh": (rows, outputs)}
    if bias:
        shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
    matrices: dict[tuple[str, int], Piece] = {}
    vectors = {}
    for linear in linears:
        row = hidden * _BLOCKS[linear.name]
        sides = [int(arg.op == "state") for arg in linear.args]
        matrices |= {(linear.name, i): Piece(side, row) for i, side in enumerate(sides)}
        vectors[linear.name] = tuple(Piece(2 + side, row) for side in sides if bias)
    if cell is _PROJECTED:
        matrices["projection", 0] = Piece(len(shapes))
        shapes["weight_hr"] = (outputs, hidden)
    widths = Widths({"input": inputs, "hidden": hidden, "output": outputs})
    return Wiring(cell, widths, shapes, matrices, vectors)


class _Stock(Recurrent, nn.RNNBase):
    """`RNNBase` keeps the parameters, as it does for torch's layers, and `Recurrent` runs them.

    These are not subclasses of torch's three, which `torch.compile` refuses to trace.
    """

    twin: ClassVar[type[nn.RNNBase]]

    def __init__(self, *arguments: Any, recurrent_dropout: float = 0.0, **keywords: Any) -> None:
        self._adopt(self.twin(*arguments, **keywords), recurrent_dropout)
        if type(self).reset_parameters is not Recurrent.reset_parameters:  # a subclass's own start
            self.reset_parameters()

    def _adopt(self, layer: nn.RNNBase, recurrent_dropout: float = 0.0) -> None:
        """Take over the layer's settings and hooks, and its very `Parameter` objects."""
        for name, value in layer.__dict__.items():
            self.__dict__[name] = (
                copy.copy(value) if isinstance(value, dict | list | set) else value
            )
        self.sizes, self.recurrent_dropout = {}, recurrent_dropout
        self._connect()

    def _connect(self) -> None:
        self.cell = _PROJECTED if self.proj_size else _CELLS[self.mode]
        super()._connect()

    def _wire(self, input_size: int) -> Wiring:
        outputs = self.proj_size or self.hidden_size
        return _wire_like_torch(self.cell, input_size, self.hidden_size, outputs, self.bias)

    def extra_repr(self) -> str:
        dropout = f", recurrent_dropout={self.recurrent_dropout}" * bool(self.recurrent_dropout)
        return nn.RNNBase.extra_repr(self) + dropout

    def _torch_has(self, x: Tensor) -> bool:
        return True

    def _run(
        self,
        input: Tensor | PackedSequence,
        state: State | None,
        lengths: Lengths | None,
        reset: Tensor | None,
        gates: tuple[str, ...],
    ) -> tuple[Any, State, dict[str, Tensor]]:
        x = input.data if isinstance(input, PackedSequence) else input
        is_usual = x.is_cpu and x.dtype is torch.float32
        if is_usual or gates or reset is not None or self.path(input).name != "torch":
            return super()._run(input, state, lengths, reset, gates)
        twin = object.__new__(self.twin)
        twin.__dict__ = self.__dict__
        if lengths is None:
            output, last = twin.forward(input, state)
            return output, last, {}
        counts: Sequence[int] = torch.as_tensor(lengths).tolist()
        if (
            isinstance(input, PackedSequence) or x.dim() != 3 or 0 in counts
        ):  # torch cannot pack these
            return super()._run(input, state, lengths, reset, gates)
        steps = describe(input, lengths, self.batch_first)[1].steps
        check_lengths(counts, steps)
        packed = pack_padded_sequence(x, list(counts), self.batch_first, enforce_sorted=False)
        output, last = twin.forward(packed, state)
        return pad_packed_sequence(output, self.batch_first, total_length=steps)[0], last, {}


class RNN(_Stock):
    """`torch.nn.RNN`, with our `lengths`, `reset`, `recurrent_dropout` and `unroll`."""

    twin = nn.RNN


class LSTM(_Stock):
    """`torch.nn.LSTM`, with our `lengths`, `reset`, `recurrent_dropout` and `unroll`."""

    twin = nn.LSTM


class GRU(_Stock):
    """`torch.nn.GRU`, with our `lengths`, `reset`, `recurrent_dropout` and `unroll`."""

    twin = nn.GRU


def convert(model: Model) -> Model:
    """Swap each of torch's `RNN`, `LSTM` and `GRU` in a model for netloupe's, and return the model.

    The new layers hold the same `Parameter` objects, so an optimiser keeps working. A subclass may
    have changed what a layer does, and is left alone. Given a bare layer, it returns the new one.
    """
    ours = {kind.twin: kind for kind in (RNN, LSTM, GRU)}

    @cache  # a layer that is used in two places stays one layer
    def converted(module: Any) -> Any:
        if type(module) in ours:
            layer = object.__new__(ours[type(module)])
            layer._adopt(module)
            return layer
        for name, child in module._modules.items():
            if child is not None:
                module._modules[name] = converted(child)
        return module

    return converted(model)  # type: ignore[no-any-return]
