"""Where netloupe's cells find their weights among the parameters of torch's own layers."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from torch import nn

from netloupe.nn import cells
from netloupe.nn.graph.definition import Cell
from netloupe.nn.graph.equations import relu
from netloupe.nn.recurrent import Recurrent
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


class TorchLayout(NamedTuple):
    """The settings of one of torch's layers that decide the shapes of its parameters."""

    mode: str
    input_size: int
    hidden_size: int
    num_layers: int
    bias: bool
    bidirectional: bool
    proj_size: int

    @staticmethod
    def of(module: nn.RNNBase | nn.RNNCellBase) -> TorchLayout:
        """One of torch's `Cell` forms counts as one layer in one direction."""
        if isinstance(module, nn.RNNBase):
            return TorchLayout(*(getattr(module, name) for name in TorchLayout._fields))
        if isinstance(module, nn.RNNCell):
            mode = f"RNN_{module.nonlinearity.upper()}"
        else:
            mode = "LSTM" if isinstance(module, nn.LSTMCell) else "GRU"
        sizes = module.input_size, module.hidden_size
        return TorchLayout(mode, *sizes, 1, bool(module.bias), False, 0)

    @property
    def cell(self) -> Cell:
        return _PROJECTED if self.proj_size else _CELLS[self.mode]

    def wire(self, input_size: int) -> Wiring:
        """Return the wiring of a layer that reads so many features."""
        outputs = self.proj_size or self.hidden_size
        return _wire_like_torch(self.cell, input_size, self.hidden_size, outputs, self.bias)


class TorchWirings:
    """The wiring of each layer. A wiring cannot be pickled, so it is made again on loading."""

    def __init__(self, layout: TorchLayout) -> None:
        self.layout, self.directions = layout, 2 if layout.bidirectional else 1
        between = (layout.proj_size or layout.hidden_size) * self.directions
        widths = [layout.input_size] + [between] * (layout.num_layers - 1)
        self.layers = [layout.wire(width) for width in widths]

    def __reduce__(self) -> tuple[Any, ...]:
        return TorchWirings, (self.layout,)


class LikeTorch(Recurrent):
    """A `Recurrent` whose parameters have torch's names and shapes, and as yet no values."""

    def __init__(self, layout: TorchLayout, batch_first: bool) -> None:
        self.layout = layout
        super().__init__(
            layout.cell,
            layout.input_size,
            layout.hidden_size,
            layout.num_layers,
            batch_first=batch_first,
            bidirectional=layout.bidirectional,
            device="meta",
        )

    def _wire(self, input_size: int) -> Wiring:
        return self.layout.wire(input_size)
