"""Where netloupe's cells find their weights among the parameters of torch's own layers."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from torch import nn

from netloupe.nn import cells
from netloupe.nn.gate_order import GATE_ORDERS
from netloupe.nn.graph.definition import Cell
from netloupe.nn.graph.equations import relu
from netloupe.nn.parameters import ParamLayout, ParamOffset, shared_layout
from netloupe.nn.recurrent import Recurrent

_CELLS = {
    "RNN_TANH": cells.elman,
    "RNN_RELU": cells.elman_with(relu),
    "LSTM": cells.lstm,
    "GRU": cells.gru,
}
_PROJECTED = cells.lstm_with(projection=True)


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

    @cache  # noqa: B019 - layouts live as long as the kernels that are compiled for them
    def lay_out(self, inputs: int) -> ParamLayout:
        """Return the layout of a layer that reads so many features.

        A linear of both x and h has a block in each of torch's matrices, and two biases to add.
        """
        order, hidden = GATE_ORDERS[self.mode.partition("_")[0]]["torch"], self.hidden_size
        rows, outputs = hidden * len(order), self.proj_size or hidden
        shapes: dict[str, Any] = {"weight_ih": (rows, inputs), "weight_hh": (rows, outputs)}
        if self.bias:
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
        matrices: dict[tuple[str, int], ParamOffset] = {}
        vectors = {}
        for linear in (v for v in self.cell.graph if v.op == "linear" and v.name[0] in order):
            row = hidden * order.index(linear.name[0])
            sides = [int(arg.op == "state") for arg in linear.args]
            matrices |= {(linear.name, i): ParamOffset(side, row) for i, side in enumerate(sides)}
            vectors[linear.name] = tuple(ParamOffset(2 + side, row) for side in sides if self.bias)
        if self.proj_size:
            matrices["projection", 0] = ParamOffset(len(shapes))
            shapes["weight_hr"] = (outputs, hidden)
        sizes = {"input": inputs, "hidden": hidden, "output": outputs}
        return shared_layout(self.cell, sizes, shapes, matrices, vectors)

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
