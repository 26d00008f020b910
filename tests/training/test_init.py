"""Going on from an earlier run, and reporting to callbacks. All data is generated."""

import json
import math
import signal

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from memory_samples import waves
from samples import reviews
from torch import nn

import netloupe
from netloupe import UserError
from netloupe.data.request import Roles
from netloupe.recipes.evaluation import EncodedDataset
from netloupe.runs.seen import Seen
from netloupe.training import train as training
from netloupe.training.display import Display

QUICK = dict(epochs=1, quiet=True)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prepared(task, data, init, **options):
    """Return what training would start from."""
    command = training.Command(task, netloupe.api.open_source(data), None, Roles(), options, init)
    return training._prepare(command, Display(quiet=True))[0]


def held_out(run):
    return json.loads((run.path / "run.json").read_text())["origin"]["held_out"]


def test_every_task_starts_with_the_earlier_outputs(job):
    run, data = job
    start = prepared(run.job.task.name, data, run.path)
    new, old = (
        next(EncodedDataset(pipeline, start.valid).eval_batches()).outputs
        for pipeline in (start.pipeline, run.job)
    )
    assert start.origin.held_out == held_out(run)
    torch.testing.assert_close(new, old, atol=1e-4, rtol=1e-4)


def test_new_words_and_classes_leave_the_earlier_logits_as_they_were(text_run):
    texts, moods = map(list, zip(*reviews(100, seed=5), strict=True))
    news = [f"zebra Quokka{i % 7} {text}" for i, text in enumerate(texts)]
    start = prepared("classify", (texts + news, moods + ["about animals"] * 100), text_run.path)
    pipeline, before = start.pipeline, text_run.job
    assert pipeline.task.labels == ["about animals", *before.task.labels]
    assert pipeline.modality.knows("zebra")
    assert pipeline.modality.words[: len(before.modality.words)] == before.modality.words
    new, old = (p.run(p.batch(list(map(p.modality.decode, news)))) for p in (pipeline, before))
    torch.testing.assert_close(new[:, 1:], old, atol=1e-4, rtol=1e-4)


def dense(shape, outputs):
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), 8), nn.Linear(8, outputs))


def test_an_own_network_keeps_its_rows_when_classes_are_added():
    first = netloupe.train("classify", waves(60, classes=4), model=dense, **QUICK)
    more = waves(240, seed=1, classes=12)
    new, old = prepared("classify", more, first.path, model=dense).pipeline.model, first.model
    assert torch.equal(new.network[1].weight, old.network[1].weight)
    assert torch.equal(new.network[2].weight[:4], old.network[2].weight)
    with pytest.raises(UserError, match="has the network dense"):
        netloupe.check("classify", more, init=first)


@pytest.mark.parametrize("model", [None, dense])
def test_numbers_keep_their_meaning_when_their_scale_changes(model):
    x = waves(120)[0]
    y = pd.DataFrame(x[:, 5] * np.repeat([1, 3], 60)[:, None] + 9, columns=["a", "b"])
    first = netloupe.train("regress", (x[:60], y[:60][["b"]].assign(c=y.a)), model=model, **QUICK)
    new = prepared("regress", (x, y), first.path, model=model).pipeline
    values = list(map(new.modality.decode, x))
    now, before = ([p["prediction"]["b"] for p in own.predict(values)] for own in (new, first.job))
    assert now == pytest.approx(before, abs=1e-4)
    assert new.task.scales[1]["spread"] > 1.5 * first.job.task.scales[0]["spread"]


def test_one_label_can_become_several():
    x, y = waves(60)
    first = netloupe.train("classify", (x, y), size=8, **QUICK)
    lists = [[str(label), *["+"] * (i % 2)] for i, label in enumerate(y)]
    new = prepared("classify", (x, lists), first.path).pipeline
    assert new.task.labels == ["+", "0", "1", "2"]
    assert torch.equal(new.model.dense.weight[1:], first.model.dense.weight)
    second = netloupe.train("classify", (x, lists), init=first, **QUICK)
    assert netloupe.check("classify", (x, y), init=second, labels="exact")["labels"]["0"] == 20


