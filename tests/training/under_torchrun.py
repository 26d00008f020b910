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
from netloupe.data import batching
from netloupe.data.text.augment import WordDropout
from netloupe.runs import folder
from netloupe.training import adversarial
from netloupe.training.distributed import ProcessGroup
from netloupe.training.loop import Trainer

(out, bookings, shapes, sums), texts = map(Path, sys.argv[1:5]), sys.argv[5]
rank, notes, trainers = int(os.environ["RANK"]), {"saves": 0}, []
real_save, real_step, stop_at = folder.save, Trainer._train_step, None


def save(*arguments):
    notes["saves"] += 1
    real_save(*arguments)


def step(trainer, *arguments):
    trainers[:] = [trainer]
    if trainer.step == stop_at and not rank:
        signal.raise_signal(signal.SIGINT)
    return real_step(trainer, *arguments)


def note(name):
    (trainer,) = trainers
    tensors = [*trainer.model.state_dict().values(), *trainer.pipeline.model.state_dict().values()]
    floats = b"".join(t.numpy().tobytes() for t in tensors if t.is_floating_point())
    notes[name] = [hashlib.sha256(floats).hexdigest(), trainer.step]


def train(name, task, data, **settings):
    run = netloupe.train(task, data, out=out / name, size=8, quiet=True, **settings)
    note(name)
    notes[name].append(run.scores)


folder.save, Trainer._train_step = save, step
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
# Micro-batches of two passes each, and batches of three rows, which leave rank 1 without any.
batching.MOST_TOKENS, adversarial.STARTS_BELOW = 40, float("inf")
WordDropout.__call__ = lambda _, inputs: inputs
for rows in (3, 16):
    train(f"texts-{rows}", "classify", out / "texts.csv", batch_size=rows, **json.loads(texts))
norm = torch.nn.BatchNorm1d(1)
norm.running_mean += 1 + rank
ProcessGroup(rank, 2).average_running_statistics(norm, (0.5, 1.5)[rank])
notes["running_mean"] = norm.running_mean.item()
alike = {"cells": ["gru", "elman"], "epochs": 1, "size": 4, "quiet": True}
os.chdir(out)
notes["compared"] = [str(run.path) for run in netloupe.compare("tag", bookings, **alike).runs]
sys.modules["netloupe.cli.commands"].STARTED = None  # the minutes count from here
arguments = ["train", "classify", str(shapes), "--out", str(out / "timed"), "--minutes", "0.08"]
app([*arguments, "--set", "size=4"], standalone_mode=False)
note("timed")
(out / f"{rank}.json").write_text(json.dumps(notes))
torch.distributed.destroy_process_group()
