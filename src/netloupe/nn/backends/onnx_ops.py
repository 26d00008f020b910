"""Records a layer as ONNX's own LSTM, GRU or RNN where its cell is one, and else as a `Scan`.

Nothing is computed here. It runs only while torch's exporter traces a model.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from netloupe.nn import cells
from netloupe.nn.backends.eager import hoist
from netloupe.nn.parameters import ParamLayout
from netloupe.nn.sequences import LayerCall, LayerResult
from netloupe.nn.torch_layout import GATE_ORDERS, stack_gates

OPSET = 20
DOMAIN = "netloupe"  # of a node that stands in for a Scan, whose body torch's exporter cannot take
OPERATORS = {
    cells.elman: "RNN",
    cells.lstm: "LSTM",
    cells.peephole: "LSTM",
    cells.gru: "GRU",
    cells.gru_original: "GRU",
}


def record_layer(params: ParamLayout, call: LayerCall) -> LayerResult:
    x, lengths = call.layout.time_first(call.x)
    if lengths is None:
        lengths = torch.full(x.shape[1:2], x.shape[0])
    record = _record_operator if params.cell in OPERATORS else _record_scans
    output, *last = record(params, call, x, lengths)
    return [call.layout.like_input(output)], last


def _record_operator(params: ParamLayout, call: LayerCall, x: Tensor, lengths: Tensor) -> Any:
    cell, operator, states = params.cell, OPERATORS[params.cell], params.initial_states(call)
    order, width = GATE_ORDERS[operator]["onnx"], params.widths.of("hidden")
    negated = "z" if cell == cells.gru_original else ""  # ONNX keeps the state where z is 1
    peepholes = [v for gate in order for v in cell.graph if v.name == f"p_{gate}"]

    def arrange(parameters: Sequence[Tensor]) -> list[Tensor]:
        w, r, *biases = stack_gates(params, parameters, order, negated)
        vectors = [params.vector(parameters, peephole) for peephole in peepholes]
        return [w, r, *(torch.cat(parts) for parts in (biases, vectors) if parts)]

    w, r, b, *p = map(torch.stack, zip(*map(arrange, call.by_direction), strict=True))
    direction = "bidirectional" if call.directions == 2 else "forward"
    attributes = {"hidden_size": width, "direction": direction}
    if cell == cells.gru:
        attributes["linear_before_reset"] = 1
    shapes = [(x.shape[0], call.directions, x.shape[1], width), *(s.shape for s in states)]
    output, *last = _node(operator, [x, w, r, b, lengths.int(), *states, *p], attributes, shapes)
    return [output.transpose(1, 2).flatten(2), *last]


def _record_scans(params: ParamLayout, call: LayerCall, x: Tensor, lengths: Tensor) -> Any:
    """Record a stand-in for each direction. It takes the states, a mask, and what is hoisted."""
    states, results = params.initial_states(call), []
    mask = (torch.arange(x.shape[0])[:, None] < lengths)[..., None]
    shapes = [state.shape[1:] for state in states]
    shapes.append(torch.Size([*x.shape[:2], params.value_widths[params.cell.output]]))
    for direction, parameters in enumerate(call.by_direction):
        per_step, fixed, matrices = hoist(params, parameters, x, None)
        inputs = [*(s[direction] for s in states), mask, *per_step.values(), *fixed.values()]
        inputs += [matrix.T for of_linear in matrices.values() for matrix in of_linear.values()]
        attributes = {"layout": params.key, "direction": direction}
        results.append(_node(f"{DOMAIN}::Scan", inputs, attributes, shapes))
    *last, outputs = zip(*results, strict=True)
    return [torch.cat(outputs, 2), *map(torch.stack, last)]


def _node(name: str, inputs: list[Tensor], attributes: Any, shapes: list[Any]) -> Sequence[Tensor]:
    from torch.onnx.ops import symbolic_multi_out as record

    dtypes, version = [inputs[0].dtype] * len(shapes), 1 if name.startswith(DOMAIN) else OPSET
    return record(name, inputs, attributes, dtypes=dtypes, shapes=shapes, version=version)
