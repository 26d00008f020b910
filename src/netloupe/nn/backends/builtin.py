"""Cells that torch has an operator for: cuDNN's on a GPU, and oneDNN's in bfloat16."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from netloupe.nn import cells
from netloupe.nn.graph.definition import Cell
from netloupe.nn.sequences import Call, Result
from netloupe.nn.wiring import Wiring

Gates = Sequence[tuple[str, str]]
"""In an operator's order, the linears that hold each gate's weights on x and on h."""

OPERATORS: dict[Cell, tuple[Any, Gates]] = {
    cells.elman: (torch.rnn_tanh, [("h", "h")]),
    cells.lstm: (torch.lstm, [(gate, gate) for gate in "ifgo"]),
    cells.gru: (torch.gru, [("r", "r"), ("z", "z"), ("nx", "nh")]),
}


def stacked(
    wiring: Wiring, parameters: Sequence[Tensor], gates: Gates, negated: str = ""
) -> list[Tensor]:
    """One direction's matrices for x and for h, and then their biases, with the gates in turn."""
    linears = {value.name: value for value in wiring.cell.graph if value.op == "linear"}
    parts: list[list[Tensor]] = [[], [], [], []]
    for names in gates:
        for side, name in enumerate(names):
            value = linears[name]
            position = [arg.op != "input" for arg in value.args].index(bool(side))
            matrix, bias = (
                wiring.matrix(parameters, value, position),
                wiring.vector(parameters, value),
            )
            if side and name == names[0]:  # one linear holds both, and has one bias
                bias = torch.zeros_like(bias)
            parts[side].append(-matrix if name == negated else matrix)
            parts[2 + side].append(-bias if name == negated else bias)
    return list(map(torch.cat, parts))


def suits(wiring: Wiring, call: Call) -> bool:
    """Those operators know nothing of resets, dropout masks or gates."""
    is_plain = call.reset is None and len(call.states) == len(wiring.cell.states)
    return wiring.cell in OPERATORS and is_plain and call.watch == ("h",) and call.x.numel() > 0


def run_native(wiring: Wiring, call: Call, dtype: torch.dtype) -> Result:
    """It computes in `dtype`, and answers in the type of the parameters."""
    (operator, gates), ways = OPERATORS[wiring.cell], call.directions
    weights = [tensor.to(dtype) for own in call.ways for tensor in stacked(wiring, own, gates)]
    x, lengths = call.layout.time_first(call.x.to(dtype))
    zeros = x.new_zeros(ways, x.shape[1], wiring.state_widths["h"])
    states = [zeros if state is None else state.to(dtype).contiguous() for state in call.states]

    def run(*inputs: Tensor, states: list[Tensor], **more: bool) -> Any:
        # The weights are copied for each call anyway, which is all that cuDNN's warning is about.
        with torch.autocast(x.device.type, enabled=False), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "RNN module weights")
            return operator(
                *inputs, states if len(states) > 1 else states[0], weights, has_biases=True,
                num_layers=1, dropout=0.0, train=call.needs_gradients(), bidirectional=ways == 2,
                **more,
            )  # fmt: skip

    if lengths is None:
        output, *last = run(x, states=states, batch_first=False)
    else:  # an empty sequence cannot be packed, so it gets a step that is then undone
        real = (lengths > 0).to(x.device)[:, None]
        packed = pack_padded_sequence(x.where(real, 0), lengths.cpu().clamp(min=1), False, False)
        in_order = [state[:, packed.sorted_indices] for state in states]
        data, *last = run(packed.data, packed.batch_sizes, states=in_order)
        output = pad_packed_sequence(packed._replace(data=data), total_length=len(x))[0] * real
        pairs = zip(last, states, strict=True)
        last = [new[:, packed.unsorted_indices].where(real, old) for new, old in pairs]
    own = call.parameters[0].dtype
    return [call.layout.like_input(output).to(own)], [state.to(own) for state in last]
