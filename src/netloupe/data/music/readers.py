"""Finding MIDI files and JSON piano rolls."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from netloupe.data.examples import Example
from netloupe.data.files import read_text, walk
from netloupe.data.folders import suffix
from netloupe.data.music import midi
from netloupe.data.parts import PARTS, find_parts
from netloupe.errors import UserError, listing, log


def _parsed(file: Path) -> Any:
    try:
        return json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not JSON: {error}.") from None


def _files(data: Path) -> list[str]:
    found = list(walk(data)) if data.is_dir() else [str(data)]
    rolls = [p for p in found if suffix(p) == ".json" and os.path.basename(p) != "run.json"]
    return [path for path in found if suffix(path) in midi.SUFFIXES] or rolls


def holds_rolls(data: Path) -> bool:
    """Whether its first JSON file starts with lists in lists, or has such a part."""
    if not (files := _files(data)):
        return False
    with open(files[0], "rb") as file:
        start = file.read(4000).replace(b"\0", b"")
    return bool(re.search(rb'(?i)(^[^[{]*|"(train|val|dev|test)\w*"\s*:\s*)\[\s*\[', start))


def parts(data: Path) -> dict[str, Path]:
    """The keys of a JSON file are parts too, with paths such as `rolls.json/train`."""
    if data.parent.is_file():
        return {}
    if data.is_file() and holds_rolls(data) and isinstance(found := _parsed(data), dict):
        if others := [
            k for k, v in found.items() if k.lower() not in PARTS and isinstance(v, list)
        ]:
            log.warning(
                f"Left out of {data}, as they are not train, valid or test: {listing(others)}"
            )
        return {PARTS[key.lower()]: data / key for key in found if key.lower() in PARTS}
    return find_parts(data, {".json"})


def _rolls(data: Path) -> list[Example]:
    """A list of pieces, or one piece."""
    pieces = _parsed(data.parent if data.parent.is_file() else data)
    pieces = pieces.get(data.name) if isinstance(pieces, dict) else pieces
    if not isinstance(pieces, list) or not all(isinstance(piece, list) for piece in pieces):
        raise UserError(f"{data} must be a list of pieces, of steps, of pitches.")
    if isinstance(next((piece[0] for piece in pieces if piece), None), int | float):
        pieces = [pieces]
    found = [Example(piece, None, f"{data}, piece {n}") for n, piece in enumerate(pieces, start=1)]
    if empty := [example.source for example in found if not example.input]:
        log.warning(f"Left out, as they are empty: {listing(empty, 3, '; ')}")
    return [example for example in found if example.input]


def read_music(data: Path, *columns: str | None) -> list[Example]:
    if any(columns):
        raise UserError("Music has no columns: leave out --input and --target.")
    examples = _rolls(data) if data.parent.is_file() else []
    for path in _files(data):
        examples += _rolls(Path(path)) if suffix(path) == ".json" else [Example(path, None, path)]
    if not examples:
        raise UserError(f"{data} has no MIDI files or piano rolls.")
    return examples
