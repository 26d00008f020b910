"""Class folders: each folder's name is the label of the files in and below it."""

import os
import unicodedata
from collections.abc import Collection
from os.path import splitext
from pathlib import Path

from netloupe.data.examples import Example
from netloupe.data.files import RUNS_FOLDER, entries, is_run_folder, suffix, walk
from netloupe.data.unreadable import are_too_many
from netloupe.errors import UserError, listing, log

# Files of these types are notes on the examples, and never examples that cannot be read.
_NOTES = ".txt .md .csv .tsv .json .xml .yaml .yml .html .log .py .ipynb .ini .db .xmp .aae .zip"
NOTES = frozenset(_NOTES.split())


def subfolders(folder: Path) -> list[os.DirEntry[str]]:
    """Return the folders that may be classes, without those that hold runs."""
    return [entry for entry in entries(folder) if entry.is_dir() and not _holds_runs(entry.path)]


def _holds_runs(folder: str) -> bool:
    path = Path(folder)
    return path.name == RUNS_FOLDER or any(map(is_run_folder, (path, *path.glob("*/"))))


def read_class_folders(root: Path, suffixes: Collection[str], noun: str) -> list[Example]:
    if not root.is_dir():
        raise UserError(f"{root} is a file. Give a folder with a folder of {noun} for each class.")
    examples: list[Example] = []
    strays = [e.path for e in entries(root) if not e.is_dir() and suffix(e.path) in suffixes]
    lost, empty, notes = list[str](), list[str](), list[str]()
    for entry in subfolders(root):
        label = unicodedata.normalize("NFC", entry.name)  # macOS spells accents apart
        paths = list(walk(entry.path))
        readable = [path for path in paths if suffix(path) in suffixes]
        stems = {splitext(p)[0] for p in readable} if len(readable) < len(paths) else set()
        others = [path for path in paths if suffix(path) not in suffixes]
        unread = [p for p in others if suffix(p) not in NOTES and splitext(p)[0] not in stems]
        examples += [Example(path, label, path) for path in readable]
        strays += unread
        notes += [path for path in others if readable and suffix(path) in NOTES]
        if not readable:
            (lost if unread else empty).append(entry.path)
    if not examples:
        raise UserError(
            f"{root} has no class folders with {noun} in them. Put the {noun} in one folder for "
            f"each class, as in {root / 'cat'} and {root / 'dog'}, or give a table of their labels."
        )
    if lost or are_too_many(len(strays), len(strays) + len(examples)):
        named = [path for path in strays if path.startswith(tuple(lost))] or strays
        raise UserError(
            f"{f'The class {listing(lost)}' if lost else 'Much of the data'} would be left out, as "
            f"these are not {noun} that can be read in a class folder: {listing(named)}. Convert "
            "them, or move them elsewhere."
        )
    if empty:
        log.warning(f"Left out folders that have no {noun}: {listing(empty)}")
    if strays := strays + notes:
        log.warning(f"Left out files that are not {noun} in a class folder: {listing(strays)}")
    return examples
