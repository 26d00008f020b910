"""Keeping the trainer's state: at intervals, and when Ctrl-C stops it between two steps."""

import copy
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from netloupe.errors import log
from netloupe.recipes.evaluation import evaluate
from netloupe.runs.history import Checkpoint
from netloupe.training.callbacks.budget import TimeBudget
from netloupe.training.callbacks.validation import Validation
from netloupe.training.loop import Callback, StopTraining, Trainer
from netloupe.training.writer import RunWriter

SHORTEST, LONGEST = 1.0, 60.0  # seconds between checkpoints, at first and in the end
SAVING_SHARE = 0.015  # of the time, at most


@dataclass
class Checkpointer(Callback):
    """Saves a whole run, which opens like any other, at intervals that grow with it."""

    trainer: Trainer
    validation: Validation
    budget: TimeBudget
    writer: RunWriter
    due_at: float = SHORTEST  # in seconds of training

    def is_due(self) -> bool:
        budget = self.budget
        return budget.spent() >= self.due_at and budget.left() > 2 * budget.clock.wrap_up

    def poll(self) -> None:
        self.trainer.should_save = self.is_due()

    def on_step_start(self) -> None:
        if self.trainer.should_save and self.trainer.step:
            began, checkpoint = self.budget.spent(), self.trainer.checkpoint()
            if self.trainer.group.is_main:
                self._save(checkpoint)
            now = self.budget.spent()
            self.due_at = now + max(SHORTEST, min(LONGEST, now / 2), (now - began) / SAVING_SHARE)

    def _save(self, checkpoint: Checkpoint) -> None:
        history, best = replace(self.trainer.history, ending="unfinished"), self.validation.best
        if not best:  # before the first validation, a sample stands in for it
            if not (best := evaluate(self.validation.sample)).is_finite:
                return
            history.epochs = [self.validation.history_entry(best)]
            history.best_epoch = self.trainer.epoch
        run = self.writer.record(history, best, checkpoint)
        self.writer.save_checkpoint(run, self.validation.best_weights)

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.due_at += checkpoint.facts["seconds"]


@dataclass
class Interrupt(Callback):
    """Stops training before the next step once `requested` is set, and keeps its state."""

    trainer: Trainer
    requested: threading.Event
    checkpoint: Checkpoint | None = None

    def poll(self) -> None:
        self.trainer.should_stop = self.requested.is_set()

    def on_step_start(self) -> None:
        if self.trainer.should_stop and self.trainer.step:
            self.checkpoint = copy.deepcopy(self.trainer.checkpoint())
            self.trainer.history.ending = "interrupted"
            log.warning("Interrupted. Keeping the best weights so far; --resume goes on.")
            raise StopTraining


@contextmanager
def deferred() -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl-C sets. A second one raises as usual."""
    requested, usual = threading.Event(), signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield requested
        return

    def note(*_: object) -> None:
        requested.set()
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, note)
    try:
        yield requested
    finally:
        signal.signal(signal.SIGINT, usual)
