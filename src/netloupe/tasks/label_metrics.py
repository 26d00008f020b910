"""Precision, recall and the scores that follow from them, for one label or several."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean

import numpy as np


class LabelCounts:
    """Counts how often each label is true, predicted, and both."""

    def __init__(self, pairs: Iterable[tuple[Collection[str], Collection[str]]]) -> None:
        self.true, self.predicted, self.right = Counter[str](), Counter[str](), Counter[str]()
        for true, predicted in pairs:
            self.true.update(true)
            self.predicted.update(predicted)
            self.right.update(label for label in true if label in predicted)

    def per_class(self) -> dict[str, dict[str, float]]:
        """Score each label that is true or predicted at least once. Nothing out of nothing is 0."""
        return {
            label: {
                "precision": self.right[label] / max(1, self.predicted[label]),
                "recall": self.right[label] / max(1, self.true[label]),
                "f1": 2 * self.right[label] / (self.true[label] + self.predicted[label]),
                "n": self.true[label],
            }
            for label in sorted(self.true + self.predicted)
        }

    def macro_f1(self) -> float:
        return fmean([scores["f1"] for scores in self.per_class().values()] or [1])

    def micro_f1(self) -> float:
        either = self.true.total() + self.predicted.total()
        return 2 * self.right.total() / either if either else 1.0

    def mean_recall(self) -> float:
        return fmean(self.right[label] / count for label, count in sorted(self.true.items()))


def roc_auc(scores: Sequence[float], are_positive: Sequence[bool]) -> float:
    """Return the chance that a positive scores above a negative, or a half if there is no pair."""
    values, is_positive = np.array(scores), np.array(are_positive)
    negatives, positives = np.sort(values[~is_positive]), values[is_positive]
    if not (len(negatives) and len(positives)):
        return 0.5
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(below.mean() / 2 / len(negatives))
