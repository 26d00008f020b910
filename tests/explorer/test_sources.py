"""Models by name and from files, and their preprocessing."""

import tarfile

import pytest
import timm
import torch
from PIL import Image
from torch import nn
from torchvision import models, transforms

import netloupe
from netloupe.explorer.preprocessing import photo


def top_three(explorer):
    return list(explorer.request("input")["answer"]["probabilities"].items())[:3]


def test_torchvision_gets_its_own_preprocessing_and_classes(tmp_path, monkeypatch):
    """Generated weights lie where torchvision keeps its downloads, so its own loader reads them."""
    weights, model = models.SqueezeNet1_1_Weights.DEFAULT, models.squeezenet1_1().eval()
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    torch.save(model.state_dict(), tmp_path / "hub/checkpoints" / weights.url.rpartition("/")[2])
    best = model(weights.transforms()(Image.open(photo(0)[0]))[None]).softmax(1)[0].topk(3)
    expected = [
        (weights.meta["categories"][i], pytest.approx(share.item(), rel=1e-4))
        for share, i in zip(*best, strict=True)
    ]
    assert top_three(netloupe.explore("torchvision:squeezenet1_1")) == expected


def test_weights_that_cannot_be_fetched_are_an_error(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError("no route")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", refuse)
    with pytest.raises(netloupe.UserError, match=r"could not be fetched .*no route"):
        netloupe.explore("torchvision:squeezenet1_1")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("timm:resnet8", "Did you mean resnet18"),
        ("torchvision:resnet18.best", "It has IMAGENET1K_V1"),
        ("net.py", "Name the model in the file too"),
        ("net.py:other", "has no model 'other'"),
        ("net.py:fussy", r"cannot run on an input of \(1, 3, 224, 224\).*preprocess"),
    ],
)
def test_a_wrong_source_names_the_cure(source, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text(
        "from torch.nn import *\nfussy = Sequential(Conv2d(3, 1, 1), Flatten(), Linear(7, 2))"
    )
    with pytest.raises(netloupe.UserError, match=message):
        netloupe.explore(source)


def test_a_module_gets_pictures_at_the_usual_size_that_fits_it():
    model = torch.nn.Sequential(
        torch.nn.Conv2d(1, 2, 5), torch.nn.Flatten(), torch.nn.Linear(1152, 2)
    )
    assert netloupe.explore(model, photo(1)[0]).request("network")["size"] == (28, 28)


def test_a_real_resnet_and_a_new_head_on_it(real_data, tmp_path):
    name = "resnet18.a1_in1k"
    model = timm.create_model(name, pretrained=True).eval()
    x = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(
        Image.open(photo(0)[0])
    )
    explorer = netloupe.explore(f"timm:{name}")
    assert top_three(explorer)[0][1] == pytest.approx(model(x[None]).softmax(1).max().item())
    assert top_three(explorer)[0][0] in timm.data.ImageNetInfo().index_to_description(
        int(model(x[None]).argmax())
    )
    assert explorer.save(tmp_path / "page.html").stat().st_size <= 15e6
    with tarfile.open(real_data / "hymenoptera/hymenoptera.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    data, settings = tmp_path / "hymenoptera", {"model": f"timm:{name}", "freeze": True}
    run = netloupe.train("classify", data / "train", out=tmp_path / "run", quiet=True, **settings)
    assert run.evaluate(data / "val")["accuracy"] > 0.9


def classifier(outputs, *last):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, outputs), *last
    )


def views(explorer):
    return [view["name"] for view in explorer.request("about")["sessions"][0]["views"]]


def test_each_kind_of_output_is_read_for_what_it_is():
    x, names = torch.randn(2, 3, 8, 8), {"cat": 0, "dog": 1}
    for model in (classifier(1), classifier(1, nn.Sigmoid(), nn.Flatten(0))):
        explorer, share = (
            netloupe.explore(model, x, classes=names),
            classifier(1)(x).sigmoid()[0].item(),
        )
        assert dict(top_three(explorer))["dog"] == pytest.approx(share, abs=1e-6)
        assert explorer.request("why", {"target": 0})["cams"]
        unmoved = explorer.request("invariance", {"change": "scale"})["models"][0]["confidences"][
            10
        ]
        assert float(unmoved) == pytest.approx(max(share, 1 - share), abs=1e-5)
    for model in (classifier(1), classifier(3, nn.Sigmoid())):
        assert netloupe.explore(model, x).request("input")["answer"] is None
    halved = classifier(50, nn.Softmax(1)).bfloat16()
    best = top_three(netloupe.explore(halved, x.bfloat16(), classes=dict(enumerate(range(50)))))[0]
    assert best[1] == pytest.approx(halved(x.bfloat16())[0].max().item(), rel=0.01)


