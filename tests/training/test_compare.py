import json

import pytest

import netloupe
from netloupe.training import compare
from netloupe.training.clock import Clock


def test_elman_fails_the_long_memory_task_and_the_gated_cells_do_not(tmp_path):
    table = netloupe.compare(out=tmp_path, epochs=10, quiet=True).table
    scores = {row["name"]: row["score"] for row in table}
    assert scores["elman"] < 0.5
    assert min(scores["lstm"], scores["gru"]) > 0.95
    assert json.loads(json.dumps(table)) == table


def test_each_run_is_what_train_gives(bookings, tmp_path):
    settings = {"epochs": 1, "size": 8, "quiet": True}
    found = netloupe.compare(
        "tag",
        bookings,
        cells=["gru"],
        models=["feedforward"],
        out=tmp_path / "all",
        direction="forward",
        **settings,
    )
    alone = netloupe.train(
        "tag", bookings, cell="gru", out=tmp_path / "gru", direction="forward", **settings
    )
    assert found.runs[0].scores == alone.scores
    assert found.table[0]["parameters"] == sum(p.numel() for p in alone.model.parameters())
    assert [run.path.name for run in found.runs] == ["gru", "feedforward"]


def test_minutes_are_shared_equally():
    class Run:
        history = {"ending": "finished"}  # noqa: RUF012

    given, clock = [], Clock(3)
    clock.left = lambda: 150
    compare.in_turn({"a": {}, "b": {}}, lambda _, own, __: given.append(own) or Run, clock)
    assert given == [{"minutes": 1.25}] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cells": ["lstm", "soup"]}, "no cell 'soup'"),
        ({"cells": ["lstm", "LSTM"]}, "named twice"),
        ({"cells": ["lstm"], "models": ["cnn"]}, "no model 'cnn' for sentences"),
        ({"minutes": 1, "epochs": 1}, "not both"),
    ],
)
def test_a_mistake_is_found_before_anything_is_trained(options, message, bookings, tmp_path):
    with pytest.raises(netloupe.UserError, match=message):
        netloupe.compare("tag", bookings, out=tmp_path / "all", **options)
    assert not (tmp_path / "all").exists()
