"""Text as a modality: sentences of words."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import accumulate, chain
from typing import Any, ClassVar, Self

from netloupe.data.batching import Ragged, Rows
from netloupe.data.copies.links import Link
from netloupe.data.copies.texts import similar_texts
from netloupe.data.display import InputForm
from netloupe.data.examples import Example
from netloupe.data.modality import Modality, Rendering
from netloupe.data.text import vocabulary
from netloupe.data.text.augment import OTHER, WordDropout
from netloupe.data.text.tokens import Sentence, Span, caseless, tokenise
from netloupe.errors import UserError
from netloupe.settings import Settings
from netloupe.storage import stored

MOST_WORDS, MOST_ONE_HOT_WORDS = 50_000, 2_000
LONGEST = 100_000  # words in one sentence
SPELLINGS = ("shape", "start", "end")


@lru_cache(maxsize=2**17)
def fold(word: str) -> str:
    """One entry serves a word in any letter case, and all numbers with as many digits."""
    return re.sub(r"\d", "0", caseless(word))


def _is_word(token: str) -> bool:
    return token.isalnum() or any(map(str.isalnum, token))


def spelling(word: str) -> tuple[str, ...]:
    """Return a word's shape ("Xx" for "Paris"), start and end, which even a new word has."""
    kinds = (
        "X" if c.isupper() else "x" if c.isalpha() else "0" if c.isdigit() else c for c in word
    )
    shape, folded = re.sub(r"(.)\1+", r"\1", "".join(kinds)), fold(word)
    return f"shape {shape[:6]}{min(len(word), 5)}", f"start {folded[:3]}", f"end {folded[-3:]}"


def _spellings(texts: Sequence[Sequence[str]]) -> list[str]:
    """List the shapes, starts and ends that several words and several of these texts share."""
    spelled = {word: spelling(word) for word in set(chain.from_iterable(texts))}
    common = vocabulary.common(chain.from_iterable(map(spelled.__getitem__, t)) for t in texts)
    counts = Counter(chain.from_iterable(spelled.values()))
    shared = {entry: counts[entry] for entry in common if counts[entry] > 1}
    return list(vocabulary.ranked(shared, MOST_WORDS))


@dataclass(frozen=True)
class Text(Modality[Sentence]):
    name: ClassVar[str] = "text"
    noun: ClassVar[str] = "sentences"
    input_form = InputForm("sentence", "line")

    # and buckets of rare words, commonest first
    words: list[str] = stored("words", default_factory=list)
    counts: list[int] = stored("counts", default_factory=list)
    spellings: list[str] = stored("spellings", default_factory=list)
    # if training had no capitals, those of a new text say nothing
    cased: bool = stored("cased", default=True)
    # that rare words are hashed into. Those in use are among the `words`
    buckets: int = stored("buckets", default=0)

    @staticmethod
    def fold(word: str) -> str:
        return fold(word)

    def cut(self, text: str) -> list[Span]:
        return tokenise(text, self.knows)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words, start=OTHER + 1)}

    @cached_property
    def _spelling_numbers(self) -> dict[str, int]:
        first = 1 + len(self.words) + len(SPELLINGS)  # after an "other" entry for each of these
        return {entry: i for i, entry in enumerate(self.spellings, start=first)}

    def knows(self, word: str) -> bool:
        return self.fold(word) in self._numbers

    def entry(self, word: str) -> str:
        """Return the name that a word has or would have in `words`: itself or its bucket."""
        folded = self.fold(word)
        if folded in self._numbers or not self.buckets:
            return folded
        return vocabulary.bucket(folded, self.buckets)

    def read(self, sentence: Sentence) -> list[int]:
        """Which words the model reads: all but punctuation that is not in its vocabulary.

        As an unknown word, a full stop would look like the end of an unknown name.
        """
        return [i for i, word in enumerate(sentence.words) if _is_word(word) or self.knows(word)]

    def decode(self, input: Any) -> Sentence:
        """Raw text, or a list of words that are already cut."""
        if isinstance(input, Sentence):
            sentence = input
        elif isinstance(input, str):
            sentence = Sentence.of(input, self.cut(input))
        elif isinstance(input, list | tuple) and all(isinstance(word, str) for word in input):
            starts = accumulate((len(word) + 1 for word in input), initial=0)
            spans = [(start, start + len(word)) for word, start in zip(input, starts, strict=False)]
            sentence = Sentence(" ".join(input), list(input), spans)
        else:
            raise UserError(
                f"This run takes a text or a list of words, not {type(input).__name__}."
            )
        if (count := len(sentence.words)) > LONGEST:
            raise UserError(
                f"The text that starts {sentence.text[:30]!r} has {count:,} words, and the "
                f"limit is {LONGEST:,}. Split it."
            )
        return sentence

    def fingerprint(self, value: Sentence) -> bytes:
        return " ".join(map(self.fold, value.words)).encode(errors="replace")

    def near_copies(self, values: Sequence[Sentence]) -> list[Link]:
        return similar_texts([sentence.text for sentence in values])

    def identity(self, input: Any) -> bytes:
        """Take the raw text, as the way that it is cut depends on the settings."""
        text = input.text if isinstance(input, Sentence) else input
        return "".join(caseless("".join(text)).split()).encode(errors="replace")

    def details(self, value: Sentence) -> bytes:
        return " ".join(value.words).encode(errors="replace")

    def fit(self, examples: Sequence[Example], settings: Settings) -> Self:
        """Store the words that several examples have, and only a hash bucket for each other."""
        seen = Counter(word for example in examples for word in example.input.words)
        texts = [group[0].input.words for group in vocabulary.distinct(self, examples)]
        common = vocabulary.common(map(self.fold, text) for text in texts)
        rare = {self.fold(word) for word in seen if _is_word(word)} - common
        buckets, entries = vocabulary.BUCKETS_PER_WORD * len(rare), Counter[str]()
        for word, count in seen.items():
            if (folded := self.fold(word)) in common:
                entries[folded] += count
            elif folded in rare:
                entries[vocabulary.bucket(folded, buckets)] += count
        kept = vocabulary.ranked(entries, MOST_ONE_HOT_WORDS if settings.one_hot else MOST_WORDS)
        return replace(
            self,
            words=list(kept),
            counts=list(kept.values()),
            spellings=_spellings(texts) if settings.spelling and not settings.one_hot else [],
            cased=any(word != word.lower() for word in seen),
            buckets=buckets,
        )

    def encode(self, values: Sequence[Sentence]) -> Rows:
        @cache
        def features(word: str) -> list[int]:
            entries = spelling(word if self.cased else word.lower()) if self.spellings else ()
            others = enumerate(entries, start=1 + len(self.words))
            spelled = [self._spelling_numbers.get(entry, other) for other, entry in others]
            return [self._numbers.get(self.entry(word), OTHER), *spelled]

        return Ragged([[features(s.words[i]) for i in self.read(s)] for s in values], features(""))

    def augmentation(self, settings: Settings) -> WordDropout:
        return WordDropout(self.counts)

    @property
    def entries(self) -> int:
        """The number of ids that `encode` can give."""
        return 1 + len(self.words) + (len(self.spellings) + len(SPELLINGS) if self.spellings else 0)

    def render(self, value: Sentence) -> Rendering:
        read = self.read(value)
        return {"text": value.text, "words": value.words, "read": read, "spans": value.spans}

    def dummy_input(self) -> list[str]:
        return self.words[:10]

    def public_input(self) -> str:
        return vocabulary.SAMPLE_TEXT
