"""The training loop that every job shares."""

from __future__ import annotations

import copy
import math
import random
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn

from netloupe.data.batching import Batch
from netloupe.data.examples import Example, evenly
from netloupe.errors import log
from netloupe.nn.recurrent import enable_backend
from netloupe.recipes.evaluation import (
    EncodedDataset,
    EvalResult,
    combine,
    evaluate,
    evaluate_shard,
)
from netloupe.recipes.pipeline import Pipeline
from netloupe.runs.history import Checkpoint, History, Step
from netloupe.settings import pretrained_name
from netloupe.tasks.task import Calibrates, TunesDecoding, merit
from netloupe.training.adversarial import backpropagate
from netloupe.training.allocator import keeping_memory
from netloupe.training.budget import Budget, Clock, rate
from netloupe.training.distributed import ProcessGroup
from netloupe.training.interrupts import deferred
from netloupe.training.loaders import Pieces, Shuffled, Streamed
from netloupe.training.optimiser import Optimiser
from netloupe.training.progress import Display

AVERAGED_SHARE = 0.1  # the weights that are validated and kept average about this much of the run
AVERAGE_EVERY = 4  # steps
VALIDATING = (0, 0.08), (5, 0.02)  # with minutes: at most these seconds plus this share of the time
TIMED_SAMPLE = 64
TIMED_AGAIN = 1 / 3  # of the way through, as an untrained network can be far slower to decode
WORTH_KEEPING = 20  # steps, of a run that diverges before its first validation
LEARNING = 0.92  # of the first loss
_COUNTERS = (
    "step", "averaged_at", "validated_at", "loss", "first_loss", "time_validating", "time_stepping",
)  # fmt: skip


