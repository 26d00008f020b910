"""Raw texts of any length, as words or characters, for a task that answers for the whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Self

from netloupe.data.table.table import as_text
from netloupe.data.text.modality import Text
from netloupe.data.text.tokens import Sentence, Span, caseless, characters, tokenise
from netloupe.errors import UserError, listing
from netloupe.settings import Options
from netloupe.storage import stored

BETWEEN_FIELDS = " ¶ "  # a word of its own, which tells the network where a column ends


@dataclass(frozen=True)
class Passages(Text):
    noun: ClassVar[str] = "texts"

    tokens: str = stored("tokens", default="words")
    fields: list[str] = stored("fields", default_factory=list)  # the columns, if there are several

    @staticmethod
    @lru_cache(maxsize=2**16)
    def fold(word: str) -> str:
        """Digits are kept, as "1 star" is not "5 stars"."""
        return caseless(word)

    @classmethod
    def infer(cls, inputs: Sequence[Any], options: Options) -> Self:
        if options.get("tokens") == "subwords":
            raise UserError("This task takes tokens=words or tokens=characters.")
        columns = options.get("reading", {}).get("columns", {}).get("input", [])
        return cls(tokens=options.get("tokens", "words"), fields=columns if columns[1:] else [])

    def _joined(self, input: Any) -> Any:
        """Join the texts of several columns, which come as a tuple or a list, or by name."""
        if self.fields and isinstance(input, Mapping):
            if missing := [name for name in self.fields if name not in input]:
                raise UserError(f"This input has no {listing(missing)}, which the run reads.")
            input = [input[name] for name in self.fields]
        if not (self.fields and isinstance(input, list | tuple)) or isinstance(input, Sentence):
            return input
        if len(input) != len(self.fields):
            raise UserError(f"This run takes a text for each of {listing(self.fields)}.")
        return BETWEEN_FIELDS.join(map(as_text, input))

    def decode(self, input: Any) -> Sentence:
        return super().decode(self._joined(input))

    def identity(self, input: Any) -> bytes:
        return super().identity(self._joined(input))

    def describe(self) -> str:
        return f"one text: {BETWEEN_FIELDS.join(self.fields)}" if self.fields else ""

    def dummy_input(self) -> Any:
        return " ".join(super().dummy_input()) if self.fields else super().dummy_input()

    def cut(self, text: str) -> list[Span]:
        """The same before and after the vocabulary is learned."""
        return characters(text) if self.tokens == "characters" else tokenise(text, lambda _: False)
