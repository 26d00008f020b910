"""Choosing the weights to keep: a running average, at the epoch where it validates best."""

import copy
from collections.abc import Sequence

from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from netloupe.data.examples import Example, evenly
from netloupe.errors import log
from netloupe.recipes.evaluation import EncodedDataset, EvalResult, combine, evaluate_shard
from netloupe.runs.history import Checkpoint
from netloupe.tasks.task import Calibrates, TunesDecoding
from netloupe.training.loop import Callback, Trainer

AVERAGE_SPAN = 0.1  # the average covers about this share of the steps so far
AVERAGE_EVERY = 4  # steps
SAMPLE = 64  # examples that stand in for the split where it would take too long
WORTH_KEEPING = 20  # steps, of a run that diverges before its first validation


class WeightAveraging(Callback):
    """Makes `pipeline.model` follow the model that is trained."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.model = trainer, trainer.pipeline.model
        self.model.load_state_dict(weights := trainer.model.state_dict())  # those of rank 0
        self.constants = {b.data_ptr() for n, b in self.model.named_buffers() if n not in weights}
        self.averaged = AveragedModel(nn.Identity(), use_buffers=True)
        self.averaged.module = self.model  # and not a copy of it
        self.averaged.n_averaged += 1  # or else the first update would overwrite the average
        self.updated_at = 0

    def update(self) -> None:
        step = self.trainer.step
        weight = min(1.0, (step - self.updated_at) / (1 + AVERAGE_SPAN * step))
        constants = self.constants  # a mask of -inf among them would become NaN

        def lerp(averages: Sequence[Tensor], latest: Sequence[Tensor], _: object) -> None:
            for average, tensor in zip(averages, latest, strict=True):
                if average.is_floating_point() and average.data_ptr() not in constants:
                    average.lerp_(tensor, weight)

        self.averaged.multi_avg_fn, self.updated_at = lerp, step
        self.averaged.update_parameters(self.trainer.model)

    def on_step_end(self) -> None:
        if self.trainer.step % AVERAGE_EVERY == 0:
            self.update()

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        checkpoint.facts["averaged_at"] = self.updated_at
        checkpoint.add_group("average", self.model.state_dict())

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.updated_at = checkpoint.facts["averaged_at"]
        self.model.load_state_dict(checkpoint.group("average"))


class Validation(Callback):
    """Validates after each epoch for which `is_due` is true, and once more in `finish`."""

    def __init__(
        self, trainer: Trainer, averaging: WeightAveraging, split: Sequence[Example]
    ) -> None:
        self.trainer, self.averaging, self.clock = trainer, averaging, trainer.clock
        self.task, self.model = trainer.pipeline.task, trainer.pipeline.model
        self.use(split)
        self.sample = EncodedDataset(trainer.pipeline, evenly(split, SAMPLE))
        self.best: EvalResult | None = None
        self.best_weights: dict[str, Tensor] = {}
        self.is_due, self.validated_at = True, 0
        self.seconds = self.total_seconds = 0.0  # of the latest validation, and of all

    def use(self, examples: Sequence[Example]) -> None:
        pipeline, group = self.trainer.pipeline, self.trainer.group
        self.data = self.shard = EncodedDataset(pipeline, examples)
        if group.world_size > 1:
            self.shard = EncodedDataset(pipeline, examples[group.rank :: group.world_size])

    def on_epoch_end(self) -> None:
        if self.is_due:
            self.averaging.update()
            self._validate()

    def finish(self) -> EvalResult:
        """Validate what is new, leave the best weights in the model, and return their result."""
        trainer = self.trainer
        if not trainer.failure and trainer.step > self.validated_at:
            self.averaging.update()
            self._validate()
        elif not self.best and self.averaging.updated_at >= WORTH_KEEPING:  # it is still finite
            self._validate()
        cure = "Try a lower learning_rate, or a lower clip."
        if not self.best:
            failure = trainer.failure or "The loss on the validation part is not a number."
            raise trainer.group.error(f"{failure} {cure}")
        if trainer.failure:
            log.warning(f"{trainer.failure} Keeping the best weights before that. {cure}")
        self.model.load_state_dict(self.best_weights)
        if not isinstance(self.task, Calibrates):
            return self.best
        self.task.calibrate(self.model, self.data.eval_batches())
        return self._evaluate()

    def tune_decoding(self) -> None:
        if isinstance(self.task, TunesDecoding):
            self.task.tune_decoding(self.model, self.sample.eval_batches())

    def history_entry(self, result: EvalResult) -> dict[str, float]:
        when = {"epoch": self.trainer.epoch, "seconds": round(self.clock.elapsed(), 2)}
        return {**when, "valid_loss": result.loss, **result.scores}

    def _evaluate(self) -> EvalResult:
        return combine(self.data, self.trainer.group.all_gather(evaluate_shard(self.shard)))

    def _validate(self) -> None:
        began, history = self.clock.elapsed(), self.trainer.history
        self.tune_decoding()
        result = self._evaluate()
        self.seconds, self.validated_at = self.clock.elapsed() - began, self.trainer.step
        self.total_seconds += self.seconds
        if result.is_finite:
            history.epochs.append(self.history_entry(result))
            if not self.best or self._merit(result) >= self._merit(self.best):
                self.best, self.best_weights = result, copy.deepcopy(self.model.state_dict())
                history.best_epoch = self.trainer.epoch

    def _merit(self, result: EvalResult) -> tuple[float, float]:
        return self.trainer.pipeline.merit(result.scores), -result.loss

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None:
        checkpoint.facts.update(validated_at=self.validated_at, time_validating=self.total_seconds)
        checkpoint.add_group("best", self.best_weights)

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.validated_at = checkpoint.facts["validated_at"]
        self.total_seconds = checkpoint.facts["time_validating"]
        if weights := checkpoint.group("best"):
            self.model.load_state_dict(weights)
            self.best, self.best_weights = self._evaluate(), weights
