"""Folders and text files as people keep them."""

import gzip
import io
import os
import re
import runpy
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import charset_normalizer

from netloupe.errors import UserError, log

DEEPEST = 64  # levels of folders, or of JSON
LARGEST_TEXT = 2**30  # bytes in a text file or table, once unpacked
_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini"}


def entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """What a folder holds, by name, without hidden files and file managers' clutter."""
    with os.scandir(folder) as found:
        kept = [e for e in found if e.name[0] != "." and e.name.lower() not in _CLUTTER]
    return sorted(kept, key=lambda entry: entry.name)


def walk(folder: str | Path, above: tuple[str, ...] = ()) -> Iterator[str]:
    """The paths of all files in and below a folder. Links are followed, but not in circles."""
    real = os.path.realpath(folder)
    if len(above) > DEEPEST:
        raise UserError(f"{above[0]} has folders more than {DEEPEST} levels deep. Flatten it.")
    if real not in above:
        for entry in entries(folder):
            yield from walk(entry.path, (*above, real)) if entry.is_dir() else [entry.path]


def read_text(path: Path) -> str:
    """With every line ended by LF. A file whose name ends in .gz is unpacked."""
    content, size = b"", path.stat().st_size
    try:
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as file:
                size = file.seek(LARGEST_TEXT + 1)  # which stops at the end, and keeps nothing
        if size <= LARGEST_TEXT:
            content = path.read_bytes()
            content = gzip.decompress(content) if path.suffix.lower() == ".gz" else content
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} cannot be unpacked: {error}.") from None
    if size > LARGEST_TEXT:
        raise UserError(f"{path} holds more than {LARGEST_TEXT / 2**30:g} GB. Use a part of it.")
    encodings = ["utf_8", "utf_16", "utf_32", "cp1252"]
    # One word to a line looks like a mess to the library, so only the decoding may fail.
    found = charset_normalizer.from_bytes(content, threshold=10, cp_isolation=encodings)
    text = next((one for one in found if "utf_8" in one.could_be_from_charset), found.best())
    if text is None:
        raise UserError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    if text.encoding == "cp1252" and not text.raw.isascii():
        log.warning(f"{path} is not UTF-8, so it was read as Windows-1252.")
    return re.sub(r"\r\n?", "\n", str(text))


def open_bytes(input: Any, what: str) -> BinaryIO:
    """A path, or a file's bytes, for reading. `what` is such as "a sound"."""
    if not isinstance(input, str | os.PathLike | bytes):
        raise UserError(f"This run takes {what} file or its bytes, not {type(input).__name__}.")
    try:
        return io.BytesIO(input) if isinstance(input, bytes) else open(input, "rb")
    except OSError as error:
        raise UserError(f"{os.fsdecode(input)} cannot be opened: {error.strerror}.") from None


def read_lines(path: Path) -> list[str]:
    """Only CR and LF end a line: Unicode's other line breaks turn up inside real text."""
    return read_text(path).rstrip().split("\n")


def every_line(path: Path) -> list[str]:
    """With the empty ones at the end, for a file whose lines match another's."""
    text = read_text(path)
    return text.removesuffix("\n").split("\n") if text else []


def halves(data: Path) -> list[Path]:
    """The two files of `a.de,a.en`, or else `data` alone. The second may lie beside the first."""
    name = str(data)
    for comma in () if os.path.exists(name) else re.finditer(",", name):
        first = Path(name[: comma.start()])
        second = Path(os.path.expanduser(name[comma.end() :]))
        if first.is_file():
            beside = first.parent / second
            is_beside = beside.exists() and (not second.exists() or len(second.parts) == 1)
            return [first, beside if is_beside else second]
    return [data]


def joined(files: Iterable[Path]) -> Path:
    return Path(",".join(map(str, files)))


def resolved(data: Path) -> Path:
    return joined(file.resolve() for file in halves(data))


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
