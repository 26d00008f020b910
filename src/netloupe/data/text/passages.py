"""Raw texts of any length, as words or characters, for a task that answers for the whole."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

from netloupe.data.text.modality import Text
from netloupe.data.text.tokens import Sentence, Span, caseless, characters, tokenise
from netloupe.errors import UserError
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

    @property
    def spread(self) -> float:
        """A rare word's random start would be a name by which to learn its text by heart."""
        return 0.03 if self.tokens == "words" else 0.3

    @classmethod
    def infer(cls, inputs: Sequence[Any], given: Mapping[str, Any]) -> Passages:
        if given.get("tokens") == "subwords":
            raise UserError("This task takes tokens=words or tokens=characters.")
        return cls(tokens=given.get("tokens", "words"))

    def cut(self, text: str) -> list[Span]:
        """The same before and after the vocabulary is learned."""
        return characters(text) if self.tokens == "characters" else tokenise(text, lambda _: False)

    def defaults(self, values: Sequence[Sentence], given: Mapping[str, Any]) -> dict[str, Any]:
        if (model := given.get("model", "rnn")) not in ("rnn", "cnn"):
            raise UserError(f"There is no model {model!r} for texts. Use rnn or cnn.")
        chosen = super().defaults(values, {**given, "model": "rnn"})
        del chosen["context"]
        if "embedding" in chosen:
            is_spelled = self.tokens == "characters"
            chosen |= {"embedding": 32 if is_spelled else 128, "spelling": not is_spelled}
            chosen["adversarial"] = 0.0 if is_spelled else 0.15
        length = statistics.fmean([len(value.words) for value in values] or [1])
        chosen |= {"model": model, "tokens": self.tokens, "size": 64, "layers": 1}
        chosen["dropout"] = 0.6 if self.tokens == "words" else 0.2
        chosen |= {"learning_rate": 3e-3, "weight_decay": 0.15}
        chosen["batch_size"] = max(4, min(32, len(values) // 16, int(4096 / max(1, length))))
        if model == "rnn":
            chosen |= {"cell": "lstm", "direction": "both", "forget_bias": 0.0}
        elif self.tokens == "words":
            chosen |= {"size": 128, "dropout": 0.7}
        return chosen
