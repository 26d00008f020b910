"""The training, validation and test parts of a data set: those it comes with, and those we draw."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from netloupe.data.files import DEEPEST, entries, halves, is_later_shard, without_shard
from netloupe.errors import UserError, listing

PARTS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "val", "dev", "validation", "testa"], "valid"),
    **dict.fromkeys(["test", "testing", "testb"], "test"),
}


def find_parts(data: Path, suffixes: Collection[str] = ()) -> dict[str, Path]:
    """The parts that a folder holds, by names such as `train`, `dev.txt` or `eng.testb`.

    A file can be a part only if it has one of `suffixes`. Only names are looked at, so no part is
    opened. The result is empty if `data` is itself one part.
    """
    for path in halves(data):
        if not path.exists():
            raise UserError(f"{path} does not exist. Check the path.")
    if not data.is_dir():
        return {}
    inside = [entry for entry in entries(data) if entry.name != "runs"]
    # An unpacked archive often has one folder around everything.
    is_wrapped = len(inside) == 1 and inside[0].is_dir(follow_symlinks=False)
    if is_wrapped and inside[0].name.lower() not in PARTS and len(data.parts) < DEEPEST:
        return find_parts(Path(inside[0].path), suffixes) or _parts_in(data, suffixes)
    return _parts_in(data, suffixes)


def _parts_in(data: Path, suffixes: Collection[str]) -> dict[str, Path]:
    families: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries(data):
        if is_later_shard(entry.name):
            continue
        stem, suffix = os.path.splitext(
            name := without_shard(entry.name.lower()).removesuffix(".gz")
        )
        if suffix in suffixes and not entry.is_dir():
            name = stem
        elif not (entry.is_dir() or (suffixes and suffix[1:] in ("", *PARTS))):
            continue
        for word, part in PARTS.items():
            for found in re.finditer(word, name):
                family = f"{name[: found.start()]}*{name[found.end() :]}"
                families[family][part].append(Path(entry.path))
    if not families:
        return {}
    pattern, members = max(families.items(), key=lambda item: (len(item[1]), -len(item[0])))
    if len(members) == 1 and not (pattern == "*" and _is_data_set(next(iter(members.values()))[0])):
        return {}
    for part, paths in members.items():
        # Beside train/, train.csv has the labels of its files, unless it has class folders.
        folders = [path for path in paths if path.is_dir()]
        files = [path for path in paths if path not in folders]
        is_whole = len(files) != 1 or any(
            len(_inner_folders(path)) > 1 or (path / "seq.in").exists() for path in folders
        )
        paths[:] = folders if folders and is_whole else files
        if len(paths) > 1:
            raise UserError(f"{listing(paths)} could each be the {part} part. Name the one to use.")
    return {part: paths[0] for part, paths in members.items()}


def _inner_folders(folder: Path) -> list[str]:
    return [entry.name for entry in entries(folder) if entry.is_dir()]


def _is_data_set(path: Path) -> bool:
    """A lone `train` or `valid` folder that is full of pictures is a class, not a part."""
    inside = entries(path) if path.is_dir() else None
    if inside is None or any(re.match(r"seq\.in|metadata\.", e.name.lower()) for e in inside):
        return True
    if 2 * sum(entry.is_dir() for entry in inside) <= len(inside):
        return False
    others = [
        e.name for e in entries(path.parent) if e.is_dir() and e.name not in (path.name, "runs")
    ]
    if others:
        raise UserError(
            f"{path} may be a part of the data, or a class beside {listing(others)}. Give its path "
            "if it is a part, or rename it if it is a class."
        )
    return True


def choose_part(data: Path, parts: Mapping[str, Path], *wanted: str) -> Path:
    """The first of the wanted parts that `data` has, or `data` itself if it has no parts."""
    for part in wanted:
        if part in parts:
            return parts[part]
    if parts:
        others = " or ".join(map(str, parts.values()))
        raise UserError(f"{data} has no {wanted[0]} part. Name the part that you mean: {others}.")
    return data
