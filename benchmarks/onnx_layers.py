"""One layer as onnxruntime's own operator: a peer for speed, and a reference in the tests."""

import os
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from netloupe.nn import Recurrent

# ONNX's operator, its order of gates in our names, and its attributes
OPERATORS: dict[str, tuple[str, list[str], dict[str, int]]] = {
    "elman": ("RNN", ["h"], {}),
    "lstm": ("LSTM", ["i", "o", "f", "g"], {}),
    "peephole": ("LSTM", ["i", "o", "f", "g"], {}),
    "gru": ("GRU", ["z", "r", "n"], {"linear_before_reset": 1}),
    "gru_original": ("GRU", ["z", "r", "n"], {}),
}


def _direction(layer: Recurrent, suffix: str) -> list[np.ndarray]:
    """Return ONNX's W, R, B and P."""
    name, hidden = layer.cell.name, layer.hidden_size

    def get(parameter: str) -> np.ndarray:
        return getattr(layer, parameter + suffix).detach().numpy()

    blocks = []
    for gate in OPERATORS[name][1]:
        if (name, gate) == ("gru", "n"):
            blocks.append([get(p) for p in ("weight_nx", "weight_nh", "bias_nx", "bias_nh")])
            continue
        sign = -1 if (name, gate) == ("gru_original", "z") else 1  # ONNX keeps the state at z = 1
        matrix, bias = sign * get(f"weight_{gate}"), sign * get(f"bias_{gate}")
        blocks.append([matrix[:, hidden:], matrix[:, :hidden], bias, 0 * bias])
    w, r, *biases = map(np.concatenate, zip(*blocks, strict=True))
    peepholes = (
        [np.concatenate([get(f"weight_p_{g}") for g in "iof"])] if name == "peephole" else []
    )
    return [w, r, np.concatenate(biases), *peepholes]


def session(layer: Recurrent, threads: int = 1) -> Any:
    """Return a session from `x` (time, batch, features) and int32 `lengths` to ONNX's Y and Y_h."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    operator, _, attributes = OPERATORS[layer.cell.name]
    both = [_direction(layer, suffix) for suffix in ("_l0", "_l0_reverse")[: layer.directions]]
    weights = [
        numpy_helper.from_array(np.stack(w), n) for n, *w in zip("WRBP", *both, strict=False)
    ]
    node = helper.make_node(
        operator,
        ["x", "W", "R", "B", "lengths", *(["", "", "P"] if len(weights) == 4 else [])],
        ["Y", "Y_h"],
        hidden_size=layer.hidden_size,
        direction="bidirectional" if layer.bidirectional else "forward",
        **attributes,
    )
    describe = helper.make_tensor_value_info
    inputs = [describe("x", TensorProto.FLOAT, None), describe("lengths", TensorProto.INT32, None)]
    outputs = [describe(name, TensorProto.FLOAT, None) for name in ("Y", "Y_h")]
    graph = helper.make_graph([node], "layer", inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model.SerializeToString(), options)
