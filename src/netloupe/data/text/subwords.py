"""A vocabulary of subwords, learned by byte-pair encoding, that can spell any text."""

import base64
import io
import math
from collections.abc import Iterable, Sequence
from functools import cached_property

from netloupe.data.text.vocabulary import FEWEST_EXAMPLES
from netloupe.errors import UserError

END = 1  # the token of END_MARK, which starts and ends a text
END_MARK = "\0"
_RESERVED = 257  # an unknown token that is never used, and one for each byte
_CHUNK = 1000  # characters: the learner passes over much longer texts
MOST_LEARNED_FROM = 20_000_000  # characters


def suitable_size(texts: Iterable[str]) -> int:
    """Return a vocabulary size. With more subwords, each would be seen too seldom to learn."""
    return max(100, min(16_000, 100 * round(0.03 * math.sqrt(sum(map(len, texts))))))


def learn(texts: Sequence[str], examples: Iterable[str], size: int, exact: bool) -> str:
    """Learn the characters of `texts` and up to `size` longer pieces, and return their stored form.

    `examples` has all the text of each distinct example. A piece that too few of them have is left
    out, as on little data the learner makes pieces of whole rare words.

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
    spaced = [text if exact else f" {text}" for text in examples]
    return base64.b64encode(_without_rare_pieces(model.getvalue(), spaced)).decode()


def _without_rare_pieces(model: bytes, examples: Sequence[str]) -> bytes:
    """Remove rare pieces from a SentencePiece model, which has no call for that.

    The model is a protocol buffer that starts with a record for each piece: a tag, a length and
    the content. A piece has at most 16 characters, so that length is one byte. Whatever contains
    a rare piece is rare too, so the merges that remain need none of those that go.
    """
    from sentencepiece import SentencePieceProcessor

    processor, kept, start = SentencePieceProcessor(model_proto=model), [], 0
    joined = "".join(text.replace(END_MARK, " ").replace(" ", "▁") + END_MARK for text in examples)
    for token in range(processor.vocab_size()):
        stop, piece = start + 2 + model[start + 1], processor.id_to_piece(token)
        if token < _RESERVED or piece == "▁" or _is_common(piece, joined):
            kept.append(model[start:stop])
        start = stop
    return b"".join([*kept, model[start:]])


def _is_common(piece: str, examples: str) -> bool:
    """Return whether enough of the examples, which each end with END_MARK, contain the piece."""
    start = 0
    for _ in range(FEWEST_EXAMPLES):
        if (start := examples.find(piece, start)) < 0:
            return False
        start = examples.index(END_MARK, start)
    return True


class Subwords:
    """A learned tokeniser. It spells an unknown character with the tokens of its UTF-8 bytes."""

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
        """Return each token as it is displayed. One that starts a word starts with a space."""
        pieces = [p.replace("▁", " ") for p in self._model.id_to_piece(list(range(len(self))))]
        pieces[: END + 128] = ["⟨?⟩", "⟨end⟩", *map(chr, range(1, 128))]
        pieces[END + 128 : _RESERVED] = [f"⟨{byte:X}⟩" for byte in range(128, 256)]
        return pieces

    @cached_property
    def sizes(self) -> list[int]:
        """Return the number of characters in each token. Only a character's first byte counts."""
        bytes = [int(not 0x80 <= byte < 0xC0) for byte in range(256)]
        return [0, *bytes, *map(len, self.pieces[_RESERVED:])]
