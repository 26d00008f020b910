"""The views of the page, and the requests that give them their numbers.

A request turns a subject and parameters into tensors and plain values. A view is a module in
static/views; here it has a test of whether it suits a subject, and the requests to save with it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from netloupe.explorer.run_subject import RunSubject
from netloupe.explorer.sources import Lessons
from netloupe.explorer.subjects import Params, Specimen, Subject
from netloupe.explorer.views import classes, learned, lessons, maps, sequences, training
from netloupe.probe.changes import CHANGES

SAVED_UNITS = 3  # of each convolution, whose arithmetic a saved page holds


def input(subject: Subject, params: Params) -> dict[str, Any]:
    """An input as the page draws it, and the model's answer."""
    specimen = subject.specimen(params)
    return {**specimen.facts, **subject.show(specimen.value), "answer": subject.answer(specimen)}


def upload(subject: Subject, params: Params) -> dict[str, Any]:
    return {"upload": subject.upload(params.get("file"))}


_ANSWERS: list[Callable[[Any, Params], dict[str, Any]]] = [
    input,
    upload,
    maps.network,
    maps.maps,
    maps.arithmetic,
    maps.effective,
    learned.filters,
    learned.patches,
    learned.gallery,
    learned.transfer,
    classes.why,
    classes.invariance,
    lessons.lesson,
    lessons.architectures,
    lessons.sharing,
    sequences.gates,
]
REQUESTS = {answer.__name__: answer for answer in _ANSWERS}
RUN_REQUESTS = {"curves": training.curves, "mistakes": training.mistakes}


class Wanted(NamedTuple):
    """A request for a saved page. Those of a lower `rank` get the room first."""

    request: str
    params: dict[str, Any] = {}  # noqa: RUF012 - never changed
    rank: int = 0
    of_input: bool = True


Plan = Callable[[Subject, Specimen], Iterator[Wanted]]


def _each_layer(
    request: str, layers: Callable[..., Any], rank: int = 1, of_input: bool = True
) -> Plan:
    def plan(subject: Subject, specimen: Specimen) -> Iterator[Wanted]:
        found = subject.survey(specimen)
        main = {layer.name for layer in maps.landmarks(found)}
        convolutions = maps.convolution_layers(found)
        for name in layers(found):
            later = 0 if name in main else 1 if name in convolutions else 2
            yield Wanted(request, {"layer": name}, rank + later, of_input)

    return plan


def _units(subject: Subject, specimen: Specimen) -> Iterator[Wanted]:
    for name, layer in maps.convolution_layers(subject.survey(specimen)).items():
        for place, unit in enumerate(maps.strongest_units(specimen, layer, SAVED_UNITS)):
            yield Wanted("arithmetic", {"layer": name, "unit": unit}, 1 + 2 * bool(place))


def _classes(subject: Subject, specimen: Specimen) -> Iterator[Wanted]:
    yield Wanted("why")
    for target in classes.likeliest(specimen):
        yield Wanted("why", {"target": target}, 1)


def _landmarks(found: Any) -> list[str]:
    return [layer.name for layer in maps.landmarks(found)]


def _has_maps(subject: Subject) -> bool:
    return bool(maps.convolution_layers(subject.usual))


def _teaches_pictures(subject: Subject) -> bool:
    return subject.kind == "image" or _has_maps(subject)


def _classifies_pictures(subject: Subject) -> bool:
    specimen = subject.specimen({})
    shown = "image" in subject.show(specimen.value) and len(specimen.inputs) == 1
    return shown and specimen.scores is not None


def _embeds_pictures(subject: Subject) -> bool:
    return subject.kind == "image" and not isinstance(subject, Lessons)


def _has_gates(subject: Subject) -> bool:
    return any(call.gates for call in subject.specimen({}).seen.values())


def _is_run(subject: Subject) -> bool:
    return isinstance(subject, RunSubject)


class View(NamedTuple):
    title: str
    group: str
    suits: Callable[[Subject], bool]
    saves: list[Wanted | Plan]
    of_input: bool = True  # whether the page offers inputs above it


def _once(request: str) -> Wanted:
    return Wanted(request, of_input=False)


_NETWORK, _LESSON = Wanted("network"), Wanted("lesson")
_MAPS = _each_layer("maps", maps.map_layers)
_CONVOLVED = _each_layer("maps", maps.convolution_layers)
_FILTERS = [_each_layer(name, maps.convolution_layers, 0, False) for name in ("filters", "patches")]
_CHANGES = [Wanted("invariance", {"change": change}, 1) for change in CHANGES]
_EFFECTIVE = _each_layer("effective", _landmarks)
INSIDE, ANSWER, TRAINING, LESSONS = "Inside", "The answer", "Training", "Lessons"

# A page opens on the first that suits its subject.
VIEWS = {
    "maps": View("Feature maps", INSIDE, _has_maps, [_NETWORK, _MAPS]),
    "arithmetic": View("Arithmetic", INSIDE, _has_maps, [_NETWORK, _CONVOLVED, _units]),
    "filters": View(
        "Filters", INSIDE, _has_maps, [_NETWORK, _CONVOLVED, _once("gallery"), *_FILTERS]
    ),
    "gates": View("Gates and states", INSIDE, _has_gates, [Wanted("gates")]),
    "why": View("Why this class", ANSWER, _classifies_pictures, [_classes]),
    "invariance": View("Shift, scale, rotate", ANSWER, _classifies_pictures, [*_CHANGES]),
    "curves": View("Curves", TRAINING, _is_run, [_once("curves")], False),
    "mistakes": View("Mistakes", TRAINING, _is_run, [_once("mistakes")], False),
    "transfer": View(
        "Transfer learning",
        TRAINING,
        _embeds_pictures,
        [_once("transfer"), _once("gallery")],
        False,
    ),
    "convolution": View("Convolution", LESSONS, _teaches_pictures, [_LESSON]),
    "pooling": View("Pooling", LESSONS, _teaches_pictures, [_LESSON, _NETWORK, _MAPS]),
    "sharing": View("Parameter sharing", LESSONS, _teaches_pictures, [_LESSON, _once("sharing")]),
    "field": View(
        "Receptive field",
        LESSONS,
        _teaches_pictures,
        [_NETWORK, _once("architectures"), _EFFECTIVE],
    ),
    "architectures": View(
        "Architectures", LESSONS, _teaches_pictures, [_once("architectures")], False
    ),
}
