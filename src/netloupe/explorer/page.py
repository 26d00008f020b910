"""The page: one HTML shell, whose `request(view, params)` a server answers or the file itself."""

from __future__ import annotations

import base64
import html
import json
import os
import threading
from collections.abc import Mapping, Sequence
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from typing import Any

from netloupe.errors import UserError
from netloupe.explorer.subjects import Subject
from netloupe.explorer.views import VIEWS, to_wire

STATIC = Path(__file__).parent / "static"
MARK = "<!doctype html>\n<!-- netloupe explorer -->"
EMBEDDED_BYTES = 6_000_000  # of further examples, for each subject of a saved page


def modules() -> dict[str, Path]:
    """Each script by the bare name that imports it."""
    plotly = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    ours = {
        f"netloupe/{p.relative_to(STATIC).with_suffix('').as_posix()}": p
        for p in STATIC.rglob("*.js")
    }
    return {
        **dict(sorted(ours.items())),
        "plotly": Path(str(plotly)),
    }


def check_page_path(path: Path) -> None:
    """A page of ours may be written again. No other file is overwritten."""
    if path.exists() and not (path.is_file() and path.read_bytes().startswith(MARK.encode())):
        raise UserError(f"{path} already exists and is not a netloupe page. Choose another name.")


class Explorer:
    """The explorer for one or more subjects. In a notebook it shows itself."""

    def __init__(self, subjects: Sequence[Subject]) -> None:
        self._subjects, self._view = subjects, "inside"
        self._busy = threading.Lock()  # a trace puts hooks on the model

    def open_on(self, view: str | None) -> None:
        views = self._subjects[0].views
        if view is not None and view not in views:
            raise UserError(f"There is no view {view!r}. The views are {', '.join(views)}.")
        self._view = view or self._view

    def request(self, view: str, params: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """What the page gets for a view, with tensors as tensors."""
        params = params or {}
        with self._busy:
            if view == "about":
                return {"view": self._view, "subjects": [_about(s) for s in self._subjects]}
            index = params.get("subject", 0)
            if (
                index not in range(len(self._subjects))
                or view not in self._subjects[int(index)].views
            ):
                raise UserError(f"There is no view {view!r} of subject {index!r}.")
            return VIEWS[view](self._subjects[int(index)], params)

    def serve(self, port: int | None = None, browser: bool = True) -> None:
        """Serve the page on this machine alone, until interrupted."""
        from netloupe.explorer.server import serve

        serve(
            self.request,
            _shell({name: f"./static/{name}.js" for name in modules()}),
            modules(),
            port,
            browser,
        )

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page as one file that needs no server and no network."""
        path = Path(path)
        check_page_path(path)
        content = self.html().encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def html(self) -> str:
        shared = Explorer([subject.shareable() for subject in self._subjects])
        shared._view = self._view
        charts = any("curves" in subject.views for subject in self._subjects)
        scripts = {
            name: "data:text/javascript;base64," + base64.b64encode(path.read_bytes()).decode()
            for name, path in modules().items()
            if charts or name != "plotly"
        }
        return _shell(scripts, shared._answers())

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 720px; border: 0"
        page = html.escape(self.html())
        return f'<iframe title="netloupe" style="{style}" srcdoc="{page}"></iframe>'

    def _answers(self) -> str:
        """The requests that a saved page can answer, as a JSON list of [view, params, answer]."""
        about = self.request("about")
        entries = [json.dumps(["about", {}, about])]

        def add(view: str, **params: int) -> dict[str, Any]:
            answer = self.request(view, params)
            entries.append(json.dumps([view, params, answer], default=to_wire))
            return answer

        for index, subject in enumerate(self._subjects):
            answers = {view: add(view, subject=index) for view in subject.views}
            offered, room = about["subjects"][index].get("examples", []), EMBEDDED_BYTES
            for item in [*offered, *answers.get("mistakes", {}).get("worst", [])]:
                if room > 0:
                    add("inside", subject=index, example=item["example"])
                    room -= len(entries[-1])
        return f"[{','.join(entries)}]"


def _about(subject: Subject) -> dict[str, Any]:
    parameters = sum(parameter.numel() for parameter in subject.model.parameters())
    return {**subject.describe(), "views": subject.views, "parameters": parameters}


def _shell(scripts: Mapping[str, str], answers: str = "") -> str:
    return MARK + Template((STATIC / "index.html").read_text(encoding="utf-8")).substitute(
        style=(STATIC / "style.css").read_text(encoding="utf-8"),
        imports=json.dumps({"imports": scripts}),
        answers=answers.replace("<", "\\u003c"),  # so that no text can close the script element
    )
