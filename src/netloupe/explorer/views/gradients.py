"""How much each step's state moves an output, and why that vanishes or explodes."""

from typing import Any

import torch

from netloupe import probe
from netloupe.errors import UserError
from netloupe.explorer.params import Params, Response, choice_param, int_param
from netloupe.explorer.sessions.base import Session, subsample
from netloupe.explorer.sessions.traced import TracedInput
from netloupe.explorer.view import TRAINING, Prefetch, Prefetches, Saved, View, always, once
from netloupe.explorer.views.gates import each_pass, recurs, saved_layers, sequence
from netloupe.probe.lessons.recurrent import RIVALS

# What the controls offer.
GAINS = 0.25, 0.5, 1, 2, 4, 8
RADII, KEEPS = (0.5, 0.8, 1, 1.3, 2, 4), (0, 2, 5)
MOST_STEPS = 20_000  # over all passes, for a gradient: each is a step of a Python loop
SAVED_STEPS = 1500  # that a saved page follows for one input, beyond the first gradient's


def gradients(session: Session, params: Params) -> Response:
    """Differentiate the `output` at a `step`: the "answer", all "units", or a `pass`'s `unit`."""
    trace = session.sequence_trace(params)
    recurrence, score = trace.recurrence, trace.score
    if trace.steps * recurrence.layer.passes > MOST_STEPS:
        raise UserError(
            f"The page follows gradients through {MOST_STEPS:,} steps, over all passes. "
            "Use a shorter input, or netloupe.probe.through_time in Python."
        )
    step = int_param(params, "step", trace.steps)
    options: dict[str, Any] = {"step": step, "gain": choice_param(params, "gain", GAINS)}
    if params.get("output") == "answer" and score:
        options["output"] = lambda output: score(output, step)
    if "unit" in params:
        options["index"] = int_param(params, "pass", recurrence.layer.passes)
        options["unit"] = int_param(
            params, "unit", recurrence.gates[recurrence.layer.cell.output].shape[2]
        )
    norms = probe.through_time(trace.model, trace.inputs, recurrence, **options)
    return {"states": [{"name": name, "powers": norm.log10()} for name, norm in norms.items()]}


def spectrum(session: Session, params: Params) -> Response:
    layer = session.sequence_trace(params).recurrence.layer
    index = int_param(params, "pass", layer.passes)
    key = "spectrum", params["layer"], index
    values = session.cached(key, lambda: probe.spectrum(layer, index))
    return {
        "gains": GAINS,
        "matrices": [
            {"name": name, "singular": not v.is_complex(), "points": torch.view_as_real(v + 0j)}
            for name, v in values.items()
        ],
    }


def fading(session: Session, params: Params) -> Response:
    """Measure four new layers at one `radius`, and at each bias of the gate that keeps a state."""
    radius, powers = choice_param(params, "radius", RADII), {}
    for title, cell in RIVALS.items():
        biases = [0] * len(KEEPS) if "Elman" in title else KEEPS  # which has no gate
        powers[title] = [probe.fading(cell, radius, bias).log10() for bias in biases]
    return {"radii": RADII, "keeps": KEEPS, "curves": powers}


def saved_gradients(session: Session, traced: TracedInput) -> Prefetches:
    """Save every gain at the last step and then, as time allows, other steps at a gain of 1."""
    for params, trace in each_pass(session, traced):
        yield Prefetch(spectrum, params)
        layer, steps = trace.recurrence.layer, trace.steps
        if params["pass"] or not steps:
            continue
        units = {"layer": params["layer"], "step": steps - 1, "gain": 1, "output": "units"}
        first = units | {"output": "answer"} if trace.answers else units
        if layer.bidirectional:  # the first step is where a backward pass ends
            yield Prefetch(gradients, units | {"step": 0}, 1)
            yield Prefetch(gradients, (first if trace.each_step else units) | {"step": 0}, 1)
        more = [units, *(first | {"gain": gain} for gain in GAINS)]
        affordable = SAVED_STEPS // (steps * layer.passes) // (1 if traced.is_opening else 5)
        other_steps = subsample(range(steps), max(0, affordable - len(more)))
        more += [first | {"step": step} for step in other_steps]
        yield from (Prefetch(gradients, chosen, 1) for chosen in [first, *more[:affordable]])


REQUESTS = sequence, gradients, spectrum, fading
SAVED: Saved = saved_layers, saved_gradients, *(once(fading, radius=radius) for radius in RADII)
VIEW = View("Gradients in time", TRAINING, recurs, REQUESTS, SAVED, charts=always)
