"""Lets the augmentation test a partly trained model: for images, on whether mirroring is safe."""

from dataclasses import dataclass

from netloupe.runs.history import Checkpoint
from netloupe.training.callbacks.budget import TimeBudget
from netloupe.training.loop import Callback, Trainer


@dataclass
class MirrorTest(Callback):
    """Runs the test after each epoch in the first half of training."""

    trainer: Trainer
    budget: TimeBudget

    def on_epoch_end(self) -> None:
        trainer, budget, valid = self.trainer, self.budget, self.budget.validation.data
        is_early = budget.progress() < 0.5 and budget.left() > 4 * budget.validation_time()
        if is_early and trainer.group.is_main:
            news = trainer.augment.review(trainer.pipeline.run, valid.inputs, valid.targets)
            if news:
                trainer.display.say(news)
        trainer.augment.decided = trainer.group.broadcast_object(trainer.augment.decided)

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        checkpoint.facts["augment"] = self.trainer.augment.decided

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.trainer.augment.decided = checkpoint.facts["augment"]
