"""Recurrent layers as ONNX: its own LSTM, GRU and RNN where a cell is one, and else a `Scan`.

The executor here computes nothing. It runs only while torch's exporter traces a model.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.onnx.ops import symbolic_multi_out

from netloupe.nn import cells
from netloupe.nn.backends.builtin import Gates, stacked
from netloupe.nn.backends.eager import hoist
from netloupe.nn.graph.definition import Cell
from netloupe.nn.graph.equations import Value
from netloupe.nn.recurrent import Recurrent
from netloupe.nn.sequences import Call, Result
from netloupe.nn.wiring import Wiring

OPSET = 20
DOMAIN = "netloupe"  # of a node that stands in for a Scan, whose body torch's exporter cannot take


class Native(NamedTuple):
    operator: str
    gates: Gates
    attributes: dict[str, int] = {}  # noqa: RUF012 - never changed
    negated: str = ""  # a gate that ONNX reads the other way round
    peepholes: Sequence[str] = ()


_LSTM = Native("LSTM", [(gate, gate) for gate in "iofg"])
NATIVE = {
    cells.elman: Native("RNN", [("h", "h")]),
    cells.lstm: _LSTM,
    cells.peephole: _LSTM._replace(peepholes=("p_i", "p_o", "p_f")),
    cells.gru: Native("GRU", [("z", "z"), ("r", "r"), ("nx", "nh")], {"linear_before_reset": 1}),
    cells.gru_original: Native("GRU", [(gate, gate) for gate in "zrn"], negated="z"),
}
_OPERATORS: dict[str, tuple[str, dict[str, float]]] = {
    **{op: (op.title(), {}) for op in ("add", "sub", "mul", "div", "neg", "abs", "exp", "log")},
    **{op: (op.title(), {}) for op in ("sqrt", "sigmoid", "tanh", "relu", "elu", "gelu")},
    **{op: (op.title(), {}) for op in ("softplus", "softsign", "softmax")},
    "maximum": ("Max", {}),
    "minimum": ("Min", {}),
    "leaky_relu": ("LeakyRelu", {"alpha": 0.01}),
    "hardsigmoid": ("HardSigmoid", {"alpha": 1 / 6}),
}


class _Scan(NamedTuple):
    """What a stand-in's inputs are: the states, a mask, and then these three in turn."""

    wiring: Wiring
    ready: list[Value]  # one for each step
    fixed: list[Value]
    matrices: list[tuple[Value, Value]]  # a linear, and the input that the matrix takes
    is_reversed: bool


class Portable:
    """Makes a model's layers exportable. `finish` completes the exported graph."""

    def __init__(self, model: nn.Module) -> None:
        self.scans: list[_Scan] = []
        for layer in model.modules():
            if isinstance(layer, Recurrent):
                layer.executor = self._execute

    def _execute(self, wiring: Wiring, call: Call) -> Result:
        assert call.reset is None
        x, lengths = call.layout.time_first(call.x)
        if lengths is None:
            lengths = torch.full(x.shape[1:2], x.shape[0])
        states = [
            x.new_zeros(call.directions, x.shape[1], width) if given is None else given
            for width, given in zip(wiring.state_widths.values(), call.states, strict=True)
        ]
        run = _native if wiring.cell in NATIVE else self._scanned
        output, *last = run(wiring, call.ways, x, lengths, states)
        return [call.layout.like_input(output)], last

    def _scanned(
        self,
        wiring: Wiring,
        ways: Sequence[Sequence[Tensor]],
        x: Tensor,
        lengths: Tensor,
        states: Sequence[Tensor],
    ) -> list[Tensor]:
        real, results = (torch.arange(x.shape[0])[:, None] < lengths)[..., None], []
        shape = (*x.shape[:2], wiring.value_widths[wiring.cell.output])
        for way, parameters in enumerate(ways):
            ready, fixed, matrices = hoist(wiring, parameters, x, None)
            taken = [(value, arg, m.T) for value, own in matrices.items() for arg, m in own]
            own, pairs = [state[way] for state in states], [(v, arg) for v, arg, _ in taken]
            self.scans.append(_Scan(wiring, list(ready), list(fixed), pairs, bool(way)))
            inputs = [*own, real, *ready.values(), *fixed.values(), *(m for *_, m in taken)]
            shapes = [*(state.shape for state in own), shape]
            results.append(
                symbolic_multi_out(
                    f"{DOMAIN}::Scan", inputs, {"number": len(self.scans) - 1},
                    dtypes=[x.dtype] * len(shapes), shapes=shapes, version=1,
                )
            )  # fmt: skip
        *last, outputs = zip(*results, strict=True)
        return [torch.cat(outputs, 2), *map(torch.stack, last)]

    def finish(self, model: Any) -> None:
        """Turns each stand-in of an `onnx.ModelProto` into its Scan."""
        from onnx.helper import make_node

        for place, node in enumerate(model.graph.node):
            if node.domain == DOMAIN:
                scan = self.scans[node.attribute[0].i]
                states, steps = len(scan.wiring.state_widths), 1 + len(scan.ready)
                body = _body(scan, f"scan{place}_", node.input[states + steps :])
                made = make_node(
                    "Scan", node.input[: states + steps], node.output, node.name, body=body,
                    num_scan_inputs=steps, scan_input_directions=[int(scan.is_reversed)] * steps,
                    scan_output_directions=[int(scan.is_reversed)],
                )  # fmt: skip
                node.CopyFrom(made)
        for unused in [opset for opset in model.opset_import if opset.domain == DOMAIN]:
            model.opset_import.remove(unused)


