"""The time to read, the time of an epoch and the peak memory, for a set and for ten copies of it.

    python benchmarks/scale.py TASK TRAINING_DATA [KEY=VALUE]...

An epoch's time is projected from a few seconds of its steps. The larger run keeps the network of
the smaller one, as the default network grows with the data.
"""

import gzip
import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from scores import timed

TIMES, SECONDS = 10, 4
NETWORK = "size", "layers", "vocabulary"


def copied(data: Path, into: Path) -> Path:
    """Files are linked, rows are repeated, and dates carry on."""
    new = into / data.name
    if data.is_dir() and (data / "seq.in").exists():
        new.mkdir()
        for file in data.iterdir():
            copied(file, new)
    elif data.is_dir():
        for file in filter(Path.is_file, data.rglob("*")):
            (folder := new / file.parent.relative_to(data)).mkdir(parents=True, exist_ok=True)
            for i in range(TIMES):
                os.symlink(file.resolve(), folder / f"{i}-{file.name}")
    elif data.suffix == ".json":
        parts = json.loads(data.read_bytes())
        new.write_text(json.dumps(parts | {"train": parts["train"] * TIMES}))
    elif data.suffix == ".csv":
        import pandas as pd

        table = pd.concat([pd.read_csv(data)] * TIMES)
        first = table.columns[0]
        if first.lower() == "date":
            start, second = pd.to_datetime(table[first][:2])
            table[first] = pd.date_range(start, periods=len(table), freq=second - start)
        else:
            table[first] = [data.parent.resolve() / path for path in table[first]]
        table.to_csv(new, index=False)
    else:
        opened = gzip.open if data.suffix == ".gz" else open
        with opened(data, "rb") as old, opened(new, "wb") as file:
            file.write(old.read() * TIMES)
    return new


def measure(task: str, data: str, out: str, given: str) -> None:
    began = time.perf_counter()
    import netloupe
    from netloupe.training.loop import Trainer

    step, reading = Trainer._train_step, []

    def stepping(trainer, *arguments):
        reading.append(time.perf_counter() - began)
        if reading[-1] - reading[0] < SECONDS and trainer.step < trainer.total_steps - 1:
            return step(trainer, *arguments)
        count, settings = len(trainer.loader.data.inputs), trainer.pipeline.settings
        epoch = (reading[-1] - reading[0]) / trainer.step * trainer.loader.steps
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        facts = count, reading[0], epoch, peak
        print(json.dumps([facts, {name: getattr(settings, name) for name in NETWORK}]))
        sys.exit()

    Trainer._train_step = stepping
    netloupe.train(task, data, out=out, epochs=100, quiet=True, **json.loads(given))


if __name__ == "__main__" and sys.argv[1] == "--measure":
    measure(*sys.argv[2:])
elif __name__ == "__main__":
    task, data, *pairs = sys.argv[1:]
    given, epochs = dict(pair.split("=") for pair in pairs), []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NETLOUPE_CACHE"] = folder
        first, *others = map(Path, data.split(","))
        files = [first, *(first.parent / other for other in others)]
        larger = ",".join(str(copied(file, Path(folder))) for file in files)
        for i, path in enumerate((data, larger)):
            printed, _ = timed(
                __file__, "--measure", task, path, f"{folder}/run{i}", json.dumps(given)
            )
            (count, reading, epoch, peak), network = json.loads(printed)
            given |= {k: v for k, v in network.items() if v and (k == "size" or task != "classify")}
            epochs.append(epoch)
            print(
                f"{count:,} examples: start {reading:.1f} s, epoch {epoch:.3g} s, {peak:.2f} GB",
                end="; ",
            )
    print(f"{epochs[1] / epochs[0]:.1f} times", flush=True)
