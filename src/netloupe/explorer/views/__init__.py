"""The views of the page, and the requests that give them their numbers.

A request turns a subject and parameters into tensors and plain values. A view is a module in
static/views; here it has a test of whether it suits a subject, and the requests to save with it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from netloupe.errors import UserError
from netloupe.explorer.board_subject import BoardSession
from netloupe.explorer.failures import contained
from netloupe.explorer.params import Params
from netloupe.explorer.run_subject import RunSession
from netloupe.explorer.signal_subjects import SignalSession
from netloupe.explorer.sources import Lessons
from netloupe.explorer.subjects import Session
from netloupe.explorer.views import (
    board,
    classes,
    film,
    language,
    learned,
    learning,
    lessons,
    maps,
    pair,
    plans,
    sequences,
    signals,
    training,
)
from netloupe.explorer.views.plans import Plan, Wanted, each_layer, once
from netloupe.explorer.writers import TranslatorSession, WriterSession
from netloupe.probe.convolutional.arithmetic import CONVOLUTIONS
from netloupe.probe.convolutional.invariance import CHANGES


def input(subject: Session, params: Params) -> dict[str, Any]:
    """An input as the page draws it, and the model's answer."""
    specimen = subject.specimen(params)
    remarks = [*specimen.facts.get("warnings", ()), *subject.remarks(specimen)]
    said = {"answer": specimen.answer, "remarks": remarks}
    return {**specimen.facts, **subject.show(specimen.value), **said}


def upload(subject: Session, params: Params) -> dict[str, Any]:
    return {"upload": subject.upload(params.get("name"), params.get("file"))}


def uploads(subject: Session, params: Params) -> dict[str, Any]:
    """The files from the page that this subject can take, as offers."""
    files = subject.uploads.of_type(subject.input_type).items()
    return {"offers": [{**f.preview, "params": {"upload": k}, "name": f.name} for k, f in files]}


Answer = Callable[[Any, Params], dict[str, Any]]

# Each request, with the views that make it. It is answered only for a subject that one of them
# suits, so it can count on that view's condition.
REQUESTS: dict[Answer, tuple[str, ...]] = {
    board.planes: ("board",),
    classes.invariance: ("invariance",),
    classes.reading: ("reading",),
    classes.why: ("why",),
    film.film: ("film",),
    film.frame_maps: ("film",),
    language.attention: ("attention",),
    language.beam: ("beam",),
    language.continuation: ("next",),
    language.responses: ("responses",),
    language.surprise: ("next",),
    learned.filters: ("filters",),
    learned.gallery: ("filters", "transfer"),
    learned.patches: ("filters",),
    learned.transfer: ("transfer",),
    learning.cliff: ("surface",),
    learning.descent: ("surface",),
    learning.fading: ("gradients",),
    learning.gradients: ("gradients",),
    learning.spectrum: ("gradients",),
    learning.surface: ("surface",),
    lessons.architectures: ("architectures", "field"),
    lessons.lesson: ("convolution", "pooling", "sharing"),
    lessons.sharing: ("sharing",),
    maps.arithmetic: ("arithmetic",),
    maps.effective: ("field",),
    maps.maps: ("maps", "arithmetic", "filters", "pooling"),
    maps.network: ("maps", "arithmetic", "filters", "pooling", "field"),
    sequences.definitions: ("by-hand",),
    sequences.firing: ("gates",),
    sequences.gate: ("gates", "unrolled"),
    pair.pair: ("pair",),
    sequences.parts: ("cell",),
    sequences.sequence: ("gates", "cell", "unrolled", "gradients"),
    signals.signal: ("signal",),
    training.curves: ("curves", "surface"),
    training.mistakes: ("mistakes",),
    training.peers: ("compare",),
}
# Without a run, the error surface shows only its lesson.
_OF_RUNS = learning.descent, learning.surface, training.curves


