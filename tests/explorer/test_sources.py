"""Models by name and from files, and their preprocessing."""

import tarfile

import pytest
import timm
import torch
from PIL import Image
from torchvision import models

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