class Loop:
    """Trains `job.model`, and leaves it with the weights of the best epoch.

    Each epoch and each step seeds itself, so `state` is all that a run needs to go on exactly.
    Whatever depends on the time is decided by the team's leader, which is also given to `keep`.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        train: EncodedDataset,
        valid: Sequence[Example],
        clock: Clock,
        display: Display,
        group: ProcessGroup = ProcessGroup(),  # noqa: B008 - it is frozen
        keep: Callable[[Loop, Checkpoint], None] | None = None,
    ) -> None:
        self.pipeline, self.train, self.display, self.group, self.keep = (
            pipeline,
            train,
            display,
            group,
            keep,
        )
        self._validate_on(valid)
        self.sample = EncodedDataset(pipeline, evenly(valid, TIMED_SAMPLE))
        settings = pipeline.settings
        group.copy_leader(pipeline.model)
        self.model = copy.deepcopy(
            pipeline.model
        ).train()  # job.model follows it as a running average
        self.device = next(self.model.parameters()).device
        for module in self.model.modules() if pretrained_name(settings.model) else ():
            if isinstance(module, nn.BatchNorm2d):  # small batches would spoil its statistics
                module.eval()
        halved = settings.precision == "auto"
        self.dtype = torch.bfloat16 if halved and _has_bfloat16(self.device) else torch.float32
        if self.dtype == torch.bfloat16 and self.device.type == "cpu":
            enable_backend(self.model, "bfloat16")
        self.optimiser = Optimiser(self.model, settings, self.dtype)
        self.augment = pipeline.augmentation()
        self.feed = (Streamed if pipeline.task.stateful else Shuffled)(pipeline, train, group)
        self.steps_in_epoch = self.feed.steps
        self.last_passes = (
            4 if isinstance(pipeline.task, Calibrates) else 1.3
        )  # over the validation part
        self.best: tuple[EvalResult, dict[str, Tensor]] | None = None
        self.validation_time, self.needs_timing = 0.0, bool(clock.minutes)
        if clock.minutes:
            evaluate(
                EncodedDataset(pipeline, valid[:1])
            )  # the first call also compiles and imports
            self._time_validation(clock)
        clock.require(self._last_validation(clock)[1])
        self.budget = Budget(clock, settings.epochs, self.steps_in_epoch)
        self.history = History()
        self.step = self.averaged_at = self.validated_at = 0
        self.loss = self.first_loss = 0.0  # `loss` is smoothed
        self.time_validating = self.time_stepping = 0.0
        self.left_off: Checkpoint | None = None  # where Ctrl-C stopped it
        self.failure = "The loss on the validation part is not a number."

    @property
    def epoch(self) -> float:
        return round(self.step / self.steps_in_epoch, 3)

    @keeping_memory()
    def run(self) -> EvalResult:
        with deferred() if self.keep else nullcontext(threading.Event()) as stop:
            while self._epoch(stop):
                if self.group.agree(self._can_spare_a_validation()):
                    self._average()
                    self._validate()
                self._review_augmentation()
        self._fit_last_validation()
        if self.history.ending != "diverged" and self.step > self.validated_at:
            self._average()
            self._validate()
        elif self.best is None and self.averaged_at >= WORTH_KEEPING:  # the average is unharmed
            self._validate()
        if self.history.ending == "diverged" or self.best is None:
            cure = "Try a lower learning_rate, or a lower clip."
            if self.best is None:
                raise self.group.error(f"{self.failure} {cure}")
            log.warning(f"{self.failure} Keeping the best weights before that. {cure}")
        self.pipeline.model.load_state_dict(self.best[1])
        if not isinstance(self.pipeline.task, Calibrates):
            return self.best[0]
        self.pipeline.task.calibrate(self.pipeline.model, self.valid.eval_batches())
        return self._judge()

    def _seed(self, *names: object) -> None:
        seed = random.Random(" ".join(map(str, (self.pipeline.settings.seed, *names)))).getrandbits(
            32
        )
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)

    def _epoch(self, stop: threading.Event) -> bool:
        """Whether it ran to its end with budget to spare."""
        skipped = self.step % self.steps_in_epoch
        self._seed(self.step - skipped)
        for pieces in self.feed.epoch(skipped):
            progress, stops, is_due = self.group.agree(
                (self.budget.progress(self.step), stop.is_set(), self.budget.is_checkpoint_due())
            )
            if progress >= 1 and self.step:
                return False
            if stops and self.step:
                self.left_off, self.history.ending = copy.deepcopy(self.state()), "interrupted"
                log.warning("Interrupted. Keeping the best weights so far; --resume goes on.")
                return False
            if is_due and self.keep and self.step:
                with self.budget.checkpointing():
                    state = self.state()
                    if self.group.leads:
                        self.keep(self, state)
            if self.needs_timing and progress >= TIMED_AGAIN:
                self._time_validation(self.budget.clock)
                self.needs_timing = False
            if not self._step(pieces, progress):
                self.history.ending = "diverged"
                return False
            self.display.show(progress, self._describe)
        return self.group.agree(self.budget.progress(self.step)) < 1

    def _step(self, pieces: Pieces, progress: float) -> bool:
        """Whether its numbers were finite."""
        settings, clock = self.pipeline.settings, self.budget.clock
        began, learning_rate = clock.elapsed(), settings.learning_rate * rate(progress)
        self._seed(self.step, self.group.rank)
        loss = self._backpropagate(pieces)
        norm = self.optimiser.step(rate(progress))
        if not math.isfinite(loss + norm):
            self.failure = self.history.diagnose(self.step + 1, loss, norm, learning_rate)
            return False
        self.step += 1
        if self.step % AVERAGE_EVERY == 0:
            self._average()
        epoch = self.step / self.steps_in_epoch
        self.history.add(Step(epoch, loss, learning_rate, norm, 0 < settings.clip < norm))
        self.loss += (loss - self.loss) / min(self.step, 20)
        self.first_loss = self.first_loss or loss
        step_time = (clock.elapsed() - began) * (self.step > 1)  # the first also compiles
        self.time_stepping += step_time
        done = (self.step - 1) / self.steps_in_epoch * len(self.train.inputs)
        self.history.speed = done and done / self.time_stepping
        self.budget.reserve = self._last_validation(clock)[1] + 1.5 * step_time
        return True

    def state(self) -> Checkpoint:
        """Between two steps. Every process of the team must ask."""
        carried = {str(i): tensor for i, tensor in enumerate(self.feed.carried())}
        groups: dict[str, Mapping[str, Tensor]] = {
            "latest": self.model.state_dict(),
            "average": self.pipeline.model.state_dict(),
            "optimiser": self.optimiser.state,
            "best": self.best[1] if self.best else {},
            "carried": carried,
        }
        facts = {name: getattr(self, name) for name in _COUNTERS}
        facts |= {"history": vars(self.history), "augment": self.augment.decided}
        tensors = {f"{g}/{name}": t for g, group in groups.items() for name, t in group.items()}
        return Checkpoint(facts | {"seconds": self.budget.spent()}, tensors)

    @torch.no_grad()
    def restore(self, checkpoint: Checkpoint) -> None:
        facts = checkpoint.facts
        if best := checkpoint.group("best"):
            self.pipeline.model.load_state_dict(best)
            self.best = self._judge(), best
        self.model.load_state_dict(checkpoint.group("latest"))
        self.pipeline.model.load_state_dict(checkpoint.group("average"))
        stored = checkpoint.group("optimiser")
        for key, tensor in self.optimiser.state.items():
            tensor.copy_(stored[key])
        carried = checkpoint.group("carried")
        self.feed.carry([carried[str(i)].to(self.device) for i in range(len(carried))])
        for name in _COUNTERS:
            setattr(self, name, facts[name])
        self.history, self.augment.decided = History.restored(facts["history"]), facts["augment"]
        self.budget.carry_on(facts["seconds"])

    def _backpropagate(self, pieces: Pieces) -> float:
        task, mean = self.pipeline.task, 0.0
        # An adversary can keep a network from ever starting to learn.
        is_learning = self.loss < LEARNING * self.first_loss
        push = self.pipeline.settings.adversarial * is_learning
        counts = [task.count(targets) for _, targets in pieces]
        for (inputs, targets), count in zip(pieces, counts, strict=True):
            if count:
                inputs, targets = self.augment(inputs), self.augment.follow(targets)
                arguments = task.arguments(inputs, targets)
                loss_of = partial(self._loss, arguments, targets, count / sum(counts))
                mean += backpropagate(self.model, loss_of, push)
        return self.group.pool(self.model, mean, sum(counts))

    def _loss(self, arguments: Batch, targets: Batch, share: float) -> Tensor:
        arguments, targets = (tuple(t.to(self.device) for t in b) for b in (arguments, targets))
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype != torch.float32):
            outputs = self.feed.run(self.model, arguments)
        return share * self.pipeline.task.loss(
            outputs, targets, self.pipeline.settings.label_smoothing
        )

    @torch.no_grad()
    def _average(self) -> None:
        weight = min(1.0, (self.step - self.averaged_at) / (1 + AVERAGED_SHARE * self.step))
        self.averaged_at = self.step
        ours, theirs = self.pipeline.model.state_dict().values(), self.model.state_dict().values()
        for average, latest in zip(ours, theirs, strict=True):
            if average.is_floating_point():
                average.lerp_(latest, weight)

    def _validate_on(self, examples: Sequence[Example]) -> None:
        pipeline, group = self.pipeline, self.group
        self.valid = self.own_valid = EncodedDataset(pipeline, examples)
        if group.size > 1:
            self.own_valid = EncodedDataset(pipeline, examples[group.rank :: group.size])

    def _time_validation(self, clock: Clock) -> None:
        """Estimate the seconds that a validation takes, from the sample."""
        began = clock.elapsed()
        if isinstance(self.pipeline.task, TunesDecoding):
            self.pipeline.task.tune_decoding(self.pipeline.model, self.sample.eval_batches())
        tuned = clock.elapsed()
        evaluate(self.sample)
        whole, part = (
            len(data.examples) + (0 if data.lengths is None else int(data.lengths.sum()))
            for data in (self.valid, self.sample)
        )
        judging = (clock.elapsed() - tuned) * whole / part / self.group.size
        self.validation_time = tuned - began + judging

    def _last_validation(self, clock: Clock) -> tuple[int, float]:
        """Return how many examples the last validation can afford, and the seconds for them.

        Once a validation has scored them all, so must the last, or the two could not be compared.
        """
        whole, seconds = len(self.valid.examples), self.last_passes * self.validation_time
        if self.best is not None or seconds <= clock.validation_allowance():
            return whole, seconds
        most = max(TIMED_SAMPLE, int(whole * clock.validation_allowance() / seconds))
        count = len(evenly(range(whole), most))
        return count, seconds * count / whole

    def _fit_last_validation(self) -> None:
        count = self.group.agree(self._last_validation(self.budget.clock)[0])
        if count < (whole := len(self.valid.examples)):
            self.display.say(
                f"To leave the time for training, validation scores {count:,} of its {whole:,} "
                f"{self.pipeline.modality.noun}. `netloupe evaluate` scores a whole file."
            )
            self._validate_on(evenly(self.valid.examples, count))

    def _can_spare_a_validation(self) -> bool:
        clock = self.budget.clock
        is_quick = self._last_validation(clock)[0] == len(self.valid.examples)
        affordable = all(self.time_validating <= a + b * clock.elapsed() for a, b in VALIDATING)
        has_time = self.budget.left() > 2 * self.validation_time
        return not clock.minutes or (is_quick and affordable and has_time)

    def _judge(self) -> EvalResult:
        return combine(self.valid, self.group.gather(evaluate_shard(self.own_valid)))

    def entry(self, result: EvalResult) -> dict[str, float]:
        """A validation as the history has it."""
        seconds = round(self.budget.clock.elapsed(), 2)
        return {"epoch": self.epoch, "seconds": seconds, "valid_loss": result.loss, **result.scores}

    def _validate(self) -> None:
        clock = self.budget.clock
        began = clock.elapsed()
        if isinstance(self.pipeline.task, TunesDecoding):
            self.pipeline.task.tune_decoding(self.pipeline.model, self.sample.eval_batches())
        result = self._judge()
        self.validation_time, self.validated_at = clock.elapsed() - began, self.step
        self.time_validating += self.validation_time
        self.needs_timing = False
        if not result.is_finite:
            return
        self.history.epochs.append(self.entry(result))

        def rank(judgement: EvalResult) -> tuple[float, float]:
            return merit(self.pipeline.task, judgement.scores), -judgement.loss

        if self.best is None or rank(result) >= rank(self.best[0]):
            self.best = result, copy.deepcopy(self.pipeline.model.state_dict())
            self.history.best_epoch = self.epoch

    def _review_augmentation(self) -> None:
        budget = self.budget
        is_early = budget.progress(self.step) < 0.5 and budget.left() > 4 * self.validation_time
        if is_early and self.group.leads:
            news = self.augment.review(self.pipeline.run, self.valid.inputs, self.valid.targets)
            if news:
                self.display.say(news)
        self.augment.decided = self.group.agree(self.augment.decided)

    def _describe(self) -> str:
        progress, main_metric = self.budget.progress(self.step), self.pipeline.task.main_metric
        minutes, seconds = divmod(round(self.budget.spent() * (1 - progress) / progress), 60)
        best = f"  best {main_metric} {self.best[0].scores[main_metric]:.3f}" if self.best else ""
        epoch = math.ceil(self.step / self.steps_in_epoch)
        return f"epoch {epoch}  loss {self.loss:.3f}{best}  {minutes}:{seconds:02} left"


def _has_bfloat16(device: torch.device) -> bool:
    """Without the instructions it is emulated, and far slower than float32."""
    if device.type == "cpu":
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
