"""Key terms from a tagger's probabilities, where there is only one label.

Whether a phrase is a key term is seldom sure, so the likeliest tags find too few. F1 is highest
when each span is kept whose probability is over half the F1 that can be reached (Lipton, Elkan and
Naryanaswamy, 2014). A model that is sure has few spans near the threshold, and loses nothing by it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netloupe.data.text.tokens import caseless

THRESHOLD = 0.25  # half the F1 that can be reached, as measured on Inspec's validation split


def likely_spans(begins: NDArray[Any], inside: NDArray[Any]) -> dict[tuple[int, int], float]:
    """Return spans that do not overlap, from each word's probability of `B-` and of `I-`."""
    goes_on = np.minimum(1, np.append(inside[1:], 0) / (begins + inside + 1e-9)).tolist()
    candidates = []
    for start in np.flatnonzero(begins > THRESHOLD).tolist():
        reached, end = float(begins[start]), start
        while reached > THRESHOLD:
            candidates.append((reached * (1 - goes_on[end]), start, end + 1))
            reached, end = reached * goes_on[end], end + 1
    kept, is_taken = {}, np.zeros(len(begins), bool)
    for prob, start, end in sorted(candidates, reverse=True):
        if prob > THRESHOLD and not is_taken[start:end].any():
            kept[start, end], is_taken[start:end] = prob, True
    return dict(sorted(kept.items()))


def ranked(texts: Sequence[str], probs: Sequence[float]) -> list[dict[str, Any]]:
    """List each phrase once, as it was first spelled, in the order of its best probability."""
    phrases: dict[str, dict[str, Any]] = {}
    for text, prob in zip(texts, probs, strict=True):
        phrase = phrases.setdefault(" ".join(caseless(text).split()), {"text": text, "score": 0})
        phrase["score"] = max(phrase["score"], prob)
    return sorted(phrases.values(), key=lambda phrase: -phrase["score"])
