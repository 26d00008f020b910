"""The labels that training saw, and how those of other data are matched to them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from torch import Tensor

from netloupe.data.labels import label_key
from netloupe.tasks.task import IGNORED


class Labels:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._numbers = {name: i for i, name in enumerate(names)}
        spellings = Counter(map(label_key, names))
        self._by_key = {key: name for name in names if spellings[key := label_key(name)] == 1}

    def spell(self, label: str) -> str:
        """Match `Cat` to training's `cat` and `1.0` to its `1`, unless training had both."""
        return label if label in self._numbers else self._by_key.get(label_key(label), label)

    def number(self, label: str) -> int:
        return self._numbers.get(self.spell(label), IGNORED)

    def unseen(self, labels: Iterable[str]) -> list[str]:
        return sorted(label for label in set(labels) if self.number(label) == IGNORED)

    def likeliest(self, probabilities: Tensor, top: int) -> list[dict[str, float]]:
        """Name each row's `top` highest probabilities, in the order of the labels."""
        kept = probabilities.topk(min(top, len(self.names))).indices.sort().values
        return [
            {self.names[i]: prob for i, prob in zip(ids, probs, strict=True)}
            for ids, probs in zip(
                kept.tolist(), probabilities.gather(1, kept).tolist(), strict=True
            )
        ]
