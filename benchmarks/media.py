"""The figures for video and Go that `scores.py` does not give.

python benchmarks/media.py performers FOLDER   each performer of CLASS/NAME_*.mp4 held out in turn
python benchmarks/media.py hour                the memory for sampling a second and an hour
python benchmarks/media.py planes FOLDER       the time and memory for every position's planes
"""

import resource
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from scores import timed, train_and_test


def peak() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB"


def performers(folder: str) -> None:
    clips, results = sorted(Path(folder).glob("*/*_*.*")), []
    for name in sorted({clip.name.partition("_")[0] for clip in clips}):
        with tempfile.TemporaryDirectory() as root:
            for clip in clips:
                part = Path(root, "test" if clip.name.startswith(f"{name}_") else "train")
                (part / clip.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copy(clip, part / clip.parent.name)
            results.append(train_and_test("accuracy", "classify", root, root, "--minutes=0.5"))
        print(name, results[-1], flush=True)
    print(f"accuracy {statistics.mean(result.score for result in results):.4f}")


def hour() -> None:
    import numpy as np
    from moving_digits import write_clip

    picture = (
        np.random.default_rng(0)
        .integers(256, size=(9, 16, 3), dtype="B")
        .repeat(20, 0)
        .repeat(20, 1)
    )
    with tempfile.TemporaryDirectory() as folder:
        for seconds in (1, 3600):
            path = Path(folder, f"{seconds}.mp4")
            write_clip(path, (np.roll(picture, i, 1) for i in range(10 * seconds)), 10, "mpeg4")
            print(f"{seconds} s:", timed(__file__, "sample", str(path))[0].strip())


def sample(path: str) -> None:
    from netloupe.data.video import readers as clips

    began = time.perf_counter()
    clips.sample(path, 16, 48, 85)
    print(f"{time.perf_counter() - began:.2f} s, {peak()}")


def planes(folder: str) -> None:
    began = time.perf_counter()
    from netloupe.data.go.games import read_games
    from netloupe.data.go.positions import Positions

    examples = Positions().cut_records(read_games(Path(folder)))
    for example in examples:
        example.input.planes()
    print(f"{len(examples):,} positions in {time.perf_counter() - began:.0f} s, {peak()}")


if __name__ == "__main__":
    {f.__name__: f for f in (performers, hour, sample, planes)}[sys.argv[1]](*sys.argv[2:])
