"""A wide LSTM in bfloat16 through oneDNN, which trains it about twice as fast as float32 can."""

import torch
from torch import nn

from netloupe.nn import cells
from netloupe.nn.backends import builtin as native
from netloupe.nn.backends import dispatch as paths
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
    """oneDNN knows nothing of lengths, so those stay with the fused kernel."""
    is_dense = call.layout.lengths is None and call.layout.packed is None
    if is_dense and call.directions == 1 and native.suits(wiring, call):
        return native.run_native(wiring, call, torch.bfloat16)
    return paths.execute(wiring, call)
