import itertools
import shutil
import signal
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import write_shapes

import netloupe
from netloupe import UserError
from netloupe.data import batching
from netloupe.data.text.augment import WordDropout
from netloupe.models.encoders.images import convolutions
from netloupe.recipes import evaluation as scoring
from netloupe.runs.history import MOST_POINTS, History, StepMetrics
from netloupe.training import clock as timing
from netloupe.training.callbacks.checkpoints import Checkpointer
from netloupe.training.loaders import batches
from netloupe.training.loop import Trainer


@given(st.lists(st.integers(0, 30), min_size=1, max_size=200), st.integers(1, 200))
def test_an_epoch_has_every_example_once_in_even_batches(lengths, count):
    count = min(count, len(lengths))
    drawn = list(batches(len(lengths), torch.tensor(lengths), count))
    assert sorted(torch.cat(drawn).tolist()) == list(range(len(lengths)))
    assert (len(drawn), max(map(len, drawn)) - min(map(len, drawn)) <= 1) == (count, True)


def test_a_batch_in_micro_batches_trains_like_a_whole_one(monkeypatch, bookings, tmp_path):
    monkeypatch.setattr(WordDropout, "__call__", lambda _, inputs: inputs)
    losses = []
    for most in (10**6, 100):
        monkeypatch.setattr(batching, "MOST_TOKENS", most)
        run = netloupe.train(
            "tag", bookings, out=tmp_path / str(most), epochs=1, size=32, dropout=0, quiet=True
        )
        losses.append(run.history["steps"]["loss"])
    assert losses[0] == pytest.approx(losses[1], 1e-3)


@given(st.integers(1, 200), st.integers(1, 200))
def test_the_network_fits_any_picture(height, width):
    layers, features = convolutions((3, height, width), 1)
    maps = torch.nn.Sequential(*layers.values()).eval()(torch.zeros(1, 3, height, width))
    assert maps.numel() == features
    assert max(maps.shape[2:]) <= 4


def test_a_long_history_stays_short_and_keeps_its_spikes():
    history = History()
    for i in range(10_000):
        history.add(StepMetrics(i, 1.0, 0.1, 99.0 if i == 1234 else 1.0, 0))
    steps = history.to_json()["steps"]
    assert MOST_POINTS / 2 <= len(steps["loss"]) <= MOST_POINTS
    assert (max(steps["gradient_norm"]), steps["epoch"][-1]) == (99, 9999)


@pytest.fixture
def ticks(monkeypatch):
    """A clock on which each reading takes 20 ms, so that no test depends on the machine's speed."""
    readings = (0.02 * i for i in itertools.count())
    monkeypatch.setattr(timing.Clock, "elapsed", lambda _: next(readings))
    return readings


def test_the_schedule_ends_just_inside_the_minutes(ticks, bookings, tmp_path):
    run = netloupe.train("tag", bookings, out=tmp_path, minutes=0.25, size=32, quiet=True)
    assert 13 < next(ticks) < 15
    rates = run.history["steps"]["learning_rate"]
    assert max(rates[0], rates[-1]) < 0.1 * max(rates)


@pytest.mark.parametrize(
    ("untrained", "trained", "is_whole"), [(90, 1, True), (3, 3, True), (90, 40, False)]
)
def test_minutes_go_to_training_however_slow_validation_is(
    monkeypatch, bookings, tmp_path, untrained, trained, is_whole
):
    """A step takes half a second, and the seconds are those of validating all 600 examples."""
    seconds = Counter()
    backpropagate, outputs_of = Trainer._accumulate_gradients, scoring.eval_outputs

    def step(trainer, micro_batches):
        seconds["training"] += 0.5
        return backpropagate(trainer, micro_batches)

    def eval_outputs(data, each):
        whole = untrained if seconds["training"] < 5 else trained
        seconds["validating"] += whole * len(data.examples) / 600
        return outputs_of(data, each)

    monkeypatch.setattr(timing.Clock, "elapsed", lambda _: seconds.total())
    monkeypatch.setattr(Checkpointer, "is_due", lambda _: False)
    monkeypatch.setattr(Trainer, "_accumulate_gradients", step)
    monkeypatch.setattr(scoring, "eval_outputs", eval_outputs)
    valid = shutil.copy(bookings, tmp_path / "valid.conll")
    options = {"valid": valid, "minutes": 2, "size": 8, "quiet": True}
    run = netloupe.train("tag", bookings, out=tmp_path / "run", **options)
    assert 0.7 * 120 < seconds["training"] < seconds.total() < 120
    assert seconds.total() > 0.93 * 120
    assert (run.scores["n"] == 600) == is_whole
    assert run.scores["f1"] == max(epoch["f1"] for epoch in run.history["epochs"])


