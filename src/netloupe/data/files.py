"""Listing folders and reading text files, with errors that name the file and the cure."""

import gzip
import hashlib
import io
import os
import re
import runpy
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from netloupe.data.encodings import decode
from netloupe.errors import UserError

DEEPEST = 64  # levels of folders, or of JSON
LARGEST_TEXT = 2**30  # bytes in a text file or table, once unpacked
RUNS_FOLDER, RUN_FILE = "runs", "run.json"
_HASHED_BLOCK = 2**16  # bytes
_SHARD = re.compile(r"-(\d{5})-of-\d{5}(-[0-9a-f]+)?(?=\.parquet$)")
_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini"}


def entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """Return a folder's entries by name, without hidden files and file managers' clutter."""
    with os.scandir(folder) as scanned:
        kept = [e for e in scanned if e.name[0] != "." and e.name.lower() not in _CLUTTER]
    return sorted(kept, key=lambda entry: entry.name)


def walk(folder: str | Path, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the path of each file in and below a folder. Links are followed, but not in circles."""
    real = os.path.realpath(folder)
    if len(above) > DEEPEST:
        raise UserError(f"{above[0]} has folders more than {DEEPEST} levels deep. Flatten it.")
    if real not in above:
        for entry in entries(folder):
            yield from walk(entry.path, (*above, real)) if entry.is_dir() else [entry.path]


def files_below(data: Path, suffixes: Collection[str], noun: str) -> list[str]:
    """Return the files in and below a folder that have one of `suffixes`, or a file by itself."""
    paths = [p for p in walk(data) if suffix(p) in suffixes] if data.is_dir() else [str(data)]
    if not paths:
        raise UserError(f"{data} has no {noun} in or below it.")
    return paths


def is_run_folder(folder: Path) -> bool:
    return os.path.exists(folder / RUN_FILE)


def cannot_open(path: object, error: OSError) -> UserError:
    return UserError(f"{path} cannot be opened: {error.strerror}.")


def suffix(path: str | os.PathLike[str]) -> str:
    return os.path.splitext(path)[1].lower()


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return a file's text, with LF after each line. A name that ends in .gz is unpacked."""
    if suffix(path) in (".zip", ".7z", ".rar", ".tar", ".tgz", ".bz2", ".xz"):
        raise UserError(f"{path} is an archive. Unpack it first.")
    content, size = b"", path.stat().st_size
    try:
        if suffix(path) == ".gz":
            with gzip.open(path) as file:
                size = file.seek(LARGEST_TEXT + 1)  # which stops at the end, and keeps nothing
        if size <= LARGEST_TEXT:
            content = path.read_bytes()
            content = gzip.decompress(content) if suffix(path) == ".gz" else content
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} cannot be unpacked: {error}.") from None
    if size > LARGEST_TEXT:
        raise UserError(f"{path} holds more than {LARGEST_TEXT / 2**30:g} GB. Use a part of it.")
    text = decode(content, path, encoding)
    if "\r" not in text:
        return text
    # A CR on its own ends a line only in a file where that is the usual way.
    text = re.sub(r"\r\r?\n", "\n", text)
    return text.replace("\r", "\n" if text.count("\r") > text.count("\n") else " ")


def content_digest(path: str | os.PathLike[str]) -> bytes:
    """Hash a file. Of a large file, only its size and sixteen evenly spaced blocks count."""
    with open_bytes(path, "a") as file:
        size = file.seek(0, os.SEEK_END)
        digest = hashlib.sha256(b"%d " % size)
        for start in range(0, size, max(_HASHED_BLOCK, size // 16)):
            file.seek(start)
            digest.update(file.read(_HASHED_BLOCK))
    return digest.digest()


def open_bytes(input: Any, what: str) -> BinaryIO:
    """Open a path or a file's bytes. `what` names the content in errors, as in "a sound"."""
    if not isinstance(input, str | os.PathLike | bytes):
        raise UserError(f"This run takes {what} file or its bytes, not {type(input).__name__}.")
    try:
        return io.BytesIO(input) if isinstance(input, bytes) else open(input, "rb")
    except OSError as error:
        raise cannot_open(os.fsdecode(input), error) from None


def read_lines(path: Path, encoding: str | None = None) -> list[str]:
    """Return the lines as `wc -l` counts them. Unicode's other line breaks occur in real text."""
    text = read_text(path, encoding)
    return text.removesuffix("\n").split("\n") if text else []


def halves(data: Path) -> list[Path]:
    """Split `a.de,a.en` into its two files, or return `data` alone if it is one path."""
    name = str(data)
    for comma in () if os.path.exists(name) else re.finditer(",", name):
        first = Path(name[: comma.start()])
        second = Path(os.path.expanduser(name[comma.end() :]))
        if first.is_file():
            beside = first.parent / second  # the second may be named relative to the first
            is_beside = beside.exists() and (not second.exists() or len(second.parts) == 1)
            return [first, beside if is_beside else second]
    return [data]


def is_later_shard(name: str) -> bool:
    match = _SHARD.search(name)
    return match is not None and int(match[1]) > 0


def without_shard(name: str) -> str:
    return _SHARD.sub("", name)


def shards_of(path: Path) -> list[Path]:
    """Return all the files of a Parquet table from its first, as Hugging Face names them."""
    if not _SHARD.search(path.name) or is_later_shard(path.name):
        return [path]
    shards = (Path(entry.path) for entry in entries(path.parent) if _SHARD.search(entry.name))
    return [shard for shard in shards if without_shard(shard.name) == without_shard(path.name)]


def joined(files: Iterable[Path]) -> Path:
    return Path(",".join(map(str, files)))


def run_script(file: str) -> dict[str, Any]:
    """Run a user's Python file and return its globals. It may import the files beside it."""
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
