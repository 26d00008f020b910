"""NumPy's files: an .npz archive, `x.npy,y.npy`, or a folder of .npy files. No pickle is read.

Arrays with names such as `x_train` and `test_labels` make up splits, each of which has a path of
its own, such as `mnist.npz/train`.
"""

import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netloupe.data.files import RUNS_FOLDER, entries, halves, suffix
from netloupe.data.memory_map import open_map
from netloupe.data.named_splits import SPLIT_NAMES
from netloupe.errors import UserError

SUFFIXES = frozenset({".npy", ".npz"})
_SPLIT = re.compile(rf"(?i)[-_.]?({'|'.join(sorted(SPLIT_NAMES, key=len, reverse=True))})[-_.]?")
_NOTES = ".md", ".txt", ".json", ".py", ".ipynb", ".pdf", ""  # which may lie beside the arrays


def holds_arrays(path: Path) -> bool:
    if path.is_dir():
        inside = [entry for entry in entries(path) if entry.name != RUNS_FOLDER]
        others = (e for e in inside if e.is_dir() or suffix(e.name) not in (".npy", *_NOTES))
        return 2 * len(_files_in(path)) > len(inside) and not any(others)
    if _is_split(path):
        return path.parent.exists() and holds_arrays(path.parent)
    return all(suffix(file) in SUFFIXES and file.is_file() for file in halves(path))


def array_splits(path: Path) -> dict[str, Path]:
    """Return the splits that the names of the arrays tell of. No array is read."""
    is_archive = path.is_dir() or suffix(path) == ".npz"
    return {split: path / split for split in _members(path) if split} if is_archive else {}


def load_arrays(path: Path) -> Any:
    """Return one array, a pair (x, y), or a dict of arrays."""
    if suffix(path) == ".npy":
        arrays = tuple(map(load_array, halves(path)))
        return arrays if arrays[1:] else arrays[0]
    whole, split = (path.parent, path.name) if _is_split(path) else (path, "")
    if not (members := _members(whole).get(split)):
        raise UserError(f"{whole} has no arrays{split and f' for {split}'}.")
    if whole.is_dir():
        return {name: load_array(whole / f"{member}.npy") for name, member in members.items()}
    with _reading(whole), np.load(whole, allow_pickle=False) as archive:
        named = {name: archive[member] for name, member in members.items()}
    return tuple(named.values()) if list(named) == ["arr_0", "arr_1"] else named


def load_array(path: Path) -> NDArray[Any]:
    """Map an .npy file into memory, so that it may be larger than that."""
    with _reading(path):
        array = np.lib.format.open_memmap(path, mode="r")
        return np.ndarray(array.shape, array.dtype, open_map(path), array.offset, array.strides)


def read_if_file(input: Any) -> Any:
    """Return the array in an .npy file, or any other input as it is."""
    is_file = isinstance(input, str | os.PathLike) and suffix(input) == ".npy"
    return load_array(Path(input)) if is_file else input


def _is_split(path: Path) -> bool:
    return path.name in SPLIT_NAMES.values() and not path.exists()


def _files_in(folder: Path) -> list[str]:
    return [Path(entry.name).stem for entry in entries(folder) if suffix(entry.name) == ".npy"]


def _members(path: Path) -> dict[str, dict[str, str]]:
    """Return each array's full name, by its split and by what is left of its name."""
    if path.is_dir():
        names = _files_in(path)
    else:
        with _reading(path), zipfile.ZipFile(path) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
    members: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        match = _SPLIT.search(name)
        split = SPLIT_NAMES[match[1].lower()] if match else ""
        members[split][_SPLIT.sub("", name, 1) or "x"] = name
    # "values" and "interval" name no split.
    return members if "train" in members or "" not in members else {"": {n: n for n in names}}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        if "object" in str(error).lower():
            raise UserError(
                f"{path} holds Python objects, and loading those can run code. Save numbers or "
                "texts, as in np.array(labels, dtype=str)."
            ) from None
        raise UserError(f"{path} cannot be read as NumPy's arrays: {error}") from None
