"""Periodic checkpoints. Each is a whole run that opens like any other, with the trainer's state."""

from dataclasses import dataclass, replace

from netloupe.recipes.evaluation import evaluate
from netloupe.runs.history import Checkpoint
from netloupe.training.callbacks.budget import TimeBudget
from netloupe.training.callbacks.validation import Validation
from netloupe.training.loop import Callback, Trainer
from netloupe.training.writer import RunWriter

SHORTEST, LONGEST = 1.0, 60.0  # seconds between checkpoints, at first and in the end
SAVING_SHARE = 0.015  # of the time, at most


@dataclass
class Checkpointer(Callback):
    """Saves the run at intervals that grow with it."""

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