def _native(
    wiring: Wiring,
    ways: Sequence[Sequence[Tensor]],
    x: Tensor,
    lengths: Tensor,
    states: Sequence[Tensor],
) -> list[Tensor]:
    native, width = NATIVE[wiring.cell], wiring.widths.of("hidden")
    weights = {value.name: value for value in wiring.cell.graph if value.op == "weight"}

    def arranged(parameters: Sequence[Tensor]) -> list[Tensor]:
        w, r, *biases = stacked(wiring, parameters, native.gates, native.negated)
        peepholes = [wiring.vector(parameters, weights[name]) for name in native.peepholes]
        return [w, r, *(torch.cat(parts) for parts in (biases, peepholes) if parts)]

    w, r, b, *p = map(torch.stack, zip(*map(arranged, ways), strict=True))
    direction = "bidirectional" if len(ways) == 2 else "forward"
    output, *last = symbolic_multi_out(
        native.operator, [x, w, r, b, lengths.int(), *states, *p],
        {"hidden_size": width, "direction": direction, **native.attributes},
        dtypes=[x.dtype] * (1 + len(states)),
        shapes=[(x.shape[0], len(ways), x.shape[1], width), *(state.shape for state in states)],
        version=OPSET,
    )  # fmt: skip
    return [output.transpose(1, 2).flatten(2), *last]


def _body(scan: _Scan, prefix: str, outer: Sequence[str]) -> Any:
    """One step as an `onnx.GraphProto`. It reads its weights from the graph around it."""
    from onnx import TensorProto, helper, numpy_helper

    cell: Cell = scan.wiring.cell
    nodes: list[Any] = []

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"{prefix}{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def constant(number: float, *shape: int) -> str:
        return add("Constant", value=numpy_helper.from_array(np.full(shape, number, np.float32)))

    def operation(value: Value, *operands: str) -> str:
        if value.op == "silu":
            return add("Mul", *operands, add("Sigmoid", *operands))
        if value.op == "hardtanh":
            return add("Clip", *operands, constant(-1), constant(1))
        if value.op == "layer_norm":
            return add("LayerNormalization", *operands, constant(1, scan.wiring.widths[value]))
        if value.op == "if_at_most":
            return add("Where", add("LessOrEqual", *operands[:2]), *operands[2:])
        operator, attributes = _OPERATORS[value.op]
        return add(operator, *operands, **attributes)

    def described(name: str, kind: int = TensorProto.FLOAT) -> Any:
        return helper.make_tensor_value_info(name, kind, [None, None])

    states, real = {name: f"{prefix}state_{name}" for name in cell.states}, f"{prefix}real"
    steps = {value: f"{prefix}step{i}" for i, value in enumerate(scan.ready)}
    known = steps | dict(zip(scan.fixed, outer, strict=False))
    matrices = list(zip(scan.matrices, outer[len(scan.fixed) :], strict=True))
    for value in cell.graph:
        if value.op == "state":
            known[value] = states[value.name]
        elif value.op == "linear":
            for (linear, arg), matrix in matrices:
                if linear is value:
                    known[value] = add("Add", known[value], add("MatMul", known[arg], matrix))
        elif value.args:
            known[value] = operation(value, *(known[arg] for arg in value.args))
    outputs = [add("Where", real, known[cell.values[name]], old) for name, old in states.items()]
    outputs.append(add("Where", real, known[cell.values[cell.output]], constant(0)))
    inputs = [*map(described, states.values()), described(real, TensorProto.BOOL)]
    inputs += map(described, steps.values())
    return helper.make_graph(nodes, cell.name, inputs, list(map(described, outputs)))
