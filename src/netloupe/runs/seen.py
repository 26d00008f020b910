"""What a run keeps of its training examples, so that a later run can validate on others.

It is a Bloom filter that matches one in nine of all other inputs too. Like a vocabulary's buckets,
it can rule a guess out and cannot confirm one.
"""

import base64
import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netloupe.data.copies.links import splitmix

HASHES, BITS = 3, 4.6  # for each example
Flags = NDArray[np.bool]


class Seen(NamedTuple):
    filters: Sequence[str] = ()  # in base64: those of the runs that it went on from, then its own
    validation: str = ""  # a hash of all the validation inputs together, without their targets

    def extended(self, train: Sequence[bytes], valid: Sequence[bytes]) -> "Seen":
        """Add a run, by the fingerprints of its examples."""
        keys = np.unique(_keys(train))
        bits = np.zeros(8 * math.ceil(BITS * len(keys) / 8), bool)
        bits[_places(keys, len(bits))] = True
        packed = base64.b64encode(np.packbits(bits).tobytes()).decode()
        return Seen([*self.filters, packed], _digest(valid))

    def validated_on(self, fingerprints: Sequence[bytes]) -> bool:
        """Return whether these are exactly the validation inputs, which no run has trained on."""
        return _digest(fingerprints) == self.validation

    def matches(self, fingerprints: Sequence[bytes]) -> Flags:
        """Flag each input that may have been trained on. No such input is missed."""
        keys, flags = _keys(fingerprints), np.zeros(len(fingerprints), bool)
        for bits in map(_unpacked, self.filters):
            flags |= bits[_places(keys, len(bits))].all(0)
        return flags

    def is_beyond_chance(self, flags: Flags, deviations: float) -> bool:
        """Return whether more inputs match than would if all of them were new."""
        misses = math.prod(1 - _unpacked(bits).mean() ** HASHES for bits in self.filters)
        expected = len(flags) * (1 - misses)
        return bool(flags.sum() > expected + deviations * math.sqrt(expected * misses))


def _keys(fingerprints: Sequence[bytes]) -> NDArray[np.uint64]:
    hashes = (hashlib.blake2b(content, digest_size=8).digest() for content in fingerprints)
    return np.frombuffer(b"".join(hashes), "<u8")


def _places(keys: NDArray[np.uint64], size: int) -> NDArray[np.uint64]:
    return np.stack([splitmix(keys, seed) % np.uint64(size) for seed in range(HASHES)])


def _unpacked(packed: str) -> Flags:
    return np.unpackbits(np.frombuffer(base64.b64decode(packed), np.uint8)).view(bool)


def _digest(fingerprints: Sequence[bytes]) -> str:
    return hashlib.sha256(_keys(fingerprints).tobytes()).hexdigest()