def test_a_recording_that_was_trained_on_stays_in_training():
    x = waves(50)[0].reshape(-1, 2)
    data = dict(x=x, y=x[:, 0] * x[:, 1], unit=np.arange(len(x)) // 60)
    options = dict(input="x", group="unit", window=4, **QUICK)
    early = {name: values[:600] for name, values in data.items()}
    first = netloupe.train("regress", early, valid_share=0.1, **options)
    second = netloupe.train("regress", data, init=first, valid_share=0.5, **options)
    before, now = (set(data["unit"][held_out(run)]) for run in (first, second))
    assert len(now) >= 7
    assert now <= before | set(range(10, 20))


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return netloupe.train("classify", waves(150), out=tmp_path_factory.mktemp("a"), size=8, **QUICK)


def test_earlier_training_examples_are_never_validated_on(first):
    (x, y), trained, run = waves(150), set(range(150)) - set(held_out(first)), first
    for seed in (1, 2):  # each is shuffled, and has a seed of its own for the split
        x, y = (np.concatenate(parts) for parts in zip((x, y), waves(90, seed=seed), strict=True))
        order = np.random.default_rng(seed).permutation(len(x))
        run = netloupe.train("classify", (x[order], y[order]), init=run, seed=seed, **QUICK)
        held = set(order[held_out(run)].tolist())
        assert len(held) > 20
        assert not held & trained
        trained |= set(range(len(x))) - held
    assert run.settings["size"] == 8


def test_corrected_labels_keep_the_validation_part(first):
    x, y = waves(150)
    y[:9] = 0
    assert held_out(netloupe.train("classify", (x, y), init=first.path, **QUICK)) == held_out(first)


def test_a_group_that_was_trained_on_stays_in_training():
    x, y = waves(400)
    who = np.arange(400) % 200 // 20 + 10 * (np.arange(400) >= 300)
    early = dict(x=x[:200], y=y[:200], who=who[:200])
    run = netloupe.train("classify", early, group="who", size=8, **QUICK)
    trained = set(who[:200]) - set(who[held_out(run)])
    for seed in range(3):
        start = prepared("classify", dict(x=x, y=y, who=who), run.path, seed=seed)
        assert not trained & set(who[start.origin.held_out])


def test_a_given_validation_part_loses_what_was_trained_on_also_when_resumed(first, caplog):
    (x, y), (a, b) = waves(150), waves(30, seed=2)
    valid = np.concatenate([x[:30], a]), np.concatenate([y[:30], b])
    options = dict(valid=valid, init=first, epochs=2, quiet=True, out="run")
    stop = [lambda numbers: signal.raise_signal(signal.SIGINT)]
    run = netloupe.train("classify", waves(30, seed=1), callbacks=stop, **options)
    assert {i for i in held_out(run) if i < 30} <= set(held_out(first))
    assert "are left out" in caplog.text
    resumed = netloupe.train("classify", waves(30, seed=1), resume=True, **options)
    assert (resumed.history["ending"], resumed.scores["n"]) == ("finished", run.scores["n"])


@given(st.integers(1, 3000))
def test_a_run_misses_no_training_example_and_cannot_confirm_one(count):
    trained, others = [b"a%d" % i for i in range(count)], [b"b%d" % i for i in range(1000)]
    seen = Seen().extended(trained, [])
    assert seen.matches(trained).all()
    assert count < 100 or seen.matches(others).mean() == pytest.approx(1 / 9, abs=0.05)


def test_what_cannot_go_on_is_refused(first, shapes, bookings):
    for task, data, options, message in [
        ("tag", bookings, {}, "is a run of classify"),
        ("classify", shapes, {}, "of the kind sensors, and these are of the kind image"),
        ("classify", waves(30), dict(size=16), "size was 8 and is now 16"),
        ("classify", waves(30), dict(model=dense), "model was rnn and is now own:dense"),
        ("classify", (waves(30)[0].repeat(2, 2), waves(30)[1]), {}, r"shape \(24, 4\)"),
    ]:
        with pytest.raises(UserError, match=message):
            netloupe.check(task, data, init=first, **options)


def test_a_forecast_takes_new_series_and_keeps_its_columns():
    steps = np.arange(360)
    data = dict(shop=steps // 120, sales=2 + np.sin(steps / 2), stock=2 + np.cos(steps / 5))
    early = {name: values[:240] for name, values in data.items()}
    first = netloupe.train("forecast", early, group="shop", target="sales", horizon=2, **QUICK)
    data["sales"] = data["sales"] - 2 * (steps >= 240)
    second = netloupe.train("forecast", data, init=first, **QUICK)
    assert len(second.scores["per_series"]) == 3
    assert (first.job.task.nonnegative, second.job.task.nonnegative) == ([True], [False])
    with pytest.raises(UserError, match="Give the same columns"):
        netloupe.check("forecast", data, init=first, target="stock")


def test_callbacks_get_each_validations_numbers():
    heard = []
    callbacks = [heard.append, lambda numbers: numbers.clear()]
    run = netloupe.train("classify", waves(40), epochs=3, size=8, quiet=True, callbacks=callbacks)
    for numbers, entry in zip(heard, run.history["epochs"], strict=True):
        assert numbers.keys() - entry.keys() == {"step", "train_loss", "learning_rate"}
        assert numbers.items() >= entry.items()
        assert all(isinstance(number, int | float) for number in numbers.values())
    assert [numbers["epoch"] for numbers in heard] == [1, 2, 3]
    with pytest.raises(UserError, match="list of functions"):
        netloupe.train("classify", waves(40), callbacks=print)
