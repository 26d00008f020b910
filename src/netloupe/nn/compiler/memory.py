"""Memory for kernels to write into."""

import ctypes
import math
import mmap
import threading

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
    tensor = _FLOAT.new_empty(shape)
    size = 4 * math.prod(shape)
    if size >= 2 * HUGE_PAGE and _ADVICE is not None:
        skipped = -tensor.data_ptr() % HUGE_PAGE
        start, length = tensor.data_ptr() + skipped, (size - skipped) // HUGE_PAGE * HUGE_PAGE
        ctypes.pythonapi.madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), _ADVICE)
    return tensor


def scratch(floats: int) -> Tensor:
    """Memory for one launch. A calling thread keeps its block, to save faulting in another."""
    kept: Tensor | None = getattr(_local, "scratch", None)
    if kept is not None and floats <= kept.numel():
        return kept
    _local.scratch = kept = None
    block = empty(floats)
    if 4 * floats <= MOST_KEPT:
        _local.scratch = block
    return block
