"""Imbalanced classes, calibration, several labels and several texts."""

import json
import random
import signal

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from samples import write_table
from sklearn import metrics
from sklearn.calibration import calibration_curve
from target_samples import FILLERS, TOPICS, remarks, sentence
from torch.nn import functional

import netloupe
from netloupe import UserError
from netloupe.tasks.calibration import calibration_error, fit_scaling
from netloupe.tasks.label_metrics import roc_auc

TINY = dict(size=16, embedding=16, dropout=0, learning_rate=0.01, quiet=True)


def complaints(count, seed, share=0.05):
    """Nine rare texts in ten say "refund", and one common text in five: so most such are common."""
    draw, rows = random.Random(seed), []
    for i in range(count):
        is_rare = i % round(1 / share) == 0
        word = "refund" if draw.random() < (0.9 if is_rare else 0.2) else "hello"
        rows.append((sentence(draw, [word]), "rare" if is_rare else "usual"))
    return pd.DataFrame(rows, columns=["text", "label"])


@pytest.fixture(scope="module")
def rare_run(tmp_path_factory):
    out, valid = tmp_path_factory.mktemp("rare"), complaints(1000, 1)
    return netloupe.train("classify", complaints(1500, 0), valid=valid, out=out, epochs=4, **TINY)


def test_a_rare_class_is_found_and_its_probability_stays_true(rare_run):
    scores = rare_run.evaluate(complaints(2000, 2))
    assert rare_run.job.metric == "balanced_accuracy"
    assert scores["per_class"]["rare"]["recall"] > 0.8
    assert scores["balanced_accuracy"] > 0.8
    assert scores["ece"] < 0.03
    result = rare_run.predict(["we so refund the it"])[0]
    by_bayes = 0.05 * 0.9 / (0.05 * 0.9 + 0.95 * 0.2)
    assert (result["prediction"], result["confidence"]) == (
        "rare",
        pytest.approx(by_bayes, abs=0.07),
    )


def test_the_export_and_the_explorer_choose_the_rare_class_too(rare_run, tmp_path):
    text = "we so refund the it"
    session = onnxruntime.InferenceSession(*rare_run.export(tmp_path / "a.onnx"))
    inputs = dict(
        zip(("tokens", "lengths"), (x.numpy() for x in rare_run.encode([text])), strict=True)
    )
    (scores,) = session.run(None, inputs)
    offsets = json.loads(session.get_modelmeta().custom_metadata_map["calibration"])
    probs = torch.tensor(scores[0] - offsets["class_offsets"]).softmax(0).tolist()
    assert scores.argmax() == 0
    assert probs == pytest.approx(list(rare_run.predict([text])[0]["probabilities"].values()), 1e-3)
    assert rare_run.explore(text).request("reading")["labels"][0] == "rare"


def test_accuracy_as_the_metric_turns_the_weights_off_and_a_finding_says_so(tmp_path):
    data = complaints(1500, 0)
    run = netloupe.train("classify", data, out=tmp_path, epochs=3, metric="accuracy", **TINY)
    assert run.scores["per_class"]["rare"]["recall"] == 0
    (finding,) = (finding for finding in run.findings() if finding.kind == "missed")
    assert "'rare' (0 of" in finding.evidence


def test_scores_are_scikit_learns(rare_run):
    data = complaints(400, 3)
    scores, results = rare_run.evaluate(data), rare_run.predict(list(data.text))
    predicted = [result["prediction"] for result in results]
    usual = [result["probabilities"]["usual"] for result in results]
    assert scores["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(data.label, predicted)
    )
    assert scores["macro_f1"] == pytest.approx(
        metrics.f1_score(data.label, predicted, average="macro")
    )
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(data.label, usual), abs=1e-3)
    ours = [list(row.values()) for row in scores["per_class"].values()]
    assert ours == pytest.approx(
        np.array(metrics.precision_recall_fscore_support(data.label, predicted)).T
    )


