"""Texts to translate, and passages with a question to answer, as subwords."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import regex

from netloupe.data.batching import Ragged, Rows
from netloupe.data.copies.links import Link
from netloupe.data.copies.texts import similar_texts
from netloupe.data.display import InputForm
from netloupe.data.examples import Example
from netloupe.data.modality import Modality, Rendering
from netloupe.data.text import subwords, vocabulary
from netloupe.data.text.subwords import END, END_MARK, Subwords
from netloupe.errors import UserError
from netloupe.settings import Options, Settings
from netloupe.storage import stored

LONGEST = 100_000  # characters in a source or a target
PLAIN, ASKED_ABOUT, QUESTION = range(3)  # a token's role: the second is in the question too
_LAST_SENTENCE = regex.compile(
    r"(?s)(.*(?:[.!?]\s+|[\u3002\uff01\uff1f\n]\s*))(?=.*[^\s\p{P}])(.+)"
)


class SourceText(NamedTuple):
    text: str
    question: str = ""


def plain(text: str) -> str:
    """Compose the accents of a text, and make each run of white space one space."""
    return " ".join(unicodedata.normalize("NFC", text).replace(END_MARK, "").split())


@dataclass(frozen=True)
class Sources(Modality[SourceText]):
    """A question is read first, and then its passage, as one sequence."""

    name: ClassVar[str] = "text"

    asked: bool = stored("asked", default=False)
    vocabulary: str = stored("vocabulary", default="")

    @property
    def noun(self) -> str:
        return "questions" if self.asked else "texts"

    @property
    def input_form(self) -> InputForm:
        if self.asked:
            return InputForm("sentence", "lines", verb="Answer it")
        return InputForm("sentence", "line")

    @cached_property
    def subwords(self) -> Subwords:
        return Subwords(self.vocabulary)

    @classmethod
    def infer(cls, inputs: Sequence[Any], options: Options) -> Self:
        return cls(asked=any(not isinstance(input, str) for input in inputs[:1]))

    def from_arguments(self, arguments: Sequence[str]) -> list[Any]:
        if not self.asked or len(arguments) == 1:
            return list(arguments)
        if len(arguments) % 2:
            raise UserError("Give a passage and then its question, each in quotes.")
        return list(zip(arguments[::2], arguments[1::2], strict=True))

    def decode(self, input: Any) -> SourceText:
        """A text; or a passage and a question, as a pair or as one text that ends with it."""
        if self.asked and isinstance(input, str):
            found = _LAST_SENTENCE.fullmatch(input.strip()[:LONGEST])
            start = input.rfind("\t") + 1 or (input.rindex(found[2]) if found else 0)
            input = input[:start], input[start:]
        parts = input if self.asked and isinstance(input, list | tuple) else [input]
        if len(parts) != 1 + self.asked or not all(isinstance(part, str) for part in parts):
            wanted = "a passage and a question" if self.asked else "a text"
            raise UserError(f"This run takes {wanted}, not {str(input)[:60]}.")
        if (length := sum(map(len, parts))) > LONGEST:
            raise UserError(
                f"The text that starts {parts[0][:30]!r} has {length:,} characters, and the limit "
                f"is {LONGEST:,}. Split it."
            )
        return SourceText(*map(plain, parts))

    def fingerprint(self, value: SourceText) -> bytes:
        return "\t".join(value).encode(errors="replace")

    def near_copies(self, values: Sequence[SourceText]) -> list[Link]:
        return similar_texts([" ".join(source) for source in values])

    def fit(self, examples: Sequence[Example], settings: Settings) -> Self:
        """A decoder that copies must spell its answers as the source is spelled."""
        texts = [part for example in examples for part in example.input]
        texts += [plain(example.target) for example in examples] if settings.copy else []
        counted, passages = [], set()
        for group in vocabulary.distinct(self, examples):
            text, question = group[0].input
            answers = [plain(example.target) for example in group] if settings.copy else []
            # A passage is one text, however many questions ask about it.
            counted.append(" ".join(["" if text in passages else text, question, *answers]))
            passages.add(text)
        learned = subwords.learn(texts, counted, settings.vocabulary, exact=False)
        return replace(self, vocabulary=learned)

    def _tokens(self, value: SourceText) -> list[tuple[int, int]]:
        """Each token with its role."""
        text, question = self.subwords.encode(value)
        if not question:
            return [(token, PLAIN) for token in text]
        words = self._words
        asked = {words[token] for token in question} - {""}
        passage = [(token, ASKED_ABOUT if words[token] in asked else PLAIN) for token in text]
        return [*((token, QUESTION) for token in question), *passage]

    @cached_property
    def _words(self) -> list[str]:
        return [regex.sub(r"\W", "", piece.casefold()) for piece in self.subwords.pieces]

    def encode(self, values: Sequence[SourceText]) -> Rows:
        if not self.asked:
            return Ragged(self.subwords.encode(value.text for value in values), [END])
        first = len(self.subwords)
        rows = [[(token, first + role) for token, role in self._tokens(v)] for v in values]
        return Ragged(rows, [END, first])

    @property
    def entries(self) -> int:
        """The number of ids that `encode` can give: the subwords, and any roles."""
        return len(self.subwords) + (QUESTION + 1 if self.asked else 0)

    def render(self, value: SourceText) -> Rendering:
        tokens = self._tokens(value)
        text = " ".join(filter(None, value))
        return {
            "text": text if self.decode(text) == value else "\t".join(value),
            "words": [self.subwords.pieces[token] for token, _ in tokens],
            "read": list(range(len(tokens))),
            "question": sum(role == QUESTION for _, role in tokens),
        }

    def dummy_input(self) -> str:
        starts = [piece for piece in self.subwords.pieces if piece[0] == " " and len(piece) > 3]
        return "".join(starts[:8] or self.subwords.pieces[-8:])

    def public_input(self) -> str:
        return vocabulary.SAMPLE_TEXT
