"""From raw files to a test score: netloupe, plain PyTorch and Keras on JAX, each as one process.

    pip install keras jax
    python benchmarks/race.py images|sentiment|tagging|forecasting FOLDER [--minutes M]

The peers run their usual number of epochs. netloupe then runs with its defaults for one epoch more
at a time, until it has the faster peer's score. docs/figures.md says how each set is laid out.
"""

import argparse
import tempfile
from itertools import count
from pathlib import Path

from scores import timed

PEERS = {"torch": "plain.py", "keras": "on_jax.py"}
JOBS = {
    "images": ("classify", "accuracy", {}),
    "sentiment": ("classify", "accuracy", {}),
    "tagging": ("tag", "f1", {}),
    "forecasting": ("forecast", "mse_scaled", {"window": 96, "horizon": 96}),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("folder")
    parser.add_argument("--minutes", type=float, help="for netloupe, in place of whole epochs")
    parser.add_argument("--peer", choices=PEERS, help="this one alone")
    options = parser.parse_args()
    peers = []
    for name in [options.peer] if options.peer else PEERS:
        script = PEERS[name]
        printed, seconds = timed(
            str(Path(__file__).parent / "peers" / script), options.job, options.folder
        )
        peers.append((seconds, float(printed)))
        print(f"{name}: {float(printed):.4f} in {seconds:.1f} s", flush=True)
    (theirs, wanted), (task, score, settings) = min(peers), JOBS[options.job]
    for length in (
        [{"minutes": options.minutes}] if options.minutes else ({"epochs": n} for n in count(1))
    ):
        with tempfile.TemporaryDirectory() as out:
            given = {**settings, **length, "out": out}
            run = f"netloupe.train({task!r}, {options.folder!r}, **{given!r})"
            printed, ours = timed(
                "-c", f"import netloupe; print({run}.evaluate({options.folder!r})[{score!r}])"
            )
        found = float(printed)
        ratio = f"{theirs / ours:.2f} times as fast"
        print(f"netloupe, {length}: {found:.4f} in {ours:.1f} s, {ratio}", flush=True)
        if ours > theirs or (found <= wanted if task == "forecast" else found >= wanted):
            break
