"""What each of netloupe's memory managers gains: the same work with it and without it.

    python benchmarks/memory.py [CASE]...

Each measurement runs in a fresh process, because the state of the allocator is what is measured.
It needs Linux.
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import nn

import netloupe
from netloupe.data import memory_map as mapped
from netloupe.nn import LSTM, memory
from netloupe.probe.tracing import copies
from netloupe.training.allocator import keeping_memory


def median_time(work: Callable[[], object], seconds: float = 1.2) -> str:
    work()
    times: list[float] = []
    while len(times) < 5 or sum(times) < seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return f"{1000 * statistics.median(times):.1f} ms"


def lstm_step(*shape: int) -> str:
    steps, batch, inputs, hidden = shape
    layer, x = LSTM(inputs, hidden), torch.randn(steps, batch, inputs)
    return median_time(lambda: layer(x)[0].sum().backward())


def huge_pages(enabled: bool) -> str:
    """A training step of an LSTM of 64 units on 64 sequences of 800 steps."""
    if not enabled:
        memory._ADVICE = None
    return lstm_step(800, 64, 32, 64)


def kept_scratch(enabled: bool) -> str:
    """A training step of an LSTM of 1,024 units on 4 sequences of 40 steps."""
    if not enabled:
        memory.MOST_KEPT = 0
    return lstm_step(40, 4, 256, 1024)


def trace_copies(enabled: bool) -> str:
    """`trace` of ResNet-50 on one image."""
    from torchvision.models import resnet50

    if not enabled:
        copies.BLOCK = 0
    model, x = resnet50(), torch.randn(1, 3, 224, 224)
    return median_time(lambda: netloupe.trace(model, x))


def trace_gates(enabled: bool) -> str:
    """`trace` of a two-layer bidirectional LSTM, whose gates are written into the same blocks."""
    if not enabled:
        copies.BLOCK = 0
    model, x = nn.LSTM(128, 128, 2, bidirectional=True), torch.randn(50, 32, 128)
    return median_time(lambda: netloupe.trace(model, x))


def training_allocator(enabled: bool) -> str:
    """A training step of a small CNN on 128 images of 32 by 32 pixels."""
    layers = [nn.Conv2d(3, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Conv2d(64, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU())
    x = torch.randn(128, 3, 32, 32).contiguous(memory_format=torch.channels_last)
    with keeping_memory() if enabled else nullcontext():
        return median_time(lambda: model(x).mean().backward())


def mapped_files(enabled: bool) -> str:
    """The growth of the peak resident memory while a mapped file of 512 MB is read once."""

    def megabytes(field: str) -> int:
        return int(re.findall(field + r":\s*(\d+)", Path("/proc/self/status").read_text())[0]) >> 10

    with tempfile.NamedTemporaryFile() as file:
        for _ in range(512):
            file.write(bytes(2**20))
        file.flush()
        data, before = mapped.open_map(Path(file.name)), megabytes("VmRSS")
        for start in range(0, len(data), 2**20):
            zlib.crc32(data[start : start + 2**20])
            if enabled:
                mapped.release()
        return f"{megabytes('VmHWM') - before} MB"


CASES = huge_pages, kept_scratch, trace_copies, trace_gates, training_allocator, mapped_files

if __name__ == "__main__":
    cases = {case.__name__: case for case in CASES}
    if sys.argv[-1] in ("with", "without"):
        print(cases[sys.argv[1]](sys.argv[2] == "with"), end="")
    else:
        for name in sys.argv[1:] or cases:
            print(f"{name}: {cases[name].__doc__}")
            for variant in ("with", "without"):
                result = subprocess.check_output([sys.executable, __file__, name, variant])
                print(f"  {variant:8}{result.decode()}", flush=True)