@pytest.mark.parametrize("seed", range(5))
def test_auc_with_ties_and_the_calibration_error(seed):
    rng = np.random.default_rng(seed)
    probs = rng.uniform(size=500)
    truth = rng.uniform(size=500) < probs**2
    assert roc_auc(probs.round(1), truth) == pytest.approx(
        metrics.roc_auc_score(truth, probs.round(1))
    )
    right, sure = calibration_curve(truth, probs, n_bins=10)
    shares = np.histogram(probs, 10, (0, 1))[0] / 500
    assert calibration_error(probs, truth) == pytest.approx(shares @ np.abs(right - sure))


def test_scaling_undoes_a_known_distortion():
    true = 2 * torch.randn(20_000, 3)
    labels = true.softmax(1).multinomial(1)[:, 0]
    distorted = (true - torch.tensor([1.0, 0, -1])) * 2.5

    def nll(logits, targets):
        return functional.cross_entropy(logits, targets, reduction="sum")

    scale, shift = fit_scaling(distorted, labels, nll, shifts=True)
    assert scale.tolist() == pytest.approx([0.4] * 3, abs=0.02)
    assert (shift - shift.mean()).tolist() == pytest.approx([1, 0, -1], abs=0.06)


def test_an_underconfident_model_is_calibrated(tmp_path):
    def noisy(count, seed):
        draw = random.Random(seed)
        sides = draw.choices("ab", k=count)
        texts = [sentence(draw, [side * 3, *draw.choices(FILLERS, k=3)]) for side in sides]
        labels = [side if draw.random() < 0.9 else "ab"[side == "a"] for side in sides]
        return pd.DataFrame({"text": texts, "label": labels})

    options = dict(epochs=3, label_smoothing=0.5, **TINY)
    run = netloupe.train("classify", noisy(1500, 0), valid=noisy(1500, 1), out=tmp_path, **options)
    assert run.history["epochs"][-1]["ece"] > 0.06 > 0.04 > run.evaluate(noisy(2000, 2))["ece"]


def test_the_metric_picks_the_epoch(tmp_path):
    run = netloupe.train(
        "classify", complaints(600, 0, 0.5), out=tmp_path, epochs=6, metric="ECE", **TINY
    )
    best = min(run.history["epochs"], key=lambda epoch: epoch["ece"])
    assert (run.history["best_epoch"], "ece" in repr(run)) == (best["epoch"], True)


def saved_as(form, rows, folder):
    lists = [(text, labels.split(", ")) for text, labels in rows]
    if form == "lists":
        lines = (json.dumps({"text": text, "labels": labels}) + "\n" for text, labels in lists)
        (folder / "a.jsonl").write_text("".join(lines))
        return folder / "a.jsonl", {}
    if form == "fasttext":
        lines = (f"{' '.join(f'__label__{n}' for n in labels)} {text}\n" for text, labels in lists)
        (folder / "a.txt").write_text("".join(lines))
        return folder / "a.txt", {}
    if form == "tags":
        table = [("text", "tag1", "tag2"), *((text, *[*labels, ""][:2]) for text, labels in lists)]
        return write_table(folder / "a.csv", table), {"target": ["tag1", "tag2"]}
    if isinstance(form, tuple):
        flags = ((text, *(form[name in labels] for name in TOPICS)) for text, labels in lists)
        return write_table(folder / "a.csv", [("text", *TOPICS), *flags]), {}
    joined = (
        (text, str(labels) if form == "python" else form.join(labels)) for text, labels in lists
    )
    return write_table(folder / "a.csv", [("text", "labels"), *joined]), {}


@pytest.mark.parametrize(
    "form",
    [
        "lists",
        "fasttext",
        "python",
        "tags",
        ",",
        "; ",
        "|",
        " ",
        (0, 1),
        ("FALSE", "TRUE"),
        ("", "x"),
    ],
    ids=str,
)
def test_several_labels_are_read_alike_in_every_form(form, tmp_path):
    rows = remarks(80)
    data, options = saved_as(form, rows, tmp_path)
    counts = {name: sum(name in labels for _, labels in rows) for name in TOPICS}
    assert netloupe.check("classify", data, **options)["labels"] == counts


def test_a_later_file_is_cut_as_training_was_even_if_no_row_has_two(topic_run):
    data = pd.DataFrame({"text": ["the soup was so", "a host it was"], "labels": ["Food", "staff"]})
    assert topic_run.evaluate(data)["accuracy"] == 1


