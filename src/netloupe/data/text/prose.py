"""Running text, to be modelled and carried on: text files, or a table's column of documents."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, ClassVar, NamedTuple, Self

from netloupe.data.batching import Ragged, Rows
from netloupe.data.display import InputForm
from netloupe.data.examples import Example
from netloupe.data.modality import Modality, Rendering
from netloupe.data.splits import FEWEST_GROUPS
from netloupe.data.text import subwords
from netloupe.data.text.subwords import END, END_MARK, Subwords
from netloupe.errors import UserError, listing, log
from netloupe.settings import Settings
from netloupe.storage import stored

STRETCH, CONTEXT = 1000, 500  # characters: of an example, and read before it to warm the state
LONGEST = 100_000  # characters in a prompt
_BEFORE_A_WORD = re.compile(r"(?s).*\S(?= \S)")


class Stretch(NamedTuple):
    text: str
    before: str = ""


class Document(NamedTuple):
    text: str
    source: str
    has_lines: bool  # whether its source is a whole file, whose lines can be counted


def stretches_of(data: object, documents: list[Document]) -> list[Example]:
    """Cut documents into stretches, in order. Each of several documents ends with END_MARK."""
    examples = []
    if len(empty := [source for text, source, _ in documents if not text.strip()]) == len(
        documents
    ):
        raise UserError(f"{data} holds no text.")
    if empty:
        log.warning(f"Left out, as they are empty: {listing(empty, 3, '; ')}")
    size = max(20, min(STRETCH, sum(len(text) for text, *_ in documents) // 40))
    for number, (text, source, has_lines) in enumerate(documents):
        ending = END_MARK * (len(documents) > 1 or not has_lines)
        text, start, line = _clean(text) + ending if text.strip() else "", 0, 1
        while start < len(text):
            stop = start + size
            if stop < len(text) and (word := _BEFORE_A_WORD.match(text, start + size // 2, stop)):
                stop = word.end()  # so that no subword is split
            stretch = Stretch(text[start:stop], text[max(0, start - CONTEXT) : start])
            where = f"{source}, line {line}" if has_lines else source
            examples.append(Example(stretch, stretch.text, where, number))
            start, line = stop, line + stretch.text.count("\n")
    return examples


def _clean(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub(r"\r\n?", "\n", text)).replace(END_MARK, "")


def _distinct_texts(examples: Sequence[Example]) -> list[str]:
    """Return the texts that count as one example each: documents, or if they are few, stretches.

    A copy of a document counts once. Among stretches, so does a copy of a line.
    """
    documents: dict[Hashable, list[str]] = defaultdict(list)
    for example in examples:
        documents[example.group].append(example.input.text)
    different = {"".join(stretches): stretches for stretches in documents.values()}
    if len(different) >= FEWEST_GROUPS:
        return list(different)
    counted, seen = [], set()
    for text, stretches in different.items():
        lines = []
        for line in text.splitlines(keepends=True):
            lines.append(END_MARK * len(line) if line.strip() in seen else line)
            seen.add(line.strip())
        blanked, ends = "".join(lines), accumulate(map(len, stretches), initial=0)
        counted += [blanked[start:stop] for start, stop in pairwise(ends)]
    return counted


@dataclass(frozen=True)
class Prose(Modality[Stretch]):
    name: ClassVar[str] = "text"
    noun: ClassVar[str] = "stretches of text"
    split_rule: ClassVar[str] = "from the end of the text"
    input_form = InputForm("sentence", "lines")

    vocabulary: str = stored("vocabulary", default="")
    # the token read first: a line's end, if training had no documents to end
    start: int = stored("start", default=END)

    @cached_property
    def subwords(self) -> Subwords:
        return Subwords(self.vocabulary)

    def split(
        self, examples: Sequence[Example], share: float
    ) -> tuple[list[int], list[int]] | None:
        """Its end is held out, without what repeats the rest, unless it has many documents."""
        if len({example.group for example in examples}) * share >= FEWEST_GROUPS:
            return None
        start = max(1, len(examples) - max(1, round(share * len(examples))))
        known = {example.input for example in examples[:start]}
        held = [i for i in range(start, len(examples)) if examples[i].input not in known]
        return list(range(start)), held

    def decode(self, input: Any) -> Stretch:
        if isinstance(input, Stretch):
            return input
        if not isinstance(input, str):
            raise UserError(f"This run takes a text, not {type(input).__name__}.")
        if len(input) > LONGEST:
            raise UserError(
                f"The prompt that starts {input[:30]!r} has {len(input):,} characters, and the "
                f"limit is {LONGEST:,}. Give only its end."
            )
        return Stretch(_clean(input))

    def fingerprint(self, value: Stretch) -> bytes:
        return END_MARK.join(value).encode(errors="replace")

    def fit(self, examples: Sequence[Example], settings: Settings) -> Self:
        texts = [example.input.text for example in examples]
        learned = subwords.learn(texts, _distinct_texts(examples), settings.vocabulary, exact=True)
        fitted = replace(self, vocabulary=learned)
        if any(text.endswith(END_MARK) for text in texts):
            return fitted
        start = "\n" if any("\n" in text for text in texts) else " "
        return replace(fitted, start=fitted.subwords.encode([start])[0][0])

    def tokens(self, value: Stretch) -> tuple[list[int], list[int]]:
        """Those that are read first, of which there is at least one, and those of the text."""
        text, before = self.subwords.encode(value)
        return [self.start, *before], text

    def encode(self, values: Sequence[Stretch]) -> Rows:
        return Ragged([before + text for before, text in map(self.tokens, values)], END)

    def render(self, value: Stretch) -> Rendering:
        words = [self.subwords.pieces[token] for part in self.tokens(value) for token in part]
        text = (value.before + value.text).removesuffix(END_MARK)
        return {"text": text, "words": words, "read": list(range(len(words)))}

    def dummy_input(self) -> str:
        return ""
