"""Test scores of the default settings within a time limit, as the mean of several seeds.

    python benchmarks/scores.py tag atis --minutes 0.5 [--cell NAME]...
    python benchmarks/scores.py classify fashion --minutes 3

Other flags go to `netloupe train`. docs/figures.md says how each set is laid out.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

HEADLINE = {"classify": "accuracy", "tag": "f1", "translate": "bleu", "generate": "nll"}
HEADLINE |= {"transcribe": "wer", "forecast": "mse_scaled", "play": "accuracy"}
HEADLINE |= {"regress": "rmse"}


class Result(NamedTuple):
    score: float
    training: float  # seconds of the whole train command
    evaluating: float


def timed(*command: str) -> tuple[str, float]:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout, time.perf_counter() - began


def train_and_test(score: str, task: str, folder: str, test: str, *flags: str) -> Result:
    with tempfile.TemporaryDirectory() as run:
        _, training = timed("-m", "netloupe", "train", task, folder, "--out", run, *flags)
        scores, evaluating = timed("-m", "netloupe", "evaluate", run, test, "--json")
    return Result(json.loads(scores)[score], training, evaluating)


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("task", choices=HEADLINE)
    parser.add_argument("folder")
    parser.add_argument("--minutes", required=True)
    parser.add_argument("--test", help="default: the folder's test part")
    parser.add_argument("--score", help="default: the task's usual one")
    parser.add_argument("--seeds", type=int, default=3)
    return parser


def over_seeds(options: argparse.Namespace, name: str, *flags: str) -> list[Result]:
    score = options.score or HEADLINE[options.task]
    job = score, options.task, options.folder, options.test or options.folder
    results = [
        train_and_test(*job, "--minutes", options.minutes, f"--seed={seed}", *flags)
        for seed in range(options.seeds)
    ]
    scores = [result.score for result in results]
    each = ", ".join(f"{score:.4f}" for score in scores)
    print(
        f"{name}: {score} {statistics.mean(scores):.4f} ({each}); "
        f"longest train command {max(result.training for result in results):.1f} s",
        flush=True,
    )
    return results


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--cell", action="append", default=[])
    options, flags = arguments.parse_known_args()
    for cell in options.cell or [None]:
        over_seeds(options, cell or "defaults", *flags, *([f"--cell={cell}"] if cell else []))
