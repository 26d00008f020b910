"""A job is a kind of data times a shape of answer. `PAIRS` lists those that work."""

from __future__ import annotations

import secrets
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from netloupe.data import labelled
from netloupe.data.audio.modality import Audio
from netloupe.data.batching import Batch, Rows, by_length, longest
from netloupe.data.examples import Example, Kind
from netloupe.data.files import walk
from netloupe.data.folders import suffix
from netloupe.data.go import games
from netloupe.data.go.positions import Positions
from netloupe.data.image import readers as pictures
from netloupe.data.image.modality import Images
from netloupe.data.ink import readers as ink
from netloupe.data.ink.modality import Characters, Strokes
from netloupe.data.music import midi
from netloupe.data.music import readers as music
from netloupe.data.music.modality import Music
from netloupe.data.parts import choose_part, find_parts
from netloupe.data.series import readers as records
from netloupe.data.series.modality import Series
from netloupe.data.series.sensors import Sensors, holds_series
from netloupe.data.table import readers as tables
from netloupe.data.text import paired, prose, terms
from netloupe.data.text.modality import Text
from netloupe.data.text.passages import Passages
from netloupe.data.text.sources import Sources
from netloupe.data.video import readers as clips
from netloupe.data.video.modality import Video, are_animated
from netloupe.errors import UserError, listing
from netloupe.nn import Cell
from netloupe.settings import Settings, parse
from netloupe.tasks.classify import Classify
from netloupe.tasks.compose import Compose
from netloupe.tasks.forecast import Forecast
from netloupe.tasks.generate import Generate
from netloupe.tasks.play import Play
from netloupe.tasks.tag import Tag
from netloupe.tasks.task import Prediction, Task, Trial, run
from netloupe.tasks.transcribe import Transcribe
from netloupe.tasks.translate import Translate

Columns = tuple[str | None, ...]
"""Of the input, the target, and any question."""


class Pair(NamedTuple):
    task: type[Task]
    kind: type[Kind]
    read: Callable[..., list[Example]]  # from the data and its columns
    suffixes: Collection[str] = ()  # of the files that can be a whole part
    columns: Callable[..., Columns] | None = None
    """Settles, on the training part, the columns that were not named."""
    media: Collection[str] = ()  # the suffixes of its inputs' files
    most_inputs: int = 1  # columns

    def parts(self, data: Path) -> dict[str, Path]:
        return music.parts(data) if self.kind is Music else find_parts(data, self.suffixes)

    def part(self, data: Path, *wanted: str) -> Path:
        return choose_part(data, self.parts(data), *wanted)


def _classifying(kind: Any, media: Collection[str]) -> Pair:
    read, lists = partial(labelled.read_files, media, kind.noun), tables.SUFFIXES - labelled.FILES
    return Pair(Classify, kind, read, lists, labelled.settle_columns, media)


_UNREAD = {".m4a", ".aac", ".wma", ".wmv", ".flv", ".heic", ".npy", ".pdf"}
_TABLES, _PAIRED = tables.SUFFIXES, paired.settle_columns
# A task's first pair takes whatever data suits no other.
PAIRS = [
    Pair(Classify, Passages, labelled.read_labelled, _TABLES, labelled.settle_columns),
    _classifying(Images, pictures.SUFFIXES),
    _classifying(Audio, Audio.suffixes),
    _classifying(Video, clips.SUFFIXES),
    _classifying(Sensors, _TABLES)._replace(media=()),
    Pair(Classify, Characters, ink.read_characters, ink.SUFFIXES, None, ink.SUFFIXES),
    Pair(Tag, Text, terms.read_terms, terms.SUFFIXES, terms.settle_columns),
    Pair(Transcribe, Audio, paired.read_transcripts, _TABLES, _PAIRED, Audio.suffixes),
    Pair(Transcribe, Strokes, ink.read_words, ink.SUFFIXES, None, ink.SUFFIXES),
    Pair(Translate, Sources, paired.read_paired, _TABLES, _PAIRED, most_inputs=2),
    Pair(Translate, Images, paired.read_captions, _TABLES, _PAIRED, pictures.SUFFIXES),
    Pair(Translate, Video, paired.read_captions, _TABLES, _PAIRED, clips.SUFFIXES),
    Pair(Generate, prose.Prose, prose.read_prose, prose.SUFFIXES, prose.settle_columns),
    Pair(Compose, Music, music.read_music, media=midi.SUFFIXES),
    Pair(Forecast, Series, records.read_records, _TABLES, records.settle_columns, (), 10_000),
    Pair(Play, Positions, games.read_games, games.SUFFIXES),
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
    """Files' names decide what kind of data there is: those in a folder, or in a table."""
    usual, pairs = find_pair(task), [pair for pair in PAIRS if pair.task.name == task]

    def by_names(names: Sequence[str], least: float, table: Path | None = None) -> Pair | None:
        endings = Counter(map(suffix, filter(None, names)))
        counts = [sum(endings[ending] for ending in pair.media) for pair in pairs]
        if max(counts) < max(1, least * endings.total()):
            return None
        best = [pair for pair, count in zip(pairs, counts, strict=True) if count == max(counts)]
        if len(best) == 1:
            return best[0]
        gifs = [name for name in names[:1000] if suffix(name) == ".gif"]  # pictures, or clips
        are_clips = are_animated([tables.locate(table, name) for name in gifs] if table else gifs)
        return best[-1] if are_clips else best[0]

    if len(pairs) == 1 or not data.exists():
        return usual
    names = list(islice(walk(data), 1000)) if data.is_dir() else [str(data)]
    if task != "translate" and (pair := by_names(names, 0.25)):
        return pair
    part = usual.part(data, "train")
    if task == "transcribe" and part.is_dir() and not any(suffix(n) in _TABLES for n in names):
        raise UserError(f"{data} has no table of sound files and their texts, and no pen strokes.")
    if task == "generate":
        return find_pair(task, Music.name) if music.holds_rolls(part) else usual
    if task == "classify" and holds_series(part):
        return find_pair(task, Sensors.name)
    cells = labelled.input_cells if task == "classify" else paired.input_cells
    names = cells(part, *columns)
    if names and all(suffix(name) in _UNREAD for name in filter(None, names[:100])) and names[0]:
        raise UserError(f"{part} lists files such as {names[0]}, which {task} cannot read.")
    return by_names(names, 0.9, part) or usual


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

    @property
    def backbone(self) -> str:
        """The name of the pretrained or classic network within the model."""
        return next(str(n) for n, _ in self.model.named_modules() if n.split(".")[-1] == "backbone")

    def read(self, part: Path, columns: Columns) -> list[Example]:
        return self.kind.select(self.pair.read(part, *columns))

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
        lengths, most = longest(inputs, targets), self.kind.most_rows
        for indices in by_length(lengths, torch.arange(len(inputs)), most):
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
