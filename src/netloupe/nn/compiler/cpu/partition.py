"""Divides a batch among threads.

A *work item* is one direction of one *chunk* of the batch. A thread takes an item through all its
steps, so steps need no barrier. A chunk's sequences are sorted longest first, which makes those
still running at any step a prefix.
"""

from array import array
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from netloupe.nn.compiler.cpu.convention import write_table
from netloupe.nn.compiler.cpu.layout import BLOCK
from netloupe.nn.sequences import BatchLayout, check_lengths

SMALLEST_SHARE = 200_000  # multiply-adds that repay the waking of a thread
CACHED_WEIGHTS = 200_000  # floats that a core's own cache keeps from one step to the next


class Partition(NamedTuple):
    """How one call is divided. `Header` describes the fields that it shares."""

    table: "array[int]"
    tokens: int
    positions: int
    chunks: int
    num_threads: int
    split_columns: bool
    unpacked: bool


def partition(layout: BatchLayout, directions: int, weights: int, num_threads: int) -> Partition:
    """`weights` counts one direction's parameters, which is the multiply-adds of one token."""
    if (packed := layout.packed) is not None:
        sizes, indices = tuple(packed.batch_sizes.tolist()), packed.sorted_indices
        order = None if indices is None else tuple(indices.tolist())
        return _of_packed(sizes, order, len(packed.data), directions, weights, num_threads)
    lengths = None if layout.lengths is None else tuple(layout.lengths.tolist())
    return _of_padded(*layout[:3], lengths, directions, weights, num_threads)


@lru_cache(maxsize=16)
def _of_padded(
    steps: int, batch: int, batch_first: bool, lengths: tuple[int, ...] | None, *rest: int
) -> Partition:
    lengths = lengths or (steps,) * batch
    check_lengths(lengths, steps)
    step, row = (1, steps) if batch_first else (batch, 1)
    order = sorted(range(batch), key=lengths.__getitem__, reverse=True)
    offsets = [i * row for i in order]
    sequences = dict(length=[lengths[i] for i in order], offset=offsets, state_index=order)
    return _divide(range(0, steps * step, step), sequences, steps * batch, *rest)


@lru_cache(maxsize=16)
def _of_packed(
    sizes: tuple[int, ...], order: tuple[int, ...] | None, tokens: int, *rest: int
) -> Partition:
    indices = order or range(sizes[0])
    descending = list(sizes) == sorted(sizes, reverse=True) and sizes[-1] > 0
    if not descending or sum(sizes) != tokens or sorted(indices) != list(range(sizes[0])):
        raise ValueError("This PackedSequence's data, batch_sizes and indices do not agree.")
    lengths: list[int] = []
    for length in range(len(sizes), 0, -1):
        lengths += [length] * (sizes[length - 1] - len(lengths))
    sequences = dict(length=lengths, offset=range(sizes[0]), state_index=indices)
    return _divide([0, *accumulate(sizes[:-1])], sequences, tokens, *rest)


def _divide(
    step_offsets: Sequence[int],
    sequences: Mapping[str, Sequence[int]],
    positions: int,
    directions: int,
    weights: int,
    num_threads: int,
) -> Partition:
    lengths = sequences["length"]
    batch, tokens = len(lengths), sum(lengths)
    # All of torch's threads or one: a team that changes size makes OpenMP restart threads.
    if tokens * directions * weights < 2 * SMALLEST_SHARE:
        num_threads = 1
    # Weights that outgrow a core's cache are best split between cores, not read by each.
    is_large, is_short = weights > CACHED_WEIGHTS, batch < 24 * num_threads or tokens <= BLOCK
    split_columns = num_threads > directions and is_large and is_short
    count = 1 if split_columns else max(1, min(num_threads // directions, batch))
    if count * directions == 1 and not split_columns:
        num_threads = 1
    unpacked = len(step_offsets) == 1 or tokens <= (BLOCK if is_large else 4)
    if lengths[0] == lengths[-1]:
        chunks = [slice(batch * i // count, batch * (i + 1) // count) for i in range(count)]
    else:  # dealt out like cards, so that each chunk has long and short ones
        chunks = [slice(i, None, count) for i in range(count)]
    table = write_table(step_offsets, chunks, **sequences)
    return Partition(table, tokens, positions, count, num_threads, split_columns, unpacked)
