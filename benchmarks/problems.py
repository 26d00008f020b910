"""Test scores on problems that need more than one number, as the mean of seeds 0, 1 and 2.

    python benchmarks/problems.py engines turbofan --minutes 1
    python benchmarks/problems.py rare mr
    python benchmarks/problems.py calibration sst2

`engines` scores remaining life at each test engine's last cycle. `rare` cuts the first class of
train.csv to 4%, and compares with class-weighted TF-IDF models. `calibration` gives the error
before and after calibration. Other flags go to `netloupe train`.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scores import timed
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import netloupe
from netloupe.tasks.calibration import calibration_error

RARE = 0.04


def runs(task: str, data: Path, *flags: str) -> Iterator[tuple[netloupe.Run, float]]:
    for seed in range(3):
        with tempfile.TemporaryDirectory() as out:
            command = "train", task, str(data), "--out", out, f"--seed={seed}", *flags
            _, seconds = timed("-m", "netloupe", *command)
            yield netloupe.load(out), seconds


def engines(data: Path, flags: list[str]) -> Iterator[dict[str, float]]:
    test = pd.read_csv(data / "test.csv")
    roles = "--group=unit", "--time=cycle", "--window=30"
    for run, seconds in runs("regress", data, *roles, *flags):
        rows = test.join(pd.DataFrame(run.predict(test))[["prediction", "lower", "upper"]])
        last = rows.groupby("unit").tail(1)
        yield {
            "rmse at the last cycle": ((last.prediction - last.life) ** 2).mean() ** 0.5,
            "coverage there": last.life.between(last.lower, last.upper).mean(),
            "coverage of all rows": rows.life.between(rows.lower, rows.upper).mean(),
            "seconds": seconds,
        }


def rare(data: Path, flags: list[str]) -> Iterator[dict[str, float]]:
    train, test = (pd.read_csv(data / f"{split}.csv") for split in ("train", "test"))
    is_cut = train.label == train.label.min()
    kept = train[is_cut].sample(round((~is_cut).sum() * RARE / (1 - RARE)), random_state=0)
    train = pd.concat([train[~is_cut], kept]).sort_index()
    for longest in (1, 2):
        for model in (LinearSVC, LogisticRegression):
            for c in (0.01, 0.1, 1):
                words = TfidfVectorizer(ngram_range=(1, longest), sublinear_tf=True)
                peer = make_pipeline(words, model(C=c, class_weight="balanced"))
                predicted = peer.fit(train.text, train.label).predict(test.text)
                score = balanced_accuracy_score(test.label, predicted)
                print(f"TF-IDF of {longest}-grams, {model.__name__}, C={c}: {score:.4f}")
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(file := Path(folder) / "rare.csv", index=False)
        for run, seconds in runs("classify", file, *flags):
            scores = run.evaluate(test)
            yield {name: scores[name] for name in ("balanced_accuracy", "auc")} | {
                "seconds": seconds
            }


def calibration(data: Path, flags: list[str]) -> Iterator[dict[str, float]]:
    rng = np.random.default_rng(0)
    for run, seconds in runs("classify", data, *flags):
        scores = run.evaluate(data)
        sure = np.array([result["confidence"] for result in run.predict(run.inputs_in(data))])
        # Even true probabilities miss by this much on so many examples.
        chance = [calibration_error(sure, rng.random(len(sure)) < sure) for _ in range(200)]
        best = next(e for e in run.history["epochs"] if e["epoch"] == run.history["best_epoch"])
        yield {
            "accuracy": scores["accuracy"],
            "ece": scores["ece"],
            "ece by chance alone": np.mean(chance),
            "validation ece before": best["ece"],
            "validation ece after": run.scores["ece"],
            "seconds": seconds,
        }


if __name__ == "__main__":
    problems = {problem.__name__: problem for problem in (engines, rare, calibration)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", choices=problems)
    parser.add_argument("data", type=Path)
    options, flags = parser.parse_known_args()
    for name, seeds in pd.DataFrame(problems[options.problem](options.data, flags)).items():
        print(f"{name}: {seeds.mean():.4f} ({', '.join(f'{value:.4f}' for value in seeds)})")
