"""A request that does not suit the model is refused, and never crashes."""

import pytest
import torch
from netloupe.explorer.views.plans import Wanted

import netloupe
from netloupe.explorer.failures import ViewError
from netloupe.explorer.views import REQUESTS, VIEWS

ODD_OPTIONS = {"origin": "0001-99", "seed": [], "length": "1e9", "start": -1, "name": ".."}


def crashes(explorer):
    layers = explorer.request("about")["sessions"][0]["recurrent"][:1]
    found = {}
    for name in ["input", "upload", *(answer.__name__ for answer in REQUESTS)]:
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


def test_a_request_belongs_to_each_view_that_saves_it():
    owners = {answer.__name__: views for answer, views in REQUESTS.items()}
    assert {view for views in owners.values() for view in views} <= set(VIEWS)
    for name, view in VIEWS.items():
        saved = [plan.request for plan in view.saves if isinstance(plan, Wanted)]
        assert [request for request in saved if name not in owners[request]] == []


@pytest.mark.parametrize(
    ("name", "params"),
    [("input", {"example": True}), ("input", {"session": False}), ("fading", {"radius": True})],
)
def test_a_boolean_is_not_a_number(tag_run, name, params):
    with pytest.raises(netloupe.UserError):
        tag_run.explore().request(name, params)
