"""Numbers as targets: their scores, their intervals, and every modality."""

import csv
import math
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image
from samples import write_table
from signal_samples import write_unipen
from sklearn import metrics
from target_samples import ratings
from typer.testing import CliRunner

import netloupe
from netloupe import UserError
from netloupe.cli.commands import app
from netloupe.tasks import intervals
from netloupe.tasks.target_scale import TargetScale

TINY = dict(size=8, embedding=8, dropout=0, quiet=True)
ENDS = "prediction", "lower", "upper"


def test_scores_are_scikit_learns(rating_run, tmp_path):
    texts, stars = zip(*ratings(200, seed=5), strict=True)
    results = rating_run.predict(texts)
    scores = rating_run.evaluate(pd.DataFrame({"review": texts, "stars": stars}))
    predicted = [result["prediction"] for result in results]
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(stars, predicted), rel=1e-4)
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(stars, predicted), 1e-4)
    assert scores["r2"] == pytest.approx(metrics.r2_score(stars, predicted), rel=1e-4)
    inside = [r["lower"] <= y <= r["upper"] for r, y in zip(results, stars, strict=True)]
    assert scores["coverage"] == pytest.approx(np.mean(inside), abs=0.01)
    assert scores["baseline"]["rmse"] == pytest.approx(np.std(stars), rel=0.05)


@pytest.mark.parametrize("count", [40, 300, 3000])
@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_hold_their_share_of_new_values(count, coverage):
    rng, shares = np.random.default_rng(0), []

    def draw(count):
        predicted = rng.uniform(0, 4, count)
        return predicted, predicted + (0.1 + predicted) * (rng.exponential(size=count) - 1)

    for _ in range(40):
        table = intervals.fit(*draw(count), (-math.inf, math.inf), coverage)
        predicted, true = map(torch.tensor, draw(2000))
        lower, upper = (end[:, 0] for end in intervals.around(predicted[:, None], table[None]))
        is_inside = ((lower <= true) & (true <= upper)).float()
        shares.append(
            [is_inside[rows].mean() for rows in (slice(None), predicted < 1, predicted > 3)]
        )
    overall, *ends = np.mean(shares, 0)
    assert overall == pytest.approx(coverage, abs=0.025)
    if count > 1000:  # then each part of the range has its own width
        assert ends == pytest.approx([coverage] * 2, abs=0.07)


@pytest.mark.parametrize(
    ("values", "lowest", "highest", "is_logged"),
    [
        (lambda rng: rng.normal(0, 1, 500), None, None, False),
        (lambda rng: rng.normal(100, 1, 500), 0, None, False),
        (lambda rng: rng.integers(1, 6, 500), 1, 5, False),
        (lambda rng: rng.uniform(0, 200, 500).clip(max=125), 0, 125, False),
        (lambda rng: rng.lognormal(10, 1.2, 500), 0, None, True),
        (lambda rng: rng.lognormal(1, 1.5, 500).round(), 0, None, True),
    ],
)
def test_a_targets_bounds_and_scale_follow_from_its_values(values, lowest, highest, is_logged):
    values = values(np.random.default_rng(0)).astype(float)
    scale = TargetScale.fit(values)
    assert (scale.lowest, scale.highest, scale.offset is not None) == (lowest, highest, is_logged)
    scaled = scale.scaled(values)
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=0.05)
    assert scale.restored(torch.tensor(scaled)).numpy() == pytest.approx(values, abs=1e-6)


def test_a_typing_error_neither_spoils_training_nor_goes_unnoticed(tmp_path):
    rows = ratings(500)
    rows[7] = rows[7][0], 40_000
    data = write_table(tmp_path / "a.csv", [("review", "stars"), *rows])
    run = netloupe.train("regress", data, out=tmp_path / "run", epochs=12, metric="mae", **TINY)
    assert run.evaluate(pd.DataFrame(ratings(100, 3), columns=["review", "stars"]))["r2"] > 0.9
    (finding,) = (finding for finding in run.findings() if finding.kind == "labels")
    assert "1 of" in finding.evidence
    assert "line 9 (given as 40000" in finding.evidence


