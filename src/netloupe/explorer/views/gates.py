"""A recurrent layer's gates along one input, and what the other recurrent views share."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from netloupe import probe
from netloupe.errors import UserError
from netloupe.explorer.params import Params, Response, choice_param, int_param
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.sessions.traced import SequenceTrace, TracedInput
from netloupe.explorer.view import INSIDE, Prefetch, Prefetches, View
from netloupe.explorer.wire import MOST_NUMBERS, Quantised
from netloupe.nn import Cell
from netloupe.nn.graph.diagram import circuit, range_of, update_near_one
from netloupe.nn.graph.printing import MATHML, equations

MOST_EXACT = 100_000  # values that a saved page keeps unrounded


def recurs(session: Session) -> bool:
    return bool(session.recurrent_names)


def limited(values: Tensor) -> Tensor | Quantised:
    """Mark many values for rounding in a saved page, and refuse too many."""
    if values.numel() > MOST_NUMBERS:
        raise UserError(
            f"That is {values.numel():,} values, and the page takes {MOST_NUMBERS:,}. Use a "
            "shorter input, or netloupe.trace in Python."
        )
    return values if values.numel() <= MOST_EXACT else Quantised(values)


def definition(cell: Cell) -> dict[str, Any]:
    return {
        "cell": cell.name,
        "states": list(cell.states),
        "output": cell.output,
        "update": update_near_one(cell),
        "equations": list(equations(cell, MATHML).items()),
        "parts": [part._replace(value=None) for part in circuit(cell)],  # type: ignore[arg-type]
    }


def sequence(session: Session, params: Params) -> Response:
    """Describe a `layer`, and the steps that it took."""
    trace = session.sequence_trace(params)
    layer, gates = trace.recurrence.layer, trace.recurrence.gates
    ranges = {name: range_of(value) for name, value in layer.cell.values.items()}
    return {
        **definition(layer.cell),
        "gates": [{"name": n, "range": ranges[n], "width": v.shape[2]} for n, v in gates.items()],
        "layers": layer.num_layers,
        "directions": layer.directions,
        "hidden_size": layer.hidden_size,
        "parameters": sum(getattr(layer, name).numel() for name in layer.weight_names),
        "steps": trace.steps,
        "tokens": trace.tokens,
        "times": trace.times,
        "shape": trace.shape,
        "answers": trace.answers,
        "each_step": trace.each_step,
        "is_embedded": session.parts.embedding is not None,
        "is_pooled": session.parts.pooling is not None,
    }


def _gate(gates: dict[str, Tensor], params: Params) -> Tensor:
    values = gates[choice_param(params, "gate", list(gates))]
    return values[int_param(params, "pass", len(values))]


def gate(session: Session, params: Params) -> Response:
    """Return one `gate` of one `pass`, as (units, time)."""
    return {"values": limited(_gate(session.sequence_trace(params).recurrence.gates, params).T)}


def firing(session: Session, params: Params) -> Response:
    """Find, for each unit of a gate, the places in the examples where it is highest."""
    if not session.has_tokens:
        raise UserError("Only texts are searched for where a unit fires.")
    values, layer = [session.examples[i].input for i in session.sample], str(params.get("layer"))
    if not (traces := session.cached("firing", lambda: session.recurrences_on(values)).get(layer)):
        raise UserError(session.no_examples)
    top, places = probe.top_steps([_gate(r.gates, params) for r in traces.values()]), list(traces)
    shown = {
        i: {
            "example": session.sample[places[i]],
            "tokens": session.tokens(values[places[i]], layer),
        }
        for i in top.sequences.unique().tolist()
    }
    return {**top._asdict(), "values": Quantised(top.values), "shown": shown, "of": len(traces)}


def each_pass(session: Session, traced: TracedInput) -> Iterator[tuple[Params, SequenceTrace]]:
    for name in session.recurrent_names:
        trace = session.sequence_trace({"layer": name}, traced)
        for index in range(trace.recurrence.layer.passes):
            yield {"layer": name, "pass": index}, trace


def saved_layers(session: Session, traced: TracedInput) -> Prefetches:
    return [Prefetch(sequence, {"layer": name}) for name in session.recurrent_names]


def saved_gates(session: Session, traced: TracedInput) -> Prefetches:
    for number, (params, trace) in enumerate(each_pass(session, traced)):
        for name in trace.recurrence.gates:
            opens_on_it = number == 0 and name == trace.recurrence.layer.cell.output
            yield Prefetch(gate, {**params, "gate": name}, 0 if opens_on_it else 1)
            if session.examples and session.has_tokens:
                yield Prefetch(firing, {**params, "gate": name}, 2, of_input=False)


SAVED = saved_layers, saved_gates
VIEW = View("Gates and states", INSIDE, recurs, [sequence, gate, firing], SAVED, preview_rank=2)
