"""Raw texts of any length, as words or characters, for a task that answers for the whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

from netloupe.data.text.modality import Text
from netloupe.data.text.tokens import Span, caseless, characters, tokenise
from netloupe.errors import UserError
from netloupe.settings import Options
from netloupe.storage import stored


@dataclass(frozen=True)
class Passages(Text):
    noun: ClassVar[str] = "texts"

    tokens: str = stored("tokens", default="words")

    @staticmethod
    @lru_cache(maxsize=2**16)
    def fold(word: str) -> str:
        """Digits are kept, as "1 star" is not "5 stars"."""
        return caseless(word)

    @classmethod
    def infer(cls, inputs: Sequence[Any], options: Options) -> Self:
        if options.get("tokens") == "subwords":
            raise UserError("This task takes tokens=words or tokens=characters.")
        return cls(tokens=options.get("tokens", "words"))

    def cut(self, text: str) -> list[Span]:
        """The same before and after the vocabulary is learned."""
        return characters(text) if self.tokens == "characters" else tokenise(text, lambda _: False)
