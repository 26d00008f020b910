"""The one way in: from a path or data in memory to examples, with a module for each task.

A reader opens its source once, as a table wherever it can be one, and lets the resolver give the
columns their roles. The same reader serves training, evaluation and prediction.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from netloupe.data.files import suffix
from netloupe.data.folders import subfolders
from netloupe.data.go import games
from netloupe.data.ink import readers as ink
from netloupe.data.memory import files as array_files
from netloupe.data.memory.sources import InMemory, loaded
from netloupe.data.music import readers as music
from netloupe.data.named_splits import choose_split, find_splits
from netloupe.data.readers import classify, generate, memory, tag, transcribe, translate
from netloupe.data.readers.common import only_table
from netloupe.data.readers.targets import require_targets
from netloupe.data.request import NONE, Frame, Reading, Request, Source
from netloupe.data.series.readers import read_series
from netloupe.data.table import names
from netloupe.data.table.readers import SUFFIXES as TABLES
from netloupe.data.table.readers import read_table
from netloupe.data.table.roles import Resolver
from netloupe.errors import UserError


def _forecast(data: Source, request: Request) -> Reading:
    return read_series(read_table(only_table(data, "Name a table of numbers."), request), request)


def _play(data: Source, request: Request) -> Reading:
    request.refuse_columns(data)
    if isinstance(data, Frame):
        raise UserError("play takes SGF files, not data in memory.")
    return Reading("go", games.read_games(data), groups="game")


@dataclass(frozen=True)
class Reader:
    """Finds the splits of a task's data, and reads the examples of one."""

    parse: Callable[[Source, Request], Reading]
    suffixes: Collection[str]  # of the files that can be a whole split
    roles: Collection[str] = ()  # that the user can give columns
    settings: Collection[str] = ()  # the fields of `Format` that it heeds, which --help lists
    find_splits: Callable[[Path, Collection[str]], dict[str, Path]] = find_splits
    media: memory.Media | None = None  # without it, `parse` gets data in memory as a frame

    def read(self, data: Source, request: Request) -> Reading:
        for role, columns in request.roles._asdict().items():
            if columns and role not in self.roles:
                raise UserError(f"{request.task} has no use for --{role}. Leave it out.")
        if self.media and isinstance(arrays := loaded(data), InMemory):
            reading = memory.read(arrays, request, self.parse, self.media)
        else:
            reading = self.parse(data, request)
        if request.roles.group != NONE or any(c["role"] == "group" for c in reading.columns):
            return reading
        examples = [example._replace(group=None) for example in reading.examples]
        roles = reading.roles._replace(group=NONE)
        return replace(reading, examples=examples, roles=roles, groups="")

    def splits(self, data: Source) -> Mapping[str, Source]:
        """Find the train, valid and test splits that `data` comes with. None is opened."""
        if isinstance(data, Frame):
            return data.splits if isinstance(data, InMemory) else {}
        if not self.media:
            return self.find_splits(data, self.suffixes)
        if array_files.holds_arrays(data):
            return array_files.array_splits(data)
        return self.find_splits(data, {*self.suffixes, ".npz"})

    def split(self, data: Source, *wanted: str) -> Source:
        """Return the first of the wanted splits that `data` has, or `data` if it has none."""
        splits: Mapping[str, Any] = self.splits(data)
        return choose_split(cast(Path, data), splits, *wanted)


def _read_texts(resolver: Resolver) -> Sequence[str]:
    """Read the captions or the transcripts beside images or sounds in memory."""
    texts = resolver.of_type("text", "category")
    texts = [column for column in texts if column.is_called(names.TRANSCRIPTS)] or texts
    return resolver.pick("target", "texts", texts, names.ANSWERS | names.TRANSCRIPTS).cells


def _classify_splits(data: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """Do not take a bare list of the files in class folders for the training split."""
    splits = find_splits(data, suffixes)
    train = splits.get("train", next(iter(splits.values()), data))
    if train != data and suffix(train) == ".txt" and subfolders(data)[1:]:
        with train.open("rb") as file:
            has_labels = "train" in splits and re.search(rb"\S[ \t,;]+\S", file.readline(2000))
        if not has_labels:
            return find_splits(data, set(suffixes) - {".txt"})
    return splits


_TEXTS = "encoding", "sheet", "separator", "header"
_NUMBERS = *_TEXTS, "missing", "decimal", "dates", "calendar"
_ROLES, _SIGNALS = ("input", "target", "group", "time"), {*TABLES, *ink.SUFFIXES}

_ANY_INPUT = "image", "audio", "video", "sensors", "tensor", "sequence"
_ONLY_TABLES = memory.Media((), _read_texts)

CLASSIFY = Reader(
    classify.read, _SIGNALS, _ROLES, (*_NUMBERS, "labels", "axes"), _classify_splits,
    memory.Media(_ANY_INPUT, require_targets),
)  # fmt: skip
TAG = Reader(
    tag.read, tag.SUFFIXES, ("input", "target", "group"), (*_TEXTS, "labels", "tags"),
    media=_ONLY_TABLES,
)  # fmt: skip
TRANSCRIBE = Reader(
    transcribe.read, _SIGNALS, _ROLES, (*_TEXTS, "decimal"),
    media=memory.Media(("audio",), _read_texts),
)  # fmt: skip
TRANSLATE = Reader(
    translate.read, TABLES, _ROLES, (*_TEXTS, "decimal", "axes"),
    media=memory.Media(("image", "video"), _read_texts),
)  # fmt: skip
GENERATE = Reader(
    generate.read, generate.SUFFIXES, ("input", "group"), _TEXTS, music.splits_in, _ONLY_TABLES
)
FORECAST = Reader(_forecast, TABLES, (*_ROLES, "known"), _NUMBERS, media=_ONLY_TABLES)
PLAY = Reader(_play, games.SUFFIXES)
