"""Each fault is planted in a model or its data, and healthy ones stay quiet."""

import shutil

import numpy as np
import pytest
import torch
from pages import settle
from PIL import Image
from playwright.sync_api import expect
from samples import write_shapes
from torch import nn

import netloupe
from netloupe.nn import Recurrent
from netloupe.training.compare import write_long_memory


def kinds(findings):
    return [finding.kind for finding in findings]


def train(task, data, tmp_path, **settings):
    return netloupe.train(task, data, out=tmp_path / "run", quiet=True, **settings)


def test_healthy_runs_and_modules_are_quiet(image_run, tag_run):
    torch.manual_seed(0)
    assert image_run.findings() == tag_run.findings() == []
    for kind in (nn.LSTM, nn.GRU, nn.RNN):
        assert netloupe.explore(kind(4, 16, 2), torch.randn(60, 2, 4)).findings() == []


def test_filters_that_a_relu_silences(image_run):
    run = netloupe.load(image_run.path)
    run.model.norm2.bias.data[3:9] = -100
    with torch.no_grad():
        (finding,) = [
            f for f in run.explore(data=run._saved.origin.data).findings() if f.kind == "dead"
        ]
    assert finding.evidence.startswith("6 of the 16 filters of conv2 give the same value")
    assert finding.link == {"view": "filters", "layer": "conv2", "channel": 3}


class Functional(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.hidden, self.last = nn.Conv2d(1, 8, 3), nn.Linear(128, 8), nn.Linear(8, 2)

    def forward(self, x):
        return self.last(self.hidden(self.conv(x).flatten(1)).relu())


def test_dense_units_behind_a_functional_relu_and_filters_without_weights():
    model, x = Functional(), torch.randn(32, 1, 6, 6)
    assert netloupe.explore(model, x).findings() == []
    model.hidden.bias.data[:4] = -100
    assert "4 of the 8 units of hidden" in netloupe.explore(model, x).findings()[0].evidence
    model.conv.weight.data[:2] = 0
    assert (
        "2 of the 8 filters of conv have no weights"
        in netloupe.explore(model, x[:1]).findings()[0].evidence
    )


def test_dead_recurrent_units():
    layer = nn.RNN(4, 16, 2, nonlinearity="relu")
    layer.bias_ih_l1.data[:] = torch.tensor([1.0, -100]).repeat(8)
    (finding,) = netloupe.explore(layer, torch.randn(60, 2, 4)).findings()
    assert finding.evidence.startswith("8 of the 16 units")
    assert (finding.link["pass"], finding.link["unit"]) == (1, 1)


def test_gates_that_unscaled_inputs_saturate():
    findings = netloupe.explore(nn.LSTM(4, 16), 1000 * torch.randn(60, 2, 4)).findings()
    assert "saturated" in kinds(findings)


def test_a_gradient_that_explodes_through_time():
    torch.manual_seed(0)
    layer = nn.RNN(4, 64)
    nn.init.normal_(layer.weight_hh_l0, std=3 / 8)
    assert kinds(netloupe.explore(layer, torch.randn(60, 1, 4)).findings()) == ["exploding"]


def test_a_gradient_that_explodes_in_training(tmp_path):
    settings = {"cell": "elman", "clip": 0, "learning_rate": 0.1, "size": 64, "epochs": 6}
    data = write_long_memory(tmp_path, 300)
    # Whether such a run meets a cliff is chaotic, and about one seed in three does.
    runs = (
        train("tag", data, tmp_path / str(seed), seed=seed, **settings) for seed in range(2, 20)
    )
    assert any(
        f.kind == "exploding" and "clip=1" in f.advice for run in runs for f in run.findings()
    )


def test_overfitting_on_noise(tmp_path):
    rng = np.random.default_rng(0)
    for i in range(120):
        (folder := tmp_path / "data" / "abc"[i % 3]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 255, (8, 8), dtype=np.uint8)).save(folder / f"{i}.png")
    run = train(
        "classify",
        tmp_path / "data",
        tmp_path,
        model="feedforward",
        augment="none",
        size=64,
        epochs=15,
    )
    assert kinds(run.findings()) == ["overfitting"]


