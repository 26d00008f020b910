"""Links between examples, and the connected components that they form."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Link = tuple[int, int]
Hashes = NDArray[np.uint64]

LARGEST_SHARE = 0.08  # of the examples, in one component: less than one of ten equal classes


class Components:
    """A union-find forest, which keeps only the links that joined two components."""

    def __init__(self, count: int, links: Iterable[Link] = ()) -> None:
        self._parents = list(range(count))
        self.links: list[Link] = []
        for link in links:
            self.join(*link)

    def root(self, i: int) -> int:
        parents = self._parents
        while parents[i] != i:
            parents[i] = i = parents[parents[i]]
        return i

    def are_apart(self, i: int, j: int) -> bool:
        return self.root(i) != self.root(j)

    def join(self, i: int, j: int) -> None:
        if self.are_apart(i, j):
            self._parents[self.root(j)] = self.root(i)
            self.links.append((i, j))


def fewest_alike(count: int) -> int:
    """Return how many of `count` examples must look alike before they may be a class of their own.

    Data has more originals than copies of each, so this is a little over the square root.
    """
    return math.ceil(1.25 * math.sqrt(count))


def most_copies(count: int) -> int:
    """Return how many of `count` examples may be in one component of links that are in doubt."""
    return max(fewest_alike(count), int(LARGEST_SHARE * count))


def unchained(count: int, distances: dict[Link, float]) -> list[Link]:
    """Return enough links to connect each component, after breaking up those that are too large.

    Where examples lie densely, each is near the next, and the links chain a whole class together.
    Such a component keeps only its links of a third of the distance, until its parts are small
    enough. Distances run from 0 to 1, and a link at 0 is never cut.
    """
    limit = 1.0
    while True:
        components = Components(count, distances)
        sizes = Counter(components.root(i) for i, _ in components.links)
        large = {root for root, links in sizes.items() if links >= most_copies(count)}
        chained = [link for link in distances if components.root(link[0]) in large]
        if not any(distances[link] for link in chained):
            return components.links
        limit /= 3
        cut = {link for link in chained if distances[link] > limit}
        distances = {link: distance for link, distance in distances.items() if link not in cut}


def splitmix(numbers: NDArray[np.integer], seed: int = 0) -> Hashes:
    """Return a hash of each integer, with the constants of SplitMix64."""
    hashes: Hashes = numbers.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(factor)
    return hashes ^ (hashes >> np.uint64(31))


def row_hashes(rows: NDArray[np.integer]) -> Hashes:
    """Return a hash of each row of a (rows, columns) array."""
    weights = splitmix(np.arange(rows.shape[1])) | np.uint64(1)
    return splitmix(np.einsum("rc,c->r", rows, weights, dtype=np.uint64, casting="unsafe"))
