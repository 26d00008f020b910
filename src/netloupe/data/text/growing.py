"""Adding the words of new texts to a vocabulary that a network has learned already."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from netloupe.data.examples import Example
from netloupe.data.text.augment import OTHER
from netloupe.data.text.modality import MOST_WORDS, SPELLINGS, Text

T = TypeVar("T", bound=Text)


def grown(earlier: T, fitted: Text, examples: Sequence[Example]) -> T:
    """Return the earlier vocabulary, followed by what `fitted` has learned from the examples.

    The number of buckets stays, so that each rare word stays in the one that it was trained in.
    """
    named = replace(earlier, words=[*earlier.words, *fitted.words])
    named = replace(named, buckets=earlier.buckets or fitted.buckets)
    words = Counter(word for example in examples for word in example.input.words)
    counts, in_use = Counter(dict(zip(earlier.words, earlier.counts, strict=True))), {*fitted.words}
    for word, count in sorted(words.items()):
        if fitted.entry(word) in in_use or earlier.knows(word):
            counts[named.entry(word)] += count
    added = sorted(counts.keys() - {*earlier.words}, key=lambda word: (-counts[word], word))
    kept = [*earlier.words, *added[:MOST_WORDS]]
    spellings = dict.fromkeys([*earlier.spellings, *fitted.spellings] if earlier.spellings else ())
    return replace(named, words=kept, counts=[counts[w] for w in kept], spellings=list(spellings))


def earlier_rows(earlier: Text, text: Text) -> list[int]:
    """Return, for each row of a grown vocabulary's embeddings, the row that stood for it before."""
    words = {word: row for row, word in enumerate(earlier.words, OTHER + 1)}
    rows = [OTHER, *(words.get(w) or words.get(earlier.entry(w), OTHER) for w in text.words)]
    if not text.spellings:
        return rows
    others = {kind: row for row, kind in enumerate(SPELLINGS, 1 + len(earlier.words))}
    known = {entry: row for row, entry in enumerate(earlier.spellings, 1 + max(others.values()))}
    spelled = (known.get(entry, others[entry.partition(" ")[0]]) for entry in text.spellings)
    return [*rows, *others.values(), *spelled]
