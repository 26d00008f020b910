"""Folders and text files as people keep them."""

import os
import re
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import charset_normalizer

from netloupe.errors import UserError, log

_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini"}


def entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """What a folder holds, by name, without hidden files and file managers' clutter."""
    with os.scandir(folder) as found:
        kept = [e for e in found if e.name[0] != "." and e.name.lower() not in _CLUTTER]
    return sorted(kept, key=lambda entry: entry.name)


def walk(folder: str | Path, above: tuple[str, ...] = ()) -> Iterator[str]:
    """The paths of all files in and below a folder. Links are followed, but not in circles."""
    real = os.path.realpath(folder)
    if real not in above:
        for entry in entries(folder):
            yield from walk(entry.path, (*above, real)) if entry.is_dir() else [entry.path]


def read_lines(path: Path) -> list[str]:
    """Only CR and LF end a line: Unicode's other line breaks turn up inside real text."""
    encodings = ["utf_8", "utf_16", "utf_32", "cp1252"]
    # One word to a line looks like a mess to the library, so only the decoding may fail.
    text = charset_normalizer.from_path(path, threshold=10, cp_isolation=encodings).best()
    if text is None:
        raise UserError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    if text.encoding == "cp1252" and not text.raw.isascii():
        log.warning(f"{path} is not UTF-8, so it was read as Windows-1252.")
    return re.split(r"\r\n|\r|\n", str(text).rstrip())


def run_script(file: str) -> dict[str, Any]:
    """What a Python file of the user's defines. It may import the files beside it."""
    folder = os.path.dirname(os.path.abspath(file))
    sys.path.insert(0, folder)
    try:
        return runpy.run_path(file)
    except UserError:
        raise
    except (Exception, SystemExit) as error:  # the user's own code
        raise UserError(f"{file} could not be run: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
