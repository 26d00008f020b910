"""The time to read, the time of an epoch and the memory, for generated arrays of 0.2 and 2 GB.

    python benchmarks/arrays.py [series|doubles|images|floats|rows]... [npy|dataset|own]

The arrays are passed in memory, or else as .npy files, as a TensorDataset, or to a network of the
user's own. "Beyond" is the peak memory less the array and what the imports take. For .npy files it
includes the pages of the file that are mapped, which the system can take back. An epoch's time is
projected from a few seconds of its steps.
"""

import json
import math
import os
import resource
import sys
import tempfile
import time

import numpy as np
from scores import timed

KINDS = {
    "series": ((1024, 8), "float32"),
    "doubles": ((1024, 8), "float64"),
    "images": ((64, 64, 3), "uint8"),
    "floats": ((3, 64, 64), "float32"),
    "rows": ((500,), "float32"),  # a million of them
}
SIZES, SECONDS = (2e8, 2e9), 3


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def generated(kind: str, size: float, file: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    shape, dtype = KINDS[kind]
    shape = (int(size / math.prod(shape) / np.dtype(dtype).itemsize), *shape)
    x = np.lib.format.open_memmap(file, "w+", dtype, shape) if file else np.empty(shape, dtype)
    rng = np.random.default_rng(0)
    for part in np.array_split(x, 200):
        part[:] = 255 * rng.random(part.shape, np.float32)
    return x, rng.integers(0, 2, len(x))


def measure(kind: str, size: str, way: str, folder: str) -> None:
    import torch
    from torch import nn

    import netloupe
    from netloupe.training.loop import Trainer

    def dense(shape, outputs):
        return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), outputs))

    netloupe.check("classify", generated(kind, 2e6))  # for its imports
    data = f"{folder}/x.npy,{folder}/y.npy" if way == "npy" else generated(kind, float(size))
    if way == "dataset":
        data = torch.utils.data.TensorDataset(*map(torch.from_numpy, data))
    step, times, before, began = Trainer._train_step, [], peak(), time.perf_counter()

    def stepping(trainer, *arguments):
        times.append(time.perf_counter() - began)
        if times[-1] - times[0] < SECONDS:
            return step(trainer, *arguments)
        epoch = (times[-1] - times[0]) / trainer.step * trainer.loader.steps
        print(json.dumps([len(trainer.loader.data.inputs), times[0], epoch, peak() - before]))
        sys.exit()

    Trainer._train_step = stepping
    model = dense if way == "own" else None
    netloupe.train("classify", data, model=model, out=f"{folder}/run", epochs=1000, quiet=True)


def main(arguments: list[str]) -> None:
    way = next((word for word in arguments if word not in KINDS), "memory")
    for kind in [word for word in arguments if word in KINDS] or KINDS:
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                os.environ["NETLOUPE_CACHE"] = folder
                if way == "npy":
                    timed(__file__, "--write", kind, str(size), folder)
                printed, _ = timed(__file__, "--measure", kind, str(size), way, folder)
            count, start, epoch, beyond = json.loads(printed)
            print(
                f"{kind}, {size / 1e9:g} GB, {way}: {count:,} examples, start {start:.1f} s, "
                f"epoch {epoch:.3g} s, {beyond:.2f} GB beyond",
                flush=True,
            )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--measure", *arguments]:
            measure(*arguments)
        case ["--write", kind, size, folder]:
            np.save(f"{folder}/y.npy", generated(kind, float(size), f"{folder}/x.npy")[1])
        case arguments:
            main(arguments)
