"""Every job through Python, the command line and the page, on a small and a large generated input.

    python benchmarks/interfaces.py [JOB]...

Each run has default settings and one epoch on generated data. Python is `run.predict` once the run
is open and warm. The command is all of `netloupe predict`. The page is from `explore --input`
until Chromium has drawn the first view. Memory is the process's peak.
"""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from moving_digits import write_clip
from PIL import Image
from playwright.sync_api import sync_playwright

import netloupe
from netloupe.demo.bookings import write_bookings

sys.path.append(str(Path(__file__).parents[1] / "tests"))


def jobs():
    """Each job's data and its two inputs, which are written into the working folder."""
    import media_samples as media
    import samples
    import signal_samples as signals
    import soundfile

    noise, table, here = np.random.default_rng(1), samples.write_table, Path.cwd()
    for name, shape in (("small.jpg", (96, 128)), ("large.jpg", (3000, 4000))):
        Image.fromarray(noise.integers(256, size=(24, 32, 3), dtype="B")).resize(shape[::-1]).save(
            name
        )
    for name, seconds in (("small.wav", 1), ("large.flac", 60)):
        soundfile.write(name, noise.normal(0, 0.1, (44100 * seconds, 2)), 44100)
    for name, count, shape in (("small.mp4", 25, (120, 160)), ("large.mp4", 1500, (720, 1280))):
        frame = np.asarray(Image.open("small.jpg").resize(shape[::-1]))
        write_clip(here / name, (np.roll(frame, 4 * i, 1) for i in range(count)), 25)
    for name, rows in (("small", 100), ("large", 50_000)):
        table(here / f"{name}.csv", [("day", "sales", "heat"), *signals.weekly(rows)])
        signals.write_unipen(here / f"{name}.dat", ["lvz" * (1 + rows // 1000)])
        signals.write_midi(here / f"{name}.mid", signals.tune(60, 2 + rows // 500))
    shapes, slides = (
        samples.write_shapes(here / "shapes", 30),
        media.write_slides(here / "slides", 8),
    )
    windows = signals.write_windows(here / "windows", 10)
    header, *rows = (first := next(windows.glob("*/*"))).read_text().splitlines()
    Path("long.csv").write_text("\n".join([header, *rows * 100]))
    write_bookings(here / "bookings.conll", 2000)
    Path("sums.txt").write_text("\n".join(samples.sums(20_000)))
    (here / "tunes").mkdir()
    for i in range(20):
        signals.write_midi(here / f"tunes/{i}.mid", signals.tune(60 + i % 2, 4 + i))

    def captions(name, folder):
        rows = [(path, f"it is {path.parent.name}") for path in sorted(folder.glob("*/*"))]
        return table(here / name, [("path", "caption"), *rows])

    def texts(text, times):
        return text, " ".join([text] * times)

    words = ["".join(word) for word in itertools.product("lvz", repeat=3)]
    pictures, clips = ("small.jpg", "large.jpg"), ("small.mp4", "large.mp4")
    sounds, strokes = ("small.wav", "large.flac"), ("small.dat", "large.dat")
    points = [f"{x}{y}" for x, y in itertools.product("ABCDEFGHJ", "1379")]
    return {
        "classify-image": (shapes, pictures),
        "classify-text": (
            table(here / "reviews.csv", samples.reviews(2000)),
            texts("the film is not dull", 1000),
        ),
        "classify-audio": (signals.write_tones(here / "tones", 10), sounds),
        "classify-video": (slides, clips),
        "classify-sensors": (windows, (str(first), "long.csv")),
        "classify-strokes": (signals.write_unipen(here / "letters.dat", "lvz" * 20), strokes),
        "tag-text": (here / "bookings.conll", texts("leave Oslo on 3 May", 1000)),
        "translate-text": (
            table(here / "pairs.csv", samples.reversals(4000)),
            texts("eins drei zwei", 30),
        ),
        "translate-image": (captions("pictures.csv", shapes), pictures),
        "translate-video": (captions("clips.csv", slides), clips),
        "transcribe-audio": (signals.write_beeps(here, 40), sounds),
        "transcribe-strokes": (signals.write_unipen(here / "words.dat", words * 2), strokes),
        "generate-text": (here / "sums.txt", texts("1+2=3", 1000)),
        "generate-music": (here / "tunes", ("small.mid", "large.mid")),
        "forecast-series": (
            table(here / "sales.csv", [("day", "sales", "heat"), *signals.weekly(2000)]),
            ("small.csv", "large.csv"),
        ),
        "play-go": (media.write_captures(here / "games", 30), ("E5", " ".join(points))),
    }


def started(*arguments):
    """By way of a small process, as a child's peak memory starts at its parent's."""
    waiter = (
        "import resource, subprocess, sys\n"
        "child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)\n"
        "sys.stdin.read() and child.terminate()\n"
        "child.wait()\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"
    )
    command = [sys.executable, "-c", waiter, sys.executable, *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return time.perf_counter(), subprocess.Popen(command, text=True, **pipes)


def finished(process, stop=""):
    """What it printed, and its peak in MB."""
    printed, errors = process.communicate(stop)
    if "Error" in errors:
        sys.exit(errors)
    *lines, peak = printed.splitlines()
    return lines, peak


IN_PYTHON = """import netloupe, sys, time
run = netloupe.load(sys.argv[1])
run.predict([run.job.kind.placeholder()])
began = time.perf_counter()
run.predict([sys.argv[2]])
print(time.perf_counter() - began)"""


def measure(run, input, browser):
    (seconds,), peak = finished(started("-c", IN_PYTHON, run, input)[1])
    yield f"{1000 * float(seconds):,.0f} ms, {peak} MB"
    began, process = started("-m", "netloupe", "predict", run, input)
    _, peak = finished(process)
    yield f"{time.perf_counter() - began:.1f} s, {peak} MB"
    page = browser.new_page()
    began, process = started(
        "-m", "netloupe", "explore", run, "--input", input, "--port=0", "--no-browser"
    )
    page.goto(process.stdout.readline())
    page.locator("main[aria-busy=false]").wait_for(timeout=120_000)
    seconds, problems = time.perf_counter() - began, page.get_by_role("alert").all_inner_texts()
    page.close()
    yield " ".join([f"{seconds:.1f} s, {finished(process, 'stop')[1]} MB", *problems])


if __name__ == "__main__":
    for name, command in (
        ("import torch", ("-c", "import torch")),
        ("--help", ("-m", "netloupe", "--help")),
    ):
        began, process = started(*command)
        peak = finished(process)[1]
        print(f"{name}: {time.perf_counter() - began:.2f} s, {peak} MB")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.chdir(folder)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for job, (data, inputs) in jobs().items():
            if job in sys.argv[1:] or not sys.argv[1:]:
                netloupe.train(job.partition("-")[0], data, out=job, epochs=1, quiet=True)
                columns = zip(
                    *(list(measure(job, input, browser)) for input in inputs), strict=True
                )
                print(f"| {job} |", " | ".join(map(" / ".join, columns)), "|", flush=True)
