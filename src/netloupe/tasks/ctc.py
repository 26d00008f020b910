"""From CTC's probabilities at each step to the likeliest text."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

BLANK = 0
FAINTEST = 1e-3  # the probability of a character that is still tried
HOPELESS = 1e-7  # a text's share of the best one's probability
CLOSED = 0.01  # the novelty under which a vocabulary is closed


class Lexicon:
    """A word that is not among the `words` has its probability multiplied by `novelty`.

    A closed vocabulary knows better than a network, which is too sure of a new hand or voice. So
    then the network's probabilities are softened, and a new word pays for each further character.
    """

    def __init__(self, words: Collection[str], novelty: float) -> None:
        self.novelty = novelty
        self.temperature = 2 if novelty < CLOSED else 1
        self.further: float = novelty**0.25 if novelty < CLOSED else 1
        self.starts = {f"{word} "[:end] for word in words for end in range(len(word) + 2)}
        self.starts |= {"", " "}

    def odds(self, text: str, character: str) -> float:
        """`novelty` is paid at the character by which a word becomes a new one."""
        start = text[text.rfind(" ") + 1 :]
        if start + character in self.starts:
            return 1
        return self.novelty if start in self.starts else self.further


def search(shares: NDArray[Any], alphabet: Sequence[str], lexicon: Lexicon, width: int) -> str:
    """Prefix beam search (Hannun et al., 2014) over (steps, 1 + alphabet) probabilities.

    Each text has two: that of the paths to it that end in a blank, and that of the others.
    """
    texts = {"": [1.0, 0.0]}
    for row in shares ** (1 / lexicon.temperature):
        heard = np.flatnonzero(row[1:] > FAINTEST).tolist()
        tried = heapq.nlargest(width, [(float(row[1 + i]), alphabet[i]) for i in heard])
        if not tried:
            texts = {text: [sum(both), 0.0] for text, both in texts.items()}
            continue
        longer: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        blank = float(row[BLANK])
        for text, (ended, held) in texts.items():
            longer[text][0] += (ended + held) * blank
            for share, character in tried:
                if is_repeat := text.endswith(character):
                    longer[text][1] += held * share
                before = ended if is_repeat else ended + held
                longer[text + character][1] += before * share * lexicon.odds(text, character)
        best = heapq.nlargest(width, longer.items(), key=lambda item: sum(item[1]))
        top = sum(best[0][1]) or 1.0
        texts = {text: [a / top, b / top] for text, (a, b) in best if a + b >= HOPELESS * top}
    return max(texts, key=lambda text: sum(texts[text]) * lexicon.odds(text, " "), default="")
