"""Runs whose modality, task and network come from outside the package open in the explorer."""

import random
from dataclasses import dataclass, replace
from pathlib import Path

import dna
import numpy as np
import pytest
from pages import named, near, number, open_view, shown
from playwright.sync_api import expect
from torch import nn

import netloupe
from netloupe.data.display import InputForm
from netloupe.data.image.readers import data_url
from netloupe.recipes import registry


@dataclass(frozen=True)
class TypedDna(dna.Dna):
    input_form = InputForm("sequence", "line", files=".seq")

    def decode(self, input):
        return super().decode(input.read_text() if isinstance(input, Path) else input)


@dataclass(frozen=True)
class PicturedDna(dna.Dna):
    input_form = None

    def render(self, value):
        return {"image": data_url(np.uint8([[[60 * dna.BASES.index(base)] for base in value]]))}


class BagOfBases(nn.Module):
    def __init__(self, *settings):
        super().__init__()
        self.weights = nn.Embedding(len(dna.BASES), 1)

    def forward(self, ids, lengths):
        return self.weights(ids[..., 0]).mean(1)


@pytest.fixture
def train(tmp_path, monkeypatch):
    draw = random.Random(0)
    sequences = ["".join(draw.choices("ACGT", k=12)) for _ in range(60)]
    (data := tmp_path / "genes.fasta").write_text(
        "".join(f">s {text.count('G') / 12}\n{text}\n" for text in sequences)
    )
    monkeypatch.setattr(registry, "_RECIPES", dict(registry._RECIPES))

    def train(**changes):
        netloupe.register(replace(dna.RECIPE, **changes))
        return netloupe.train("measure", data, out=tmp_path / "run", epochs=1, quiet=True), data

    return train


def views_in(explorer):
    return [view["name"] for view in explorer.request("about")["sessions"][0]["views"]]


def assert_shows(page, run, sequence):
    drawn = number(page.locator(".input .verdict strong").inner_text())
    assert drawn == near(run.predict([sequence])[0]["prediction"], rel=1e-4)


@pytest.mark.usefixtures("coarse_surface")
def test_a_recurrent_regression_has_the_generic_views_and_takes_input(
    train, page, served, tmp_path
):
    run, data = train(modality=TypedDna)
    explorer = run.explore("GGCCAT", data=data)
    recurrent = [
        "gates",
        "cell",
        "unrolled",
        "curves",
        "mistakes",
        "gradients",
        "surface",
        "by-hand",
    ]
    assert views_in(explorer) == recurrent
    assert explorer.request("sequence", {"layer": "pooling.rnn"})["shape"] == "many to one"
    saved = explorer.save(tmp_path / "page.html").as_uri()
    for view in recurrent:
        open_view(page, saved, view)
    open_view(page, served(explorer), "gates")
    assert_shows(page, run, "GGCCAT")
    named(page, "Your sequence").fill("ttaaca")
    page.get_by_role("button", name="Predict").click()
    expect(named(page, "Your sequence")).to_have_value("TTAACA")
    assert_shows(page, run, "TTAACA")
    (file := tmp_path / "gene.seq").write_text("GATTACA")
    page.locator("input[type=file]").set_input_files(file)
    expect(named(page, "Your sequence")).to_have_value("GATTACA")


def test_a_plain_module_on_inputs_that_render_as_images(train, page, served):
    run, _ = train(modality=PicturedDna, network=BagOfBases)
    explorer = run.explore("GGCCAT")
    assert views_in(explorer) == ["prediction", "curves", "mistakes"]
    assert not explorer.findings().not_run
    open_view(page, address := served(explorer), "prediction")
    assert_shows(page, run, "GGCCAT")
    expect(page.locator("input")).to_have_count(0)
    open_view(page, address, "mistakes")
    assert shown(page, "score") == near([run.scores["mae"]], abs=1e-4)
    expect(page.locator(".gallery img")).to_have_count(run.scores["n"])
