"""Runs a kernel on torch's own OpenMP team.

A pool of our own would compete with torch's workers, which spin between operations. Where torch
has no GNU OpenMP interface, and in a forked child, whose inherited team is dead, kernels run on
the calling thread.
"""

import ctypes
import os
from typing import NamedTuple

import torch

_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_PARALLEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint, ctypes.c_uint)


class Team(NamedTuple):
    """The addresses of the functions that a kernel calls. All zero on a single thread."""

    thread_number: int = 0
    thread_count: int = 0
    barrier: int = 0


ALONE = Team()


def _find() -> tuple[Team, int]:
    names = "omp_get_thread_num", "omp_get_num_threads", "GOMP_barrier", "GOMP_parallel"
    try:
        library = ctypes.CDLL(torch._C.__file__)  # a lookup also searches what it links to
        *team, parallel = (ctypes.cast(library[n], ctypes.c_void_p).value or 0 for n in names)
    except (AttributeError, OSError):
        return ALONE, 0
    return Team(*team), parallel


_team, _address = _find()
_parallel = _PARALLEL(_address)


def _go_serial() -> None:
    global _team
    _team = ALONE


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_go_serial)


def available() -> int:
    """How many threads a kernel may use now."""
    return 1 if _team is ALONE else torch.get_num_threads()


def team(threads: int) -> Team:
    return _team if threads > 1 else ALONE


class Launcher:
    """Calls the function at an address on each thread. The GIL is released meanwhile."""

    def __init__(self, address: int) -> None:
        self._address, self._alone = address, _KERNEL(address)

    def __call__(self, arguments: bytes, threads: int) -> None:
        if threads > 1 and _team is not ALONE:
            _parallel(self._address, arguments, threads, 0)
        else:
            self._alone(arguments)
