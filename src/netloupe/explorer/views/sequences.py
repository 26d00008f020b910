"""A recurrent layer along one sequence: its gates and its cell."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from netloupe import probe
from netloupe.errors import UserError
from netloupe.explorer.params import Params, whole
from netloupe.explorer.subjects import Session
from netloupe.explorer.wire import MOST_NUMBERS, Coarse
from netloupe.nn import Cell, cells
from netloupe.nn.graph.diagram import circuit, range_of, update_near_one
from netloupe.nn.graph.printing import MATHML, equations

WINDOW = 64  # steps of a cell's inner values in one answer
MOST_EXACT = 100_000  # values that a saved page keeps unrounded
BY_HAND = "gru_original", "gru", "lstm"


def kept(values: Tensor) -> Tensor | Coarse:
    """Mark many values for rounding in a saved page, and refuse too many."""
    if values.numel() > MOST_NUMBERS:
        raise UserError(
            f"That is {values.numel():,} values, and the page takes {MOST_NUMBERS:,}. Use a "
            "shorter input, or netloupe.trace in Python."
        )
    return values if values.numel() <= MOST_EXACT else Coarse(values)


def _definition(cell: Cell) -> dict[str, Any]:
    return {
        "cell": cell.name,
        "states": list(cell.states),
        "output": cell.output,
        "update": update_near_one(cell),
        "equations": list(equations(cell, MATHML).items()),
        "parts": [part._replace(value=None) for part in circuit(cell)],  # type: ignore[arg-type]
    }


def definitions(subject: Session, params: Params) -> dict[str, Any]:
    """The cells that can be worked by hand."""
    return {name: _definition(cells.BY_NAME[name]) for name in BY_HAND}


def sequence(subject: Session, params: Params) -> dict[str, Any]:
    """What a `layer` is, and the steps that it took."""
    along = subject.along(params)
    layer, gates = along.found.layer, along.found.gates
    ranges = {name: range_of(value) for name, value in layer.cell.values.items()}
    return {
        **_definition(layer.cell),
        "gates": [{"name": n, "range": ranges[n], "width": v.shape[2]} for n, v in gates.items()],
        "layers": layer.num_layers,
        "directions": layer.directions,
        "hidden_size": layer.hidden_size,
        "parameters": sum(getattr(layer, name).numel() for name in layer.weight_names),
        "steps": len(along.found.inputs),
        "tokens": along.tokens,
        "times": along.times,
        "shape": along.shape,
        "answers": along.answers,
        "each_step": along.each_step,
    }


def _gate(gates: dict[str, Tensor], params: Params) -> Tensor:
    if str(params.get("gate")) not in gates:
        raise UserError(f"The gate must be one of {', '.join(gates)}.")
    values = gates[params["gate"]]
    return values[whole(params, "pass", len(values))]


def gate(subject: Session, params: Params) -> dict[str, Any]:
    """One `gate` of one `pass`, as (units, time)."""
    return {"values": kept(_gate(subject.along(params).found.gates, params).T)}


def parts(subject: Session, params: Params) -> dict[str, Any]:
    """Each part of the cell's diagram as (steps, width), in one `window` of steps."""
    found = subject.along(params).found
    start = WINDOW * whole(params, "window", -(-len(found.inputs) // WINDOW))
    inside = found.inside(whole(params, "pass", found.layer.passes), start, start + WINDOW)
    values = [(part.kind, inside[part.value]) for part in circuit(found.layer.cell)]
    # The diagram has room for only a few of the input's features.
    return {"values": [kept(v[:, :0] if k == "input" and v.shape[1] > 3 else v) for k, v in values]}


def firing(subject: Session, params: Params) -> dict[str, Any]:
    """For each unit of a gate, the places in the examples where it is highest."""
    if subject.kind != "text":
        raise UserError("Only texts are searched for where a unit fires.")
    inputs = [subject.examples[index].input for index in subject.sample]
    traced = subject.once("firing", lambda: subject.recurrences_on(inputs))
    sample = traced.get(str(params.get("layer")))
    if not sample:
        raise UserError(subject.no_examples)
    numbers = [subject.sample[position] for position in sample]
    found = probe.top_steps([_gate(one.gates, params) for one in sample.values()])
    values = [subject.examples[number].input for number in numbers]
    shown = {
        i: {"example": numbers[i], "tokens": subject.tokens(values[i], params["layer"])}
        for i in found.sequences.unique().tolist()
    }
    return {**found._asdict(), "values": Coarse(found.values), "shown": shown, "of": len(sample)}
