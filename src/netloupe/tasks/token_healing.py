"""One continuation of a prompt, while it is being drawn."""

import numpy as np

from netloupe.data.text.subwords import END, END_MARK, Subwords
from netloupe.models.decoding.sampling import Scores, draw
from netloupe.settings import Settings

NEVER = -1e4  # added to the score of a token that training never had
MOST_HELD = 3  # tokens


class Draft:
    """The end of a prompt may be only the start of a subword, so it is `held` back and drawn again.

    Each draft has its own generator, so that it does not depend on the others in its batch.
    """

    def __init__(
        self, words: Subwords, settings: Settings, bans: Scores, prompt: list[int], place: int
    ) -> None:
        self.words, self.settings, self.bans = words, settings, bans
        self.generator = np.random.default_rng([settings.seed, place])
        self.held: list[int] = []
        for token in reversed(prompt[-MOST_HELD:]) if settings.vocabulary else ():
            if words.decode([token]) != words.pieces[token]:  # a part of a character
                break
            self.held.insert(0, token)
            if words.pieces[token].startswith(" "):
                break
        self.start = self.owed = words.decode(self.held)
        self.tokens: list[int] = []
        self.missing = len(self.start) + settings.length

    def __call__(self, scores: Scores) -> int | None:
        if self.missing <= 0:
            return None
        scores = scores + self.bans
        if owed := self.owed:
            fits = [p.startswith(owed) or owed.startswith(p) for p in self.words.pieces]
            scores[~np.array(fits)] = scores[END] = -np.inf
        token = draw(
            scores, self.settings.temperature, self.settings.top_p, self.generator.random()
        )
        self.tokens.append(token)
        self.owed = owed[self.words.sizes[token] :]
        self.missing = 0 if token == END else self.missing - self.words.sizes[token]
        return token

    def text(self) -> str:
        text = self.words.decode(self.tokens).removesuffix(END_MARK)
        return text[len(self.start) :][: self.settings.length]
