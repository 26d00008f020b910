"""Finding windows that were cut from one recording, by the rows that they share exactly.

If two windows overlap, one of them starts inside the other. So the index holds only one shingle
for each window, its first rows, and all windows are scanned for those with a rolling hash.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from netloupe.data.copies.links import Components, Hashes, Link, row_hashes
from netloupe.data.examples import evenly
from netloupe.data.memory_map import release
from netloupe.data.signals import Frames

SPARE_BITS = 6  # beyond those that chance gives the likeliest pair of windows
CHUNK_NUMBERS, SAMPLED_NUMBERS = 2**18, 2**18
_BASE = 0x9E3779B97F4A7C15  # of the rolling hash
_FILTER_BITS = 22
_LENGTHS = np.unique(np.round(2 ** np.arange(1, 30, 1 / 3))).astype(int)  # that a shingle may have

Indices = NDArray[np.intp]
Heads = dict[int, dict[int, tuple[int, int]]]  # by length and hash: a shingle's window and row


def overlapping(windows: Sequence[Frames]) -> list[Link]:
    """Link the windows that agree in every row of an overlap, unless chance could explain it."""
    bits, needed = _bits(sampled(windows)), 2 * math.log2(len(windows)) + SPARE_BITS
    used = bits > 0  # the channels that are compared
    heads: Heads = defaultdict(dict)
    for first, rows, bounds in chunks(windows):
        owners, starts, lengths = _heads(rows, bounds, bits, needed)
        keys = _RollingHash(rows[:, used]).hashes(starts, starts + lengths)
        columns = lengths, keys, first + owners, starts - bounds[owners]
        for length, key, owner, start in zip(*(c.tolist() for c in columns), strict=True):
            # Of the windows that start alike, the longest reaches all that the others do.
            rival, _ = heads[length].setdefault(key, (owner, start))
            if len(windows[rival]) < len(windows[owner]):
                heads[length][key] = owner, start
    components, motifs = Components(len(windows)), set()
    for i, place, (j, start) in _occurrences(windows, used, heads):
        if j not in motifs and components.are_apart(i, j):
            if np.equal(*aligned(windows, i, j, place - start))[:, used].all():
                components.join(i, j)
            else:  # the shingle comes up by chance, as those of a clean wave do
                motifs.add(j)
    return [(i, j) for i, j in components.links if j not in motifs]


def aligned(windows: Sequence[Frames], i: int, j: int, offset: int) -> tuple[Frames, Frames]:
    """Return the overlapping parts of two windows, if the second starts `offset` rows later."""
    a, b = windows[i][max(0, offset) :], windows[j][max(0, -offset) :]
    return np.asarray(a[: len(b)], np.float32), np.asarray(b[: len(a)], np.float32)


def sampled(windows: Sequence[Frames]) -> list[Frames]:
    """Return the starts of a few windows, which are enough to measure their scale."""
    count = max(16, SAMPLED_NUMBERS * len(windows) // sum(window.size for window in windows))
    return [
        np.asarray(window[: SAMPLED_NUMBERS // 16], np.float32) for window in evenly(windows, count)
    ]


def chunks(windows: Sequence[Frames]) -> Iterator[tuple[int, Frames, Indices]]:
    """Yield a few windows at a time: the first one's index, their rows, and where each starts.

    The starts are followed by the end of the last window.
    """
    bounds = np.cumsum([0, *map(len, windows)])
    parts = bounds[:-1] * windows[0].shape[1] // CHUNK_NUMBERS
    firsts = np.flatnonzero(np.diff(parts, prepend=-1)).tolist()
    for first, end in zip(firsts, [*firsts[1:], len(windows)], strict=True):
        rows = np.ascontiguousarray(np.concatenate(windows[first:end], dtype=np.float32))
        yield first, rows, bounds[first : end + 1] - bounds[first]
        release()


def _bits(windows: Sequence[Frames]) -> NDArray[np.float64]:
    """Return how unlikely it is, in bits for each channel, that two windows take the same step."""
    bits = []
    for steps in np.concatenate([np.diff(window, axis=0) for window in windows]).T:
        counts = np.unique(steps[steps != 0], return_counts=True)[1]
        # That the other window moves at all is worth at most two bits, as steps come in bursts.
        moves = max(0.25, counts.sum() / max(1, len(steps)))
        bits.append(-math.log2(moves * np.square(counts / counts.sum()).sum() or 1))
    # A channel that is the same in every window counts its rows, and restarts at each cut.
    shortest = min(map(len, windows))
    return np.where(np.ptp([window[:shortest] for window in windows], axis=0).any(0), bits, 0)


def _heads(
    rows: Frames, bounds: Indices, bits: NDArray[np.float64], needed: float
) -> tuple[Indices, Indices, Indices]:
    """Return the windows that have a first shingle of `needed` bits, and its start and length."""
    steps = np.diff(rows, axis=0, append=rows[-1:])
    steps[bounds[1:] - 1] = 0
    # A flat stretch says nothing, and a ramp says nothing after its first step.
    is_news = (steps != 0) & (steps != np.roll(steps, 1, axis=0))
    total = np.concatenate([[0], (is_news @ np.round(64 * bits)).cumsum()])  # exact, in 64ths
    before = total[bounds[:-1]]
    starts = np.searchsorted(total, before, "right") - 1
    spans = np.searchsorted(total, before + 64 * needed) + 1 - starts
    lengths = _LENGTHS[np.searchsorted(_LENGTHS, spans)]
    owners = np.flatnonzero(starts + lengths <= bounds[1:])
    return owners, starts[owners], lengths[owners]


class _RollingHash:
    """A rolling hash gives the polynomial hash of any run of rows in constant time."""

    def __init__(self, rows: Frames) -> None:
        powers = np.full(len(rows), _BASE, np.uint64).cumprod()
        self._inverses = np.full(len(rows), pow(_BASE, -1, 2**64), np.uint64).cumprod()
        hashes = row_hashes((rows + 0).view(np.uint32))  # adding 0 turns -0.0 into 0.0
        self._sums = np.concatenate([np.zeros(1, np.uint64), (hashes * powers).cumsum()])

    def hashes(self, starts: Indices | slice, ends: Indices | slice) -> Hashes:
        hashes: Hashes = (self._sums[ends] - self._sums[starts]) * self._inverses[starts]
        return hashes


def _occurrences(
    windows: Sequence[Frames], used: NDArray[np.bool], heads: Heads
) -> Iterator[tuple[int, int, tuple[int, int]]]:
    """Yield each window that holds a first shingle, the row at which it does, and whose it is."""
    may_be_head, shift = np.zeros(2**_FILTER_BITS, bool), np.uint64(64 - _FILTER_BITS)
    for index in heads.values():
        may_be_head[np.fromiter(index, np.uint64) >> shift] = True
    for first, rows, bounds in chunks(windows):
        rolling = _RollingHash(rows[:, used])
        for length, index in heads.items():
            keys = rolling.hashes(slice(max(0, len(rows) + 1 - length)), slice(length, None))
            places = np.flatnonzero(may_be_head[keys >> shift])
            owners = np.searchsorted(bounds, places, "right") - 1
            is_inside = places + length <= bounds[owners + 1]
            places, owners = places[is_inside], owners[is_inside]
            # What comes twice in one window is a cycle, which any recording may have.
            owned = keys[places] + owners.astype(np.uint64)
            _, hits, counts = np.unique(owned, return_index=True, return_counts=True)
            places, owners = places[hits[counts == 1]], owners[hits[counts == 1]]
            columns = first + owners, places - bounds[owners], keys[places]
            for i, place, key in zip(*(column.tolist() for column in columns), strict=True):
                if key in index:
                    yield i, place, index[key]
