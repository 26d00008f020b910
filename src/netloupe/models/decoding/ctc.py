"""From CTC's probabilities at each step to the likeliest text."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

BLANK = 0
FAINTEST = 1e-3  # the probability of a character that is still tried
HOPELESS = 1e-7  # a text's share of the best one's probability
CLOSED = 0.01  # the novelty under which a vocabulary is closed, as AN4's and UNIPEN's are
SURE = 0.9  # a spelling this probable is always kept, whatever the lexicon says
NEW_IN_USE = 0.2  # the share of words that are taken to be new in use, beyond the novelty
BLUR = 0.1  # confidences this close count as alike in choosing a threshold


class Lexicon:
    """A word that is not among the `words` has its probability multiplied by `novelty`.

    A closed vocabulary knows better than a network, which is too sure of a new hand or voice. So
    then the network's probabilities are softened, and a new word pays for each further character.
    """

    def __init__(self, words: Collection[str], novelty: float) -> None:
        self.words, self.novelty = set(words), novelty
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


NO_LEXICON = Lexicon((), 1)


class Spelling(NamedTuple):
    """A word as the network alone spells it."""

    word: str
    confidence: float  # its probability
    steps: slice


def spell(shares: NDArray[Any], alphabet: Sequence[str], width: int) -> list[Spelling]:
    """Return the best spelling of each run of steps between two that are probably a space."""
    is_space = shares[:, 1:] @ np.array([character == " " for character in alphabet]) > 0.5
    spellings = []
    for before, after in pairwise([-1, *np.flatnonzero(is_space), len(shares)]):
        steps = slice(before + 1, after)
        if len(own := shares[steps]):
            word = search(own, alphabet, NO_LEXICON, width)
            spellings.append(Spelling(word, probability(own, alphabet, word), steps))
    return spellings


def decode(
    shares: NDArray[Any], alphabet: Sequence[str], lexicon: Lexicon, width: int, threshold: float
) -> str:
    """Return the best text. The lexicon corrects only words with a confidence under `threshold`."""
    parts = []
    spellings = spell(shares, alphabet, width)
    for is_kept, group in groupby(spellings, lambda spelling: spelling.confidence >= threshold):
        run = list(group)
        if is_kept:
            parts += [spelling.word for spelling in run]
        else:  # they are searched together, as a space between them may be wrong too
            own = shares[run[0].steps.start : run[-1].steps.stop]
            parts.append(search(own, alphabet, lexicon, width))
    return " ".join(filter(None, parts))


def choose_threshold(spelled: Iterable[tuple[list[Spelling], str]], lexicon: Lexicon) -> float:
    """Return the threshold for `decode` that should cost the fewest words.

    It is given the spellings of some validation examples, each beside its true text. A misspelling
    over the threshold stays wrong, and a new word under it is overruled. Validation may hold no
    new word, so a share of the words that were spelled rightly stand in for them.
    """
    right, misspelled = [], []
    for spellings, truth in spelled:
        for word, confidence, _ in spellings:
            if set(word.split()) <= set(truth.split()):
                right.append(confidence)
            elif not set(word.split()) <= lexicon.words:
                misspelled.append(confidence)
    thresholds = np.linspace(0, SURE, 91)

    def count_over(confidences: list[float]) -> Any:
        """The count is smoothed, as the sample's few words stand for others near them."""
        return (1 + np.tanh((np.array(confidences) - thresholds[:, None]) / BLUR)).sum(1) / 2

    overruled = (NEW_IN_USE + lexicon.novelty) * (len(right) - count_over(right))
    return float(thresholds[np.argmin(count_over(misspelled) + overruled)])


def probability(shares: NDArray[Any], alphabet: Sequence[str], text: str) -> float:
    """Return the summed probability of every path through the steps that spells the text."""
    scores = torch.from_numpy(shares).double().log()
    characters = torch.tensor([1 + alphabet.index(c) for c in text], dtype=torch.long)
    lengths = torch.tensor(len(scores)), torch.tensor(len(text))
    loss = functional.ctc_loss(scores, characters, *lengths, BLANK, "sum")
    return min(1.0, math.exp(-float(loss)))


def alignment(log_probabilities: NDArray[Any], characters: Sequence[int]) -> list[int]:
    """Return the likeliest symbol at each step among the paths that spell the characters."""
    symbols = np.full(2 * len(characters) + 1, BLANK)
    symbols[1::2] = characters
    may_skip = np.zeros(len(symbols), bool)  # the blank before, between two different characters
    may_skip[3::2] = symbols[3::2] != symbols[1:-2:2]
    totals = np.full(len(symbols) + 2, -np.inf)
    totals[2] = 0
    moves = np.empty((len(log_probabilities), len(symbols)), np.int8)
    for step, row in enumerate(log_probabilities):
        options = np.stack([totals[2:], totals[1:-1], np.where(may_skip, totals[:-2], -np.inf)])
        moves[step], totals[2:] = options.argmax(0), options.max(0) + row[symbols]
    place, path = len(symbols) - 1 - int(totals[-2] > totals[-1]), []
    for own in moves[::-1]:
        path.append(int(symbols[place]))
        place -= int(own[place])
    return path[::-1]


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
