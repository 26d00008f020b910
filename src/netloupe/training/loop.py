"""The training loop. Whatever happens around its steps is a callback."""

import math
import random
from collections.abc import Sequence
from contextlib import nullcontext, suppress

import torch

from netloupe.recipes.evaluation import EncodedDataset
from netloupe.runs.history import Checkpoint, History, StepMetrics
from netloupe.training import adversarial
from netloupe.training.allocator import keeping_memory
from netloupe.training.clock import Clock
from netloupe.training.display import Display
from netloupe.training.distributed import ProcessGroup
from netloupe.training.loaders import BPTTLoader, MicroBatch, ShuffledLoader
from netloupe.training.optimiser import clip_gradients, optimiser_for, schedule
from netloupe.training.trainable import TrainableCopy

MOST_EPOCHS = 1000  # with minutes: a small data set has nothing more to teach after these


class StopTraining(Exception):
    """Ends `Trainer.fit`. Every process must raise it at the same step."""


class Callback:
    """Hooks that every process calls, in the order of the list that `Trainer.fit` is given."""

    def poll(self) -> None:
        """Set the trainer's `progress`, `should_stop` or `should_save`. Rank 0's values count."""

    def on_step_start(self) -> None: ...

    def on_step_end(self) -> None: ...

    def on_epoch_end(self) -> None:
        """Act between two epochs. It is not called after the last."""

    def on_save_checkpoint(self, checkpoint: Checkpoint) -> None: ...

    def on_load_checkpoint(self, checkpoint: Checkpoint) -> None: ...


