"""Memory-mapped files, whose pages are released after reading so that resident memory stays low."""

import mmap
import time
import weakref
from pathlib import Path

LEAST_INTERVAL, COST_SHARE = 0.02, 0.02  # seconds between releases; their share of the time
_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_next_release = 0.0


def open_map(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if hasattr(mmap, "MADV_DONTNEED"):  # Windows has no such advice
        _maps.add(memory)
    return memory


def release() -> None:
    """Release the pages that were read. The system keeps them cached for as long as it has room."""
    global _next_release
    if _maps and (began := time.perf_counter()) > _next_release:
        for memory in _maps:
            memory.madvise(mmap.MADV_DONTNEED)
        _next_release = began + max(LEAST_INTERVAL, (time.perf_counter() - began) / COST_SHARE)
