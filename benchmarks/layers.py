"""Recurrent layers against their peers, timed in turns in one process.

    python benchmarks/layers.py training|inference|own|first-call|memory
                                [--cell NAME]... [--shape T,B,I,H]...

Needs `pip install jax` beside the dev extra. Each time is the best of several rounds. `first-call`
and `memory` need Linux.
"""

import argparse
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx_layers
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from netloupe.nn import Cell, Recurrent, cells, convert, plain_loop
from netloupe.nn.drop_in import DropIn

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import own_cells

SHAPES = [
    (100, 1, 32, 64),
    (100, 32, 32, 64),
    (50, 32, 128, 128),
    (100, 64, 128, 256),
    (35, 32, 512, 512),
    (1000, 1, 8, 32),
    (1000, 16, 3, 50),
    (10, 256, 64, 128),
    (300, 8, 40, 200),
    (20, 4, 256, 1024),
]
TORCH = {"elman": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
OWN = {c.name: c for c in vars(own_cells).values() if isinstance(c, Cell)}
Shape = tuple[int, ...]
Runs = dict[str, Callable[[], object]]


def best_times(runs: Runs, rounds: int = 2, seconds: float = 0.1) -> dict[str, float]:
    """Return each run's best time in milliseconds. A pause lets the last one's threads rest."""
    best = dict.fromkeys(runs, math.inf)
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(0.04)
            began, count = time.perf_counter(), 0
            while count < 2 or time.perf_counter() - began < seconds:
                start = time.perf_counter()
                run()
                best[name], count = min(best[name], time.perf_counter() - start), count + 1
    return {name: 1000 * value for name, value in best.items()}


def torch_run(
    layer: nn.Module, x: Tensor, lengths: Tensor | None, training: bool
) -> Callable[[], object]:
    """Training gets the gradients of x and every parameter. Packing the input is not timed."""
    call = (x, None, lengths) if isinstance(layer, Recurrent | DropIn) else (x,)
    if lengths is not None and not isinstance(layer, Recurrent | DropIn):
        packed = pack_padded_sequence(x, lengths, enforce_sorted=False)
        x = packed.data.detach()
        call = (packed._replace(data=x),)
    wanted = [x.requires_grad_(), *layer.parameters()]
    seed = torch.ones(*x.shape[:-1], layer.hidden_size)

    def infer() -> object:
        with torch.no_grad():
            return layer(*call)

    def train() -> object:
        output = layer(*call)[0]
        return torch.autograd.grad(
            output if isinstance(output, Tensor) else output.data, wanted, seed
        )

    return train if training else infer


def contenders(step: Cell, shape: Shape, ragged: bool, mode: str) -> tuple[Runs, float]:
    """Return ours and its peers, and the floating-point operations of the matrix products."""
    steps, batch, inputs, hidden = shape
    torch.manual_seed(0)
    x, training = torch.randn(steps, batch, inputs), mode != "inference"
    lengths = torch.randint(max(1, steps // 4), steps + 1, (batch,)) if ragged else None
    layer = Recurrent(step, inputs, hidden)
    builtin = TORCH[step.name](inputs, hidden) if step.name in TORCH else None
    runs = {"ours": torch_run(convert(builtin) if builtin else layer, x, lengths, training)}
    if mode == "own":
        runs["loop"] = plain_loop()(runs["ours"])
    else:
        import jax_layers

        runs["jax"] = jax_layers.run(layer, x, lengths, training)
    if builtin and lengths is not None and batch == 1:  # one sequence needs no packing
        runs["torch"] = torch_run(builtin, x.detach()[: lengths[0]], None, training)
    elif builtin:
        runs["torch"] = torch_run(builtin, x, lengths, training)
    counts = torch.full((batch,), steps) if lengths is None else lengths
    if not training and step.name in onnx_layers.OPERATORS:
        session = onnx_layers.session(layer, torch.get_num_threads())
        feed = {"x": x.detach().numpy(), "lengths": counts.int().numpy()}
        runs["onnxruntime"] = lambda: session.run(None, feed)
    weights = sum(p.numel() for p in layer.parameters() if p.dim() == 2)
    return runs, 2 * weights * int(counts.sum()) * (3 if training else 1)


def speed(mode: str, names: list[str], shapes: list[Shape], forms: list[str]) -> None:
    print(f"Best large matrix product: {best_product():.0f} GFLOP/s")
    ratios: dict[str, list[float]] = {}
    for name in names:
        for shape in shapes:
            for form in forms:
                runs, operations = contenders(
                    (cells.BY_NAME | OWN)[name], shape, form == "ragged", mode
                )
                times = best_times(runs)
                ours = times.pop("ours")
                ratio = min(times.values()) / ours
                peers = "  ".join(f"{peer} {ms:.3f}" for peer, ms in times.items())
                rate = operations / ours / 1e6
                print(
                    f"{name:16}{shape!s:21}{form:7}{ours:8.3f} ms "
                    f"{rate:4.0f} GFLOP/s {ratio:5.2f}x  {peers}",
                    flush=True,
                )
                for group in ("all", f"{name}, {form}"):
                    ratios.setdefault(f"{group}, against the fastest peer", []).append(ratio)
                if "torch" in times:
                    ratios.setdefault(f"{name}, {form}, against torch", []).append(
                        times["torch"] / ours
                    )
    for group, values in ratios.items():
        print(f"{group}: {statistics.geometric_mean(values):.2f}x, least {min(values):.2f}x")


def best_product(n: int = 2048) -> float:
    a, b = torch.randn(n, n), torch.randn(n, n)
    dense = a.to_mkldnn(), b.to_mkldnn()
    runs: Runs = {"mm": lambda: a @ b, "oneDNN": lambda: torch._C._nn.mkldnn_linear(*dense)}
    return 2 * n**3 / min(best_times(runs, seconds=0.5).values()) / 1e6


_FRESH = """
import re, sys, time, torch
sys.path.append({examples!r})
import netloupe.nn, own_cells
from netloupe.nn import Recurrent, cells
from netloupe.nn.drop_in import DropIn
steps, batch, inputs, hidden = {shape}
layer, x = {layer}, torch.randn(steps, batch, inputs)
def call(x):
    with torch.set_grad_enabled({training}):
        output = layer(x)[0]
        if output.requires_grad:
            output.sum().backward()
def megabytes(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
began = time.perf_counter()
call(x[:2, :2])
first, before = time.perf_counter() - began, megabytes("VmRSS")
call(x)
print(first, megabytes("VmHWM") - before)
"""


def fresh(layer: str, shape: Shape, training: bool = True) -> Iterator[float]:
    """Return the seconds of a new process's first small call, and the MB that a full one adds."""
    examples = str(Path(own_cells.__file__).parent)
    code = _FRESH.format(layer=layer, shape=shape, training=training, examples=examples)
    return map(float, subprocess.check_output([sys.executable, "-c", code]).split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["training", "inference", "own", "first-call", "memory"])
    parser.add_argument("--cell", action="append")
    parser.add_argument("--shape", action="append", type=lambda s: tuple(map(int, s.split(","))))
    parser.add_argument("--form", action="append", choices=["dense", "ragged"])
    options = parser.parse_args()
    if options.mode == "first-call":
        for name in options.cell or cells.BY_NAME | OWN:
            layer = f"Recurrent({'own_cells' if name in OWN else 'cells'}.{name}, inputs, hidden)"
            print(f"{name:16}{next(fresh(layer, (2, 2, 40, 200))):.2f} s, forward and backward")
    elif options.mode == "memory":
        for name in ("RNN", "LSTM", "GRU"):
            for shape in options.shape or [(400, 64, 128, 256), (4000, 16, 3, 50)]:
                for training in (True, False):
                    layers = (
                        f"{library}.nn.{name}(inputs, hidden)" for library in ("netloupe", "torch")
                    )
                    ours, theirs = (list(fresh(layer, shape, training))[1] for layer in layers)
                    print(
                        f"{name:5}{shape!s:22}{training=!s:6} "
                        f"ours {ours:4.0f} MB  torch {theirs:4.0f} MB"
                    )
    else:
        names = options.cell or list(OWN if options.mode == "own" else cells.BY_NAME)
        speed(options.mode, names, options.shape or SHAPES, options.form or ["dense", "ragged"])


if __name__ == "__main__":
    main()
