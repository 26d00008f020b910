"""A request that does not suit the model is refused, and never crashes."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import netloupe
from netloupe.explorer.failures import ViewError
from netloupe.explorer.page import STATIC, modules
from netloupe.explorer.view import Prefetch
from netloupe.explorer.views import VIEWS

REQUESTS = {h.__name__ for view in VIEWS.values() for h in (*view.requests, *view.run_requests)}
ODD_OPTIONS = {"origin": "0001-99", "seed": [], "length": "1e9", "start": -1, "name": ".."}


def crashes(explorer):
    layers = explorer.request("about")["sessions"][0]["recurrent"][:1]
    found = {}
    for name in ["input", "upload", *sorted(REQUESTS)]:
        for params in [
            {},
            {"text": ""},
            ODD_OPTIONS,
            *({"layer": layer, "gate": "h"} for layer in layers),
        ]:
            try:
                explorer.request(name, params)
            except ViewError as error:
                found[name, *params] = str(error)
            except netloupe.UserError:
                pass
    return found


def test_no_request_crashes_on_any_job(stored_run):
    assert crashes(stored_run.explore()) == {}


@pytest.mark.parametrize(
    ("module", "shape"), [(torch.nn.GRU(2, 3), (4, 1, 2)), (torch.nn.Conv2d(3, 2, 3), (1, 3, 8, 8))]
)
def test_no_request_crashes_on_a_module(module, shape):
    assert crashes(netloupe.explore(module, torch.randn(shape))) == {}


def scripts_of(name):
    """The names of a script and of all that it imports."""
    imported = re.findall(r'from "(netloupe/\w+)"', modules()[name].read_text(encoding="utf-8"))
    return {name}.union(*map(scripts_of, imported))


def test_each_view_is_a_python_file_and_a_script():
    names = {name.replace("-", "_") for name in VIEWS}
    assert {path.stem for path in (STATIC / "views").iterdir()} == names
    assert {p.stem for p in Path(STATIC.parent, "views").glob("[!_]*.py")} == names


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_declares_what_its_script_asks_for(name):
    view, script = VIEWS[name], f"netloupe/views/{name.replace('-', '_')}"
    handlers = {*view.requests, *view.run_requests}
    text = modules()[script].read_text(encoding="utf-8")
    asked = set(re.findall(r'ask(?:Model)?\("(\w+)"', text)) - set(
        re.findall(r'has\("(\w+)"', text)
    )
    assert asked <= {"input", *(handler.__name__ for handler in handlers)}
    assert {saved.handler for saved in view.saved if isinstance(saved, Prefetch)} <= handlers
    assert view.charts(SimpleNamespace(has_forecast=True, has_numbers=True)) == (
        "netloupe/chart" in scripts_of(script)
    )


@pytest.mark.parametrize(
    ("name", "params"),
    [("input", {"example": True}), ("input", {"session": False}), ("fading", {"radius": True})],
)
def test_a_boolean_is_not_a_number(tag_run, name, params):
    with pytest.raises(netloupe.UserError):
        tag_run.explore().request(name, params)
