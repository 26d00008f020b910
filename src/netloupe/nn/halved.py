"""A wide LSTM in bfloat16 through oneDNN, which trains it about twice as fast as float32 can."""

import torch
from torch import nn

from netloupe.nn import cells, paths
from netloupe.nn.recurrent import Recurrent
from netloupe.nn.sequences import Call, Result
from netloupe.nn.wiring import Wiring

NARROWEST = 384  # below this the fused kernel is as fast


def halve_lstms(model: nn.Module) -> None:
    """For a model that trains on a processor with bfloat16 instructions."""
    for layer in model.modules():
        if type(layer) is Recurrent and layer.cell == cells.lstm and layer.hidden_size >= NARROWEST:
            layer.executor = _execute


def _execute(wiring: Wiring, call: Call) -> Result:
    """oneDNN knows nothing of lengths, resets or gates, so those stay with the fused kernel."""
    is_dense = call.layout.lengths is None and call.layout.packed is None and call.reset is None
    if not is_dense or call.directions > 1 or call.watch != ("h",) or len(call.states) != 2:
        return paths.execute(wiring, call)
    width = wiring.state_widths["h"]
    linears = {value.name: value for value in wiring.cell.graph if value.op == "linear"}
    gates = [linears[name] for name in "ifgo"]
    biases = torch.cat([wiring.vector(call.parameters, gate) for gate in gates]).bfloat16()
    weights = [
        torch.cat([wiring.matrix(call.parameters, gate, position).bfloat16() for gate in gates])
        for position in (1, 0)
    ]
    zeros = call.x.new_zeros(1, call.layout.batch, width)
    states = [(zeros if state is None else state).bfloat16() for state in call.states]
    output, *last = torch.lstm(
        call.x.bfloat16(), states, [*weights, biases, torch.zeros_like(biases)], has_biases=True,
        num_layers=1, dropout=0, train=True, bidirectional=False,
        batch_first=call.layout.batch_first,
    )  # fmt: skip
    return [output.float()], [state.float() for state in last]
