"""Which words and subwords a run may store: only those that several different examples have.

A run is shared more freely than its data, and what occurs in one or two examples may be a name or
a card number. docs/run-folder.md gives the rule.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from netloupe.data.examples import Example
from netloupe.data.memory_map import release
from netloupe.data.modality import Modality

FEWEST_EXAMPLES = 3
# With this many hash buckets for each rare word, most rare words have a bucket to themselves, yet
# one string in nine falls into a bucket that is in use, so a search cannot single a word out.
BUCKETS_PER_WORD = 8
SAMPLE_TEXT = "This is a short text, and it is not from the data. What do you make of it?"


def common(examples: Iterable[Iterable[str]], fewest: int = FEWEST_EXAMPLES) -> set[str]:
    """Return the strings that at least `fewest` examples have. Repeats within one do not count."""
    counts = Counter(string for example in examples for string in set(example))
    return {string for string, count in counts.items() if count >= fewest}


def distinct(modality: Modality, examples: Iterable[Example]) -> list[list[Example]]:
    """Group the examples that have the same input, as each group counts as one example."""
    groups: dict[bytes, list[Example]] = defaultdict(list)
    for example in examples:
        groups[modality.fingerprint(example.input)].append(example)
        release()
    return list(groups.values())


def ranked(counts: Mapping[str, int], most: int) -> dict[str, int]:
    """Keep the commonest strings. Ties are alphabetical, so the order never follows a text's."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:most])


def bucket(word: str, buckets: int) -> str:
    """Name the hash bucket of a rare word. Its capital keeps it apart from lower-cased words."""
    return f"Bucket {zlib.crc32(word.encode(errors='replace')) % buckets}"
