"""Finding the files that a column names: by path or by name, with or without an extension."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from netloupe.data.examples import evenly
from netloupe.data.files import suffix
from netloupe.data.named_splits import SPLIT_NAMES
from netloupe.data.table.names import words_of
from netloupe.data.table.table import Column, Table
from netloupe.errors import UserError, listing

DEEPEST, MOST_FILES = 5, 2_000_000  # of a search
# A table in a folder of such a name lists files in the folders beside that one.
_OF_LISTS = re.compile(r"meta(data)?|annotations?|labels?|lists?|splits?|manifests?|csv|etc", re.I)


def locate(
    table: Table, column: Column, suffixes: Collection[str], split: str, depth: int = DEEPEST
) -> list[str] | None:
    """Return each cell's file, or None if most are not there. An empty cell stays empty.

    A cell without an extension may stand for a file with one of `suffixes`. `split` is that of a
    table whose name does not say.
    """
    cells = [re.sub(r"(?<=\w)#\d+$", "", cell.replace("\\", "/")) for cell in column.cells]
    sample = evenly(list(filter(None, cells)), 100)
    for folder in (table.folder, Path()):
        if 2 * sum(os.path.isfile(folder / cell) for cell in sample) >= max(1, len(sample)):
            return [cell and str(folder / cell) for cell in cells]
    by_name = defaultdict(list)
    for path in islice(_files_near(table.folder, depth), MOST_FILES):
        by_name[(name := os.path.basename(path).casefold())].append(path)
        if suffix(name) in suffixes and path != table.source:
            by_name[os.path.splitext(name)[0]].append(path)
    # Absolute paths from another machine are matched by what follows their common folder.
    moved = _common_folder(list(filter(None, cells)))

    def matches(cell: str) -> list[str]:
        ending = "/" + cell.removeprefix(moved).casefold().lstrip("./")
        return [p for p in by_name.get(ending.rpartition("/")[2], ()) if _ends_with(p, ending)]

    if 2 * sum(bool(matches(cell)) for cell in sample) < max(1, len(sample)):
        return None
    return [
        cell and _choose(table, row, split, matches(cell) or [str(table.folder / cell)])
        for row, cell in enumerate(cells)
    ]


def _ends_with(path: str, ending: str) -> bool:
    full = "/" + path.replace("\\", "/").casefold()
    return full.endswith(ending) or os.path.splitext(full)[0].endswith(ending)


def _common_folder(cells: list[str]) -> str:
    if not cells or not all(re.match(r"/|[A-Za-z]:/", cell) for cell in cells):
        return ""
    folders = [posixpath.dirname(cell).lstrip("/") for cell in cells]
    return cells[0][: len(cells[0]) - len(cells[0].lstrip("/"))] + posixpath.commonpath(folders)


def _files_near(folder: Path, depth: int) -> Iterator[str]:
    top = os.path.normpath(folder / ".." if _OF_LISTS.fullmatch(folder.resolve().name) else folder)
    for parent, folders, files in os.walk(top, followlinks=True):
        is_deep = parent.count(os.sep) - top.count(os.sep) >= depth
        folders[:] = [] if is_deep else sorted(name for name in folders if name[0] not in "._")
        yield from (os.path.normpath(os.path.join(parent, name)) for name in sorted(files))


def _choose(table: Table, row: int, split: str, paths: list[str]) -> str:
    """Of several files with one name, take the one in the folder of the table's own split."""
    if len(paths) > 1:
        wanted = _splits_in(Path(table.source).stem.replace("submission", "test")) or {split}
        splits = {path: _splits_in(os.path.relpath(path, table.folder)) for path in paths}
        in_split = [path for path in paths if splits[path] & wanted]
        paths = in_split or [path for path in paths if not splits[path]] or paths
    if len(paths) > 1:  # a text or a table beside a recording is a note on it
        paths = [path for path in paths if suffix(path) not in (".txt", ".json", ".csv")] or paths
    if len(paths) > 1:
        raise UserError(
            f"{table.where(row)} could name any of {listing(paths)}. Write each file's folder and "
            "extension in the table."
        )
    return paths[0]


def _splits_in(name: str) -> set[str]:
    return {SPLIT_NAMES[word] for word in words_of(name) if word in SPLIT_NAMES}
