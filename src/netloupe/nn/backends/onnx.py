"""Completes an exported ONNX graph, by writing the body of each `Scan` from its cell's graph."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import nn

from netloupe.nn.backends.eager import is_per_step
from netloupe.nn.backends.onnx_ops import DOMAIN, OPSET
from netloupe.nn.graph.equations import Value, evaluate
from netloupe.nn.parameters import LAYOUTS_BY_KEY, ParamLayout
from netloupe.nn.recurrent import enable_backend

__all__ = ["OPSET", "OnnxRewriter"]

_OPERATORS: dict[str, tuple[str, dict[str, float]]] = {
    **{op: (op.title(), {}) for op in ("add", "sub", "mul", "div", "neg", "abs", "exp", "log")},
    **{op: (op.title(), {}) for op in ("sqrt", "sigmoid", "tanh", "relu", "elu", "gelu")},
    **{op: (op.title(), {}) for op in ("softplus", "softsign", "softmax")},
    "maximum": ("Max", {}),
    "minimum": ("Min", {}),
    "leaky_relu": ("LeakyRelu", {"alpha": 0.01}),
    "hardsigmoid": ("HardSigmoid", {"alpha": 1 / 6}),
}


class OnnxRewriter:
    """Has a model's recurrent layers exported as ONNX operators. Call `finish` after the export."""

    def __init__(self, model: nn.Module) -> None:
        enable_backend(model, "onnx")

    def finish(self, model: Any) -> None:
        """Turn each stand-in of an `onnx.ModelProto` into its Scan."""
        for index, node in enumerate(model.graph.node):
            if node.domain == DOMAIN:
                node.CopyFrom(_scan(node, prefix=f"scan{index}_"))
        for unused in [opset for opset in model.opset_import if opset.domain == DOMAIN]:
            model.opset_import.remove(unused)


def _scan(stand_in: Any, prefix: str) -> Any:
    from onnx import helper

    attributes = {attribute.name: attribute for attribute in stand_in.attribute}
    params, direction = LAYOUTS_BY_KEY[attributes["layout"].s.decode()], attributes["direction"].i
    scanned = 1 + sum(map(is_per_step, params.cell.graph))  # with the mask
    count = len(params.cell.states) + scanned
    return helper.make_node(
        "Scan",
        stand_in.input[:count],
        stand_in.output,
        stand_in.name,
        body=_body(params, prefix, iter(stand_in.input[count:])),
        num_scan_inputs=scanned,
        scan_input_directions=[direction] * scanned,
        scan_output_directions=[direction],
    )


def _body(params: ParamLayout, prefix: str, weights: Iterator[str]) -> Any:
    """Return one step as an `onnx.GraphProto`, which reads `weights` from the graph around it."""
    from onnx import TensorProto, helper, numpy_helper

    cell, nodes = params.cell, list[Any]()

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"{prefix}{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def constant(number: float, *shape: int) -> str:
        return add("Constant", value=numpy_helper.from_array(np.full(shape, number, np.float32)))

    def compute(value: Value, operands: list[str]) -> str:
        if value.op == "linear":
            total = hoisted[value]
            for arg, operand in zip(value.args, operands, strict=True):
                if arg.op != "input":
                    total = add("Add", total, add("MatMul", operand, next(weights)))
            return total
        if value.op == "silu":
            return add("Mul", *operands, add("Sigmoid", *operands))
        if value.op == "hardtanh":
            return add("Clip", *operands, constant(-1), constant(1))
        if value.op == "layer_norm":
            return add("LayerNormalization", *operands, constant(1, params.widths[value]))
        if value.op == "if_at_most":
            return add("Where", add("LessOrEqual", *operands[:2]), *operands[2:])
        operator, attributes = _OPERATORS[value.op]
        return add(operator, *operands, **attributes)

    def declare(name: str, dtype: int = TensorProto.FLOAT) -> Any:
        return helper.make_tensor_value_info(name, dtype, [None, None])

    states, mask = {name: f"{prefix}state_{name}" for name in cell.states}, f"{prefix}mask"
    steps = {v: f"{prefix}step{i}" for i, v in enumerate(filter(is_per_step, cell.graph))}
    fixed = [v for v in cell.graph if v.op in ("constant", "weight", "linear") and v not in steps]
    hoisted = steps | {value: next(weights) for value in fixed}
    known = evaluate(cell.graph, hoisted, states, compute)
    outputs = [add("Where", mask, known[cell.values[name]], old) for name, old in states.items()]
    outputs.append(add("Where", mask, known[cell.values[cell.output]], constant(0)))
    inputs = [*map(declare, states.values()), declare(mask, TensorProto.BOOL)]
    inputs += map(declare, steps.values())
    return helper.make_graph(nodes, cell.name, inputs, list(map(declare, outputs)))
