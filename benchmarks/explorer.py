"""What a trace costs, and how quickly the page answers in Chromium.

python benchmarks/explorer.py pictures FOLDER [--model timm:resnet50.a1_in1k]
python benchmarks/explorer.py sentences RUN
"""

import argparse
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import timm
import torch
from playwright.sync_api import Page, sync_playwright

import netloupe

SHAPES = (
    (20, 1, 64, 64),
    (100, 1, 128, 128),
    (100, 32, 128, 128),
    (50, 16, 300, 512),
    (2000, 1, 8, 32),
)
LONG = "import torch\nmodel, example_input = torch.nn.LSTM(16, 512), torch.randn(5000, 1, 16)"
# Milliseconds from an event until the page is drawn and no longer busy.
STOPWATCH = """(type) => {
  const main = document.querySelector("main");
  const frame = () => new Promise(requestAnimationFrame);
  window.timing = new Promise((done) => addEventListener(type, async () => {
    const began = performance.now();
    do await frame(); while (main.ariaBusy === "true");
    setTimeout(() => done(performance.now() - began));
  }, {capture: true, once: true}));
}"""
FRAMES = """async (script) => {
  const [each, gaps] = [new Function("i", script), []];
  for (let i = 0, last = await new Promise(requestAnimationFrame); i < 240; i++) {
    each(i);
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}"""


def report(name: str, times: list[float]) -> None:
    first, middle, slowest = times[0], statistics.median(times), max(times)
    print(f"{name}: first {first:.0f} ms, median {middle:.0f} ms, slowest {slowest:.0f} ms")


def trace_cost(name: str, model: torch.nn.Module, x: torch.Tensor) -> None:
    """In turns, so that both meet the same drift."""
    plain, traced = [], []
    for _ in range(30):
        for times, work in ((plain, model), (traced, lambda x: netloupe.trace(model, x))):
            began = time.perf_counter()
            with torch.no_grad():
                work(x)
            times.append(1000 * (time.perf_counter() - began))
    forward, trace = statistics.median(plain), statistics.median(traced)
    print(f"{name}: forward {forward:.2f} ms, trace {trace:.2f} ms, {trace / forward:.2f} passes")


@contextmanager
def served(*arguments: str) -> Iterator[tuple[Page, int]]:
    """The open page, and the server's process number."""
    command = [sys.executable, "-m", "netloupe", "explore", *arguments, "--port=0", "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as server, sync_playwright() as playwright:
        try:
            address = server.stdout.readline().strip()
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1440, "height": 1000})
            page.goto(address)
            page.wait_for_selector("main[aria-busy=false]")
            yield page, server.pid
        finally:
            server.terminate()


def timed(page: Page, event: str, action: Callable[[], object]) -> float:
    page.evaluate(STOPWATCH, event)
    action()
    return page.evaluate("timing")


def open_view(page: Page, title: str) -> float:
    return timed(page, "click", page.get_by_role("link", name=title, exact=True).click)


def frame_rate(page: Page, name: str, script: str = "") -> None:
    gaps = page.evaluate(FRAMES, script)
    print(f"{name}: {1000 / statistics.mean(gaps):.1f} frames a second, longest {max(gaps):.0f} ms")


def megabytes(page: Page, process: int) -> str:
    resident = subprocess.check_output(["ps", "-o", "rss=", "-p", str(process)])
    tools = page.context.new_cdp_session(page)
    tools.send("HeapProfiler.collectGarbage")
    heap = tools.send("Runtime.getHeapUsage")
    held = heap["usedSize"] + heap["backingStorageSize"]
    return f"server {int(resident) / 1024:.0f} MB, page {held / 2**20:.1f} MB"


def pictures(options: argparse.Namespace) -> None:
    model = timm.create_model(options.model.removeprefix("timm:")).eval()
    trace_cost(options.model, model, torch.randn(1, 3, 224, 224))
    files = sorted(Path(options.source).rglob("*.jpg"))[:200]
    with served(options.model) as (page, process):
        times, chooser = [], page.locator("input[type=file]")
        for number, file in enumerate(files, start=1):
            times.append(timed(page, "change", lambda file=file: chooser.set_input_files(file)))
            if number in (20, 100, len(files)):
                print(f"after {number} pictures: {megabytes(page, process)}")
        report("a new picture", times)
        depth = page.get_by_label("Depth")
        steps = range(int(depth.get_attribute("max")))
        report(
            "a new layer", [timed(page, "input", lambda: depth.press("ArrowRight")) for _ in steps]
        )
        for title in page.locator("nav a").all_inner_texts():
            print(f"opening {title}: {open_view(page, title):.0f} ms")
            if page.get_by_role("button", name="Pause").count():
                frame_rate(page, "  playing")
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        size = netloupe.explore(options.model).save(Path(folder, "page.html")).stat().st_size
        print(f"saved page: {size / 1e6:.1f} MB in {time.perf_counter() - began:.0f} s")


def sentences(options: argparse.Namespace) -> None:
    for steps, batch, inputs, hidden in SHAPES:
        layer = torch.nn.LSTM(inputs, hidden, 2, bidirectional=True).eval()
        name = f"two-layer BiLSTM, {steps}, {batch}, {inputs}, {hidden}"
        trace_cost(name, layer, torch.randn(steps, batch, inputs))
    words = netloupe.load(options.source).job.kind.words
    with served(options.source) as (page, _):
        times, field = [], page.get_by_label("Your sentence")
        for seed in range(50):
            field.fill(" ".join(random.Random(seed).choices(words, k=20)))
            times.append(timed(page, "submit", lambda: field.press("Enter")))
        report("a new sentence", times)
        for title in page.locator("nav a").all_inner_texts():
            print(f"opening {title}: {open_view(page, title):.0f} ms")
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "long.py")).write_text(LONG)
        with served(f"{file}:model") as (page, _):
            for width in ("auto", "1 px", "48 px"):
                page.get_by_label("Step width").select_option(label=width)
                page.wait_for_selector("main[aria-busy=false]")
                scroll = "document.querySelector('.timeline').scrollTo(40 * i % 4000, 10 * i)"
                frame_rate(page, f"scrolling 5,000 steps of 512 units, {width}", scroll)


if __name__ == "__main__":
    modes = {"pictures": pictures, "sentences": sentences}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("source")
    parser.add_argument("--model", default="timm:resnet50.a1_in1k")
    options = parser.parse_args()
    modes[options.mode](options)
