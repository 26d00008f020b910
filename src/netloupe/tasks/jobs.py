"""A job is a kind of data times a shape of answer. `PAIRS` lists those that work."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from netloupe.data import images, labelled, pictures, tables, tagged
from netloupe.data.examples import Batch, Example, Kind, Rows, by_length
from netloupe.data.files import walk
from netloupe.data.folders import read_class_folders, suffix
from netloupe.data.parts import choose_part, find_parts
from netloupe.data.passages import Passages
from netloupe.data.text import Text
from netloupe.errors import UserError
from netloupe.nn import Cell
from netloupe.settings import Settings
from netloupe.tasks.classify import Classify
from netloupe.tasks.tag import Tag
from netloupe.tasks.task import Prediction, Task

MOST_ROWS = 128  # in one batch of predictions


class Pair(NamedTuple):
    task: type[Task]
    kind: type[Kind]
    read: Callable[[Path, str | None, str | None], list[Example]]  # data, input and target columns
    suffixes: Collection[str] = ()  # of the files that can be a whole part
    columns: Callable[[Path, str | None, str | None], tuple[str | None, str | None]] | None = None
    """Settles, on the training part, the columns that were not named."""

    def parts(self, data: Path) -> dict[str, Path]:
        return find_parts(data, self.suffixes)

    def part(self, data: Path, *wanted: str) -> Path:
        return choose_part(data, self.suffixes, *wanted)


def _read_image_folders(data: Path, input: str | None, target: str | None) -> list[Example]:
    if input or target:
        raise UserError("Class folders have no columns: leave out --input and --target.")
    return read_class_folders(data, pictures.SUFFIXES, "images")


PAIRS = [
    Pair(Classify, images.Images, _read_image_folders),
    Pair(Classify, Passages, labelled.read_labelled, tables.SUFFIXES, labelled.settle_columns),
    Pair(Tag, Text, tagged.read_tagged, tagged.SUFFIXES),
]


def find_pair(task: str, kind: str | None = None) -> Pair:
    for pair in PAIRS:
        if pair.task.name == task and kind in (None, pair.kind.name):
            return pair
    tasks = " and ".join(dict.fromkeys(pair.task.name for pair in PAIRS))
    raise UserError(
        f"There is no task {task!r}{f' on {kind}' if kind else ''}. The tasks are {tasks}."
    )


def pair_for(task: str, data: Path) -> Pair:
    """Only files' names decide what kind of data there is to classify."""
    if task != "classify" or not data.exists():
        return find_pair(task)
    endings = [suffix(path) for path in islice(walk(data) if data.is_dir() else [str(data)], 1000)]
    pictured = sum(ending in pictures.SUFFIXES for ending in endings)
    return find_pair(task, "image" if 4 * pictured >= len(endings) else "text")


@dataclass(frozen=True)
class Job:
    """A pair that has been fitted to training data, and the network that does it."""

    task: Task
    kind: Kind
    settings: Settings
    cell: Cell | None
    model: nn.Module

    @classmethod
    def build(cls, task: Task, kind: Kind, settings: Settings, cell: Cell | None) -> Job:
        model = task.network(kind, settings, cell).eval()
        model.to(memory_format=torch.channels_last)
        return cls(task, kind, settings, cell, model)

    @property
    def pair(self) -> Pair:
        return find_pair(self.task.name, self.kind.name)

    @property
    def title(self) -> str:
        """The network, for people."""
        if self.cell:
            return f"{self.cell.name} network"
        names = {"cnn": "convolutional network", "feedforward": "feedforward network"}
        return names.get(self.settings.model, self.settings.model)

    def batch(self, values: Sequence[Any]) -> Batch:
        return self.kind.encode(values)[torch.arange(len(values))]

    def run(self, inputs: Batch) -> Tensor:
        """The model's outputs in float32 on the CPU, wherever it runs."""
        device = next(self.model.parameters()).device
        with torch.no_grad():
            outputs: Tensor = self.model(*(tensor.to(device) for tensor in inputs))
        return outputs.float().cpu()

    def outputs(self, inputs: Rows) -> Iterator[tuple[Tensor, Tensor]]:
        """Each batch's indices and outputs."""
        for indices in by_length(inputs, torch.arange(len(inputs)), MOST_ROWS):
            yield indices, self.run(inputs[indices])

    def predict(self, values: Sequence[Any]) -> list[Prediction]:
        found: dict[int, Prediction] = {}
        for indices, outputs in self.outputs(self.kind.encode(values)) if values else ():
            order = indices.tolist()
            decoded = self.task.decode(self.kind, outputs, [values[i] for i in order])
            found.update(zip(order, decoded, strict=True))
        return [found[i] for i in range(len(values))]
