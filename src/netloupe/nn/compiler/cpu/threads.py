"""Runs a kernel on torch's own OpenMP team.

A pool of our own would compete with torch's workers, which spin between operations. Where torch
has no GNU OpenMP interface, and in a forked child, whose inherited team is dead, kernels run on
the calling thread.
"""

import ctypes
import os

import torch

_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_PARALLEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint, ctypes.c_uint)
_SYMBOLS = "omp_get_thread_num", "omp_get_num_threads", "GOMP_barrier"
_SERIAL = [0] * len(_SYMBOLS)


def _find(symbol: str) -> int:
    library = ctypes.CDLL(torch._C.__file__)  # a lookup also searches what it links to
    return ctypes.cast(library[symbol], ctypes.c_void_p).value or 0


try:
    _functions = [_find(symbol) for symbol in _SYMBOLS]
    _parallel = _PARALLEL(_find("GOMP_parallel"))
except (AttributeError, OSError):
    _functions = _SERIAL


def _go_serial() -> None:
    global _functions
    _functions = _SERIAL


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_go_serial)


def available() -> int:
    """Return how many threads a kernel may use now."""
    return 1 if _functions is _SERIAL else torch.get_num_threads()


def openmp_functions(num_threads: int) -> list[int]:
    """Return the addresses of the functions that a kernel calls. On one thread they are zero."""
    return _functions if num_threads > 1 else _SERIAL


class Launcher:
    """Calls the function at an address on each thread. The GIL is released meanwhile."""

    def __init__(self, address: int, owner: object) -> None:
        self._address, self._serial = address, _KERNEL(address)
        self._owner = owner  # the code is freed with it

    def __call__(self, arguments: bytes, num_threads: int) -> None:
        if num_threads > 1 and _functions is not _SERIAL:
            _parallel(self._address, arguments, num_threads, 0)
        else:
            self._serial(arguments)
