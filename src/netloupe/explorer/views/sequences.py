"""Gates and states along a sequence."""

from __future__ import annotations

from typing import Any

from netloupe.explorer.subjects import Params, Subject
from netloupe.nn import Recurrent
from netloupe.nn.printing import MATHML, equations
from netloupe.probe.tracing import Seen


def gates(subject: Subject, params: Params) -> dict[str, Any]:
    seen = subject.specimen(params).seen
    return {"recurrent": [_recurrent(name, call) for name, call in seen.items() if call.gates]}


def _recurrent(name: str, call: Seen) -> dict[str, Any]:
    layer = call.module
    assert isinstance(layer, Recurrent)
    formulas = equations(layer.cell, MATHML)
    ranges = {"sigmoid": "gate", "softmax": "gate", "tanh": "unit"}
    return {
        "name": name,
        "cell": layer.cell.name,
        "directions": layer.directions,
        "gates": [
            {
                "name": gate,
                "formula": formulas[gate],
                "range": ranges.get(layer.cell.values[gate].op, "open"),
                "values": values[:, 0],
            }
            for gate, values in call.gates.items()
        ],
    }
