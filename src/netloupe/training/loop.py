"""The training loop that every job shares."""

from __future__ import annotations

import copy
import math
import random
from functools import partial

import torch
from torch import Tensor, nn

from netloupe.data.examples import Batch
from netloupe.errors import UserError, log
from netloupe.nn.halved import halve_lstms
from netloupe.settings import pretrained_name
from netloupe.tasks.jobs import Job
from netloupe.training.adversary import backpropagate
from netloupe.training.allocator import keeping_memory
from netloupe.training.budget import Budget, Clock, rate
from netloupe.training.feeds import Pieces, Shuffled, Streamed
from netloupe.training.history import History, Step
from netloupe.training.optimiser import Optimiser
from netloupe.training.progress import Display
from netloupe.training.scoring import Encoded, Judgement, judge

AVERAGED_SHARE = 0.1  # the weights that are validated and kept average about this much of the run
AVERAGE_EVERY = 4  # steps
VALIDATING = (0, 0.08), (5, 0.02)  # with minutes: at most these seconds plus this share of the time
TIMED_SAMPLE = 64
LEARNING = 0.92  # of the first loss


class Loop:
    """Trains `job.model`, and leaves it with the weights of the best epoch.

    Each epoch seeds itself, so between epochs this object's fields are the run's whole state.
    """

    def __init__(self, job: Job, train: Encoded, valid: Encoded, clock: Clock, display: Display):
        self.job, self.train, self.valid, self.display = job, train, valid, display
        settings = job.settings
        self.model = copy.deepcopy(job.model).train()  # job.model follows it as a running average
        self.device = next(self.model.parameters()).device
        for module in self.model.modules() if pretrained_name(settings.model) else ():
            if isinstance(module, nn.BatchNorm2d):  # small batches would spoil its statistics
                module.eval()
        halved = settings.precision == "auto"
        self.dtype = torch.bfloat16 if halved and _has_bfloat16(self.device) else torch.float32
        if self.dtype == torch.bfloat16 and self.device.type == "cpu":
            halve_lstms(self.model)
        self.optimiser = Optimiser(self.model, settings, self.dtype)
        self.augment = job.kind.augmentation(settings)
        self.feed = (Streamed if job.task.is_running else Shuffled)(job, train)
        self.steps_in_epoch = self.feed.steps
        self.last_passes = 4 if job.task.calibrates else 1.3  # over the validation part
        self.validation_time = self._time_validation(clock) if clock.minutes else 0.0
        clock.require(self.last_passes * self.validation_time)
        self.budget = Budget(clock, settings.epochs, self.steps_in_epoch)
        self.history = History()
        self.step = self.averaged_at = self.validated_at = 0
        self.loss = self.first_loss = 0.0  # `loss` is smoothed
        self.time_validating = self.time_stepping = 0.0
        self.best: tuple[Judgement, dict[str, Tensor]] | None = None

    @keeping_memory()
    def run(self) -> Judgement:
        try:
            while self._epoch():
                if self._can_spare_a_validation():
                    self._validate()
                if self.budget.progress(self.step) < 0.5:
                    self._review_augmentation()
        except KeyboardInterrupt:
            if not self.step:
                raise
            self.history.ending = "interrupted"
            log.warning("Interrupted. Keeping the best weights so far.")
        if self.history.ending != "diverged" and self.step > self.validated_at:
            self._validate()
        if self.history.ending == "diverged" or self.best is None:
            problem = f"The loss or its gradient stopped being finite at step {self.step + 1}."
            cure = "Try a lower learning_rate, or a lower clip."
            if self.best is None:
                raise UserError(f"{problem} {cure}")
            log.warning(f"{problem} Keeping the best weights before that. {cure}")
        self.job.model.load_state_dict(self.best[1])
        if not self.job.task.calibrates:
            return self.best[0]
        self.job.task.calibrate(self.job.model, self.valid.trials())
        return judge(self.valid)

    def _epoch(self) -> bool:
        """Whether it ran to its end with budget to spare."""
        settings, clock = self.job.settings, self.budget.clock
        torch.manual_seed(random.Random(f"{settings.seed} {self.step}").getrandbits(32))
        for pieces in self.feed.epoch():
            progress, began = self.budget.progress(self.step), clock.elapsed()
            if progress >= 1 and self.step:
                return False
            loss = self._backpropagate(pieces)
            norm = self.optimiser.step(rate(progress))
            if not math.isfinite(loss + norm):
                self.history.ending = "diverged"
                return False
            self.step += 1
            if self.step % AVERAGE_EVERY == 0:
                self._average()
            peak, epoch = settings.learning_rate, self.step / self.steps_in_epoch
            self.history.add(
                Step(epoch, loss, peak * rate(progress), norm, 0 < settings.clip < norm)
            )
            self.loss += (loss - self.loss) / min(self.step, 20)
            self.first_loss = self.first_loss or loss
            step_time = (clock.elapsed() - began) * (self.step > 1)  # the first also compiles
            self.time_stepping += step_time
            done = (self.step - 1) / self.steps_in_epoch * len(self.train.inputs)
            self.history.speed = done and done / self.time_stepping
            self.budget.reserve = self.last_passes * self.validation_time + 1.5 * step_time
            self.display.show(progress, self._describe)
        return self.budget.progress(self.step) < 1

    def _backpropagate(self, pieces: Pieces) -> float:
        task, mean = self.job.task, 0.0
        # An adversary can keep a network from ever starting to learn.
        is_learning = self.loss < LEARNING * self.first_loss
        push = self.job.settings.adversarial * is_learning
        counts = [task.count(targets) for _, targets in pieces]
        for (inputs, targets), count in zip(pieces, counts, strict=True):
            if count:
                inputs, targets = self.augment(inputs), self.augment.follow(targets)
                arguments = task.arguments(inputs, targets)
                loss_of = partial(self._loss, arguments, targets, count / sum(counts))
                mean += backpropagate(self.model, loss_of, push)
        return mean

    def _loss(self, arguments: Batch, targets: Batch, share: float) -> Tensor:
        arguments, targets = (tuple(t.to(self.device) for t in b) for b in (arguments, targets))
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype != torch.float32):
            outputs = self.feed.run(self.model, arguments)
        return share * self.job.task.loss(outputs, targets, self.job.settings.label_smoothing)

    @torch.no_grad()
    def _average(self) -> None:
        weight = min(1.0, (self.step - self.averaged_at) / (1 + AVERAGED_SHARE * self.step))
        self.averaged_at = self.step
        ours, theirs = self.job.model.state_dict().values(), self.model.state_dict().values()
        for average, latest in zip(ours, theirs, strict=True):
            if average.is_floating_point():
                average.lerp_(latest, weight)

    def _time_validation(self, clock: Clock) -> float:
        """The seconds that a validation will take, from a sample. Its first try also compiles."""
        examples = self.valid.examples
        sample = Encoded(self.job, examples[:: math.ceil(len(examples) / TIMED_SAMPLE)])
        for _ in range(2):
            began = clock.elapsed()
            judge(sample)
        whole, part = (
            len(data.examples) + (0 if data.lengths is None else int(data.lengths.sum()))
            for data in (self.valid, sample)
        )
        return (clock.elapsed() - began) * whole / part

    def _can_spare_a_validation(self) -> bool:
        clock = self.budget.clock
        affordable = all(self.time_validating <= a + b * clock.elapsed() for a, b in VALIDATING)
        return not clock.minutes or (affordable and self.budget.left() > 2 * self.validation_time)

    def _validate(self) -> None:
        clock = self.budget.clock
        began = clock.elapsed()
        self._average()
        result = judge(self.valid)
        self.validation_time, self.validated_at = clock.elapsed() - began, self.step
        self.time_validating += self.validation_time
        if not math.isfinite(result.loss):
            return
        epoch = round(self.step / self.steps_in_epoch, 3)
        self.history.epochs.append(
            {"epoch": epoch, "seconds": round(began, 2), "valid_loss": result.loss, **result.scores}
        )

        def merit(judgement: Judgement) -> tuple[float, float]:
            return self.job.task.merit(judgement.scores), -judgement.loss

        if self.best is None or merit(result) >= merit(self.best[0]):
            self.best = result, copy.deepcopy(self.job.model.state_dict())
            self.history.best_epoch = epoch

    def _review_augmentation(self) -> None:
        if self.budget.left() > 4 * self.validation_time:
            news = self.augment.review(self.job.run, self.valid.inputs, self.valid.targets)
            if news:
                self.display.say(news)

    def _describe(self) -> str:
        progress, headline = self.budget.progress(self.step), self.job.task.headline
        spent = self.budget.clock.elapsed() - self.budget.began
        minutes, seconds = divmod(round(spent * (1 - progress) / progress), 60)
        best = f"  best {headline} {self.best[0].scores[headline]:.3f}" if self.best else ""
        epoch = math.ceil(self.step / self.steps_in_epoch)
        return f"epoch {epoch}  loss {self.loss:.3f}{best}  {minutes}:{seconds:02} left"


def _has_bfloat16(device: torch.device) -> bool:
    """Without the instructions it is emulated, and far slower than float32."""
    if device.type == "cpu":
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