def requests_of(subject: Session, views: Collection[str]) -> dict[str, Answer]:
    """Return, by name, the requests that a subject with these views answers."""
    answers = [
        answer
        for answer, owners in REQUESTS.items()
        if any(view in views for view in owners) and (_is_run(subject) or answer not in _OF_RUNS)
    ]
    return {answer.__name__: answer for answer in (input, upload, uploads, *answers)}


def _has_maps(subject: Session) -> bool:
    convolves = any(isinstance(module, CONVOLUTIONS) for module in subject.model.modules())
    return (
        convolves
        and subject.kind in ("image", "go", None)
        and bool(maps.convolution_layers(subject.usual))
    )


def _has_filters(subject: Session) -> bool:
    return _has_maps(subject) and not _translates(subject) and not _plays(subject)


def _teaches_pictures(subject: Session) -> bool:
    if _translates(subject):
        return False
    return subject.kind == "image" or (subject.kind is None and _has_maps(subject))


def _classifies_pictures(subject: Session) -> bool:
    if _plays(subject):
        return False
    specimen = subject.specimen({})
    shown = "image" in subject.show(specimen.value) and len(specimen.inputs) == 1
    shown = shown and specimen.x.dim() == 4
    return shown and specimen.scores is not None


def _classifies_texts(subject: Session) -> bool:
    return subject.kind == "text" and subject.specimen({}).scores is not None


def _convolves_texts(subject: Session) -> bool:
    return _classifies_texts(subject) and not _recurs(subject)


def _translates(subject: Session) -> bool:
    return isinstance(subject, TranslatorSession)


def _attends(subject: Session) -> bool:
    settings = subject.pipeline.settings if isinstance(subject, TranslatorSession) else None
    return settings is not None and (settings.attention or settings.copy)


def _writes(subject: Session) -> bool:
    return isinstance(subject, WriterSession)


def _can_err(subject: Session) -> bool:
    return isinstance(subject, RunSession) and subject.pipeline.task.name not in (
        "generate",
        "forecast",
    )


def _is_signal(subject: Session) -> bool:
    return isinstance(subject, SignalSession)


def _watches(subject: Session) -> bool:
    return subject.kind == "video"


def _plays(subject: Session) -> bool:
    return isinstance(subject, BoardSession)


def _embeds_pictures(subject: Session) -> bool:
    return subject.kind == "image" and not isinstance(subject, Lessons | TranslatorSession)


def _recurs(subject: Session) -> bool:
    return bool(subject.recurrent_names)


def _has_pairs(subject: Session) -> bool:
    if _translates(subject):
        return False
    if subject.kind == "text":
        return _recurs(subject) or not _classifies_texts(subject)
    return subject.beside is not None and _recurs(subject)


def _is_run(subject: Session) -> bool:
    return isinstance(subject, RunSession)


def _has_peers(subject: Session) -> bool:
    return isinstance(subject, RunSession) and bool(subject.peers)


class View(NamedTuple):
    title: str
    group: str
    suits: Callable[[Session], bool]
    saves: Sequence[Wanted | Plan]
    of_input: bool = True  # whether the page offers inputs above it


_NETWORK, _LESSON = Wanted("network"), Wanted("lesson")
_MAPS, _CONVOLVED = each_layer("maps", maps.map_layers), each_layer("maps", maps.convolution_layers)
_FILTERS = [each_layer(name, maps.convolution_layers, 0, False) for name in ("filters", "patches")]
_CHANGES = [Wanted("invariance", {"change": change}, 1) for change in CHANGES]
_EFFECTIVE = each_layer("effective", plans.landmarks)
_BEAMS = [Wanted("beam"), *(Wanted("beam", {"width": width}, 2) for width in language.WIDTHS)]
_FADING = [once("fading", radius=radius) for radius in learning.RADII]
INSIDE, ANSWER, TRAINING = "Inside", "The answer", "Training"
CONVOLUTIONAL, RECURRENT = "Convolution lessons", "Recurrence lessons"

