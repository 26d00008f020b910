"""Tokenising raw text into words, in the way that a model's training data was tokenised."""

import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import regex

Span = tuple[int, int]

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"[\w--[{UNSPACED}]]+"
_PIECE = regex.compile(
    rf"{_LETTERS}(?:(?:[-'\u2019.:/@&]|(?<=\d),(?=\d)){_LETTERS})*|(?=\S)\X", regex.V1
)
_CLITIC = regex.compile(r"(?i)(?:n['\u2019]t|['\u2019]\w+)$")
_PART = regex.compile(r"\d+|[^\W\d]+|\W")
_MOST_PIECES = 8


class Sentence(NamedTuple):
    text: str
    words: list[str]
    spans: list[Span]  # where each word lies in the text

    @classmethod
    def of(cls, text: str, spans: list[Span]) -> Self:
        return cls(text, [text[start:end] for start, end in spans], spans)


def caseless(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().replace("\u2019", "'")


def tokenise(text: str, known: Callable[[str], bool]) -> list[Span]:
    """Return each word's span. The longest `known` word wins, so "st." can keep its full stop."""
    pieces: list[Span] = []
    for match in _PIECE.finditer(text):
        pieces += [match.span()] if match[0].isalpha() else _split_compound(match, known)
    words, i = [], 0
    while i < len(pieces):
        last = i
        for j in range(i + 1, min(i + _MOST_PIECES, len(pieces))):
            if pieces[j][0] != pieces[j - 1][1]:
                break
            if known(text[pieces[i][0] : pieces[j][1]]):
                last = j
        words.append((pieces[i][0], pieces[last][1]))
        i = last + 1
    return words


def _split_compound(match: regex.Match[str], known: Callable[[str], bool]) -> Iterator[Span]:
    """Split an unknown compound if its parts are known: "John's", "Boston-Denver", "5pm"."""
    word, (start, end) = match[0], match.span()
    if not known(word):
        clitic = _CLITIC.search(word)
        if clitic and clitic.start() and (known(clitic[0]) or known(word[: clitic.start()])):
            yield from [(start, start + clitic.start()), (start + clitic.start(), end)]
            return
        parts = list(_PART.finditer(word))
        words = [part[0] for part in parts if part[0].isalnum()]
        if len(words) > 1 and all(map(known, words)) and not all(map(str.isdecimal, words)):
            yield from [(start + part.start(), start + part.end()) for part in parts]
            return
    yield start, end


def characters(text: str) -> list[Span]:
    """Return the span of each letter with its accents, and of each run of spaces between them."""
    return [match.span() for match in regex.finditer(r"(?<=\S)\s+(?=\S)|(?=\S)\X", text)]
