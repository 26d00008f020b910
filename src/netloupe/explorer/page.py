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
from netloupe.explorer.params import Params, whole
from netloupe.explorer.saving import ROOM, Shelf, squeeze, stock
from netloupe.explorer.subjects import Session
from netloupe.explorer.views import View, has_charts, requests_of, views_of
from netloupe.outputs import replacing
from netloupe.probe import trace
from netloupe.probe.tracing.running import count_parameters

if TYPE_CHECKING:
    from netloupe.explorer.server import Server

STATIC = Path(__file__).parent / "static"
MARK = "<!doctype html>\n<!-- netloupe explorer -->"


def modules() -> dict[str, Path]:
    """Each of our scripts by the bare name that imports it."""
    paths = sorted(STATIC.rglob("*.js"))
    return {f"netloupe/{p.relative_to(STATIC).with_suffix('').as_posix()}": p for p in paths}


def _plotly() -> Path:
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))


@cache
def _squeezed_plotly() -> str:
    return squeeze(_plotly().read_bytes())


def check_page_path(path: Path) -> None:
    """A page of ours may be written again. No other file is overwritten."""
    if path.exists() and not (path.is_file() and path.read_bytes().startswith(MARK.encode())):
        raise UserError(f"{path} already exists and is not a netloupe page. Choose another name.")


class Explorer:
    """The explorer for one or more subjects. In a notebook it shows itself."""

    def __init__(
        self, subjects: Sequence[Session], view: str | None = None, alone: bool = False
    ) -> None:
        """It opens on `view`, and with `alone` it has no other."""
        self._subjects, self._alone = subjects, alone
        self._busy = threading.Lock()  # a trace puts hooks on the model
        for subject in subjects:
            subject.uploads = subjects[0].uploads
        self._views = list(map(views_of, subjects))
        self._requests = list(map(requests_of, subjects, self._views))
        if not self._views[0]:
            raise UserError(
                "This model gives no batch of feature maps and has no recurrent layer. If its "
                "input has no batch axis, give x[None]. netloupe.trace gives each output."
            )
        if view is not None and view not in self._views[0]:
            raise UserError(
                f"There is no view {view!r} here. The views are {', '.join(self._views[0])}."
            )
        self._view = view or next(iter(self._views[0]))
        if alone:
            self._subjects, self._views = subjects[:1], [{self._view: self._views[0][self._view]}]

    def view(self, name: str | None, alone: bool = True) -> Explorer:
        """One view without the others, as for a course page; or all, opening on this one."""
        return Explorer(self._subjects, name, alone)

    def findings(self) -> Findings:
        """What looks wrong with the model or its data, as the opening page lists it.

        The list's `not_run` names each check that could not run, with the reason.
        """
        self._subjects[0].forget()
        return self.request("findings")["findings"]  # type: ignore[no-any-return]

    def request(self, name: str, params: Params | None = None) -> dict[str, Any]:
        """What the page gets, with tensors as tensors. Any failure is a `UserError`."""
        params = params or {}
        with self._busy, contained(f"The request {name}"):
            if name == "about":
                subjects = list(map(_about, self._subjects, self._views))
                return {"view": self._view, "alone": self._alone, "subjects": subjects}
            number = whole(params, "subject", len(self._subjects))
            subject = self._subjects[number]
            subject.keep_current()
            if name == "findings":
                found = subject.once(name, lambda: findings(subject))
                return {"findings": found, "checked": found.checked, "not_run": found.not_run}
            if name not in self._requests[number]:
                raise UserError(f"There is no request {name!r} for {subject.name}.")
            return self._requests[number][name](subject, params)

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
        own = Explorer([subject.snapshot() for subject in self._subjects], self._view, self._alone)
        return Server(own.request, own._warm_up, page, scripts, port).start(browser)

    def _warm_up(self) -> None:
        """Reads the examples, and leaves a trace's memory spare for the first new input."""
        for name in ("about", "findings"):
            with suppress(UserError):  # the page will show it
                self.request(name)
        trace(self._subjects[0].model, *self._subjects[0].specimen({}).inputs)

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
        shared = Explorer([s.shareable() for s in self._subjects], self._view, self._alone)
        shelf, paths = Shelf(shared.request), modules()
        shelf.add("about", {})
        for number, (subject, views) in enumerate(
            zip(shared._subjects, shared._views, strict=True)
        ):
            if not self._alone:
                shelf.add("findings", {"subject": number})
            stock(shelf, subject, number, views, ROOM * (number + 1) / len(shared._subjects))
        scripts = {
            name: "data:text/javascript;base64," + base64.b64encode(path.read_bytes()).decode()
            for name, path in paths.items()
        }
        charts = any(map(has_charts, shared._subjects, shared._views))
        return _shell(scripts, shelf.to_json(), _squeezed_plotly() if charts else "")

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 820px; border: 0"
        page = html.escape(self.html())
        return f'<iframe title="netloupe" style="{style}" srcdoc="{page}"></iframe>'


def _about(subject: Session, views: dict[str, View]) -> dict[str, Any]:
    return {
        **subject.describe(),
        "name": subject.name,
        "kind": subject.kind,
        "input_type": subject.input_type,
        "classes": subject.classes,
        "views": [
            {"name": name, "title": title, "group": group, "of_input": of_input}
            for name, (title, group, _, _, of_input) in views.items()
        ],
        "parameters": count_parameters(subject.model),
        "recurrent": subject.recurrent_names,
        "examples": len(subject.examples),
        "options": subject.options,
        "offers": _offers(subject),
    }


def _offers(subject: Session) -> list[dict[str, Any]]:
    """The input that the user opened the page on comes first, under its file's name."""
    offers = []
    with suppress(UserError), contained("Listing the examples"):
        if subject.first and subject.kind:
            name = subject.first.facts["source"]
            name = name or (None if subject.kind == "text" else "Your input")
            offers.append({**subject.preview(subject.first.value), "params": {}, "name": name})
        offers += [{**subject.preview(value), "params": own} for own, value in subject.offers()]
    return offers


def _shell(scripts: Mapping[str, str], answers: str = "", plotly: str = "") -> str:
    style = "".join(path.read_text(encoding="utf-8") for path in sorted(STATIC.glob("*.css")))
    return MARK + Template((STATIC / "index.html").read_text(encoding="utf-8")).substitute(
        style=style,
        imports=json.dumps({"imports": scripts}),
        answers=answers.replace("<", "\\u003c"),  # so that no text can close the script element
        plotly=plotly,
    )