@pytest.fixture(scope="module")
def dots(tmp_path_factory):
    """Generated pictures of a dot, with its place. Every tenth lacks its y."""
    root, rng, rows = tmp_path_factory.mktemp("dots"), np.random.default_rng(0), []
    for i in range(300):
        pixels, (x, y) = rng.integers(0, 40, (12, 12), np.uint8), rng.integers(1, 10, 2)
        pixels[y : y + 2, x : x + 2] = 255
        Image.fromarray(pixels).save(root / f"{i}.png")
        rows.append((f"{i}.png", x * 1000, y / 100 if i % 10 else ""))
    data = write_table(root / "dots.csv", [("file", "x", "y"), *rows])
    options = dict(target=["x", "y"], epochs=25, size=8, dropout=0, quiet=True)
    return netloupe.train("regress", data, out=root / "run", **options), data


def test_several_numbers_in_unlike_units_are_learned_alike(dots):
    run, data = dots
    assert (run.settings["augment"], run.job.metric) == ("none", "r2")
    assert [scores["r2"] > 0.9 for scores in run.scores["per_target"].values()] == [True, True]
    result = run.predict([data.parent / "1.png"])[0]
    assert [list(result[end]) for end in ENDS] == [["x", "y"]] * 3
    swapped = run.evaluate(data, target=["y", "x"])
    assert swapped["per_target"] == run.evaluate(data)["per_target"]


def test_the_export_and_the_csv_file_give_predicts_numbers(dots, tmp_path):
    run, data = dots
    files = [str(data.parent / f"{i}.png") for i in range(4)]
    results = run.predict(files)
    session = onnxruntime.InferenceSession(*run.export(tmp_path / "a.onnx"))
    exported = session.run(ENDS, {"pixels": run.encode(files)[0].contiguous().numpy()})
    for end, values in zip(ENDS, exported, strict=True):
        assert values == pytest.approx(np.array([list(r[end].values()) for r in results]), rel=1e-4)
    CliRunner().invoke(app, ["predict", str(run.path), *files, "--out", str(tmp_path / "a.csv")])
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines()))
    assert [row["input"] for row in rows] == files
    assert [float(row["y upper"]) for row in rows] == pytest.approx(
        [r["upper"]["y"] for r in results]
    )


@pytest.mark.parametrize(
    ("data", "settings"),
    [
        ("tones", {"epochs": 8}),
        ("windows", {"epochs": 15}),
        ("slides", {"epochs": 12, "frames": 6}),
    ],
)
def test_folders_that_are_named_by_numbers(data, settings, request, tmp_path):
    for number, folder in enumerate(sorted(request.getfixturevalue(data).iterdir())):
        shutil.copytree(folder, tmp_path / "data" / f"{number * 2.5}")
    run = netloupe.train(
        "regress", tmp_path / "data", out=tmp_path / "run", size=32, quiet=True, **settings
    )
    assert run.scores["rmse"] < 0.5 * run.scores["baseline"]["rmse"]


def test_pen_strokes_that_are_labelled_with_numbers(tmp_path):
    file = write_unipen(tmp_path / "a.dat", "lvz" * 30)
    text = file.read_text()
    for number, letter in enumerate("lvz"):
        text = text.replace(f'"{letter}"', f'"{number}"')
    file.write_text(text)
    run = netloupe.train("regress", file, out=tmp_path / "run", size=16, epochs=8, quiet=True)
    assert run.scores["r2"] > 0.7


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([("text", "mood"), ("a b", "good"), ("c d", "bad")], {}, "no numbers to predict"),
        ([("text", "m", "n"), *[("a b", 1, 2), ("c", 3, 5)] * 3], {}, "Name it with --target"),
        ([("text", "m"), ("a b", "good"), ("c", "bad")], {"target": "m"}, "use classify"),
        ([("text", "price"), ("a b", 5), ("c d", ""), ("e", 7)], {}, "line 3 has no number"),
        ([("text", "price"), *((f"w{i} b", 5) for i in range(30))], {}, "same number"),
        ([("text", "y"), *((f"w{i} b", i) for i in range(9)), ("All", 36)], {}, "11 is the total"),
        ([("review", "stars"), *ratings(30)], {"metric": "f1"}, "one of rmse, mae, r2"),
    ],
)
def test_bad_targets_are_refused_by_name(rows, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        netloupe.check("regress", write_table(tmp_path / "a.csv", rows), **options)


def test_numbers_are_read_as_people_write_them(tmp_path):
    rows = [(f"flat number {i}", f"1.{i}00,50 €") for i in range(10)]
    data = write_table(tmp_path / "a.csv", [("text", "price"), *rows], delimiter=";")
    targets = {sample["target"] for sample in netloupe.check("regress", data)["samples"]}
    assert targets <= {1000.5 + 100 * i for i in range(10)}
