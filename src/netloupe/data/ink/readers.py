"""Finding pen strokes and their labels in UNIPEN and InkML files."""

import os
from pathlib import Path

from netloupe.data.examples import Example
from netloupe.data.files import cannot_open, files_below, suffix
from netloupe.data.ink.inkml import read_inkml
from netloupe.data.ink.unipen import UnipenScanner, read_unipen
from netloupe.data.unreadable import UNKNOWN
from netloupe.errors import UserError

SUFFIXES = {".inkml", ".dat", ".unp", ".unipen", ".tra", ".tes"}


def find_ink(data: Path, level: int) -> list[Example]:
    """Return every example in a file or folder. `level` is 0 for the largest segments."""
    if not data.exists():
        raise UserError(f"{data} does not exist. Check the path.")
    included, by_path = set[Path](), {}
    for path in map(Path, files_below(data, SUFFIXES, "UNIPEN or InkML files")):
        try:
            if suffix(path.name) == ".inkml":
                by_path[path] = read_inkml(path, level)
            else:
                by_path[path] = read_unipen(path, level, scanner := UnipenScanner(data))
                included |= scanner.used
        except UserError as error:
            by_path[path] = [Example(error, None, str(path))]
        except OSError as error:
            by_path[path] = [Example(cannot_open(path, error), None, str(path))]
    kept: list[Example] = []
    for path, examples in by_path.items():
        absolute = Path(os.path.abspath(path))
        if included.isdisjoint([absolute, *absolute.parents]):  # else it is a part of another file
            kept += examples
    return kept


def _labelled(data: Path, examples: list[Example]) -> list[Example]:
    """Mark each example without a label as unreadable, as it can be neither learned nor scored."""
    problems = [example.input for example in examples if isinstance(example.input, UserError)]
    if not any(e.target and not isinstance(e.input, UserError) for e in examples):
        unlabelled = UserError(f"{data} has no labelled strokes. Label them, or use class folders.")
        raise problems[0] if problems else unlabelled
    for i, (input, label, source, writer) in enumerate(examples):
        if label is None:
            if not isinstance(input, UserError):
                input = UserError(f"{source} has no label. Label or remove it.")
            examples[i] = Example(input, UNKNOWN, source, writer)
    return examples


def read_words(data: Path) -> list[Example]:
    return _labelled(data, find_ink(data, 0))


def read_characters(data: Path) -> list[Example]:
    """Return the smallest segments. A file without labels takes the name of its class folder."""
    examples, root = find_ink(data, -1), os.path.abspath(data)
    for i, example in enumerate(examples if data.is_dir() else ()):
        source = Path(os.path.abspath(example.source))  # an included file may lie outside
        folders = source.relative_to(root).parts[:-1] if source.is_relative_to(root) else ()
        if folders and not example.target:
            examples[i] = example._replace(target=folders[0])
    return _labelled(data, examples)
