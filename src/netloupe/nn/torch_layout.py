"""How torch and ONNX store the weights of the standard cells: gate after gate, in two matrices."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from netloupe.nn import cells
from netloupe.nn.graph.equations import relu
from netloupe.nn.parameters import ParamLayout, ParamOffset, shared_layout

GATE_ORDERS = {
    "RNN": {"torch": "h", "onnx": "h"},
    "LSTM": {"torch": "ifgo", "onnx": "iofg"},
    "GRU": {"torch": "rzn", "onnx": "zrn"},
}
"""A gate is the first letter of the names of its linears, so "n" is both "nx" and "nh"."""

_CELLS = {
    "RNN_TANH": cells.elman,
    "RNN_RELU": cells.elman_with(relu),
    "LSTM": cells.lstm,
    "GRU": cells.gru,
}
_PROJECTED = cells.lstm_with(projection=True)


def torch_layouts(module: nn.RNNBase | nn.RNNCellBase) -> list[ParamLayout]:
    """Return the layout of each layer in one of torch's modules. A `Cell` form is one layer."""
    if isinstance(module, nn.RNNBase):
        lay_out = partial(_lay_out, module.mode, module.hidden_size, module.bias, module.proj_size)
        between = (module.proj_size or module.hidden_size) * (2 if module.bidirectional else 1)
        return [lay_out(between if i else module.input_size) for i in range(module.num_layers)]
    mode = "LSTM" if isinstance(module, nn.LSTMCell) else "GRU"
    if isinstance(module, nn.RNNCell):
        mode = f"RNN_{module.nonlinearity.upper()}"
    return [_lay_out(mode, module.hidden_size, bool(module.bias), 0, module.input_size)]


@cache
def _lay_out(mode: str, hidden: int, bias: bool, projection: int, inputs: int) -> ParamLayout:
    """Lay out one layer. A linear of both x and h has a block in each matrix, and two biases."""
    cell = _PROJECTED if projection else _CELLS[mode]
    order = GATE_ORDERS[mode.partition("_")[0]]["torch"]
    rows, outputs = hidden * len(order), projection or hidden
    shapes: dict[str, Any] = {"weight_ih": (rows, inputs), "weight_hh": (rows, outputs)}
    if bias:
        shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
    matrices: dict[tuple[str, int], ParamOffset] = {}
    vectors = {}
    for linear in (v for v in cell.linears if v.name[0] in order):
        row = hidden * order.index(linear.name[0])
        sides = [int(arg.op == "state") for arg in linear.args]
        matrices |= {(linear.name, i): ParamOffset(side, row) for i, side in enumerate(sides)}
        vectors[linear.name] = tuple(ParamOffset(2 + side, row) for side in sides if bias)
    if projection:
        matrices["projection", 0] = ParamOffset(len(shapes))
        shapes["weight_hr"] = (outputs, hidden)
    sizes = {"input": inputs, "hidden": hidden, "output": outputs}
    return shared_layout(cell, sizes, shapes, matrices, vectors)


def stack_gates(
    params: ParamLayout, parameters: Sequence[Tensor], order: str, negated: str = ""
) -> list[Tensor]:
    """Return one direction's matrices for x and for h, then their biases, gate after gate."""
    parts: list[list[Tensor]] = [[], [], [], []]
    for linear in sorted(params.cell.linears, key=lambda linear: order.index(linear.name[0])):
        for position, arg in enumerate(linear.args):
            side = 0 if arg.op == "input" else 1
            matrix = params.matrix(parameters, linear, position)
            bias = params.vector(parameters, linear)
            if side == 1 and len(linear.args) == 2:  # a linear of both has one bias, given to x
                bias = torch.zeros_like(bias)
            parts[side].append(-matrix if linear.name == negated else matrix)
            parts[2 + side].append(-bias if linear.name == negated else bias)
    return list(map(torch.cat, parts))
