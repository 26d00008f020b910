"""The training loop that every job shares."""

from __future__ import annotations

import copy
import math
import random
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from netloupe.data.examples import Rows, by_length
from netloupe.errors import UserError, log
from netloupe.settings import pretrained_name
from netloupe.tasks.jobs import Job
from netloupe.training.budget import Budget, Clock, rate
from netloupe.training.history import History, Step
from netloupe.training.optimiser import Optimiser
from netloupe.training.progress import Display
from netloupe.training.scoring import Encoded, Judgement, judge

AVERAGED_SHARE = 0.1  # the weights that are validated and kept average about this much of the run
AVERAGE_EVERY = 4  # steps
VALIDATING_SHARE = 0.08  # of the time, at most, when minutes are given
TIMED_SAMPLE = 64
POOL = 8  # batches whose examples are sorted by length together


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
        convolutional = any(isinstance(module, nn.Conv2d) for module in self.model.modules())
        halved = convolutional and settings.precision == "auto"
        self.dtype = torch.bfloat16 if halved and _has_bfloat16(self.device) else torch.float32
        self.optimiser = Optimiser(self.model, settings, self.dtype)
        self.augment = job.kind.augmentation(settings)
        self.steps_in_epoch = math.ceil(len(train.inputs) / settings.batch_size)
        self.validation_time = self._time_validation(clock) if clock.minutes else 0.0
        clock.require(1.3 * self.validation_time)
        self.budget = Budget(clock, settings.epochs, self.steps_in_epoch)
        self.history = History()
        self.step = self.averaged_at = self.validated_at = 0
        self.loss = 0.0  # smoothed, for the progress bar
        self.time_validating = self.time_stepping = 0.0
        self.best: tuple[Judgement, dict[str, Tensor]] | None = None

    def run(self) -> Judgement:
        # Freeing one large block makes glibc keep memory between steps, not fault it in afresh.
        torch.empty(2**25 - 2**16, dtype=torch.uint8)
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
        return self.best[0]

    def _epoch(self) -> bool:
        """Whether it ran to its end with budget to spare."""
        settings, clock = self.job.settings, self.budget.clock
        torch.manual_seed(random.Random(f"{settings.seed} {self.step}").getrandbits(32))
        for indices in batches(self.train.inputs, self.steps_in_epoch):
            progress, began = self.budget.progress(self.step), clock.elapsed()
            if progress >= 1 and self.step:
                return False
            loss = self._backpropagate(indices)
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
            step_time = (clock.elapsed() - began) * (self.step > 1)  # the first also compiles
            self.time_stepping += step_time
            done = (self.step - 1) / self.steps_in_epoch * len(self.train.inputs)
            self.history.speed = done and done / self.time_stepping
            self.budget.reserve = 1.3 * self.validation_time + 1.5 * step_time
            self.display.show(progress, self._describe)
        return self.budget.progress(self.step) < 1

    def _backpropagate(self, indices: Tensor) -> float:
        """A batch with a very long example goes in pieces, or all would be padded to it."""
        task, train, mean = self.job.task, self.train, 0.0
        pieces = [(p, train.targets[p]) for p in by_length(train.inputs, indices, len(indices))]
        counts = [task.count(targets) for _, targets in pieces]
        halved = self.dtype != torch.float32
        for (piece, targets), count in zip(pieces, counts, strict=True):
            if count:
                inputs = [tensor.to(self.device) for tensor in self.augment(train.inputs[piece])]
                with torch.autocast(self.device.type, torch.bfloat16, enabled=halved):
                    outputs = self.model(*inputs).float()
                wanted = tuple(tensor.to(self.device) for tensor in targets)
                loss = task.loss(outputs, wanted, self.job.settings.label_smoothing)
                (loss := loss * (count / sum(counts))).backward()
                mean += loss.item()
        return mean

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
            judge(self.job, sample)
        return (clock.elapsed() - began) * len(examples) / len(sample.examples)

    def _can_spare_a_validation(self) -> bool:
        clock = self.budget.clock
        affordable = self.time_validating <= VALIDATING_SHARE * clock.elapsed()
        return not clock.minutes or (affordable and self.budget.left() > 2 * self.validation_time)

    def _validate(self) -> None:
        clock, headline = self.budget.clock, self.job.task.headline
        began = clock.elapsed()
        self._average()
        result = judge(self.job, self.valid)
        self.validation_time, self.validated_at = clock.elapsed() - began, self.step
        self.time_validating += self.validation_time
        if not math.isfinite(result.loss):
            return
        epoch = round(self.step / self.steps_in_epoch, 3)
        self.history.epochs.append(
            {"epoch": epoch, "seconds": round(began, 2), "valid_loss": result.loss, **result.scores}
        )

        def merit(judgement: Judgement) -> tuple[float, float]:
            return judgement.scores[headline], -judgement.loss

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


def batches(rows: Rows, count: int) -> Iterable[Tensor]:
    """`count` batches that cover the rows once, at random, with similar lengths together."""
    order = torch.randperm(len(rows))
    if rows.lengths is None:
        return order.tensor_split(count)
    pool = torch.arange(len(rows)) * count // len(rows) // POOL
    order = order[(pool * (int(rows.lengths.max()) + 1) + rows.lengths[order]).argsort(stable=True)]
    sizes = (torch.arange(len(rows)) * count // len(rows)).bincount().tolist()
    split = order.split(sizes)
    return [split[i] for i in torch.randperm(count).tolist()]


def _has_bfloat16(device: torch.device) -> bool:
    """Without the instructions it is emulated, and far slower than float32."""
    if device.type == "cpu":
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
