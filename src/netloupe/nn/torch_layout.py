"""Where netloupe's cells find their weights among the parameters of torch's own layers."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from torch import nn

from netloupe.nn import cells
from netloupe.nn.gate_order import GATE_ORDERS
from netloupe.nn.graph.definition import Cell
from netloupe.nn.graph.equations import relu
from netloupe.nn.parameters import ParamLayout, ParamOffset, Widths
from netloupe.nn.recurrent import Recurrent

_CELLS = {
    "RNN_TANH": cells.elman,
    "RNN_RELU": cells.elman_with(relu),
    "LSTM": cells.lstm,
    "GRU": cells.gru,
}
_PROJECTED = cells.lstm_with(projection=True)


@cache
def _lay_out(
    cell: Cell, mode: str, inputs: int, hidden: int, outputs: int, bias: bool
) -> ParamLayout:
    """Give a linear of both x and h a block in each of torch's matrices, and two biases to add."""
    order = GATE_ORDERS[mode.partition("_")[0]]["torch"]
    linears = [value for value in cell.graph if value.op == "linear" and value.name[0] in order]
    rows = hidden * len(order)
    shapes: dict[str, tuple[int, ...]] = {"weight_ih": (rows, inputs), "weight_hh": (rows, outputs)}
    if bias:
        shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
    matrices: dict[tuple[str, int], ParamOffset] = {}
    vectors = {}
    for linear in linears:
        row = hidden * order.index(linear.name[0])
        sides = [int(arg.op == "state") for arg in linear.args]
        matrices |= {(linear.name, i): ParamOffset(side, row) for i, side in enumerate(sides)}
        vectors[linear.name] = tuple(ParamOffset(2 + side, row) for side in sides if bias)
    if cell is _PROJECTED:
        matrices["projection", 0] = ParamOffset(len(shapes))
        shapes["weight_hr"] = (outputs, hidden)
    widths = Widths({"input": inputs, "hidden": hidden, "output": outputs})
    return ParamLayout(cell, widths, shapes, matrices, vectors)


class TorchConfig(NamedTuple):
    """The settings of one of torch's layers that decide the shapes of its parameters."""

    mode: str
    input_size: int
    hidden_size: int
    num_layers: int
    bias: bool
    bidirectional: bool
    proj_size: int

    @staticmethod
    def of(module: nn.RNNBase | nn.RNNCellBase) -> TorchConfig:
        """Read a module's settings. A `Cell` form counts as one layer in one direction."""
        if isinstance(module, nn.RNNBase):
            return TorchConfig(*(getattr(module, name) for name in TorchConfig._fields))
        if isinstance(module, nn.RNNCell):
            mode = f"RNN_{module.nonlinearity.upper()}"
        else:
            mode = "LSTM" if isinstance(module, nn.LSTMCell) else "GRU"
        sizes = module.input_size, module.hidden_size
        return TorchConfig(mode, *sizes, 1, bool(module.bias), False, 0)

    @property
    def cell(self) -> Cell:
        return _PROJECTED if self.proj_size else _CELLS[self.mode]

    def lay_out(self, inputs: int) -> ParamLayout:
        """Return the parameters' layout in a layer that reads so many features."""
        outputs = self.proj_size or self.hidden_size
        return _lay_out(self.cell, self.mode, inputs, self.hidden_size, outputs, self.bias)

    def layouts(self) -> list[ParamLayout]:
        """Return the layout of each layer in the stack."""
        between = (self.proj_size or self.hidden_size) * (2 if self.bidirectional else 1)
        return [self.lay_out(between if i else self.input_size) for i in range(self.num_layers)]


class TorchShaped(Recurrent):
    """A `Recurrent` whose parameters have torch's names and shapes, and as yet no values."""

    def __init__(self, config: TorchConfig, batch_first: bool) -> None:
        self.config = config
        sizes = config.input_size, config.hidden_size, config.num_layers
        both = config.bidirectional
        super().__init__(
            config.cell, *sizes, batch_first=batch_first, bidirectional=both, device="meta"
        )

    def _lay_out(self, input_size: int) -> ParamLayout:
        return self.config.lay_out(input_size)
