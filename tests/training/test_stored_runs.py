"""Tiny runs on generated data, one for each job in each format. Every later release must open them.

With NETLOUPE_STORE_RUNS=1, those of the current format that are missing are written.
"""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch

import netloupe
from netloupe.runs.folder import FORMAT

RUNS = Path(__file__).parents[1] / "runs"
TINY = {
    "classify-text": {"embedding": 4, "cell": "gru_original"},
    "classify-image": {"size": 2},
    "classify-video": {"frames": 3},
    "classify-strokes": {"model": "cnn", "layers": 1},
    "classify-text-several": {"embedding": 4},
    "regress-text": {"embedding": 4},
    "tag-text": {"embedding": 4, "cell": "jordan", "context": 1},
    "translate-text": {"layers": 1, "copy": True, "cell": "peephole"},
    "translate-image": {"size": 2, "layers": 1, "cell": "elman"},
    "translate-video": {"frames": 3, "cell": "gru"},
    "transcribe-audio": {"layers": 1},
    "transcribe-strokes": {"layers": 1},
    "generate-text": {"embedding": 4, "length": 20},
    "generate-music": {"embedding": 4, "length": 4},
    "play-go": {"layers": 1},
}


def behaviour(run):
    input = run.job.kind.dummy_input()
    steady = {"temperature": 0, "seed": 0} if run.job.task.name == "generate" else {}
    said = torch.ones(1, 1).long(), torch.ones(1).long()
    with torch.no_grad():
        scores = run.model(*run.encode([input]), *said * (run.job.task.name == "translate"))
    return sorted(run.predict([input], **steady)[0]), scores.flatten()[-30:].tolist()


@pytest.mark.skipif("NETLOUPE_STORE_RUNS" not in os.environ, reason="only for a new format or job")
def test_store_a_run(pair_name, job_data, job_options, tmp_path):
    if not (folder := RUNS / f"format-{FORMAT}" / pair_name).exists():
        settings = {"size": 8, "epochs": 1, "quiet": True} | TINY.get(pair_name, {}) | job_options
        run = netloupe.train(pair_name.partition("-")[0], job_data, out=tmp_path, **settings)
        shutil.copytree(run.path, folder)
        (folder / "expected.json").write_text(json.dumps(behaviour(run)))
    assert netloupe.load(folder).job.kind.name == pair_name.split("-")[1]


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_a_stored_run_opens_whole_and_behaves_as_it_did(format, pair_name):
    folder = RUNS / f"format-{format}" / pair_name
    if format < FORMAT and not folder.exists():
        pytest.skip("this job came later")
    run, record = netloupe.load(folder), json.loads((folder / "run.json").read_text())
    keys, scores = json.loads((folder / "expected.json").read_text())
    answered, outputs = behaviour(run)
    assert set(answered) >= set(keys)
    assert outputs == pytest.approx(scores, abs=1e-3, rel=1e-4)
    assert (run.scores, run.history) == (record["scores"], record["history"])
    assert run.explore().request("input")["generated"]


def test_a_run_stores_the_keys_of_its_format_whatever_the_fields_are_called(stored_run, tmp_path):
    """A key that is renamed or dropped needs a new format. One that is added needs a default."""
    copy = stored_run.save(tmp_path / "copy")
    old, new = (json.loads((run.path / "run.json").read_text()) for run in (stored_run, copy))
    assert (new.keys() >= old.keys(), new["weights"]) == (True, old["weights"])
    assert new["origin"].keys() >= old["origin"].keys()
    assert all(new[key].items() >= old[key].items() for key in ("input", "target"))
