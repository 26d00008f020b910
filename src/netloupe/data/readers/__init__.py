"""The one way in: from a path or a data frame to examples, with a module for each task.

A reader opens its source once, as a table wherever it can be one, and lets the resolver give the
columns their roles. The same reader serves training, evaluation and prediction.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from netloupe.data.files import suffix
from netloupe.data.folders import subfolders
from netloupe.data.go import games
from netloupe.data.ink import readers as ink
from netloupe.data.music import readers as music
from netloupe.data.parts import choose_part, find_parts
from netloupe.data.readers import classify, generate, tag, transcribe, translate
from netloupe.data.readers.common import only_table, open_table
from netloupe.data.request import NONE, Frame, Reading, Request, Source
from netloupe.data.series.readers import read_series
from netloupe.data.table.readers import SUFFIXES as TABLES
from netloupe.errors import UserError


def _forecast(data: Source, request: Request) -> Reading:
    return read_series(open_table(only_table(data, "Name a table of numbers."), request), request)


def _play(data: Source, request: Request) -> Reading:
    request.refuse_columns(data)
    if isinstance(data, Frame):
        raise UserError("play takes SGF files, not a data frame.")
    return Reading("go", games.read_games(data), groups="game")


class Reader(NamedTuple):
    read: Callable[[Source, Request], Reading]
    suffixes: Collection[str]  # of the files that can be a whole split
    roles: Collection[str] = "input", "target", "group"  # that the user can give columns


_ALL_ROLES = "input", "target", "group", "time"
READERS = {
    "classify": Reader(classify.read, {*TABLES, *ink.SUFFIXES}, _ALL_ROLES),
    "tag": Reader(tag.read, tag.SUFFIXES),
    "transcribe": Reader(transcribe.read, {*TABLES, *ink.SUFFIXES}, _ALL_ROLES),
    "translate": Reader(translate.read, TABLES, _ALL_ROLES),
    "generate": Reader(generate.read, generate.SUFFIXES, ("input", "group")),
    "forecast": Reader(_forecast, TABLES, _ALL_ROLES),
    "play": Reader(_play, games.SUFFIXES, ()),
}  # fmt: skip


def reader_for(task: str) -> Reader:
    if task not in READERS:
        raise UserError(f"There is no task {task!r}. The tasks are {', '.join(READERS)}.")
    return READERS[task]


def read(data: Source, request: Request) -> Reading:
    """Read one split."""
    reader = reader_for(request.task)
    for role, columns in request.roles._asdict().items():
        if columns and role not in reader.roles:
            raise UserError(f"{request.task} has no use for --{role}. Leave it out.")
    reading = reader.read(data, request)
    if request.roles.group == NONE and not any(c["role"] == "group" for c in reading.columns):
        examples = [example._replace(group=None) for example in reading.examples]
        return replace(
            reading, examples=examples, roles=reading.roles._replace(group=NONE), groups=""
        )
    return reading


def splits_of(task: str, data: Source) -> dict[str, Path]:
    """Find the train, valid and test splits that `data` comes with. No test split is opened."""
    suffixes = reader_for(task).suffixes
    if isinstance(data, Frame):
        return {}
    if task == "generate" and not data.is_dir():
        return music.parts(data)
    parts = find_parts(data, suffixes)
    train = parts.get("train", next(iter(parts.values()), data))
    if task == "classify" and train != data and suffix(train) == ".txt" and subfolders(data)[1:]:
        with train.open("rb") as file:
            has_labels = "train" in parts and re.search(rb"\S[ \t,;]+\S", file.readline(2000))
        if not has_labels:  # a bare list of the files in class folders
            return find_parts(data, set(suffixes) - {".txt"})
    return parts


def split_of(task: str, data: Source, *wanted: str) -> Source:
    """Return the first of the wanted splits that `data` has, or `data` if it has none."""
    return data if isinstance(data, Frame) else choose_part(data, splits_of(task, data), *wanted)