def test_one_hot_columns_are_classes_and_a_stray_list_is_a_question(tmp_path):
    rows = [(text, labels.split(", ")[0]) for text, labels in remarks(600)]
    summary = netloupe.check("classify", saved_as((0, 1), rows, tmp_path)[0])
    assert summary["samples"][0]["target"] in TOPICS
    with pytest.raises(UserError, match=r"line 602 has several labels .* labels=several"):
        netloupe.check("classify", saved_as(",", [*rows, ("a b", "food, staff")], tmp_path)[0])


def test_scores_of_several_labels_are_scikit_learns(tmp_path):
    def rows(count, seed):
        draw = random.Random(seed)  # "odd" has no word of its own, and some texts have no label
        lists = [
            labels.split(", ") + ["odd"] * (draw.random() < 0.3)
            for _, labels in remarks(count, seed)
        ]
        texts = [text for text, _ in remarks(count, seed)] + [sentence(draw, []) for _ in range(40)]
        return pd.DataFrame({"text": texts, "labels": lists + [[]] * 40})

    run = netloupe.train(
        "classify", rows(500, 0), valid=rows(300, 2), out=tmp_path / "run", epochs=12, **TINY
    )
    data, names = rows(200, 1), run.job.task.labels
    results, scores = run.predict(list(data.text)), run.evaluate(data)
    true, found = (
        [[name in labels for name in names] for labels in lists]
        for lists in (data.labels, [result["prediction"] for result in results])
    )
    for average in ("macro", "micro"):
        assert scores[f"{average}_f1"] == pytest.approx(
            metrics.f1_score(true, found, average=average)
        )
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(true, found))
    assert results[-1]["prediction"] == []
    # The best that can be done for a label of 30% by chance is to give it always, at about 0.3.
    assert scores["per_class"]["odd"]["recall"] > 0.5
    assert np.mean([r["probabilities"]["odd"] for r in results[:200]]) == pytest.approx(
        0.3, abs=0.12
    )
    session = onnxruntime.InferenceSession(*run.export(tmp_path / "a.onnx"))
    tokens, lengths = (tensor.numpy() for tensor in run.encode(list(data.text)))
    (margins,) = session.run(["margins"], {"tokens": tokens, "lengths": lengths})
    assert (margins >= 0).tolist() == found


def test_several_texts_are_read_together_and_told_apart(tmp_path):
    draw = random.Random(0)
    sides = draw.choices([0, 1], k=600)  # which of the two has the word
    rows = [
        (*(sentence(draw, ["urgent"] * (i == side)) for i in (0, 1)), f"in {side}")
        for side in sides
    ]
    data = pd.DataFrame(rows, columns=["subject", "body", "label"])
    options = dict(input=["subject", "body"], epochs=12, size=16, dropout=0, quiet=True)
    run = netloupe.load(netloupe.train("classify", data, out=tmp_path, **options).path)
    assert run.evaluate(data[["body", "label", "subject"]])["accuracy"] > 0.95
    subject, body = "we so the it", "so urgent a we it"
    forms = (
        (subject, body),
        [subject, body],
        {"body": body, "subject": subject},
        f"{subject} ¶ {body}",
    )
    assert {result["prediction"] for result in run.predict(forms)} == {"in 1"}
    assert "no subject" in run.predict([{"body": body}, forms[0]])[0]["error"]


def test_a_calibrated_run_that_was_interrupted_resumes_to_the_same_weights(tmp_path):
    data, options = complaints(400, 0), dict(epochs=3, **TINY)

    def stop(numbers):
        if numbers["epoch"] == 1:
            signal.raise_signal(signal.SIGINT)

    whole = netloupe.train("classify", data, out=tmp_path / "whole", **options)
    cut = netloupe.train("classify", data, out=tmp_path / "cut", callbacks=[stop], **options)
    assert (cut.history["ending"], bool(cut.model.class_offsets.any())) == ("interrupted", True)
    resumed = netloupe.train("classify", data, out=tmp_path / "cut", resume=True, quiet=True)
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
