"""A cell's diagram and equations, with their values at each step."""

import math

from netloupe.explorer.params import Params, Response, int_param
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.sessions.traced import SequenceTrace, TracedInput
from netloupe.explorer.view import INSIDE, Prefetch, Prefetches, View
from netloupe.explorer.views.gates import each_pass, limited, recurs, saved_layers, sequence
from netloupe.nn.graph.diagram import circuit

WINDOW, SAVED_WINDOWS = 64, 4  # steps in one response; such responses in a saved page


def parts(session: Session, params: Params) -> Response:
    """Return each part of the cell's diagram as (steps, width), in one `window` of steps."""
    trace = session.sequence_trace(params)
    layer, start = trace.recurrence.layer, WINDOW * int_param(params, "window", _windows(trace))
    inside = trace.recurrence.inside(int_param(params, "pass", layer.passes), start, start + WINDOW)
    values = ((part.kind == "input", inside[part.value]) for part in circuit(layer.cell))
    # The diagram has room for only a few of the input's features.
    return {"values": [limited(v[:, :0] if is_x and v.shape[1] > 3 else v) for is_x, v in values]}


def _windows(trace: SequenceTrace) -> int:
    return math.ceil(trace.steps / WINDOW)


def saved_windows(session: Session, traced: TracedInput) -> Prefetches:
    for params, trace in each_pass(session, traced):
        for window in range(min(_windows(trace), SAVED_WINDOWS)):
            yield Prefetch(parts, {**params, "window": window}, 3 if window else 0)


VIEW = View("The cell", INSIDE, recurs, [sequence, parts], [saved_layers, saved_windows])
