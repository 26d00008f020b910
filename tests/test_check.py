"""`check`, data frames, and one result for every input."""

import json

import pandas as pd
import pytest
from samples import reviews

import netloupe


@pytest.fixture(scope="module")
def frame():
    rows = pd.DataFrame(reviews(200), columns=["said", "mood"])
    return rows.assign(ticket_id=[f"T{i}" for i in range(200)])


@pytest.fixture(scope="module")
def frame_run(frame, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "frame"
    return netloupe.train("classify", frame, out=out, epochs=1, size=8, quiet=True)


def test_check_describes_what_train_reads(job):
    run, data = job
    summary = json.loads(json.dumps(netloupe.check(run.job.task.name, data, **run._saved.given)))
    assert (summary["kind"], summary["split"]["valid"]) == (run.job.kind.name, run.scores["n"])
    assert summary["examples"] == summary["split"]["train"] + summary["split"]["valid"]
    assert len(summary["samples"]) == 2
    if run.job.task.name == "classify":
        assert sorted(summary["labels"]) == run.job.task.labels
        assert sum(summary["labels"].values()) == summary["examples"] or "micro_f1" in run.scores


def test_check_gives_columns_series_and_warnings(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    summary = netloupe.check("classify", frame.assign(mood=["Good", *frame.mood[1:]]))
    assert (summary["inputs"], summary["target"]) == (["said"], "mood")
    assert [column["role"] for column in summary["columns"]] == ["input", "target", "id"]
    assert "'Good'" in summary["warnings"][0]
    days = pd.DataFrame({"y": [i % 7 for i in range(90)]}, pd.date_range("2024-01-01", periods=90))
    span = {"key": {}, "rows": 90, "step": "day", "start": "2024-01-01", "end": "2024-03-30"}
    assert netloupe.check("forecast", days)["series"] == [span]
    assert list(tmp_path.iterdir()) == []


def test_a_data_frame_is_like_its_file(frame, frame_run, tmp_path):
    frame.to_csv(file := tmp_path / "a.csv", index=False)
    run = netloupe.train("classify", file, out=tmp_path / "run", epochs=1, size=8, quiet=True)
    assert run.scores == frame_run.scores
    assert run.evaluate(file) == frame_run.evaluate(frame)
    assert run.predict(run.inputs_in(file)) == frame_run.predict(frame)


def test_the_explorer_finds_a_frames_validation_examples(frame, frame_run):
    opened = netloupe.load(frame_run.path)
    pages = frame_run.explore(), opened.explore(data=frame), opened.explore()
    counts = [len(page._sessions[0].examples) for page in pages]
    assert counts == [frame_run.scores["n"]] * 2 + [0]


def test_evaluate_says_when_it_is_given_training_examples(frame, frame_run, caplog):
    new = pd.DataFrame({"said": ["never heard of it", "nor of this"], "mood": ["good", "bad"]})
    assert "trained_on" not in frame_run.evaluate(new)
    assert "training data" not in caplog.text
    assert frame_run.evaluate(pd.concat([frame, new]))["trained_on"] == 200 - frame_run.scores["n"]
    assert "of these 202 texts were in the training data" in caplog.text


def test_every_row_gets_its_ids_and_an_answer_or_an_error(frame_run):
    new = pd.DataFrame({"id": [7, 8, 9], "said": ["is fine", None, "is dull"]})
    results = frame_run.predict(new)
    assert [(result["id"], "error" in result) for result in results] == [
        ("7", False),
        ("8", True),
        ("9", False),
    ]
    assert results[0]["confidence"] == max(results[0]["probabilities"].values())
    assert results[2]["probabilities"] == pytest.approx(
        frame_run.predict(["is dull"])[0]["probabilities"], abs=1e-5
    )


def test_a_bad_input_costs_no_other_its_answer(job):
    run, data = job
    good, settings = run.inputs_in(data)[0], {"seed": 0} if run.job.task.name == "generate" else {}
    first, bad, last = run.predict([good, 3.5, good], **settings)
    assert ("error" in first, "error" in bad, "error" in last) == (False, True, False)
    if run.job.task.name not in ("generate", "forecast", "regress"):
        assert 0 < first["confidence"] <= 1


def test_only_the_likeliest_of_many_classes_are_listed(tmp_path):
    frame = pd.DataFrame(
        [(f"word{i % 150} here {i}", f"k{i % 150}") for i in range(450)], columns=["text", "label"]
    )
    run = netloupe.train("classify", frame, out=tmp_path / "run", epochs=1, size=4, quiet=True)
    usual, every = (run.predict(["here"], **top)[0]["probabilities"] for top in ({}, {"top": 150}))
    assert (len(usual), sum(every.values())) == (100, pytest.approx(1))
    assert sorted(usual.values()) == sorted(every.values())[50:]
