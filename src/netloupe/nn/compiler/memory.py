"""Memory for kernels to write into."""

import ctypes
import math
import mmap
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

HUGE_PAGE = 2 * 2**20
MOST_KEPT = 128 * 2**20  # bytes
_local = threading.local()
_FLOAT = torch.empty(0, dtype=torch.float32, device="cpu")
_ADVICE = getattr(mmap, "MADV_HUGEPAGE", None)  # Linux alone has it


def empty(*shape: int) -> Tensor:
    """Float32 on the CPU, whatever torch's defaults are.

    A large block comes fresh from the system on every call, and faulting it in by small pages
    can take longer than the kernel does, so it asks for huge ones.
    """
    size = 4 * math.prod(shape)
    if (lender := getattr(_local, "lender", None)) and (lent := lender(size)) is not None:
        return lent.view(torch.float32).view(shape)  # type: ignore[no-any-return]
    tensor = _FLOAT.new_empty(shape)
    if size >= 2 * HUGE_PAGE and _ADVICE is not None:
        skipped = -tensor.data_ptr() % HUGE_PAGE
        start, length = tensor.data_ptr() + skipped, (size - skipped) // HUGE_PAGE * HUGE_PAGE
        ctypes.pythonapi.madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), _ADVICE)
    return tensor


@contextmanager
def lent_by(lender: Callable[[int], Tensor | None] | None) -> Iterator[None]:
    """Within this block, `empty` first asks the lender for its bytes."""
    before, _local.lender = getattr(_local, "lender", None), lender
    try:
        yield
    finally:
        _local.lender = before


def scratch(floats: int) -> Tensor:
    """Memory for one launch. A calling thread keeps its block, to save faulting in another."""
    kept: Tensor | None = getattr(_local, "scratch", None)
    if kept is not None and floats <= kept.numel():
        return kept
    _local.scratch = kept = None
    with lent_by(None):
        block = empty(floats)
    if 4 * floats <= MOST_KEPT:
        _local.scratch = block
    return block
