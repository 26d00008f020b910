"""The order in which torch and ONNX stack the gates of the standard cells in one matrix."""

from collections.abc import Sequence

import torch
from torch import Tensor

from netloupe.nn.parameters import ParamLayout

GATE_ORDERS = {
    "RNN": {"torch": "h", "onnx": "h"},
    "LSTM": {"torch": "ifgo", "onnx": "iofg"},
    "GRU": {"torch": "rzn", "onnx": "zrn"},
}
"""A gate is the first letter of the names of its linears, so "n" is both "nx" and "nh"."""


def stack_gates(
    params: ParamLayout, parameters: Sequence[Tensor], order: str, negated: str = ""
) -> list[Tensor]:
    """Return one direction's matrices for x and for h, then their biases, gate after gate."""
    linears = [value for value in params.cell.graph if value.op == "linear"]
    parts: list[list[Tensor]] = [[], [], [], []]
    for linear in sorted(linears, key=lambda linear: order.index(linear.name[0])):
        for position, arg in enumerate(linear.args):
            side = 0 if arg.op == "input" else 1
            matrix = params.matrix(parameters, linear, position)
            bias = params.vector(parameters, linear)
            if side == 1 and len(linear.args) == 2:  # a linear of both has one bias, given to x
                bias = torch.zeros_like(bias)
            parts[side].append(-matrix if linear.name == negated else matrix)
            parts[2 + side].append(-bias if linear.name == negated else bias)
    return list(map(torch.cat, parts))
