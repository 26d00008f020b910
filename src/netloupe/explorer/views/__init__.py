"""The views of the page. Each is NAME.py here, static/views/NAME.js, and its name in `NAMES`."""

from contextlib import suppress
from importlib import import_module

from netloupe.errors import UserError
from netloupe.explorer.failures import contained
from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.view import RECURRENT, Handler, View

# A page lists them in this order, and opens on the first that applies.
NAMES = (
    "compare",
    "prediction",
    "reading",
    "recording",
    "signal",
    "film",
    "board",
    "attention",
    "beam",
    "next",
    "responses",
    "maps",
    "arithmetic",
    "filters",
    "gates",
    "cell",
    "unrolled",
    "why",
    "invariance",
    "pair",
    "curves",
    "mistakes",
    "errors",
    "transfer",
    "gradients",
    "surface",
    "convolution",
    "pooling",
    "sharing",
    "field",
    "architectures",
    "by-hand",
)
VIEWS: dict[str, View] = {
    name: import_module(f"{__name__}.{name.replace('-', '_')}").VIEW for name in NAMES
}
RECURRENT_LESSONS = "cell", "by-hand", "unrolled", "gates", "gradients", "surface"


def views_of(session: Session) -> dict[str, View]:
    """Return the views that apply to a session, by name."""
    views = {}
    for name, view in VIEWS.items():
        with suppress(UserError), contained(f"The view {name}"):
            if view.applies(session):
                views[name] = view
    if sum(view.of_input for view in views.values()) > 1:
        views.pop("prediction", None)  # the others show it above themselves
    for name in RECURRENT_LESSONS if session.is_lesson else ():  # each has its own small network
        views[name] = views.pop(name)._replace(group=RECURRENT, of_input=False)
    return views


def handlers_of(session: Session, views: dict[str, View]) -> dict[str, Handler]:
    """Return, by name, what answers the requests of these views and of the bar above them."""
    handlers: list[Handler] = [input, upload, uploads]
    for view in views.values():
        handlers += [*view.requests, *(view.run_requests if session.has_run else ())]
    return {handler.__name__: handler for handler in handlers}


def input(session: Session, params: Params) -> Response:
    """Return an input as the page draws it, with the model's answer."""
    traced = session.traced(params)
    remarks = [*traced.facts.get("warnings", ()), *session.remarks(traced)]
    answer = {"answer": traced.answer, "summary": session.summarise(traced.answer)}
    return {**traced.facts, **session.render(traced.value), **answer, "remarks": remarks}


def upload(session: Session, params: Params) -> Response:
    return {"upload": session.upload(params.get("name"), params.get("file"))}


def uploads(session: Session, params: Params) -> Response:
    """List the files from the page that this session can take, as offers."""
    files = session.uploads.of_type(session.input_type).items()
    return {"offers": [{**f.preview, "params": {"upload": k}, "name": f.name} for k, f in files]}
