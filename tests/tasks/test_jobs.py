"""One suite for every pair of task and data, then what is particular to each."""

import copy
import json
import random
import shutil

import pytest
import torch
import unseen
from samples import write_shapes, write_table

import netloupe
from netloupe.nn import cell, cells, linear, sigmoid, tanh
from netloupe.tasks.classify import Classify

LOSSES = "nll", "wer", "cer", "mse_scaled", "rmse"
MASKED = -1e4  # the score of an illegal move, or of a character on padding


def predict(run, inputs):
    """Without chance."""
    sampled = run.job.task.name == "generate"
    return run.predict(inputs, **{"temperature": 0, "seed": 0} if sampled else {})


def test_it_learns_what_holds_for_new_examples(job, pair_name, tmp_path):
    run, _ = job
    scores, metric = run.evaluate(unseen.WRITERS[pair_name](tmp_path)), run.job.task.main_metric
    assert "trained_on" not in scores
    ours, baseline = scores[metric], scores["baseline"][metric]
    if metric in LOSSES:
        assert ours < (0.2 if metric == "rmse" else 0.1) * baseline
    else:
        best = 100 if metric == "bleu" else 1
        assert baseline < 0.7 * best < 0.9 * best < ours


def test_a_saved_run_predicts_the_same_from_anywhere(job, tmp_path):
    run, data = job
    shutil.copytree(run.path, tmp_path / "moved")
    inputs = run.inputs_in(data)[:20]
    assert predict(netloupe.load(tmp_path / "moved"), inputs) == predict(run, inputs)
    shown = [result["input"] for result in json.loads(json.dumps(predict(run, inputs)))]
    assert shown == [getattr(input, "source", input) for input in inputs]


def test_padding_and_batch_order_change_nothing(job):
    run, data = job
    inputs = run.inputs_in(data)[:30]
    order = random.Random(0).sample(range(len(inputs)), len(inputs))
    alone = [predict(run, [input])[0]["prediction"] for input in inputs]
    shuffled = predict(run, [inputs[i] for i in order])
    expected = [alone[i] for i in order]
    is_number = isinstance(alone[0], float)
    assert [r["prediction"] for r in shuffled] == (
        pytest.approx(expected, 1e-5) if is_number else expected
    )

    def scores(inputs):
        said = torch.ones(len(inputs), 1).long(), torch.ones(len(inputs)).long()
        with torch.no_grad():
            return run.model(*run.encode(inputs), *said * (run.job.task.name == "translate"))

    for input, row in zip(inputs, scores(inputs), strict=True):
        own = scores([input])[0]
        # Another batch sums in another order, so a score near zero errs as much as the largest.
        largest = float(own.where(own > MASKED, 0).abs().max())
        rounding = max(3e-5, 16 * torch.finfo(torch.float32).eps * largest)
        torch.testing.assert_close(row[: len(own)], own, atol=rounding, rtol=1e-5)


def test_a_seed_and_epochs_repeat_exactly_and_leave_the_global_generator_alone(
    job, job_options, tmp_path
):
    run, data = job
    before, weights = torch.get_rng_state(), []
    for i, seed in enumerate([3, 3, 4]):
        out = tmp_path / str(i)
        netloupe.train(
            run.job.task.name, data, out=out, epochs=2, size=8, seed=seed, quiet=True, **job_options
        )
        weights.append(next(out.glob("*.safetensors")).read_bytes())
    assert weights[0] == weights[1] != weights[2]
    assert torch.get_rng_state().equal(before)


def test_the_reported_scores_are_the_best_epochs(job):
    run, _ = job
    main_metric = run.job.task.main_metric
    sign = -1 if main_metric in LOSSES else 1
    best = max(
        run.history["epochs"], key=lambda e: (sign * e[main_metric], -e["valid_loss"], e["epoch"])
    )
    assert run.history["best_epoch"] == best["epoch"]
    has_thresholds = "micro_f1" in run.scores  # which are chosen after the epoch
    assert run.scores[main_metric] == best[main_metric] or has_thresholds


def test_the_kept_weights_are_those_that_scored_best(review_table, tmp_path, monkeypatch):
    """The second of four validations is made to win, and every one's weights are recorded."""
    weights, predict = [], Classify.eval_outputs

    def record(task, batch):
        weights.append(copy.deepcopy(batch.model.state_dict()))
        return predict(task, batch)

    monkeypatch.setattr(Classify, "eval_outputs", record)
    monkeypatch.setattr(Classify, "score", lambda *_: {"accuracy": float(len(weights) == 2)})
    monkeypatch.setattr(Classify, "calibrate", lambda *_: None)
    valid = write_table(tmp_path / "valid.csv", [("said", "mood"), ("fine", "good")])
    options = {"valid": valid, "epochs": 4, "size": 4, "quiet": True}
    run = netloupe.train("classify", review_table, out=tmp_path / "run", **options)
    assert run.history["best_epoch"] == 2
    for kept in (run.model.state_dict(), netloupe.load(run.path).model.state_dict()):
        same = [all(kept[name].equal(seen[name]) for name in kept) for seen in weights[:4]]
        assert same == [False, True, False, False]


def test_one_input_must_come_in_a_list(job):
    with pytest.raises(netloupe.UserError, match="list of inputs"):
        job[0].predict("one")
    with pytest.raises(netloupe.UserError, match=r"list of inputs|not an array of shape"):
        job[0].predict(torch.zeros(16, 16, 3, dtype=torch.uint8).numpy())
    assert job[0].predict([]) == []


