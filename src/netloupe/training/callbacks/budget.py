"""Keeping time: fitting training and validation into `--minutes`, and showing what is left."""

import math
from dataclasses import dataclass

from netloupe.data.examples import evenly
from netloupe.recipes.evaluation import EncodedDataset, evaluate
from netloupe.runs.history import Checkpoint
from netloupe.tasks.task import Calibrates
from netloupe.training.callbacks.validation import SAMPLE, Validation
from netloupe.training.loop import Callback, Trainer

VALIDATING = (0, 0.08), (5, 0.02)  # validations take at most these seconds plus this share of time
LAST_SECONDS, LAST_SHARE = 5.0, 0.12  # a first and only validation may take the larger of these
CALIBRATING = 0.5  # seconds to import and run the optimiser that calibrates
TIMED_AGAIN = 1 / 3  # of the way through, as an untrained network can be far slower to decode


class TimeBudget(Callback):
    """Drives `progress` by the clock, and keeps back the time that the last validation needs."""

    def __init__(self, trainer: Trainer, validation: Validation) -> None:
        self.trainer, self.validation = trainer, validation
        self.clock = clock = trainer.clock
        self.last_passes = 4 if isinstance(validation.task, Calibrates) else 1.3  # with a margin
        self.estimate, self.needs_timing = 0.0, bool(clock.minutes)
        if clock.minutes:
            first = validation.data.examples[:1]
            evaluate(EncodedDataset(trainer.pipeline, first))  # this also compiles and imports
            self._time_sample()
        clock.require(self._last_validation()[1])
        self.began = self.step_began = clock.elapsed()
        self.reserve = 0.0  # seconds that the last step and validation will take
        self.time_stepping = 0.0

    def spent(self) -> float:
        return self.clock.elapsed() - self.began

    def left(self) -> float:
        return self.clock.left() - self.reserve

    def progress(self) -> float:
        spent, left = self.spent(), self.left()
        by_time = spent / (spent + left) if left > 0 else 1.0
        return max(self.trainer.step / self.trainer.total_steps, by_time)

    def validation_time(self) -> float:
        return self.validation.seconds or self.estimate

    def poll(self) -> None:
        self.trainer.progress = self.progress()

    def on_step_start(self) -> None:
        if self.needs_timing and self.trainer.progress >= TIMED_AGAIN:
            self.needs_timing = False
            if not self.validation.seconds:
                self._time_sample()
        self.step_began = self.clock.elapsed()

    def on_step_end(self) -> None:
        trainer, seconds = self.trainer, 0.0
        if trainer.step > 1:  # the first also compiles
            seconds = self.clock.elapsed() - self.step_began
            self.time_stepping += seconds
            examples = (trainer.step - 1) / trainer.loader.steps * trainer.loader.drawn
            trainer.history.speed = examples / self.time_stepping
        fitting = CALIBRATING if isinstance(self.validation.task, Calibrates) else 0
        self.reserve = self._last_validation()[1] + fitting + 1.5 * seconds

    def on_epoch_end(self) -> None:
        if self.clock.minutes:
            validation, elapsed = self.validation, self.clock.elapsed()
            is_quick = self._last_validation()[0] == len(validation.data.examples)
            is_affordable = all(validation.total_seconds <= a + b * elapsed for a, b in VALIDATING)
            has_time = self.left() > 2 * self.validation_time()
            is_due = is_quick and is_affordable and has_time
            validation.is_due = self.trainer.group.broadcast_object(is_due)

    def shorten_last_validation(self) -> None:
        examples = self.validation.data.examples
        count = self.trainer.group.broadcast_object(self._last_validation()[0])
        if count < len(examples):
            self.trainer.display.say(
                f"To leave the time for training, validation scores {count:,} of its "
                f"{len(examples):,} {self.trainer.pipeline.modality.noun}. `netloupe evaluate` "
                "scores a whole file."
            )
            self.validation.use(evenly(examples, count))

    def _time_sample(self) -> None:
        """Estimate the seconds that a validation takes, from those that its sample takes."""
        began = self.clock.elapsed()
        self.validation.tune_decoding()
        tuned = self.clock.elapsed()
        evaluate(self.validation.sample)
        whole, part = (
            len(data.examples) + (0 if data.lengths is None else int(data.lengths.sum()))
            for data in (self.validation.data, self.validation.sample)
        )
        scoring = (self.clock.elapsed() - tuned) * whole / part / self.trainer.group.world_size
        self.estimate = tuned - began + scoring

    def _last_validation(self) -> tuple[int, float]:
        """Return how many examples the last validation can afford, and the seconds for them.

        Once a validation has scored them all, so must the last, or the two could not be compared.
        """
        whole = len(self.validation.data.examples)
        seconds = self.last_passes * self.validation_time()
        allowed = max(LAST_SECONDS, LAST_SHARE * self.clock.minutes * 60)
        if not self.clock.minutes or self.validation.best or seconds <= allowed:
            return whole, seconds
        count = len(evenly(range(whole), max(SAMPLE, int(whole * allowed / seconds))))
        return count, seconds * count / whole

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        checkpoint.facts.update(seconds=self.spent(), time_stepping=self.time_stepping)

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.clock.started -= checkpoint.facts["seconds"]
        self.time_stepping = checkpoint.facts["time_stepping"]


@dataclass
class ProgressBar(Callback):
    """Shows the epoch, the loss, the best score and the time left."""

    trainer: Trainer
    budget: TimeBudget

    def on_step_end(self) -> None:
        self.trainer.display.show(self.trainer.progress, self._describe)

    def _describe(self) -> str:
        trainer, best, progress = self.trainer, self.budget.validation.best, self.budget.progress()
        metric = trainer.pipeline.metric
        score = f"  best {metric} {best.scores[metric]:.3f}" if best else ""
        minutes, seconds = divmod(round(self.budget.spent() * (1 - progress) / progress), 60)
        epoch, loss = math.ceil(trainer.step / trainer.loader.steps), trainer.smoothed_loss
        return f"epoch {epoch}  loss {loss:.3f}{score}  {minutes}:{seconds:02} left"