# A page opens on the first that suits its subject.
VIEWS = {
    "compare": View("Runs compared", "Comparison", _has_peers, [once("peers")], False),
    "reading": View("Word by word", ANSWER, _classifies_texts, [Wanted("reading")]),
    "signal": View(
        "Along the signal", ANSWER, _is_signal, [Wanted("signal"), plans.layers, plans.gates]
    ),
    "film": View(
        "Frame by frame",
        ANSWER,
        _watches,
        [Wanted("film"), plans.frame_maps, plans.layers, plans.gates],
    ),
    "board": View("The board", ANSWER, _plays, [Wanted("planes")]),
    "attention": View("Attention", ANSWER, _attends, [Wanted("attention")]),
    "beam": View("Beam search", ANSWER, _translates, _BEAMS),
    "next": View("What comes next", ANSWER, _writes, [Wanted("surprise"), plans.continuations]),
    "responses": View("Feature maps", INSIDE, _convolves_texts, [Wanted("responses")]),
    "maps": View("Feature maps", INSIDE, _has_maps, [_NETWORK, _MAPS]),
    "arithmetic": View("Arithmetic", INSIDE, _has_maps, [_NETWORK, _CONVOLVED, plans.units]),
    "filters": View(
        "Filters", INSIDE, _has_filters, [_NETWORK, _CONVOLVED, once("gallery"), *_FILTERS]
    ),
    "gates": View("Gates and states", INSIDE, _recurs, [plans.layers, plans.gates]),
    "cell": View("The cell", INSIDE, _recurs, [plans.layers, plans.windows]),
    "unrolled": View("Unrolled", INSIDE, _recurs, [plans.layers, plans.gates]),
    "why": View("Why this class", ANSWER, _classifies_pictures, [plans.likeliest]),
    "invariance": View("Shift, scale, rotate", ANSWER, _classifies_pictures, _CHANGES),
    "pair": View("Two inputs", ANSWER, _has_pairs, [Wanted("pair")]),
    "curves": View("Curves", TRAINING, _is_run, [once("curves")], False),
    "mistakes": View("Mistakes", TRAINING, _can_err, [once("mistakes")], False),
    "transfer": View(
        "Transfer learning", TRAINING, _embeds_pictures, [once("transfer"), once("gallery")], False
    ),
    "gradients": View(
        "Gradients in time", TRAINING, _recurs, [plans.layers, plans.gradients, *_FADING]
    ),
    "surface": View("Error surface", TRAINING, _recurs, [plans.surfaces], False),
    "convolution": View("Convolution", CONVOLUTIONAL, _teaches_pictures, [_LESSON]),
    "pooling": View("Pooling", CONVOLUTIONAL, _teaches_pictures, [_LESSON, _NETWORK, _MAPS]),
    "sharing": View(
        "Parameter sharing", CONVOLUTIONAL, _teaches_pictures, [_LESSON, once("sharing")]
    ),
    "field": View(
        "Receptive field",
        CONVOLUTIONAL,
        _teaches_pictures,
        [_NETWORK, once("architectures"), _EFFECTIVE],
    ),
    "architectures": View(
        "Architectures", CONVOLUTIONAL, _teaches_pictures, [once("architectures")], False
    ),
    "by-hand": View("A cell by hand", RECURRENT, _recurs, [once("definitions")], False),
}
_CHARTED = {"compare", "invariance", "curves", "gradients", "surface", "architectures"}
_RECURRENT_LESSONS = "cell", "by-hand", "unrolled", "gates", "gradients", "surface"


def has_charts(subject: Session, views: Collection[str]) -> bool:
    """Return whether a saved page with these views needs the chart library."""
    return bool(_CHARTED & set(views)) or ("signal" in views and subject.kind == "series")


def _suits(name: str, subject: Session) -> bool:
    with suppress(UserError), contained(f"The view {name}"):
        return VIEWS[name].suits(subject)
    return False


def views_of(subject: Session) -> dict[str, View]:
    """Without a model, the recurrent views are lessons on small networks with their own input."""
    views = {name: view for name, view in VIEWS.items() if _suits(name, subject)}
    for name in _RECURRENT_LESSONS if isinstance(subject, Lessons) else ():
        views[name] = views.pop(name)._replace(group=RECURRENT, of_input=False)
    return views
