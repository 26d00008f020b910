"""Finding texts that differ only in case, punctuation, spacing, a URL, or a few of many words."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import regex

from netloupe.data.copies.links import Hashes, Link, most_copies, splitmix, unchained
from netloupe.data.text.tokens import UNSPACED, caseless

FEWEST_WORDS = 3  # that must be left of a text, or its URL or user's name is what it is about
# These three were tuned on SST-2, ATIS and bAbI, in which one word often decides the answer.
LONG = 20  # words, from which on a text may differ from its copy in some of them
SHARED, SHARED_RARE = 0.75, 0.4  # of the longer text's bigrams: all, and those that few texts have
BANDS = 12  # of two MinHash values each

_RETWEET = regex.compile(r"\W*(?:rt\s*@\s*\w+)(?:\W*rt\s*@\s*\w+)*")
_URL = regex.compile(r"(?:https?://|www\.)\S+")
# Symbols and emoji are words, and a number keeps its punctuation, as "-1.5" is not "15".
_WORD = regex.compile(
    rf"[a-z]+|(?:(?<!\w)-)?\d+(?:\W{{1,3}}\d+)*|[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+"
    r"|[[\p{L}\p{M}\p{N}\p{S}]--`]|[:;]-?[()]",
    regex.V1,
)


def similar_texts(texts: Sequence[str]) -> list[Link]:
    """Link the near copies among some texts."""
    firsts: dict[str, int] = {}  # the first text with each content
    long: dict[str, int] = {}
    distances: dict[Link, float] = {}
    for i, text in enumerate(texts):
        words = _words(text)
        if words and (first := firsts.setdefault("".join(words), i)) != i:
            distances[first, i] = 0.0
        if len(words) >= LONG:
            long[" ".join(words)] = i
    ordered = sorted(long)  # so that the order of the texts changes nothing
    for a, b, distance in _edited(ordered, most_copies(len(texts))):
        distances.setdefault((long[ordered[a]], long[ordered[b]]), distance)
    return unchained(len(texts), distances)


def _words(text: str) -> list[str]:
    text = caseless(text)
    retweet = _RETWEET.match(text)
    words = _WORD.findall(_URL.sub(" ", text[retweet.end() if retweet else 0 :]))
    return words if len(words) >= FEWEST_WORDS else _WORD.findall(text)


def _edited(texts: Sequence[str], most: int) -> Iterator[tuple[int, int, float]]:
    """Yield the pairs of texts that share most of their bigrams, each with its distance.

    Texts that follow one template share bigrams too, but then more than `most` texts have them.
    """
    if len(texts) < 2:
        return
    bigrams = [_bigrams(text) for text in texts]
    lengths = np.array(list(map(len, bigrams)))
    starts, hashes = lengths.cumsum() - lengths, np.concatenate(bigrams)
    _, places, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    is_rare = counts[places] <= most
    unusual = np.flatnonzero(np.add.reduceat(is_rare, starts, dtype=int) >= SHARED_RARE * lengths)

    def min_hashes(seed: int) -> Hashes:
        return np.minimum.reduceat(np.where(is_rare, splitmix(hashes, seed), ~np.uint64(0)), starts)

    candidates: set[Link] = set()
    for band in range(BANDS):
        keys = min_hashes(2 * band) ^ min_hashes(2 * band + 1)
        order = unusual[np.argsort(keys[unusual], stable=True)]
        same = np.flatnonzero(keys[order[:-1]] == keys[order[1:]])
        candidates.update(zip(order[same].tolist(), order[same + 1].tolist(), strict=True))
    for a, b in sorted(candidates):
        first_bigrams, second_bigrams = bigrams[a].tolist(), set(bigrams[b].tolist())
        shared = [i for i, bigram in enumerate(first_bigrams) if bigram in second_bigrams]
        longer = max(len(first_bigrams), len(second_bigrams))
        rare = is_rare[starts[a] :][shared]
        if len(shared) >= SHARED * longer and rare.sum() >= SHARED_RARE * longer:
            yield a, b, (1 - len(shared) / longer) / (1 - SHARED)


def _bigrams(text: str) -> Hashes:
    """Return the hashes of a text's distinct pairs of neighbouring words."""
    words = map(zlib.crc32, text.encode().split())
    return np.fromiter({a << 32 | b for a, b in pairwise(words)}, np.uint64)
