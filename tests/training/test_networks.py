"""The networks that `model` and `pooling` name."""

import pytest
import timm
import torch
from torch import nn

import netloupe
from netloupe.models.classics import CLASSICS
from netloupe.recipes import images as image_networks
from netloupe.settings import Settings

TINY = "test_resnet.r160_in1k"


@pytest.mark.parametrize(
    ("settings", "pool"),
    [
        ({"pooling": "average", "size": 8}, nn.AvgPool2d),
        ({"pooling": "stride", "size": 8}, None),
        ({"pooling": "none", "size": 8}, None),
        ({"model": "lenet5"}, nn.AvgPool2d),
        ({"model": "feedforward"}, None),
    ],
    ids=str,
)
def test_each_small_network_learns_and_reopens(settings, pool, shapes, tmp_path):
    run = netloupe.train("classify", shapes, out=tmp_path, epochs=15, quiet=True, **settings)
    losses = run.history["steps"]["loss"]
    assert sum(losses[-10:]) < 0.9 * sum(losses[:10])
    assert netloupe.load(tmp_path).evaluate(shapes) == run.evaluate(shapes)
    assert {type(m) for m in run.model.modules()} & {nn.MaxPool2d, nn.AvgPool2d} == {pool} - {None}
    views = [view["name"] for view in run.explore().request("about")["sessions"][0]["views"]]
    assert ("maps" in views) == (settings.get("model") != "feedforward")


@pytest.mark.parametrize("name", list(CLASSICS)[1:])
def test_every_classic_takes_small_pictures(name):
    with torch.device("meta"):
        layers, width = image_networks._layers((3, 20, 30), Settings(model=name))
        assert nn.Sequential(*layers.values())(torch.empty(2, 3, 20, 30)).shape == (2, width)


@pytest.fixture
def pretrained(monkeypatch):
    """Generated weights stand in for a download, which may happen only once."""
    create, weights, fetches = timm.create_model, {}, []

    def create_model(name, pretrained=False, **options):
        model = create(name, **options)
        if pretrained:
            fetches.append(name)
            weights.update({k: v.clone() for k, v in model.state_dict().items() if "fc." not in k})
        return model

    monkeypatch.setattr(timm, "create_model", create_model)
    yield weights
    assert fetches == [TINY]


@pytest.mark.parametrize("freeze", [False, True])
def test_fine_tuning_keeps_its_source_and_freezing_changes_none(
    pretrained, freeze, shapes, tmp_path
):
    settings = {"model": f"timm:{TINY}", "freeze": freeze, "learning_rate": 1e-2, "epochs": 2}
    netloupe.train("classify", shapes, out=tmp_path, quiet=True, **settings)
    run = netloupe.load(tmp_path)
    after = run.model.backbone.state_dict()
    assert all(after[key].equal(value) for key, value in pretrained.items()) == freeze
    networks = run.explore().request("transfer")["networks"]
    assert list(networks) == ["source", "fine-tuned"][: 2 - freeze]

    run.model.backbone.load_state_dict(pretrained)
    restored = list(run.explore().request("transfer")["networks"].values())[-1]
    torch.testing.assert_close(restored[-1]["points"], networks["source"][-1]["points"])
