"""A job is a kind of data times a shape of answer. `PAIRS` lists those that work."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from netloupe.data import images, labelled, paired, pictures, prose, tables, terms
from netloupe.data.examples import Batch, Example, Kind, Rows, by_length, longest
from netloupe.data.files import walk
from netloupe.data.folders import suffix
from netloupe.data.parts import choose_part, find_parts
from netloupe.data.passages import Passages
from netloupe.data.sources import Sources
from netloupe.data.text import Text
from netloupe.errors import UserError, listing
from netloupe.nn import Cell
from netloupe.settings import Settings, parse
from netloupe.tasks.classify import Classify
from netloupe.tasks.generate import Generate
from netloupe.tasks.tag import Tag
from netloupe.tasks.task import Prediction, Task, Trial, run
from netloupe.tasks.translate import Translate

MOST_ROWS = 128  # in one batch of predictions


Columns = tuple[str | None, ...]
"""Of the input, the target, and any question."""


class Pair(NamedTuple):
    task: type[Task]
    kind: type[Kind]
    read: Callable[..., list[Example]]  # from the data and its columns
    suffixes: Collection[str] = ()  # of the files that can be a whole part
    columns: Callable[..., Columns] | None = None
    """Settles, on the training part, the columns that were not named."""

    def parts(self, data: Path) -> dict[str, Path]:
        return find_parts(data, self.suffixes)

    def part(self, data: Path, *wanted: str) -> Path:
        return choose_part(data, self.suffixes, *wanted)


_LISTS = tables.SUFFIXES - labelled.FILES  # of paths
PAIRS = [
    Pair(Classify, images.Images, labelled.read_pictures, _LISTS, labelled.settle_columns),
    Pair(Classify, Passages, labelled.read_labelled, tables.SUFFIXES, labelled.settle_columns),
    Pair(Tag, Text, terms.read_terms, terms.SUFFIXES, terms.settle_columns),
    Pair(Translate, Sources, paired.read_paired, tables.SUFFIXES, paired.settle_columns),
    Pair(Translate, images.Images, paired.read_captions, tables.SUFFIXES, paired.settle_columns),
    Pair(Generate, prose.Prose, prose.read_prose, prose.SUFFIXES, prose.settle_columns),
]


def find_pair(task: str, kind: str | None = None) -> Pair:
    for pair in PAIRS:
        if pair.task.name == task and kind in (None, pair.kind.name):
            return pair
    tasks = ", ".join(dict.fromkeys(pair.task.name for pair in PAIRS))
    raise UserError(
        f"There is no task {task!r}{f' on {kind}' if kind else ''}. The tasks are {tasks}."
    )


def pair_for(task: str, data: Path, columns: Columns = (None, None)) -> Pair:
    """Only files' names decide what kind of data there is: those in a folder, or in a table."""

    def pictured(names: Sequence[str]) -> float:
        names = list(filter(None, names))
        return sum(suffix(name) in pictures.SUFFIXES for name in names) / max(1, len(names))

    if task not in ("classify", "translate") or not data.exists():
        return find_pair(task)
    texts, pictures_too = find_pair(task, "text"), find_pair(task, "image")
    if task == "classify" and data.is_dir():
        names = list(islice(walk(data), 1000))
        if not names or pictured(names) >= 0.25:
            return pictures_too
    cells = labelled.input_cells if task == "classify" else paired.input_cells
    return pictures_too if pictured(cells(texts.part(data, "train"), *columns)) > 0.9 else texts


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

    def with_decoding(self, given: Mapping[str, Any]) -> Job:
        """With other settings for its predictions. Sampling has a new seed unless one is given."""
        chosen, names = parse(given), self.task.decoding
        if stray := sorted(set(chosen) - set(names)):
            cure = f"Only {', '.join(names)} can." if names else "Train again to change it."
            raise UserError(f"{listing(stray)} cannot be changed in a trained run. {cure}")
        if "seed" in names:
            chosen.setdefault("seed", secrets.randbelow(10**6))
        return replace(self, settings=replace(self.settings, **chosen))

    def batch(self, values: Sequence[Any]) -> Batch:
        return self.kind.encode(values)[torch.arange(len(values))]

    def run(self, arguments: Batch) -> Tensor:
        return run(self.model, arguments)

    def trials(
        self, values: Sequence[Any], inputs: Rows, targets: Rows | None = None, first: int = 0
    ) -> Iterator[Trial]:
        """The values in batches of similar length. They are numbered from `first`."""
        for indices in by_length(longest(inputs, targets), torch.arange(len(inputs)), MOST_ROWS):
            given, wanted = inputs[indices], () if targets is None else targets[indices]
            yield Trial(
                self.model, self.kind, self.settings, (first + indices).tolist(),
                [values[i] for i in indices.tolist()], given, wanted,
                self.task.arguments(given, wanted) if wanted else given,
            )  # fmt: skip

    def predict(self, values: Sequence[Any], first: int = 0) -> list[Prediction]:
        found: dict[int, Prediction] = {}
        for trial in self.trials(values, self.kind.encode(values), None, first) if values else ():
            found.update(zip(trial.order, self.task.predict(trial), strict=True))
        return [found[i] for i in sorted(found)]
