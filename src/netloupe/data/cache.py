"""Decoded pictures, sounds and clips that are too many for memory, in one file that is mapped.

The file only grows, and an index beside it says what lies where. An entry belongs to a path with
its size and times, so a file that changes is decoded again, and no other is. An input in
memory is known by a hash of its content.
"""

import hashlib
import json
import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netloupe.data.audio.readers import Segment
from netloupe.data.memory_map import open_map, release
from netloupe.data.modality import FileBacked, Modality, decode_all
from netloupe.errors import UserError
from netloupe.outputs import replacing
from netloupe.storage import saved

IN_MEMORY = 2**29  # bytes
JUDGED_AFTER = 64  # inputs, whose size stands for that of all
VERSION = 2  # of what the modalities' `decode` gives
KEPT_DAYS = 30  # since a cache was last used
ALIGNMENT = 64

Entry = tuple[int, str, list[int], list[Any]]
"""Where an array starts, its type, its shape, and the rest of its value."""
Tick = Callable[[int, int], None]
"""Told how many inputs have been decoded, and how many have to be."""


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("NETLOUPE_CACHE") or user_cache_path("netloupe"))


def decoded(modality: Modality, inputs: Sequence[Any], part: object, tick: Tick) -> list[Any]:
    """Return each input's value, or the `UserError` that says why it has none."""
    values, size = [], 0
    files = modality if isinstance(modality, FileBacked) else None
    for input, value in zip(inputs, decode_all(modality, inputs), strict=True):
        values.append(value)
        tick(len(values), len(inputs))
        if files and not isinstance(value, UserError):
            array = files.to_cache(value)[0]
            is_view = isinstance(input, np.ndarray) and np.may_share_memory(input, array)
            size += 0 if is_view else array.nbytes
            if size * len(inputs) > IN_MEMORY * max(len(values), min(JUDGED_AFTER, len(inputs))):
                break
    else:
        return values
    values.clear()
    try:
        return _through_cache(files, inputs, Path(str(part)), tick)
    except OSError as error:
        raise UserError(
            f"The decoded {files.noun} are too many for memory, and the cache in {cache_folder()} "
            f"cannot be written: {error.strerror}. Make room, or set NETLOUPE_CACHE to a folder."
        ) from None


def _through_cache(modality: FileBacked, paths: Sequence[Any], part: Path, tick: Tick) -> list[Any]:
    from filelock import FileLock

    (folder := cache_folder()).mkdir(0o700, parents=True, exist_ok=True)
    # The statistics that fitting adds play no part in decoding.
    how = [value for name, value in saved(modality).items() if name not in ("mean", "deviation")]
    identity = os.fsencode(f"{VERSION} {modality.name} {how} {part.resolve()}")
    name = hashlib.sha256(identity).hexdigest()[:24]
    file, keys = folder / f"{name}.decoded", list(map(_key, paths))
    with FileLock(file.with_suffix(".lock")):  # of several processes, the first does the work
        index, problems = _read_index(file, keys), {}
        missing = [i for i, key in enumerate(keys) if key not in index]
        with file.open("ab") as store:
            os.utime(file)
            try:
                values = decode_all(modality, [paths[i] for i in missing])
                for done, (i, value) in enumerate(zip(missing, values, strict=True), start=1):
                    if isinstance(value, UserError):
                        problems[i] = value
                    else:
                        array, *rest = modality.to_cache(value)
                        store.write(bytes(-store.tell() % ALIGNMENT))
                        start = store.tell()
                        store.write(array.tobytes())
                        index[keys[i]] = start, array.dtype.str, list(array.shape), rest
                    tick(done, len(missing))
            finally:  # what is done is kept, though the time ran out
                if missing:
                    store.flush()
                    os.fsync(store.fileno())
                    with replacing(file.with_suffix(".json")) as listed:
                        listed.write(json.dumps(index).encode())
        memory = open_map(file) if index else None
    _remove_unused(folder)

    def value_of(i: int) -> Any:
        start, dtype, shape, rest = index[keys[i]]
        return modality.from_cache(paths[i], np.ndarray(shape, dtype, memory, start), *rest)

    return [problems[i] if i in problems else value_of(i) for i in range(len(paths))]


def _key(input: str | Segment | bytes | NDArray[Any] | UserError) -> str:
    """Hash a file's path, size and times. Its ctime counts too, as a copy can keep its mtime."""
    if isinstance(input, UserError):
        return ""  # nothing is ever stored for it
    if isinstance(input, np.ndarray):
        input = f"{input.dtype} {input.shape}".encode() + input.tobytes()
        release()
    if isinstance(input, bytes):
        return hashlib.sha256(input).hexdigest()[:24]
    path, part = (input.path, input[1:]) if isinstance(input, Segment) else (input, ())
    facts: tuple[int, ...] = ()
    with suppress(OSError, ValueError):  # decoding will name the file
        stat = os.stat(path)
        facts = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return hashlib.sha256(os.fsencode(f"{os.path.abspath(path)} {facts} {part}")).hexdigest()[:24]


def _read_index(file: Path, keys: Sequence[str]) -> dict[str, Entry]:
    """Return the entries that still hold. A cache that is damaged or mostly stale starts again."""
    with suppress(OSError, ValueError, TypeError):
        stored, length = json.loads(file.with_suffix(".json").read_bytes()), file.stat().st_size
        index = {key: stored[key] for key in keys if key in stored}
        spans = [(e[0], np.dtype(e[1]).itemsize * math.prod(e[2])) for e in index.values()]
        used = sum(size + ALIGNMENT for _, size in spans)
        if 2 * used > length and all(start + size <= length for start, size in spans):
            return index
    for stale in (file.with_suffix(".json"), file):
        stale.unlink(missing_ok=True)
    return {}


def _remove_unused(folder: Path) -> None:
    for file in folder.glob("?" * 24 + ".decoded"):
        with suppress(OSError):
            if file.stat().st_mtime < time.time() - KEPT_DAYS * 86400:
                for ending in (".json", ".lock", ".decoded"):
                    file.with_suffix(ending).unlink(missing_ok=True)
