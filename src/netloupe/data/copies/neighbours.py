"""An approximate nearest-neighbour search over signatures, in time linear in their number.

A signature is a short vector of about unit length that changes little when an example is saved
again. Some signatures are drawn as pivots. They tell how densely the examples lie around each
signature, and they sort the signatures so that near ones come close together.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from netloupe.data.copies.links import Link, fewest_alike, row_hashes

PIVOTS = 768
_PIVOT_BITS = 2 ** PIVOTS.bit_length() - 1
LISTINGS = 3  # each signature is listed under this many of its nearest pivots
BLOCK = 96  # each listing is compared with at least this many of those that follow it


class Collected:
    """Up to `most` rows in one tensor, which is filled a chunk at a time.

    In a list, each small chunk would keep the large block of memory around it from being reused.
    """

    def __init__(self, most: int) -> None:
        self._most, self._count = most, 0
        self._all: Tensor | None = None

    def add(self, rows: Tensor) -> None:
        if self._all is None:
            self._all = rows.new_empty(self._most, rows.shape[1])
        self._all[self._count : self._count + len(rows)] = rows
        self._count += len(rows)

    @property
    def rows(self) -> Tensor:
        assert self._all is not None
        return self._all[: self._count]


@lru_cache(maxsize=32)
def cosines(length: int, count: int) -> Tensor:
    """Return the (count, length) basis of a cosine transform, which is 0 past `length` rows."""
    frequencies, places = torch.arange(count)[:, None], (torch.arange(length) + 0.5) / length
    return torch.where(frequencies < length, torch.cos(math.pi * frequencies * places), 0) / length


def unit(rows: Tensor, floor: Tensor | float) -> Tensor:
    """Scale each row to unit length, but leave a row that is shorter than `floor` short."""
    return rows.div(rows.norm(dim=1, keepdim=True).clamp(min=floor))


def near_pairs(
    signatures: Tensor, strict: float, loose: float, mirrored: int = 0
) -> dict[Link, float]:
    """Return pairs of near rows, each with its distance as a share of the most that is allowed.

    Two rows are near if their distance is a small share of that from either to its ordinary
    neighbours. The share is `loose` where the rows are as varied as photographs, and falls to
    `strict` where they resemble each other. A row of zeros is near nothing. The last `mirrored`
    columns may all change their sign, as they do when an image is mirrored.
    """
    # Sorting by a hash makes the pivots a random sample that the order of the rows cannot change.
    hashes = row_hashes(signatures.view(torch.int16).numpy())
    filled = np.flatnonzero(signatures.any(1).numpy())
    _, firsts, places = np.unique(hashes[filled], return_index=True, return_inverse=True)
    equal = zip(filled[firsts][places].tolist(), filled.tolist(), strict=True)
    pairs = {(i, j): 0.0 for i, j in equal if i != j}
    if len(rows := torch.from_numpy(filled[firsts])) > 1:
        listed, ordinary = _sort_by_pivot(signatures, rows, mirrored)
        variety = ordinary.clamp(max=ordinary[rows].median())
        reach = ordinary * (loose * variety).clamp(strict, loose) ** 2 + 1e-12
        pairs.update(_scan(signatures, listed, reach, mirrored))
    return pairs


def _squared_distances(a: Tensor, b: Tensor, mirrored: int) -> Tensor:
    """Return (len(a), len(b)) squared distances."""
    kept = a.shape[1] - mirrored
    squares = torch.addmm(b.square().sum(1), a[:, :kept], b[:, :kept].T, alpha=-2)
    if mirrored:
        squares.sub_((a[:, kept:] @ b[:, kept:].T).abs_(), alpha=2)
    return squares.add_(a.square().sum(1, keepdim=True))


def _sort_by_pivot(signatures: Tensor, rows: Tensor, mirrored: int) -> tuple[Tensor, Tensor]:
    """Return the rows sorted by pivot, and each one's squared distance to ordinary neighbours."""
    pivots = signatures[rows[:PIVOTS]].float()
    # The nearer pivots may be copies of the row itself.
    rank = min(len(pivots) - 1, fewest_alike(len(pivots)))
    ordinary, keys = torch.zeros(len(signatures)), Collected(len(rows))
    numbers = np.arange(len(pivots), dtype=np.int32)
    for chunk in rows.split(256):
        squares = _squared_distances(signatures[chunk].float(), pivots, mirrored).clamp_(min=0)
        # With its pivot's number in its low bits, one partition finds both distance and pivot.
        tagged = squares.numpy().view(np.int32) & ~_PIVOT_BITS | numbers
        tagged.partition(rank)
        nearest = np.sort(tagged[:, : rank + 1])
        ordinary[chunk] = torch.from_numpy(nearest[:, rank].view(np.float32))
        keys.add(torch.from_numpy(nearest[:, :LISTINGS]))
    key = keys.rows.numpy()
    order = np.argsort((key & _PIVOT_BITS).astype(np.int64) << 32 | key, axis=None, stable=True)
    return rows[order // key.shape[1]], ordinary


def _scan(
    signatures: Tensor, listed: Tensor, reach: Tensor, mirrored: int
) -> Iterator[tuple[Link, float]]:
    """Link each listed row to the next one within reach, and to the one before."""
    for start in range(0, len(listed), BLOCK):
        rows = listed[start : start + 2 * BLOCK]
        block, numbers, limits = signatures[rows].float(), rows.numpy(), reach[rows].numpy()
        squares = _squared_distances(block[:BLOCK], block, mirrored).numpy()
        a, b = np.divmod(np.flatnonzero(squares < limits), len(rows))
        shares = squares[a, b].clip(1e-12) / np.minimum(limits[a], limits[b])
        near = np.flatnonzero((a < b) & (shares < 1) & (numbers[a] != numbers[b]))
        if len(near):
            after = near[np.unique(a[near], return_index=True)[1]]
            before = near[::-1][np.unique(b[near[::-1]], return_index=True)[1]]
            kept = np.concatenate([after, before])
            links = zip(numbers[a[kept]].tolist(), numbers[b[kept]].tolist(), strict=True)
            yield from zip(links, np.sqrt(shares[kept]).tolist(), strict=True)
