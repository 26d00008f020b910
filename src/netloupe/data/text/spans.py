"""Tagging the words of a raw text from its annotations: key terms, or spans of characters."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from netloupe.data.files import read_lines, read_text
from netloupe.data.table.table import Table
from netloupe.data.text.tokens import Sentence, Span, caseless, tokenise
from netloupe.errors import UserError

LABEL = "term"
_STARTS = "start", "start_offset", "startOffset", "begin", "start_char"
_ENDS = "end", "end_offset", "endOffset", "end_char"
_LABELS = "label", "labels", "type", "tag", "entity", "entity_group"


class Annotation(NamedTuple):
    start: int  # in characters
    end: int
    label: str
    text: str | None = None  # what the tool says that it covers


def words_of(text: str) -> Sentence:
    return Sentence.of(text, tokenise(text, lambda _: False))


def tags_of_terms(sentence: Sentence, terms: Sequence[str]) -> tuple[list[str], list[str]]:
    """Tag every occurrence, the longest terms first. Also return the terms that never occur."""
    words, tags = list(map(caseless, sentence.words)), ["O"] * len(sentence.words)
    places, absent = defaultdict(list), []
    for i, word in enumerate(words):
        places[word].append(i)
    spelled = {term: list(map(caseless, words_of(term).words)) for term in terms if term.strip()}
    for term, phrase in sorted(spelled.items(), key=lambda item: -len(item[1])):
        starts = [i for i in places[phrase[0]] if words[i : i + len(phrase)] == phrase]
        absent += [] if starts else [term.strip()]
        for i in starts:
            if set(tags[i : i + len(phrase)]) == {"O"}:
                tags[i : i + len(phrase)] = [f"B-{LABEL}", *[f"I-{LABEL}"] * (len(phrase) - 1)]
    return tags, absent


def annotations_in(value: Any) -> Iterator[Annotation]:
    """Find the spans in a cell, as doccano, spaCy, Prodigy or Label Studio export them."""
    match value:
        case [int(), int(), str()]:
            yield Annotation(*value)
        case [{"result": _}, *_]:  # Label Studio has one of these for each annotator
            kept = (work["result"] for work in value if not work.get("was_cancelled"))
            yield from annotations_in(list(kept))
        case list():
            for item in value:
                yield from annotations_in(item)
        case {"value": dict(inner)}:
            yield from annotations_in(inner)
        case dict():
            start, end, label = (
                next((value[key] for key in keys if key in value), None)
                for keys in (_STARTS, _ENDS, _LABELS)
            )
            if isinstance(start, int) and isinstance(end, int) and label is not None:
                text = value["text"] if isinstance(value.get("text"), str) else None
                for name in label if isinstance(label, list) else [label]:
                    yield Annotation(start, end, str(name), text)


def tags_of_spans(text: str, spans: Sequence[Annotation], where: str) -> tuple[Sentence, list[str]]:
    """Cut a text into words, also wherever a span starts or ends within one, and tag them."""
    spans = sorted({_aligned(text, span, where) for span in spans})
    for one, other in pairwise(spans):
        if other.start < one.end:
            raise UserError(
                f"{where}: the spans {text[one.start : one.end]!r} ({one.label}) and "
                f"{text[other.start : other.end]!r} ({other.label}) overlap, and a word can have "
                "only one tag. Keep one of them."
            )
    cuts = sorted({0, len(text), *(end for span in spans for end in span[:2])})
    words: list[Span] = []
    for start, end in pairwise(cuts):
        words += [(start + a, start + b) for a, b in words_of(text[start:end]).spans]
    tags = ["O"] * len(words)
    for span in spans:
        first, stop = bisect_left(words, (span.start,)), bisect_left(words, (span.end,))
        tags[first:stop] = [f"{'I' if i else 'B'}-{span.label}" for i in range(stop - first)]
    return Sentence.of(text, words), tags


def _aligned(text: str, span: Annotation, where: str) -> Annotation:
    """Check a span against its text. Tools that run in a browser count an emoji as two."""
    start, end, label, covered = span
    if covered is not None and text[start:end].split() != covered.split():
        units = [0, *accumulate(2 if ord(character) > 0xFFFF else 1 for character in text)]
        start, end = bisect_left(units, start), bisect_left(units, end)
    is_right = covered is None or text[start:end].split() == covered.split()
    if not (is_right and 0 <= start < end <= len(text)):
        raise UserError(
            f"{where}: the span of {label} from {span.start} to {span.end} does not match its "
            f"text, which has {len(text)} characters. Export the texts with their spans again."
        )
    return Annotation(start, end, label)


def read_brat(path: Path, encoding: str | None) -> Table:
    """Read a .ann file, whose lines such as `T1 PER 0 8 Ada Vale` mark the .txt file beside it."""
    spans = [
        {"start": int(start), "end": int(end), "label": match[1]}
        | ({} if ";" in match[2] else {"text": match[3]})
        for line in read_lines(path, encoding)
        if (match := re.fullmatch(r"T\d+\t(\S+) (\d+ \d+(?:;\d+ \d+)*)\t(.*)", line))
        for start, end in map(str.split, match[2].split(";"))
    ]
    text = read_text(path.with_suffix(".txt"), encoding)
    return Table.of(path, ("text", "spans"), ([text], [spans]), [1], "document")
