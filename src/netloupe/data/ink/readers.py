"""Finding pen strokes and their labels in UNIPEN and InkML files."""

from __future__ import annotations

import os
from pathlib import Path

from netloupe.data.examples import Example
from netloupe.data.files import suffix, walk
from netloupe.data.ink.inkml import read_inkml
from netloupe.data.ink.unipen import Includes, read_unipen
from netloupe.data.unreadable import UNKNOWN
from netloupe.errors import UserError

SUFFIXES = {".inkml", ".dat", ".unp", ".unipen", ".tra", ".tes"}


def find_ink(data: Path, level: int) -> list[Example]:
    """All that a file or folder holds, labelled or not. `level` is 0 for the largest segments."""
    if not data.exists():
        raise UserError(f"{data} does not exist. Check the path.")
    paths = [Path(p) for p in walk(data) if suffix(p) in SUFFIXES] if data.is_dir() else [data]
    if not paths:
        raise UserError(f"{data} has no UNIPEN or InkML files in or below it.")
    included, by_path = set[Path](), {}
    for path in paths:
        try:
            if suffix(path.name) == ".inkml":
                by_path[path] = read_inkml(path, level)
            else:
                by_path[path] = read_unipen(path, level, includes := Includes(data))
                included |= includes.used
        except UserError as error:
            by_path[path] = [Example(error, None, str(path))]
        except OSError as error:
            problem = UserError(f"{path} cannot be opened: {error.strerror}.")
            by_path[path] = [Example(problem, None, str(path))]
    found: list[Example] = []
    for path, examples in by_path.items():
        absolute = Path(os.path.abspath(path))
        if included.isdisjoint([absolute, *absolute.parents]):  # else it is a part of another file
            found += examples
    return found


def _labelled(data: Path, found: list[Example]) -> list[Example]:
    """An example without a label can be neither learned nor scored, so it counts as unreadable."""
    problems = [example.input for example in found if isinstance(example.input, UserError)]
    if not any(e.target and not isinstance(e.input, UserError) for e in found):
        if problems:
            raise problems[0]
        raise UserError(f"{data} has no labelled strokes. Label them, or use class folders.")
    for i, (input, label, source, writer) in enumerate(e[:4] for e in found):
        if label is None:
            if not isinstance(input, UserError):
                input = UserError(f"{source} has no label. Label or remove it.")
            found[i] = Example(input, UNKNOWN, source, writer)
    return found


def read_words(data: Path) -> list[Example]:
    return _labelled(data, find_ink(data, 0))


def read_characters(data: Path) -> list[Example]:
    """Files without labels of their own take the name of their class folder."""
    found, root = find_ink(data, -1), os.path.abspath(data)
    for i, example in enumerate(found if data.is_dir() else ()):
        source = Path(os.path.abspath(example.source))  # an included file may lie outside
        folders = source.relative_to(root).parts[:-1] if source.is_relative_to(root) else ()
        if folders and not example.target:
            found[i] = example._replace(target=folders[0])
    return _labelled(data, found)
