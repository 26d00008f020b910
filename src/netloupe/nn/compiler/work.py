"""Divides a batch among threads, and describes the division to the kernel.

A *job* is one direction of one *chunk* of the batch. A thread takes a job through all its steps,
so steps need no barrier. A chunk's sequences are sorted longest first, which makes those still
running at any step a prefix.
"""

from __future__ import annotations

from array import array
from functools import lru_cache
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

from netloupe.nn.sequences import Layout, check_lengths

GROUP = 96  # sequences that a job has in hand at once
BLOCK = 128  # tokens gathered for the products that do not wait for the state; at least GROUP
SMALLEST_SHARE = 200_000  # multiply-adds that repay the waking of a thread
CACHED_WEIGHTS = 200_000  # floats that a core's own cache keeps from one step to the next

N = TypeVar("N")


class Header(NamedTuple, Generic[N]):
    """A kernel's first arguments, all 64-bit integers. Addresses of absent tensors are zero.

    After it come the addresses of the watched values, the entering states, the leaving states,
    the parameters, and going backward the parameters' gradients.
    """

    thread_number: N
    thread_count: N
    barrier: N
    together: N  # if 1, all threads work on every job, each on its own columns of a product
    unpacked: N  # if 1, the matrices and their gradients are used where they lie
    chunks: N
    table: N
    steps: N
    batch: N
    tokens: N  # those that are not padding
    positions: N  # the rows of x, padding included
    packed: N
    packed_size: N  # floats for each direction
    scratch: N
    job_size: N  # floats of scratch for each job
    sums: N  # each job's gradients of the weights, laid out like the packed weights
    x: N
    reset: N
    tape: N
    x_gradient: N


class Work(NamedTuple):
    """`table` holds an offset for each step; a length, an offset and a state index for each
    sequence; and the first sequence, last sequence and first tape row of each chunk. A token's
    row of x is its step's offset plus its sequence's.
    """

    table: array[int]
    tokens: int
    positions: int
    chunks: int
    threads: int
    together: bool
    unpacked: bool


def divide(layout: Layout, directions: int, weights: int, threads: int) -> Work:
    """`weights` counts one direction's parameters, which is the multiply-adds of one token."""
    packed = layout.packed
    if packed is not None:
        sizes, order = tuple(packed.batch_sizes.tolist()), packed.sorted_indices
        order_list = None if order is None else tuple(order.tolist())
        return _divide_packed(sizes, order_list, len(packed.data), directions, weights, threads)
    lengths = None if layout.lengths is None else tuple(layout.lengths.tolist())
    return _divide_padded(*layout[:3], lengths, directions, weights, threads)


@lru_cache(maxsize=16)
def _divide_padded(
    steps: int, batch: int, batch_first: bool, lengths: tuple[int, ...] | None, *how: int
) -> Work:
    lengths = lengths or (steps,) * batch
    check_lengths(lengths, steps)
    step, row = (1, steps) if batch_first else (batch, 1)
    order = sorted(range(batch), key=lengths.__getitem__, reverse=True)
    sequences = [(lengths[i], i * row, i) for i in order]
    return _share(array("q", range(0, steps * step, step)), sequences, steps * batch, *how)


@lru_cache(maxsize=16)
def _divide_packed(
    sizes: tuple[int, ...], order: tuple[int, ...] | None, tokens: int, *how: int
) -> Work:
    indices = order or range(sizes[0])
    descending = list(sizes) == sorted(sizes, reverse=True) and sizes[-1] > 0
    if not descending or sum(sizes) != tokens or sorted(indices) != list(range(sizes[0])):
        raise ValueError("This PackedSequence's data, batch_sizes and indices do not agree.")
    lengths: list[int] = []
    for length in range(len(sizes), 0, -1):
        lengths += [length] * (sizes[length - 1] - len(lengths))
    sequences = list(zip(lengths, range(sizes[0]), indices, strict=True))
    return _share(array("q", accumulate(sizes[:-1], initial=0)), sequences, tokens, *how)


def _share(
    table: array[int],
    sequences: list[tuple[int, int, int]],
    positions: int,
    directions: int,
    weights: int,
    threads: int,
) -> Work:
    batch = len(sequences)
    tokens = sum(length for length, _, _ in sequences)
    # All of torch's threads or one: a team that changes size makes OpenMP restart threads.
    threads = threads if tokens * directions * weights >= 2 * SMALLEST_SHARE else 1
    chunks = max(1, min(threads // directions, batch))
    # Weights that outgrow a core's cache are best split between cores, not read by each.
    together = (
        threads > directions
        and weights > CACHED_WEIGHTS
        and (batch < 24 * threads or tokens <= BLOCK)
    )
    if together:
        chunks = 1
    elif chunks * directions == 1:
        threads = 1
    unpacked = len(table) == 1 or tokens <= (BLOCK if weights > CACHED_WEIGHTS else 4)
    if sequences[0][0] == sequences[-1][0]:
        shares = [sequences[batch * i // chunks : batch * (i + 1) // chunks] for i in range(chunks)]
    else:  # dealt out like cards, so that each chunk has long and short ones
        shares = [sequences[i::chunks] for i in range(chunks)]
    bounds, first, tape = [], 0, 0
    for share in shares:
        table.extend([number for sequence in share for number in sequence])
        bounds += [first, first + len(share), tape]
        first += len(share)
        tape += sum(length for length, _, _ in share)
    table.extend(bounds)
    return Work(table, tokens, positions, chunks, threads, together, unpacked)
