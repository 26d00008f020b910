"""Finding MIDI files and JSON piano rolls."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from netloupe.data.examples import Example
from netloupe.data.files import RUN_FILE, read_text, suffix, walk
from netloupe.data.music import midi
from netloupe.data.named_splits import SPLIT_NAMES, find_splits
from netloupe.errors import UserError, listing


def _parsed(file: Path) -> Any:
    try:
        return json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not JSON: {error}.") from None


def _files(data: Path) -> list[str]:
    paths = list(walk(data)) if data.is_dir() else [str(data)]
    rolls = [p for p in paths if suffix(p) == ".json" and os.path.basename(p) != RUN_FILE]
    pieces = [path for path in paths if suffix(path) in midi.SUFFIXES]
    if pieces and (both := list(filter(_starts_as_rolls, rolls))):
        raise UserError(
            f"{data} has both MIDI files and piano rolls, such as {both[0]}. Put them in separate "
            "folders, and name one."
        )
    return pieces or rolls


def holds_rolls(data: Path) -> bool:
    """Return whether its first JSON file starts with lists in lists, or has a split that does."""
    return bool(files := _files(data)) and _starts_as_rolls(files[0])


def _starts_as_rolls(path: str) -> bool:
    with open(path, "rb") as file:
        start = file.read(4000).replace(b"\0", b"")
    return bool(re.search(rb'(?i)(^[^[{]*|"(train|val|dev|test)\w*"\s*:\s*)\[\s*\[', start))


def _is_nested(value: Any) -> bool:
    """Tell whether a value is lists in lists in lists, as pieces are and metadata is not."""
    pieces = value if isinstance(value, list) else []
    return any(isinstance(p, list) and any(isinstance(step, list) for step in p) for p in pieces)


def splits_in(data: Path, suffixes: Collection[str] = ()) -> dict[str, Path]:
    """Find the splits. The keys of a JSON file count too, with paths such as `rolls.json/train`."""
    if data.parent.is_file():
        return {}
    if data.is_file() and holds_rolls(data) and isinstance(content := _parsed(data), dict):
        keys = [key for key in content if key.lower() in SPLIT_NAMES or _is_nested(content[key])]
        named = {SPLIT_NAMES[key.lower()]: data / key for key in keys if key.lower() in SPLIT_NAMES}
        if len(named) < len(keys):
            raise UserError(
                f"{data} has pieces under {listing(keys)}. Keep at most one each of train, valid "
                "and test."
            )
        return named
    return find_splits(data, suffixes)


def _rolls(data: Path) -> list[Example]:
    """Read a JSON list of pieces, or a single piece."""
    pieces = _parsed(data.parent if data.parent.is_file() else data)
    pieces = pieces.get(data.name) if isinstance(pieces, dict) else pieces
    if not isinstance(pieces, list) or not all(isinstance(piece, list) for piece in pieces):
        raise UserError(f"{data} must be a list of pieces, of steps, of pitches.")
    if isinstance(next((piece[0] for piece in pieces if piece), None), int | float):
        pieces = [pieces]
    by_source = {f"{data}, piece {n}": piece for n, piece in enumerate(pieces, 1)}
    return [Example(p or UserError(f"{s} is empty."), None, s) for s, p in by_source.items()]


def read_music(data: Path) -> list[Example]:
    examples = _rolls(data) if data.parent.is_file() else []
    for path in _files(data):
        try:
            is_rolls = suffix(path) == ".json"
            examples += _rolls(Path(path)) if is_rolls else [Example(path, None, path)]
        except UserError as error:
            examples.append(Example(error, None, path))
    if not examples:
        raise UserError(f"{data} has no MIDI files or piano rolls.")
    return examples
