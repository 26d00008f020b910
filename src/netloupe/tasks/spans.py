"""Between tags on words and labelled spans of words.

Inside the tagger every span is `B-label` followed by `I-label`s. A *scheme* is how the user's
data writes spans: "BIO" (which covers IOB1), "BIOES", "BILOU", "runs" for bare labels among `O`s,
or "words" for a bare label on every word, such as its part of speech. The first three end in
" _" where tags are spelled `B_label`, and in " bare" where they are only `B` and `I`.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netloupe.data.text.conll import PREFIXED

_PREFIXES = {"BIO": "BBII", "BIOES": "SBIE", "BILOU": "UBIL"}  # alone, first, inside, last


class Span(NamedTuple):
    start: int
    end: int  # one past the last word
    label: str


def scheme_of(tags: Collection[str]) -> str:
    marked = set(tags) - {"O"}
    is_bare = "B" in marked and marked <= set("BIESLU") and bool({"I", "O"} & set(tags))
    if not (is_bare or all(map(PREFIXED.fullmatch, marked))):
        return "runs" if "O" in tags else "words"
    used = {tag[0] for tag in marked}
    name = "BIOES" if used & {"S", "E"} else "BILOU" if used & {"U", "L"} else "BIO"
    return name + (" bare" if is_bare else " _" if {tag[1] for tag in marked} == {"_"} else "")


def to_spans(tags: Sequence[str], scheme: str = "BIO") -> list[Span]:
    """Read tags as conlleval does: an `I-` that continues nothing starts a span of its own."""
    spans: list[Span] = []
    is_open = False
    for i, tag in enumerate(tags):
        if tag == "O":
            is_open = False
            continue
        if scheme.startswith("B") and tag[1:2] in "-_":
            prefix, label = tag[0], tag[2:] or "span"
        else:
            prefix, label = "S" if scheme == "words" else "I", tag
        if is_open and prefix in "IEL" and spans[-1].label == label:
            spans[-1] = Span(spans[-1].start, i + 1, label)
        else:
            spans.append(Span(i, i + 1, label))
        is_open = prefix in "BI"
    return spans


def to_tags(spans: Sequence[Span], length: int, scheme: str = "BIO") -> list[str]:
    tags = ["O"] * length
    name, _, joint = scheme.partition(" ")
    for start, end, label in spans:
        if name not in _PREFIXES:
            tags[start:end] = [label] * (end - start)
            continue
        rest = "" if joint == "bare" else (joint or "-") + label
        alone, first, inside, last = (prefix + rest for prefix in _PREFIXES[name])
        middle = [inside] * (end - start - 2)
        tags[start:end] = [alone] if end - start == 1 else [first, *middle, last]
    return tags


class Grammar:
    """Finds the likeliest tags in which every `I-label` follows `B-label` or `I-label`."""

    def __init__(self, tags: Sequence[str]) -> None:
        number = {tag: i for i, tag in enumerate(tags)}
        self.inside = np.array([tag.startswith("I-") for tag in tags])
        self.opener = np.array([number.get(f"B{tag[1:]}", i) for i, tag in enumerate(tags)])

    def best(self, log_probabilities: NDArray[np.float32]) -> list[int]:
        """Viterbi's search over (words, tags), which most sentences turn out not to need."""
        path = log_probabilities.argmax(1)
        before = np.concatenate([[-1], self.opener[path[:-1]]])[: len(path)]
        if (~self.inside[path] | (before == self.opener[path])).all():
            return list(path.tolist())
        totals = np.where(self.inside, -np.inf, log_probabilities[0].astype(np.float64))
        own, came_from = np.arange(len(totals)), []
        for row in log_probabilities[1:]:
            continued = np.where(totals[self.opener] >= totals, self.opener, own)
            came_from.append(np.where(self.inside, continued, totals.argmax()))
            totals = totals[came_from[-1]] + row
        backward = [int(totals.argmax())]
        for origins in reversed(came_from):
            backward.append(int(origins[backward[-1]]))
        return backward[::-1]
