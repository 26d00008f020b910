"""A job is a kind of data times a shape of answer. `PAIRS` lists those that work."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from netloupe.data import readers
from netloupe.data.audio.modality import Audio
from netloupe.data.batching import Batch, Rows, by_length, longest
from netloupe.data.examples import Example, Modality
from netloupe.data.go.positions import Positions
from netloupe.data.image.modality import Images
from netloupe.data.ink.modality import Characters, Strokes
from netloupe.data.music.modality import Music
from netloupe.data.request import Format, Request, Roles, Source
from netloupe.data.series.modality import Series
from netloupe.data.series.sensors import Sensors
from netloupe.data.text.modality import Text
from netloupe.data.text.passages import Passages
from netloupe.data.text.prose import Prose
from netloupe.data.text.sources import Sources
from netloupe.data.video.modality import Video
from netloupe.errors import UserError, listing
from netloupe.nn import Cell
from netloupe.settings import Settings, parse
from netloupe.tasks.classify import Classify
from netloupe.tasks.compose import Compose
from netloupe.tasks.forecast import Forecast
from netloupe.tasks.generate import Generate
from netloupe.tasks.play import Play
from netloupe.tasks.tag import Tag
from netloupe.tasks.task import EvalBatch, Prediction, Task, run
from netloupe.tasks.transcribe import Transcribe
from netloupe.tasks.translate import Translate


class Pair(NamedTuple):
    task: type[Task]
    modality: type[Modality]


PAIRS = [
    *(
        Pair(Classify, modality)
        for modality in (Passages, Images, Audio, Video, Sensors, Characters)
    ),
    Pair(Tag, Text),
    *(Pair(Transcribe, modality) for modality in (Audio, Strokes)),
    *(Pair(Translate, modality) for modality in (Sources, Images, Video)),
    Pair(Generate, Prose),
    Pair(Compose, Music),
    Pair(Forecast, Series),
    Pair(Play, Positions),
]


def find_pair(task: str, modality: str) -> Pair:
    for pair in PAIRS:
        if (pair.task.name, pair.modality.name) == (task, modality):
            return pair
    raise UserError(f"There is no task {task!r} on {modality}.")


@dataclass(frozen=True)
class Pipeline:
    """A pair that has been fitted to training data, and the network that does it."""

    task: Task
    modality: Modality
    settings: Settings
    cell: Cell | None
    model: nn.Module

    @classmethod
    def build(
        cls, task: Task, modality: Modality, settings: Settings, cell: Cell | None
    ) -> Pipeline:
        model = task.network(modality, settings, cell).eval()
        model.to(memory_format=torch.channels_last)
        return cls(task, modality, settings, cell, model)

    @property
    def title(self) -> str:
        """The network, for people."""
        if self.cell:
            return f"{self.cell.name} network"
        names = {"cnn": "convolutional network", "feedforward": "feedforward network"}
        return names.get(self.settings.model, self.settings.model)

    @property
    def backbone(self) -> str:
        """The name of the pretrained or classic network within the model."""
        return next(str(n) for n, _ in self.model.named_modules() if n.split(".")[-1] == "backbone")

    def request(self, columns: Roles, format: Format) -> Request:
        """Ask for later data to be read as the training data was."""
        return Request(self.task.name, Roles(), format, self.modality.name, columns)

    def read(self, part: Source, columns: Roles, format: Format = Format()) -> list[Example]:  # noqa: B008
        return self.modality.select(readers.read(part, self.request(columns, format)).examples)

    def with_decoding(self, given: Mapping[str, Any]) -> Pipeline:
        """With other settings for its predictions. Sampling has a new seed unless one is given."""
        chosen, names = parse(given), self.task.decoding
        if stray := sorted(set(chosen) - set(names)):
            cure = f"Only {', '.join(names)} can." if names else "Train again to change it."
            raise UserError(f"{listing(stray)} cannot be changed in a trained run. {cure}")
        if "seed" in names:
            chosen.setdefault("seed", secrets.randbelow(10**6))
        return replace(self, settings=replace(self.settings, **chosen))

    def batch(self, values: Sequence[Any]) -> Batch:
        return self.modality.encode(values)[torch.arange(len(values))]

    def run(self, arguments: Batch) -> Tensor:
        return run(self.model, arguments)

    def eval_batches(
        self, values: Sequence[Any], inputs: Rows, targets: Rows | None = None, first: int = 0
    ) -> Iterator[EvalBatch]:
        """The values in batches of similar length. They are numbered from `first`."""
        lengths, most = longest(inputs, targets), self.modality.max_batch_size
        for indices in by_length(lengths, torch.arange(len(inputs)), most):
            given, wanted = inputs[indices], () if targets is None else targets[indices]
            yield EvalBatch(
                self.model, self.modality, self.settings, (first + indices).tolist(),
                [values[i] for i in indices.tolist()], given, wanted,
                self.task.arguments(given, wanted) if wanted else given,
            )  # fmt: skip

    def predict(self, values: Sequence[Any], first: int = 0) -> list[Prediction]:
        found: dict[int, Prediction] = {}
        for batch in (
            self.eval_batches(values, self.modality.encode(values), None, first) if values else ()
        ):
            found.update(zip(batch.order, self.task.predict(batch), strict=True))
        return [found[i] for i in sorted(found)]