class Wrapped(nn.Module):
    def __init__(self, forward, *layers):
        super().__init__()
        self.layers, self.work = nn.ModuleList(layers), forward

    def forward(self, x):
        return self.work(x, *self.layers)


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (
            nn.Sequential(
                nn.Linear(4, 32), nn.Unflatten(1, (2, 4, 4)), nn.ConvTranspose2d(2, 3, 4, 2)
            ),
            torch.randn(1, 4),
        ),
        (Wrapped(lambda x, c: c(x.view(-1, 1, 6, 6)), nn.Conv2d(1, 2, 3)), torch.randn(1, 36)),
        (
            Wrapped(lambda x, e, c: c(e(x)[:, None]), nn.Embedding(9, 5), nn.Conv2d(1, 2, (3, 5))),
            torch.arange(9)[None],
        ),
    ],
    ids=["generator", "flat", "text"],
)
def test_maps_whose_axes_are_not_the_inputs(model, x):
    explorer = netloupe.explore(model, x)
    last = explorer.request("network")["layers"][-1]
    torch.testing.assert_close(
        explorer.request("maps", {"layer": last["name"]})["values"].values, model(x)[0]
    )
    assert last["field"] is None
    assert explorer.html()


def test_a_transformers_attention_is_not_taken_for_maps():
    model = timm.create_model("vit_tiny_patch16_224", depth=1, img_size=64)
    explorer = netloupe.explore(model, photo(0)[0])
    assert [cam["layer"] for cam in explorer.request("why")["cams"]] == ["patch_embed.proj"]


def test_a_normalised_picture_is_drawn_in_its_own_colours():
    steps = [transforms.ToTensor(), transforms.Normalize([0.5, 0.4, 0.3], [0.2, 0.3, 0.4])]
    explorer = netloupe.explore(
        classifier(2), Image.new("RGB", (8, 8), "white"), preprocess=transforms.Compose(steps)
    )
    assert explorer.request("lesson")["colour"][0].eq(1).all()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([nn.GRU], {}, "not a class"),
        ([classifier(2).state_dict()], {}, "not OrderedDict"),
        ([classifier(2), torch.zeros(0, 3, 8, 8)], {}, "input is empty"),
        ([nn.Conv2d(3, 2, 3), torch.randn(3, 8, 8)], {}, r"give x\[None\]"),
        ([classifier(5)], {"against": classifier(2)}, "same kind of input and classes"),
    ],
)
def test_wrong_arguments_are_named(arguments, options, message):
    with pytest.raises(netloupe.UserError, match=message):
        netloupe.explore(*arguments, **options)


def test_only_one_output_for_a_whole_sequence_is_an_answer():
    layers, x = (nn.LSTM(2, 4, batch_first=True), nn.Linear(4, 3)), torch.randn(2, 6, 2)
    forwards = {
        "last": lambda x, rnn, dense: dense(rnn(x)[0][:, -1]),
        "steps": lambda x, rnn, dense: dense(rnn(x)[0])[..., :1],
        "flat": lambda x, rnn, dense: dense(rnn(x)[0].flatten(0, 1)),
        "frozen": lambda x, rnn, dense: dense(torch.no_grad()(rnn)(x)[0][:, -1]),
    }
    for name, forward in forwards.items():
        explorer = netloupe.explore(Wrapped(forward, *layers), x)
        answers = explorer.request("sequence", {"layer": "layers.0"})["answers"]
        assert answers == (
            None if name in ("steps", "flat") else [f"output {forward(x, *layers)[0].argmax()}"]
        )
        assert explorer.findings() == []