def test_wrong_labels_and_repeated_examples_are_named(tmp_path, caplog, page):
    data = tmp_path / "data"
    write_shapes(data / "train", 40)
    write_shapes(data / "valid", 15, seed=1)
    (data / "valid/bar/3.png").rename(data / "valid/post/odd.png")
    shutil.copy(data / "train/cross/7.png", data / "valid/cross/again.png")
    run = train("classify", data, tmp_path, size=8, epochs=8)
    assert "of the 46 validation images are in the training data" in caplog.text
    labels, repeats = run.findings()
    assert "1 of 166 images: valid/post/odd.png (labelled post, taken for bar)" in labels.evidence
    assert repeats.evidence.endswith(" valid/cross/again.png.")
    page.goto(run.explore().save(tmp_path / "page.html").as_uri())
    expect(page.locator(".findings")).to_contain_text("another label for 1 of 166 images. This")
    expect(page.locator(".findings")).to_contain_text("of the 46 validation images")
    expect(page.locator(".findings")).not_to_contain_text(".png")


def test_a_wrong_tag(tag_run, bookings, tmp_path):
    word = "Oslo"
    text = bookings.read_text().replace(f"{word}\tB-origin", f"{word}\tB-arrival_date", 1)
    (tmp_path / "edited.conll").write_text("\n\n".join(s for s in text.split("\n\n") if word in s))
    (finding,) = tag_run.explore(data=tmp_path / "edited.conll").findings()
    assert f"“{word}” labelled B-arrival_date, taken for B-origin" in finding.evidence


def test_nan_is_named_where_it_begins_even_after_the_model_changes():
    model, x = Functional(), torch.randn(2, 1, 6, 6)
    explorer = netloupe.explore(model, x)
    assert explorer.findings() == []
    model.hidden.weight.data[0, 0] = torch.nan
    assert [f.evidence for f in explorer.findings()] == [
        "The first output to hold NaN is that of hidden."
    ]
    assert kinds(netloupe.explore(nn.GRU(1, 4), torch.full((9, 1), torch.nan)).findings()) == [
        "nan"
    ]


@pytest.mark.parametrize("name", ["forecast", "tone", "speech", "word", "clip", "sensor", "music"])
@pytest.mark.parametrize("zeroed", ["", "weight"])
def test_a_recurrent_layer_without_weights_is_found_in_any_run(name, zeroed, request):
    run = netloupe.load(request.getfixturevalue(f"{name}_run").path)
    layer = next(module for module in run.model.modules() if isinstance(module, Recurrent))
    for key, weight in layer.named_parameters():
        weight.data *= not key.startswith(zeroed)
    findings = run.findings()
    assert "dead recurrent units" in findings.checked
    width = layer.hidden_size
    assert any(f.evidence.startswith(f"{width} of the {width} units") for f in findings)


def test_no_check_fails_on_any_job_and_none_finds_a_healthy_layer_dead(job):
    findings = job[0].findings()
    assert [reason for reason in findings.not_run.values() if "It needs" not in reason] == []
    assert "Dead units" not in [finding.title for finding in findings]


class Headed(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.rnn, self.steps = nn.LSTM(4, 8, batch_first=True), steps
        self.head = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 3))

    def forward(self, x):
        return self.head(self.rnn(x)[0][:, self.steps])


@pytest.mark.parametrize("steps", [-1, slice(None)])
def test_the_dense_head_of_a_recurrent_model_is_checked_too(steps):
    model, x = Headed(steps), torch.randn(32, 20, 4)
    model.head[0].bias.data.fill_(-50)
    assert (
        netloupe.explore(model, x).findings()[0].evidence.startswith("16 of the 16 units of head")
    )
    model.head[2].bias.data[0] = torch.inf
    assert "infinity" in netloupe.explore(model, x).findings()[0].evidence


def test_a_layer_that_multiplies_its_state_by_zero():
    layer = nn.GRU(4, 8)
    layer.weight_hh_l0.data.zero_()
    (finding,) = netloupe.explore(layer, torch.randn(9, 1, 4)).findings()
    assert finding.title == "No recurrent weights"


def test_one_input_shows_silent_channels_and_is_no_all_clear(page, served):
    model, x = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU()), torch.randn(1, 3, 16, 16)
    page.goto(served(netloupe.explore(model, x)))
    settle(page)
    expect(page.locator(".checks")).to_contain_text("No findings from the 1 check that could run")
    expect(page.locator(".checks")).to_contain_text("Not checked for dead filters. It needs 16")
    model[0].bias.data[:6] = -100
    findings = netloupe.explore(model, x).findings()
    assert findings[0].evidence == "6 of the 8 filters of 0 are constant on the only input."
    assert "Not checked for dead filters" in repr(findings)
    assert netloupe.explore(model, 0 * x).findings() == []
