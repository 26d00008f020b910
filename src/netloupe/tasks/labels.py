"""The labels that training saw, and how those of other data are matched to them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from netloupe.tasks.task import IGNORED


class Labels:
    def __init__(self, names: Sequence[str]) -> None:
        self._numbers = {name: i for i, name in enumerate(names)}
        spellings = Counter(name.casefold() for name in names)
        self._any_case = {n.casefold(): n for n in names if spellings[n.casefold()] == 1}

    def spell(self, label: str) -> str:
        """`Cat` is training's `cat`, unless training had both."""
        return label if label in self._numbers else self._any_case.get(label.casefold(), label)

    def number(self, label: str) -> int:
        return self._numbers.get(self.spell(label), IGNORED)

    def unseen(self, labels: Iterable[str]) -> list[str]:
        return sorted(label for label in set(labels) if self.number(label) == IGNORED)
