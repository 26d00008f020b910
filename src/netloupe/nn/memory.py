"""Memory for the layers' results and scratch. benchmarks/memory.py measures each part's gain."""

import ctypes
import math
import mmap
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

FLOAT_BYTES = 4
HUGE_PAGE = 2 * 2**20
MOST_KEPT = 128 * 2**20  # bytes
_FLOAT = torch.empty(0, dtype=torch.float32, device="cpu")
_ADVICE = getattr(mmap, "MADV_HUGEPAGE", None)  # Linux alone has it


class _PerThread(threading.local):
    arena: Callable[[int], Tensor | None] | None = None
    scratch: Tensor | None = None


_local = _PerThread()


def empty(*shape: int) -> Tensor:
    """Allocate float32 on the CPU, whatever torch's defaults are.

    A large block comes fresh from the system on every call, and faulting it in by small pages
    can take longer than the kernel does, so it asks for huge ones.
    """
    size = FLOAT_BYTES * math.prod(shape)
    if _local.arena and (memory := _local.arena(size)) is not None:
        return memory.view(torch.float32).view(shape)
    tensor = _FLOAT.new_empty(*shape)
    if size >= 2 * HUGE_PAGE and _ADVICE is not None:
        skipped = -tensor.data_ptr() % HUGE_PAGE
        start, length = tensor.data_ptr() + skipped, (size - skipped) // HUGE_PAGE * HUGE_PAGE
        ctypes.pythonapi.madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), _ADVICE)
    return tensor


@contextmanager
def allocating_from(arena: Callable[[int], Tensor | None] | None) -> Iterator[None]:
    """Within this block, layers first ask `arena(size)` for the bytes of their results."""
    before, _local.arena = _local.arena, arena
    try:
        yield
    finally:
        _local.arena = before


def scratch(floats: int) -> Tensor:
    """Return memory for one launch. A calling thread keeps it, to save faulting in more."""
    kept = _local.scratch
    if kept is not None and floats <= kept.numel():
        return kept
    _local.scratch = kept = None
    with allocating_from(None):
        block = empty(floats)
    if FLOAT_BYTES * floats <= MOST_KEPT:
        _local.scratch = block
    return block
