"""The page: one HTML shell, whose `request(name, params)` a server answers or the file itself."""

from __future__ import annotations

import base64
import html
import json
import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any

from netloupe.errors import UserError
from netloupe.explorer.failures import contained
from netloupe.explorer.findings import Findings, findings
from netloupe.explorer.params import Params, int_param
from netloupe.explorer.saving import ROOM, ResponseCache, compress, prefetch
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.view import View
from netloupe.explorer.views import handlers_of, views_of
from netloupe.outputs import replacing
from netloupe.probe import trace
from netloupe.probe.tracing.running import count_parameters

if TYPE_CHECKING:
    from netloupe.explorer.server import Server

STATIC = Path(__file__).parent / "static"
MARK = "<!doctype html>\n<!-- netloupe explorer -->"
# The attributes of a session that the page gets as they are.
DESCRIBED = (
    "name",
    "form",
    "input_type",
    "classes",
    "options",
    "has_run",
    "has_tokens",
    "has_tags",
    "takes_typing",
    "predicts_next",
)


def modules() -> dict[str, Path]:
    """Return each of our scripts by the bare name that imports it."""
    paths = sorted(STATIC.rglob("*.js"))
    return {f"netloupe/{p.relative_to(STATIC).with_suffix('').as_posix()}": p for p in paths}


def _plotly() -> Path:
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


@cache
def _compressed_plotly() -> str:
    return compress(_plotly().read_bytes())


def check_page_path(path: Path) -> None:
    """A page of ours may be written again. No other file is overwritten."""
    if path.exists() and not (path.is_file() and path.read_bytes().startswith(MARK.encode())):
        raise UserError(f"{path} already exists and is not a netloupe page. Choose another name.")


class Explorer:
    """The explorer for one or more sessions. In a notebook it shows itself."""

    def __init__(
        self, sessions: Sequence[Session], view: str | None = None, alone: bool = False
    ) -> None:
        """It opens on `view`, and with `alone` it has no other."""
        self._sessions, self._alone = sessions, alone
        self._busy = threading.Lock()  # a trace puts hooks on the model
        for session in sessions:
            session.uploads = sessions[0].uploads
        self._views = list(map(views_of, sessions))
        self._handlers = list(map(handlers_of, sessions, self._views))
        if not self._views[0]:
            raise UserError(
                "This model gives no batch of feature maps and has no recurrent layer. If its "
                "input has no batch axis, give x[None]. netloupe.trace gives each output."
            )
        if view is not None and view not in self._views[0]:
            names = ", ".join(self._views[0])
            raise UserError(f"There is no view {view!r} here. The views are {names}.")
        self._view = view or next(iter(self._views[0]))
        if alone:
            self._sessions, self._views = sessions[:1], [{self._view: self._views[0][self._view]}]

    def view(self, name: str | None, alone: bool = True) -> Explorer:
        """Return one view alone, as for a course page; or all views, opening on this one."""
        return Explorer(self._sessions, name, alone)

    def findings(self) -> Findings:
        """Return what looks wrong with the model or its data, as the opening page lists it.

        The list's `not_run` names each check that could not run, with the reason.
        """
        self._sessions[0].forget()
        return self.request("findings")["findings"]  # type: ignore[no-any-return]

    def request(self, name: str, params: Params | None = None) -> dict[str, Any]:
        """Return what the page gets, with tensors as tensors. Any failure is a `UserError`."""
        params = params or {}
        with self._busy, contained(f"The request {name}"):
            if name == "about":
                sessions = list(map(_about, self._sessions, self._views))
                return {"view": self._view, "alone": self._alone, "sessions": sessions}
            number = int_param(params, "session", len(self._sessions))
            session = self._sessions[number]
            session.keep_current()
            if name == "findings":
                report = session.cached(name, lambda: findings(session))
                return {"findings": report, "checked": report.checked, "not_run": report.not_run}
            if name not in self._handlers[number]:
                raise UserError(f"There is no request {name!r} for {session.name}.")
            return self._handlers[number][name](session, params)

    def serve(self, port: int | None = None, browser: bool = True) -> Server | None:
        """Serve the page on this machine alone, until interrupted.

        In a notebook, or wherever else an event loop is running, it is served from a thread, and
        this returns at once. The result has the page's `address`, and a `stop()`.
        """
        from netloupe.explorer.server import Server, is_in_event_loop

        scripts = {**modules(), "plotly": _plotly()}
        page = _shell({name: f"./static/{name}.js" for name in scripts})
        if not is_in_event_loop():
            Server(self.request, self._warm_up, page, scripts, port).run(browser)
            return None
        copy = Explorer([session.snapshot() for session in self._sessions], self._view, self._alone)
        return Server(copy.request, copy._warm_up, page, scripts, port).start(browser)

    def _warm_up(self) -> None:
        """Read the examples, and leave a trace's memory spare for the first new input."""
        for name in ("about", "findings"):
            with suppress(UserError):  # the page will show it
                self.request(name)
        trace(self._sessions[0].model, *self._sessions[0].traced({}).inputs)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page as one file that needs no server and no network."""
        path = Path(path)
        check_page_path(path)
        content = self.html().encode()
        check_page_path(path)  # again, as making the page takes a while
        with replacing(path) as file:
            file.write(content)
        return path

    def html(self) -> str:
        shared = Explorer([s.shareable() for s in self._sessions], self._view, self._alone)
        cache, paths = ResponseCache(shared.request), modules()
        cache.add("about", {})
        pages = list(zip(shared._sessions, shared._views, strict=True))
        for number, (session, views) in enumerate(pages):
            if not self._alone:
                cache.add("findings", {"session": number})
            prefetch(cache, session, number, views, ROOM * (number + 1) / len(pages))
        scripts = {
            name: "data:text/javascript;base64," + base64.b64encode(path.read_bytes()).decode()
            for name, path in paths.items()
        }
        charts = any(view.charts(session) for session, views in pages for view in views.values())
        return _shell(scripts, cache.to_json(), _compressed_plotly() if charts else "")

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 820px; border: 0"
        page = html.escape(self.html())
        return f'<iframe title="netloupe" style="{style}" srcdoc="{page}"></iframe>'


def _about(session: Session, views: dict[str, View]) -> dict[str, Any]:
    return {
        **session.describe(),
        **{name: getattr(session, name) for name in DESCRIBED},
        "views": [
            {"name": name, "title": view.title, "group": view.group, "of_input": view.of_input}
            for name, view in views.items()
        ],
        "parameters": count_parameters(session.model),
        "recurrent": session.recurrent_names,
        "examples": len(session.examples),
        "offers": _offers(session),
    }


def _offers(session: Session) -> list[dict[str, Any]]:
    """List the inputs to pick from. The one that the user opened the page on comes first."""
    offers = []
    with suppress(UserError), contained("Listing the examples"):
        if session.first and (session.has_run or session.form):
            name = session.first.facts["source"] or (None if session.takes_typing else "Your input")
            offers.append({**session.preview(session.first.value), "params": {}, "name": name})
        offers += [{**session.preview(value), "params": p} for p, value in session.offers()]
    return offers


def _shell(scripts: Mapping[str, str], answers: str = "", plotly: str = "") -> str:
    style = "".join(path.read_text(encoding="utf-8") for path in sorted(STATIC.glob("*.css")))
    return MARK + Template((STATIC / "index.html").read_text(encoding="utf-8")).substitute(
        style=style,
        imports=json.dumps({"imports": scripts}),
        answers=answers.replace("<", "\\u003c"),  # so that no text can close the script element
        plotly=plotly,
    )
