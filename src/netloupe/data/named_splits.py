"""Finding the training, validation and test splits that a data set comes with, by their names."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from netloupe.data.files import DEEPEST, RUNS_FOLDER, entries, halves, is_later_shard, without_shard
from netloupe.errors import UserError, listing

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "val", "dev", "validation", "testa"], "valid"),
    **dict.fromkeys(["test", "testing", "testb"], "test"),
}


def find_splits(data: Path, suffixes: Collection[str] = ()) -> dict[str, Path]:
    """Return the splits that a folder holds, by names such as `train`, `dev.txt` or `eng.testb`.

    A file can be a split only if it has one of `suffixes`. Only names are looked at, so no split is
    opened. The result is empty if `data` is itself one split.
    """
    for path in halves(data):
        if not path.exists():
            raise UserError(f"{path} does not exist. Check the path.")
    if not data.is_dir():
        return {}
    inside = [entry for entry in entries(data) if entry.name != RUNS_FOLDER]
    # An unpacked archive often has one folder around everything.
    is_wrapped = len(inside) == 1 and inside[0].is_dir(follow_symlinks=False)
    if is_wrapped and inside[0].name.lower() not in SPLIT_NAMES and len(data.parts) < DEEPEST:
        return find_splits(Path(inside[0].path), suffixes) or _splits_in(data, suffixes)
    return _splits_in(data, suffixes)


def _splits_in(data: Path, suffixes: Collection[str]) -> dict[str, Path]:
    families: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries(data):
        if is_later_shard(entry.name):
            continue
        name = without_shard(entry.name.lower()).removesuffix(".gz")
        stem, suffix = os.path.splitext(name)
        if suffix in suffixes and not entry.is_dir():
            name = stem
        elif not (entry.is_dir() or (suffixes and suffix[1:] in ("", *SPLIT_NAMES))):
            continue
        for word, split in SPLIT_NAMES.items():
            for match in re.finditer(word, name):
                family = f"{name[: match.start()]}*{name[match.end() :]}"
                families[family][split].append(Path(entry.path))
    if not families:
        return {}
    pattern, members = max(families.items(), key=lambda item: (len(item[1]), -len(item[0])))
    if len(members) == 1 and not (pattern == "*" and _is_data_set(next(iter(members.values()))[0])):
        return {}
    for name, paths in members.items():
        # Beside train/, train.csv has the labels of its files, unless it has class folders.
        folders = [path for path in paths if path.is_dir()]
        files = [path for path in paths if path not in folders]
        has_labels = (len(_inner_folders(f)) > 1 or (f / "seq.in").exists() for f in folders)
        paths[:] = folders if folders and (len(files) != 1 or any(has_labels)) else files
        if len(paths) > 1:
            raise UserError(f"{listing(paths)} could each be the {name} part. Name the one to use.")
    return {split: paths[0] for split, paths in members.items()}


def _inner_folders(folder: Path) -> list[str]:
    return [entry.name for entry in entries(folder) if entry.is_dir()]


def _is_data_set(path: Path) -> bool:
    """Tell a lone `train` or `valid` split from a class of that name, which is full of files."""
    inside = entries(path) if path.is_dir() else None
    if inside is None or any(re.match(r"seq\.in|metadata\.", e.name.lower()) for e in inside):
        return True
    if 2 * sum(entry.is_dir() for entry in inside) <= len(inside):
        return False
    if others := [n for n in _inner_folders(path.parent) if n not in (path.name, RUNS_FOLDER)]:
        raise UserError(
            f"{path} may be a part of the data, or a class beside {listing(others)}. Give its path "
            "if it is a part, or rename it if it is a class."
        )
    return True


def choose_split(data: Path, splits: Mapping[str, Path], *wanted: str) -> Path:
    """Return the first of the wanted splits that `data` has, or `data` itself if it has none."""
    for split in wanted:
        if split in splits:
            return splits[split]
    if splits:
        others = " or ".join(map(str, splits.values()))
        raise UserError(f"{data} has no {wanted[0]} part. Name the part that you mean: {others}.")
    return data
