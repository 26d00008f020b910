"""The requests that a saved page answers for each view, so that its controls work offline."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from netloupe.explorer.run_subject import RunSession
from netloupe.explorer.specimens import TracedInput
from netloupe.explorer.subjects import Session, spread
from netloupe.explorer.views import classes, film, language, learning, maps, sequences
from netloupe.probe.tracing.graph import ModelGraph

SAVED_UNITS = 3  # of each convolution, whose arithmetic a saved page holds
SAVED_WINDOWS = 4
GRADIENT_STEPS = 1500  # that a saved page follows for one input, beyond the first gradient's


class Wanted(NamedTuple):
    """A request for a saved page. Those of a lower `rank` get the room first."""

    request: str
    params: dict[str, Any] = {}  # noqa: RUF012 - never changed
    rank: int = 0
    of_input: bool = True


Plan = Callable[[Session, TracedInput], Iterator[Wanted]]


def once(request: str, **params: Any) -> Wanted:
    return Wanted(request, params, of_input=False)


def each_layer(
    request: str, layers: Callable[[ModelGraph], Any], rank: int = 1, of_input: bool = True
) -> Plan:
    def plan(subject: Session, specimen: TracedInput) -> Iterator[Wanted]:
        found = subject.model_graph(specimen)
        main, convolutions = landmarks(found), maps.convolution_layers(found)
        main += list(convolutions)[:1]
        for name in sorted(layers(found), key=lambda name: math.prod(found.layers[name].shape)):
            later = 0 if name in main else 1 if name in convolutions else 2
            yield Wanted(request, {"layer": name}, rank + later, of_input)

    return plan


def landmarks(found: ModelGraph) -> list[str]:
    return [layer.name for layer in maps.landmarks(found)]


def units(subject: Session, specimen: TracedInput) -> Iterator[Wanted]:
    for name, layer in maps.convolution_layers(subject.model_graph(specimen)).items():
        for place, unit in enumerate(maps.strongest_units(specimen, layer, SAVED_UNITS)):
            yield Wanted("arithmetic", {"layer": name, "unit": unit}, 1 + bool(place))


def likeliest(subject: Session, specimen: TracedInput) -> Iterator[Wanted]:
    yield Wanted("why")
    for target in classes.likeliest(specimen):
        yield Wanted("why", {"target": target}, 1)


def continuations(subject: Session, specimen: TracedInput) -> Iterator[Wanted]:
    """At the run's own settings, and for the opening input at each temperature and a few seeds."""
    assert isinstance(subject, RunSession)
    settings = subject.pipeline.settings
    temperature = settings.temperature or min(language.TEMPERATURES)
    own = {"temperature": temperature, "top_p": settings.top_p, "seed": 0}
    yield Wanted("continuation", own)
    for change in [{"temperature": t} for t in language.TEMPERATURES] + [{"seed": 1}, {"seed": 2}]:
        if specimen.opens:
            yield Wanted("continuation", own | change, 1)


def frame_maps(subject: Session, specimen: TracedInput) -> Iterator[Wanted]:
    yield from (Wanted("frame_maps", {"layer": name}, 1) for name in film.frame_layers(specimen))


def _each_pass(subject: Session, specimen: TracedInput) -> Iterator[tuple[dict[str, Any], Any]]:
    for name in subject.recurrent_names:
        along = subject.along({"layer": name}, specimen)
        for index in range(along.found.layer.passes):
            yield {"layer": name, "pass": index}, along


def layers(subject: Session, specimen: TracedInput) -> Iterator[Wanted]:
    for name in subject.recurrent_names:
        yield Wanted("sequence", {"layer": name})


def gates(subject: Session, specimen: TracedInput) -> Iterator[Wanted]:
    for params, along in _each_pass(subject, specimen):
        is_first = params == {"layer": subject.recurrent_names[0], "pass": 0}
        for gate in along.found.gates:
            is_opened = is_first and gate == along.found.layer.cell.output
            yield Wanted("gate", {**params, "gate": gate}, 0 if is_opened else 1)
            if subject.examples and subject.kind == "text":
                yield Wanted("firing", {**params, "gate": gate}, 2, of_input=False)


def windows(subject: Session, specimen: TracedInput) -> Iterator[Wanted]:
    for params, along in _each_pass(subject, specimen):
        for window in range(-(-len(along.found.inputs) // sequences.WINDOW))[:SAVED_WINDOWS]:
            yield Wanted("parts", {**params, "window": window}, 3 * bool(window))


def gradients(subject: Session, specimen: TracedInput) -> Iterator[Wanted]:
    """Every gain at the last step and then, as time allows, other steps at the layer's own."""
    for params, along in _each_pass(subject, specimen):
        yield Wanted("spectrum", params)
        steps = len(along.found.inputs)
        if params["pass"] or not steps:
            continue
        asked = {"layer": params["layer"], "step": steps - 1, "gain": 1, "output": "units"}
        first = asked | {"output": "answer"} if along.answers else asked
        if along.found.layer.bidirectional:  # the first step is where a backward pass ends
            yield Wanted("gradients", asked | {"step": 0}, 1)
            yield Wanted("gradients", (first if along.each_step else asked) | {"step": 0}, 1)
        more = [asked, *(first | {"gain": gain} for gain in learning.GAINS)]
        affordable = (
            GRADIENT_STEPS // (steps * along.found.layer.passes) // (1 + 4 * (not specimen.opens))
        )
        more += [first | {"step": step} for step in spread(steps, max(0, affordable - len(more)))]
        yield from (Wanted("gradients", wanted, 1) for wanted in [first, *more[:affordable]])


def surfaces(subject: Session, specimen: TracedInput) -> Iterator[Wanted]:
    yield once("cliff")
    if isinstance(subject, RunSession):
        yield from (once("curves"), once("surface"))
        for rate in learning.RATES if subject.examples else ():
            yield from (once("descent", rate=rate, clip=clip) for clip in (0, learning.CLIPS[1]))
