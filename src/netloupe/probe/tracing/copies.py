"""Copies of a pass's outputs, in large blocks of memory that later passes use again.

Fresh memory costs a page fault every 4 KB. benchmarks/memory.py measures what this saves.
"""

import weakref
from collections import deque

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

BLOCK, SMALL = 2**24, 2**16  # bytes
_spare: deque[NDArray[np.uint8]] = deque(maxlen=12)


class Copier:
    """Copies tensors. One that has not changed since it was last copied gets the same copy."""

    def __init__(self) -> None:
        self._free: NDArray[np.uint8] = np.empty(0, np.uint8)
        self._copies: dict[int, tuple[weakref.ref[Tensor], int, Tensor]] = {}

    def __call__(self, tensor: Tensor) -> Tensor:
        if tensor.is_inference():  # it has no version to compare
            return tensor.clone()
        known = self._copies.get(id(tensor))
        if known is None or known[0]() is not tensor or known[1] != tensor._version:
            known = weakref.ref(tensor), tensor._version, self._copy(tensor)
            self._copies[id(tensor)] = known
        return known[2]

    def _copy(self, tensor: Tensor) -> Tensor:
        plain = tensor.is_cpu and tensor.is_floating_point() and tensor.layout is torch.strided
        memory = self.allocate(tensor.nbytes) if plain and not tensor.is_nested else None
        if memory is None:
            return tensor.detach().clone()
        strides = torch.empty_like(tensor, device="meta").stride()
        return memory.view(tensor.dtype).as_strided(tensor.shape, strides).copy_(tensor.detach())

    def allocate(self, size: int) -> Tensor | None:
        """Return `size` bytes, or None if they are too few to matter or too many for a block."""
        if not SMALL <= size <= BLOCK:
            return None
        if len(self._free) < size:
            self._free = _take_block()
        memory, self._free = self._free[:size], self._free[size + -size % 64 :]
        return torch.from_numpy(memory)


def _take_block() -> NDArray[np.uint8]:
    """Return a block of memory, which becomes spare when the last tensor in it is freed."""
    try:
        block = _spare.pop()
    except IndexError:
        block = np.empty(BLOCK + 64, np.uint8)  # NumPy asks Linux for huge pages
    aligned = np.frombuffer(block.data, np.uint8, BLOCK, -block.ctypes.data % 64)
    weakref.finalize(aligned, _spare.append, block)
    return aligned
