"""A modality and a task from outside the package: examples/dna.py, on generated sequences."""

import os
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import dna
import pytest

import netloupe
from netloupe import extend
from netloupe.recipes import registry


def gc_content(sequence):
    return sum(base in "GC" for base in sequence) / len(sequence)


def write_fasta(path, count, seed):
    draw = random.Random(seed)
    weights = ([1, w, w, 1] for w in (draw.lognormvariate(0, 1) for _ in range(count)))
    sequences = ["".join(draw.choices("ACGT", w, k=draw.randint(10, 30))) for w in weights]
    path.write_text("".join(f">s{i} {gc_content(s)}\n{s}\n" for i, s in enumerate(sequences)))


@pytest.fixture(scope="module", autouse=True)
def registered():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_RECIPES", dict(registry._RECIPES))
        netloupe.register(dna.RECIPE)
        yield


@pytest.fixture(scope="module")
def genes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("genes")
    write_fasta(folder / "train.fasta", 400, seed=0)
    write_fasta(folder / "test.fasta", 50, seed=1)
    return folder


@pytest.fixture(scope="module")
def run(genes, tmp_path_factory):
    return netloupe.train("measure", genes, out=tmp_path_factory.mktemp("run"), quiet=True)


def test_the_example_is_short_and_uses_only_public_names():
    source = Path(dna.__file__).read_text()
    assert source.count("\n") < 100
    assert "netloupe." not in source


def test_it_trains_saves_loads_and_predicts(run, genes):
    loaded = netloupe.load(run.path)
    scores = loaded.evaluate(genes)
    assert scores["n"] == 50
    assert scores["mae"] < 0.2 * scores["baseline"]["mae"]
    good, bad = loaded.predict(["ggcgatgcgcgatgcc", "hello"])
    assert good == run.predict(["ggcgatgcgcgatgcc"])[0]
    assert good["prediction"] == pytest.approx(0.75, abs=0.05)
    assert bad["error"] == "A sequence is made of the letters ACGTN."
    assert len(loaded.predict(loaded.inputs_in(genes))) == 50
    assert netloupe.check("measure", genes)["examples"] == 400


def test_it_opens_in_the_explorer(run, genes, tmp_path):
    explorer = netloupe.explore(run.path, "GGCCAT", data=genes)
    assert explorer.request("input")["answer"] | {"input": "GGCCAT"} == run.predict(["GGCCAT"])[0]
    assert explorer.save(tmp_path / "page.html").stat().st_size > 0
    assert explorer.findings().checked


def test_a_new_modality_joins_a_built_in_task_by_its_suffix(genes, review_table, tmp_path):
    def parse(path, request):
        examples = dna.parse_fasta(path, request).examples
        return extend.Reading("dna", [e._replace(target=str(e.target > 0.5)) for e in examples])

    def network(modality, task, settings, cell):
        pooling = extend.RecurrentPooling(extend.recurrent_layer(cell, 8, settings))
        return extend.SequenceClassifier(extend.WordEncoder(5, 8), pooling, len(task.labels), 0)

    task, reader = extend.find_recipe("classify", "text").task, extend.Reader(parse, {".fasta"})
    netloupe.register(replace(dna.RECIPE, reader=reader, task=task, network=network))
    run = netloupe.train("classify", genes, out=tmp_path, epochs=4, quiet=True)
    assert run.evaluate(genes)["accuracy"] > 0.85
    assert netloupe.check("classify", review_table)["kind"] == "text"


def test_the_command_finds_a_recipe_through_an_entry_point(run, tmp_path):
    (package := tmp_path / "dna-1.dist-info").mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: dna\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[netloupe.recipes]\ndna = dna:RECIPE\n")
    paths = tmp_path, Path(dna.__file__).parent, Path(netloupe.__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [sys.executable, "-m", "netloupe", "predict", run.path, "GGCCAT"]
    printed = subprocess.check_output(command, env=environment, text=True)
    expected = run.predict(["GGCCAT"])[0]["prediction"]
    assert float(printed.removeprefix("GGCCAT: ")) == pytest.approx(expected, abs=1e-5)


def test_a_run_without_its_recipe_says_what_to_do(run, monkeypatch):
    monkeypatch.delitem(registry._RECIPES, ("measure", "dna"))
    with pytest.raises(netloupe.UserError, match=r"no recipe for measure on dna.*register"):
        netloupe.load(run.path)


def test_a_recipe_that_lacks_a_method_is_refused_by_name():
    class Unfinished(extend.Modality):
        name = "unfinished"

        def decode(self, input):
            return input

    with pytest.raises(netloupe.UserError, match="Unfinished must define noun, encode, finger"):
        netloupe.register(replace(dna.RECIPE, modality=Unfinished))
