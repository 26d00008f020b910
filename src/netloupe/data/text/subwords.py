"""A vocabulary of subwords, learned by byte-pair encoding, that can spell any text."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from netloupe.errors import UserError

END = 1  # the token of END_MARK, which starts and ends a text
END_MARK = "\0"
_RESERVED = 257  # an unknown token that is never used, and one for each byte
_CHUNK = 1000  # characters: the learner passes over much longer texts
MOST_LEARNED_FROM = 20_000_000  # characters


def suitable_size(texts: Iterable[str]) -> int:
    """More subwords than this would each be seen too seldom to be learned."""
    return max(100, min(16_000, 100 * round(0.03 * math.sqrt(sum(map(len, texts))))))


def settings(given: Mapping[str, Any], usual: str, size: int) -> dict[str, Any]:
    """Characters are the vocabulary with no longer pieces."""
    tokens = given.get("tokens", "subwords" if "vocabulary" in given else usual)
    if tokens == "words":
        raise UserError("This task takes tokens=subwords or tokens=characters.")
    return {"tokens": tokens} | ({"vocabulary": size} if tokens == "subwords" else {})


def learn(texts: Sequence[str], size: int, exact: bool) -> str:
    """The stored form of a vocabulary of every character and up to `size` longer pieces.

    Unless it is `exact`, runs of spaces count as one, and a text's first word is spelled like any
    other.
    """
    from sentencepiece import SentencePieceTrainer

    chunks = [
        text[start : start + _CHUNK].replace(END_MARK, " ")
        for text in texts
        for start in range(0, len(text), _CHUNK)
    ]
    chunks = chunks[:: 1 + sum(map(len, chunks)) // MOST_LEARNED_FROM]
    if not any(map(str.strip, chunks)):
        raise UserError("Every text is empty, so there is nothing to learn from.")
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(chunks), model_writer=model, model_type="bpe" if size else "char",
        vocab_size=_RESERVED + len({" ", *"".join(chunks)}) + size, hard_vocab_limit=False,
        byte_fallback=True, character_coverage=1.0, split_digits=True, bos_id=-1, eos_id=-1,
        normalization_rule_name="identity", add_dummy_prefix=not exact,
        remove_extra_whitespaces=not exact, num_threads=1, minloglevel=2,
    )  # fmt: skip
    return base64.b64encode(model.getvalue()).decode()


class Subwords:
    """A character that training never had is spelled with the tokens of its UTF-8 bytes."""

    def __init__(self, stored: str) -> None:
        from sentencepiece import SentencePieceProcessor

        self._model = SentencePieceProcessor(model_proto=base64.b64decode(stored))

    def __len__(self) -> int:
        return int(self._model.vocab_size())

    def encode(self, texts: Iterable[str]) -> list[list[int]]:
        return [self._model.encode(text.encode(errors="replace")) for text in texts]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._model.decode(list(tokens)))

    @cached_property
    def pieces(self) -> list[str]:
        """Each token for people. One that starts a word starts with a space."""
        pieces = [p.replace("▁", " ") for p in self._model.id_to_piece(list(range(len(self))))]
        pieces[: END + 128] = ["⟨?⟩", "⟨end⟩", *map(chr, range(1, 128))]
        pieces[END + 128 : _RESERVED] = [f"⟨{byte:X}⟩" for byte in range(128, 256)]
        return pieces

    @cached_property
    def sizes(self) -> list[int]:
        """Each token's characters. Of a character's bytes, only the first counts."""
        bytes = [int(not 0x80 <= byte < 0xC0) for byte in range(256)]
        return [0, *bytes, *map(len, self.pieces[_RESERVED:])]