class Trainer:
    """Trains a copy of the model of the data's pipeline.

    Each epoch and each step seeds itself, so a checkpoint resumes exactly without a random state.
    """

    def __init__(
        self, data: EncodedDataset, group: ProcessGroup, clock: Clock, display: Display
    ) -> None:
        self.pipeline = pipeline = data.pipeline
        self.group, self.clock, self.display = group, clock, display
        loader = BPTTLoader if pipeline.task.stateful else ShuffledLoader
        self.loader = loader(pipeline, data, group)
        self.augment = pipeline.augmentation()
        trainable = TrainableCopy(pipeline.model, pipeline.settings, self.loader.run)
        self.model, self.device = trainable.model, trainable.device
        self.parameters = list(self.model.parameters())
        self.forward, self.no_sync = group.data_parallel(trainable)
        self.optimiser = optimiser_for(self.model, pipeline.settings, trainable.dtype)
        self.callbacks: Sequence[Callback] = ()
        self.history = History()
        self.step = 0
        self.total_steps = (pipeline.settings.epochs or MOST_EPOCHS) * self.loader.steps
        self.smoothed_loss = self.first_loss = 0.0
        self.progress: float = 0  # from 0 to 1. The learning rate follows it
        self.should_stop = self.should_save = False
        self.failure: str | None = None  # says how training diverged

    @property
    def epoch(self) -> float:
        return round(self.step / self.loader.steps, 3)

    @keeping_memory()
    def fit(self, callbacks: Sequence[Callback], checkpoint: Checkpoint | None = None) -> None:
        """Train until `progress` reaches 1, the loss diverges or a callback stops it."""
        self.callbacks = callbacks
        if checkpoint:
            self._restore(checkpoint)
        with suppress(StopTraining):
            while True:
                self._train_epoch()
        self.callbacks = ()  # they refer to the trainer, and the cycle would hold its memory

    def _train_epoch(self) -> None:
        skipped = self.step % self.loader.steps
        self._seed(self.step - skipped)
        for micro_batches in self.loader.epoch(skipped):
            self._poll()
            for callback in self.callbacks:
                callback.on_step_start()
            self._train_step(micro_batches)
            for callback in self.callbacks:
                callback.on_step_end()
        self._poll()
        for callback in self.callbacks:
            callback.on_epoch_end()

    def _train_step(self, micro_batches: Sequence[MicroBatch]) -> None:
        settings = self.pipeline.settings
        self._seed(self.step, self.group.rank)
        loss = self._accumulate_gradients(micro_batches)
        norm = clip_gradients(self.parameters, settings.clip)
        rate = settings.learning_rate * schedule(self.progress)
        if not math.isfinite(loss + norm):
            self.failure = self.history.diagnose(self.step + 1, loss, norm, rate)
            self.history.ending = "diverged"
            raise StopTraining
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()
        for parameter in self.parameters:
            parameter.grad = None
        self.step += 1
        self.smoothed_loss += (loss - self.smoothed_loss) / min(self.step, 20)
        self.first_loss = self.first_loss or loss
        epoch, is_clipped = self.step / self.loader.steps, 0 < settings.clip < norm
        self.history.add(StepMetrics(epoch, loss, rate, norm, is_clipped))

    def _accumulate_gradients(self, micro_batches: Sequence[MicroBatch]) -> float:
        """Backpropagate the mean loss of the step's targets in all processes, and return it."""
        task, settings, total = self.pipeline.task, self.pipeline.settings, 0.0
        is_learning = self.smoothed_loss < adversarial.STARTS_BELOW * self.first_loss
        epsilon = settings.adversarial if is_learning else 0.0
        passes = 2 if epsilon else 1
        local_terms = sum(batch.terms for batch in micro_batches)
        if not (mean_terms := self.group.all_reduce(local_terms)):
            return 0.0
        for batch in micro_batches:
            inputs, targets = self.augment(batch.inputs), self.augment.follow(batch.targets)
            arguments, share = task.arguments(inputs, targets), batch.terms / mean_terms
            targets = tuple(tensor.to(self.device) for tensor in targets)
            for number in adversarial.passes(self.model, epsilon):
                is_last = number == passes and batch is micro_batches[-1]
                with nullcontext() if is_last else self.no_sync():
                    outputs = self.forward(arguments)
                    loss = task.loss(outputs, targets, settings.label_smoothing)
                    (share / passes * loss).backward()
                if number == 1:
                    total += share * loss.item()
        if not micro_batches:  # the other processes wait for this one's gradients
            self.forward(None).backward()
        self.group.average_running_statistics(self.model, local_terms / mean_terms)
        return self.group.all_reduce(total)

    def _poll(self) -> None:
        """Settle what depends on a clock or a signal, which differ from process to process."""
        self.progress = self.step / self.total_steps
        for callback in self.callbacks:
            callback.poll()
        progress, *flags = self.group.broadcast(self.progress, self.should_stop, self.should_save)
        self.progress = progress
        self.should_stop, self.should_save = map(bool, flags)
        if self.progress >= 1 and self.step:
            raise StopTraining

    def _seed(self, *names: object) -> None:
        key = " ".join(map(str, (self.pipeline.settings.seed, *names)))
        seed = random.Random(key).getrandbits(32)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)

    def checkpoint(self) -> Checkpoint:
        """Return the state between two steps. Every process must ask for it."""
        facts = {"step": self.step, "loss": self.smoothed_loss, "first_loss": self.first_loss}
        checkpoint = Checkpoint({**facts, "history": self.history.state_dict()}, {})
        checkpoint.add_group("latest", self.model.state_dict())
        checkpoint.add_group("optimiser", self._optimiser_state())
        checkpoint.add_group("carried", self.loader.state_dict())
        for callback in self.callbacks:
            callback.on_save_checkpoint(checkpoint)
        return checkpoint

    def _optimiser_state(self) -> dict[str, torch.Tensor]:
        states = {n: self.optimiser.state.get(p, {}) for n, p in self.model.named_parameters()}
        return {f"{name}.{key}": state[key] for name, state in states.items() for key in state}

    def _restore(self, checkpoint: Checkpoint) -> None:
        facts = checkpoint.facts
        self.step, self.history = facts["step"], History.from_state_dict(facts["history"])
        self.smoothed_loss, self.first_loss = facts["loss"], facts["first_loss"]
        self.model.load_state_dict(checkpoint.group("latest"))
        for name, tensor in self._optimiser_state().items():
            tensor.copy_(checkpoint.tensors[f"optimiser/{name}"])
        self.loader.load_state_dict(checkpoint.group("carried"), self.device)
        for callback in self.callbacks:
            callback.on_load_checkpoint(checkpoint)
