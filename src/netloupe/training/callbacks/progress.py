"""Shows the epoch, the loss, the best score and the time left."""

import math
from dataclasses import dataclass

from netloupe.training.callbacks.budget import TimeBudget
from netloupe.training.callbacks.validation import Validation
from netloupe.training.loop import Callback, Trainer


@dataclass
class ProgressBar(Callback):
    trainer: Trainer
    validation: Validation
    budget: TimeBudget

    def on_step_end(self) -> None:
        self.trainer.display.show(self.trainer.progress, self._describe)

    def _describe(self) -> str:
        trainer, best, progress = self.trainer, self.validation.best, self.budget.progress()
        metric = trainer.pipeline.task.main_metric
        score = f"  best {metric} {best.scores[metric]:.3f}" if best else ""
        minutes, seconds = divmod(round(self.budget.spent() * (1 - progress) / progress), 60)
        epoch, loss = math.ceil(trainer.step / trainer.loader.steps), trainer.smoothed_loss
        return f"epoch {epoch}  loss {loss:.3f}{score}  {minutes}:{seconds:02} left"
