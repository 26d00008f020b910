"""Class folders: each folder's name is the label of the files in and below it."""

import os
import unicodedata
from collections.abc import Collection
from pathlib import Path

from netloupe.data.examples import Example
from netloupe.data.files import entries, walk
from netloupe.errors import UserError, listing, log


def suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def read_class_folders(root: Path, suffixes: Collection[str], noun: str) -> list[Example]:
    layout = (
        f"Put the {noun} in one folder for each class, as in {root / 'cat'} and {root / 'dog'}."
    )
    if not root.is_dir():
        raise UserError(
            f"{root} is a file. Give a folder with one folder of {noun} for each class."
        )
    examples: list[Example] = []
    strays, empty = [], []
    for entry in entries(root):
        if not entry.is_dir():
            strays += [entry.path] * (suffix(entry.path) in suffixes)
            continue
        label = unicodedata.normalize("NFC", entry.name)  # macOS spells accents apart
        paths = list(walk(entry.path))
        found = [Example(path, label, path) for path in paths if suffix(path) in suffixes]
        if not found and not any(path.endswith("run.json") for path in paths):
            empty.append(entry.path)
        elif 0 < len(found) < len(paths):
            strays += [path for path in paths if suffix(path) not in suffixes]
        examples += found
    if not examples:
        raise UserError(f"{root} has no class folders with {noun} in them. {layout}")
    if empty:
        log.warning(f"Left out folders that have no {noun}: {listing(empty)}")
    if strays:
        log.warning(f"Left out files that are not {noun} in a class folder: {listing(strays)}")
    return examples