def test_too_few_minutes_fail_and_say_how_many(ticks, shapes, tmp_path):
    with pytest.raises(UserError, match=r"no time to train.*--minutes 0.1 or more"):
        netloupe.train("classify", shapes, out=tmp_path / "run", minutes=0.02)
    assert not (tmp_path / "run").exists()


def test_a_run_that_diverges_in_its_first_epoch_keeps_its_average(monkeypatch, bookings, tmp_path):
    real = Trainer._accumulate_gradients
    monkeypatch.setattr(
        Trainer, "_accumulate_gradients", lambda s, p: real(s, p) if s.step < 120 else torch.inf
    )
    netloupe.train("tag", bookings, out=tmp_path, epochs=1, size=32, batch_size=2, quiet=True)
    run = netloupe.load(tmp_path)
    assert (run.history["ending"], run.history["best_epoch"] < 1) == ("diverged", True)
    assert run.evaluate(bookings)["f1"] > 0.5


@pytest.mark.parametrize("ending", ["interrupted", "diverged"])
def test_a_run_that_is_cut_short_keeps_its_best_weights(
    monkeypatch, bookings, tmp_path, caplog, ending
):
    real = Trainer._accumulate_gradients

    def failing(self, micro_batches):
        if self.step < 100:
            return real(self, micro_batches)
        if ending == "interrupted":
            signal.raise_signal(signal.SIGINT)
        else:
            self.model.dense.weight.data.fill_(torch.nan)
        return real(self, micro_batches)

    monkeypatch.setattr(Trainer, "_accumulate_gradients", failing)
    netloupe.train("tag", bookings, out=tmp_path, epochs=20, size=32, quiet=True)
    run = netloupe.load(tmp_path)
    assert run.history["ending"] == ending
    assert ("The loss became nan at step 101" in caplog.text) == (ending == "diverged")
    assert run.evaluate(bookings)["f1"] > 0.7


def test_training_never_opens_the_test_part_and_uses_the_given_validation(bookings, tmp_path):
    (tmp_path / "data").mkdir()
    shutil.copy(bookings, tmp_path / "data/train.txt")
    (tmp_path / "data/dev.txt").write_text("leave O\nOslo B-origin\n\nto O\nMars B-planet\n")
    (tmp_path / "data/test.txt").symlink_to("nowhere")
    run = netloupe.train(
        "tag", tmp_path / "data", out=tmp_path / "run", epochs=1, size=32, quiet=True
    )
    assert run.scores["n"] == 2
    assert "mars" not in (tmp_path / "run/run.json").read_text()


def test_a_broken_picture_is_skipped_by_name_and_many_stop_the_run(tmp_path, caplog):
    data = write_shapes(tmp_path / "data", 10)
    write_shapes(data, 1, ["left"])  # a class of one example
    (data / "bar/0.png").write_text("no picture")
    run = netloupe.train("classify", data, out=tmp_path / "run", epochs=1, size=4, quiet=True)
    assert f"Skipped: {data / 'bar/0.png'}" in caplog.text
    assert run.job.task.labels == ["bar", "cross", "left", "post"]
    for i in range(5):
        (data / f"post/{i}.png").write_text("no picture")
    with pytest.raises(UserError, match=r"(?s)6 of the 31 images.*post/4.png"):
        netloupe.train("classify", data, out=tmp_path / "again", epochs=1)
