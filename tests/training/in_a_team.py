"""Run by torchrun for test_faults.py. Each process notes what it ended with."""

import hashlib
import json
import os
import signal
import sys
from pathlib import Path

import torch

import netloupe
from netloupe.cli.commands import app
from netloupe.runs import folder
from netloupe.training.loop import Loop

out, bookings, shapes, sums = map(Path, sys.argv[1:])
rank, notes, loops = int(os.environ["RANK"]), {"saves": 0}, []
real_save, real_step, stop_at = folder.save, Loop._step, None


def save(*arguments):
    notes["saves"] += 1
    real_save(*arguments)


def step(loop, *arguments):
    loops[:] = [loop]
    if loop.step == stop_at and not rank:
        signal.raise_signal(signal.SIGINT)
    return real_step(loop, *arguments)


def note(name):
    (loop,) = loops
    tensors = [*loop.model.state_dict().values(), *loop.pipeline.model.state_dict().values()]
    floats = b"".join(t.numpy().tobytes() for t in tensors if t.is_floating_point())
    notes[name] = [hashlib.sha256(floats).hexdigest(), loop.step, loop.best[0].scores]


def train(name, task, data, **settings):
    run = netloupe.train(task, data, out=out / name, size=8, quiet=True, **settings)
    note(name)
    notes[name][2] = run.scores


folder.save, Loop._step = save, step
torch.distributed.init_process_group("gloo")
copy = out / f"copy{rank}.conll"
copy.write_bytes(bookings.read_bytes())
train("tagger", "tag", bookings, valid=copy, epochs=1)
train("forecaster", "forecast", out / "sales.csv", epochs=1, dropout=0)
train("unbroken", "generate", sums, epochs=1, batch_size=16)
stop_at = 3
train("resumed", "generate", sums, epochs=1, batch_size=16)
stop_at = None
train("resumed", "generate", sums, resume=True)
try:
    train("never", "tag", out / "missing.conll" if rank else bookings)
except netloupe.UserError as error:
    notes["refused"] = str(error)
alike = {"cells": ["gru", "elman"], "epochs": 1, "size": 4, "quiet": True}
os.chdir(out)
notes["compared"] = [str(run.path) for run in netloupe.compare("tag", bookings, **alike).runs]
sys.modules["netloupe.cli.commands"].STARTED = None  # the minutes count from here
arguments = ["train", "classify", str(shapes), "--out", str(out / "timed"), "--minutes", "0.08"]
app([*arguments, "--set", "size=4"], standalone_mode=False)
note("timed")
(out / f"{rank}.json").write_text(json.dumps(notes))
torch.distributed.destroy_process_group()
