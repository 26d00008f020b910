"""Giving each validation's numbers to the user's own functions, such as a logger."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from netloupe.runs.history import Checkpoint
from netloupe.training.loop import Callback, Trainer

Listener = Callable[[dict[str, float]], object]


@dataclass
class Reporter(Callback):
    """Calls the listeners in the first process, once for each new entry of the history."""

    trainer: Trainer
    listeners: Sequence[Listener]
    reported: int = 0

    def on_epoch_end(self) -> None:
        trainer = self.trainer
        entries, self.reported = (
            trainer.history.epochs[self.reported :],
            len(trainer.history.epochs),
        )
        numbers = {"step": trainer.step, "train_loss": trainer.smoothed_loss}
        numbers["learning_rate"] = trainer.optimiser.param_groups[0]["lr"]
        for entry in entries if trainer.group.is_main else ():
            for listener in self.listeners:
                listener({**entry, **numbers})

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.reported = len(self.trainer.history.epochs)
