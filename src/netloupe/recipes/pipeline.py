"""A recipe that has been fitted to training data: from raw examples to predictions."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from netloupe.data.batching import Batch, Rows, by_length, longest
from netloupe.data.examples import Augmentation, Example
from netloupe.data.modality import Augments, Modality, ParsesArguments, examples_in
from netloupe.data.request import Format, Request, Roles, Source
from netloupe.errors import UserError, listing
from netloupe.nn import Cell
from netloupe.recipes.recipe import Recipe
from netloupe.settings import Options, Settings, parse
from netloupe.tasks.task import Decides, EvalBatch, Prediction, Task, run_model

ERRORS = "ece", "mae", "mse", "rmse", "mase", "mse_scaled", "wer", "cer"  # less is better


@dataclass(frozen=True)
class Pipeline:
    """A fitted modality and task, with the settings and the network that join them."""

    recipe: Recipe
    task: Task
    modality: Modality
    settings: Settings
    cell: Cell | None
    model: nn.Module

    @classmethod
    def build(
        cls, recipe: Recipe, task: Task, modality: Modality, settings: Settings, cell: Cell | None
    ) -> Self:
        if settings.metric not in ("auto", *task.metrics):
            choices = ", ".join(task.metrics)
            raise UserError(f"Here metric must be one of {choices}, got {settings.metric!r}.")
        model = recipe.network(modality, task, settings, cell).eval()
        if isinstance(task, Decides):
            task.prepare_model(model)
        model.to(memory_format=torch.channels_last)
        return cls(recipe, task, modality, settings, cell, model)

    @property
    def kind(self) -> Modality:
        """The modality, under the name that it has in `run.json` and for users."""
        return self.modality

    @property
    def title(self) -> str:
        """The network, for people."""
        if self.cell:
            return f"{self.cell.name} network"
        names = {"cnn": "convolutional network", "feedforward": "feedforward network"}
        return names.get(self.settings.model, self.settings.model)

    @property
    def metric(self) -> str:
        """The name of the score that picks the best epoch."""
        return self.task.main_metric if self.settings.metric == "auto" else self.settings.metric

    @property
    def greater_is_better(self) -> bool:
        is_main = self.metric == self.task.main_metric
        return self.task.greater_is_better if is_main else self.metric not in ERRORS

    def merit(self, scores: Mapping[str, float]) -> float:
        """Return the metric, with the sign that makes more better."""
        return scores[self.metric] if self.greater_is_better else -scores[self.metric]

    def augmentation(self) -> Augmentation:
        if isinstance(self.modality, Augments):
            return self.modality.augmentation(self.settings)
        return Augmentation()

    def request(self, columns: Roles, format: Format) -> Request:
        """Ask for later data to be read as the training data was."""
        return Request(self.task.name, Roles(), format, self.modality.name, columns)

    def read(self, split: Source, columns: Roles, format: Format = Format()) -> list[Example]:  # noqa: B008
        reading = self.recipe.reader.read(split, self.request(columns, format))
        return examples_in(self.modality, reading.examples)

    def from_arguments(self, arguments: list[str]) -> list[Any]:
        """Return the raw inputs that the arguments of a command stand for."""
        if isinstance(self.modality, ParsesArguments):
            return self.modality.from_arguments(arguments)
        return arguments

    def with_decoding(self, options: Options) -> Self:
        """Change the settings of prediction. Sampling gets a new seed unless one is given."""
        chosen, names = parse(options), self.task.decoding
        if stray := sorted(set(chosen) - set(names)):
            cure = f"Only {', '.join(names)} can." if names else "Train again to change it."
            raise UserError(f"{listing(stray)} cannot be changed in a trained run. {cure}")
        if "seed" in names:
            chosen.setdefault("seed", secrets.randbelow(10**6))
        return replace(self, settings=replace(self.settings, **chosen))

    def batch(self, values: Sequence[object]) -> Batch:
        return self.modality.encode(values)[torch.arange(len(values))]

    def run(self, arguments: Batch) -> Tensor:
        return run_model(self.model, arguments)

    def eval_batches(
        self, values: Sequence[object], inputs: Rows, targets: Rows | None = None, first: int = 0
    ) -> Iterator[EvalBatch]:
        """Yield the values in batches of similar length. They are numbered from `first`."""
        make = partial(EvalBatch, self.model, self.modality, self.settings)
        lengths, most = longest(inputs, targets), self.modality.max_batch_size
        for indices in by_length(lengths, torch.arange(len(inputs)), most):
            x, y = inputs[indices], () if targets is None else targets[indices]
            order, chosen = (first + indices).tolist(), [values[i] for i in indices.tolist()]
            yield make(order, chosen, x, y, self.task.arguments(x, y) if y else x)

    def predict(self, values: Sequence[object], first: int = 0) -> list[Prediction]:
        if not values:
            return []
        predictions: dict[int, Prediction] = {}
        for batch in self.eval_batches(values, self.modality.encode(values), None, first):
            predictions.update(zip(batch.order, self.task.predict(batch), strict=True))
        return [predictions[i] for i in sorted(predictions)]