def spans(run, text):
    found = run.predict([text])[0]["spans"]
    assert all(text[span["start"] : span["end"]] == span["text"] for span in found)
    return [(span["label"], span["text"]) for span in found]


def test_the_same_city_gets_its_slot_from_the_words_before(tag_run):
    arriving = spans(tag_run, "arrive in Shanghai on 1 June")
    assert arriving == [("destination", "Shanghai"), ("arrival_date", "1 June")]
    leaving = spans(tag_run, "leave Shanghai on 1 June")
    assert leaving == [("origin", "Shanghai"), ("departure_date", "1 June")]


def test_raw_text_with_punctuation_and_new_words(tag_run):
    found = spans(tag_run, "  Fly from Zanzibar to New  York.")
    assert found == [("origin", "Zanzibar"), ("destination", "New  York")]
    assert spans(tag_run, "?!") == []
    assert tag_run.predict([" "])[0]["error"] == "The input is blank."
    assert tag_run.predict(["?!"])[0]["prediction"] == ["O", "O"]


@pytest.mark.parametrize(
    "settings",
    [{"cell": name} for name in cells.BY_NAME]
    + [{"one_hot": True}, {"direction": "forward", "layers": 2, "spelling": False}],
    ids=str,
)
def test_every_cell_and_form_of_input_learns_to_tag(bookings, tmp_path, settings):
    run = netloupe.train(
        "tag", bookings, out=tmp_path, epochs=20, size=32, batch_size=8, quiet=True, **settings
    )
    assert run.scores["f1"] > 0.9
    assert netloupe.load(tmp_path).evaluate(bookings) == run.evaluate(bookings)


def test_a_users_cell_is_stored_as_data(bookings, tmp_path):
    @cell
    def minimal(x, h):
        forget = sigmoid(linear("f", h, x))
        return {"h": (1 - forget) * h + forget * tanh(linear("n", forget * h, x))}

    run = netloupe.train("tag", bookings, out=tmp_path, cell=minimal, epochs=1, size=32, quiet=True)
    assert netloupe.load(tmp_path).model.rnn.cell == minimal
    assert netloupe.load(tmp_path).predict(["leave Oslo"]) == run.predict(["leave Oslo"])


def test_unseen_and_unreadable_test_pictures_are_errors(image_run, shapes, tmp_path, caplog):
    shutil.copytree(shapes / "test", tmp_path / "test")
    right = image_run.evaluate(tmp_path)["accuracy"] * 30
    write_shapes(tmp_path / "test", 9, ["left"])
    (tmp_path / "test/bar/broken.png").write_text("no picture")
    (tmp_path / "test/post").rename(tmp_path / "test/Post")
    scores = image_run.evaluate(tmp_path)
    assert (scores["n"], scores["accuracy"]) == (40, pytest.approx(right / 40))
    assert "broken.png" in caplog.text
    assert "never saw count as errors: left" in caplog.text


@pytest.mark.parametrize(
    ("names", "flips"), [(("bar", "post"), True), (("bar", "left", "right"), False)]
)
def test_flips_start_only_where_they_keep_the_label(tmp_path, capsys, names, flips):
    data = write_shapes(tmp_path / "data", 130, names)
    run = netloupe.train("classify", data, out=tmp_path / "run", epochs=16, size=8, valid_share=0.3)
    assert ("now flips" in capsys.readouterr().err) == flips
    assert run.scores["accuracy"] > 0.95


def test_atis_reaches_a_published_lstms_level_on_validation(real_data, tmp_path):
    run = netloupe.train("tag", real_data / "atis", out=tmp_path, epochs=4, quiet=True)
    assert (run.scores["n"], run.scores["f1"] > 0.95) == (500, True)
    found = spans(run, "Fly from Boston to Denver.")
    assert found == [("fromloc.city_name", "Boston"), ("toloc.city_name", "Denver")]


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "cnn", "layers": 2},
        {"model": "cnn", "tokens": "characters", "layers": 3},
        {"cell": "gru_original", "tokens": "characters"},
        {"cell": "jordan", "direction": "forward", "one_hot": True},
    ],
    ids=str,
)
def test_each_reader_classifies_texts_of_any_length(settings, review_table, tmp_path):
    usual = {"epochs": 12, "size": 32, "dropout": 0, "learning_rate": 0.02, "quiet": True}
    netloupe.train("classify", review_table, out=tmp_path, **usual, **settings)
    run, texts = (
        netloupe.load(tmp_path),
        ["?", "it is not 1 stars", "The film is 差", "dull " * 3000],
    )
    assert run.evaluate(review_table)["accuracy"] > 0.95
    for text, together in zip(
        texts, run.model(*run.encode(texts)).softmax(1).tolist(), strict=True
    ):
        assert list(run.predict([text])[0]["probabilities"].values()) == pytest.approx(
            together, abs=1e-5
        )


def test_a_table_of_paths_is_classified_like_class_folders(image_run, shapes, tmp_path):
    shutil.copytree(shapes / "train", tmp_path / "pictures")
    paths = sorted(tmp_path.glob("pictures/*/*"))
    rows = [(f"pictures\\{path.parent.name}/{path.name}", path.parent.name) for path in paths]
    data = write_table(tmp_path / "list.csv", [("file", "shape"), *rows])
    run = netloupe.train("classify", data, out=tmp_path / "run", epochs=6, size=8, quiet=True)
    assert run.scores == image_run.scores
    assert run.inputs_in(data) == list(map(str, paths))
