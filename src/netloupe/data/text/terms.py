"""A table of texts and their key terms, read as tagged words."""

from __future__ import annotations

import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import regex

from netloupe.data.examples import Example
from netloupe.data.files import read_lines
from netloupe.data.labelled import INPUTS, infer_column
from netloupe.data.table import readers as tables
from netloupe.data.table.readers import Listed, Table, read_table
from netloupe.data.text import conll as tagged
from netloupe.data.text.tokens import UNSPACED, Sentence, caseless, tokenise
from netloupe.errors import UserError, listing, log

SUFFIXES = tagged.SUFFIXES | tables.SUFFIXES
TEXTS = *INPUTS, "abstract", "document", "body", "tokens", "words"
TERMS = (
    "ner_tags",
    "terms",
    "keywords",
    "keyphrases",
    "keyterms",
    "phrases",
    "key terms",
    "key_terms",
    "tags",
)
LABEL = "term"
_TEXT = regex.compile(rf"(?:\w\S* +){{3}}\w|[{UNSPACED}]{{8}}")  # more than a word
_SEPARATORS, _COMMAS = r"[;|\n\uff1b\u3001]", r"[,\uff0c]"


def _words(text: str) -> Sentence:
    return Sentence.of(text, tokenise(text, lambda _: False))


def terms_table(data: Path, *columns: str | None) -> Table | None:
    """None for tagged words, which have empty lines between sentences, and one word in a cell."""
    ending = data.suffix.lower()
    if not data.is_file() or ending not in tables.SUFFIXES:
        return None
    if ending in (".csv", ".tsv", ".tab", ".txt"):
        lines = read_lines(data)[:200]
        rows = [
            re.split("[,;\t]" if ending == ".csv" else "\t", x) for x in lines if x.strip(" \t,;")
        ]
        names = {cell.strip('" ').casefold() for row in rows[:3] for cell in row}
        is_named = names & {*TEXTS, *columns} and names & {*TERMS, *columns} - {"tags", *TEXTS}
        texts = sum(len(row) > 1 and any(_TEXT.search(c[:500]) for c in row) for row in rows)
        last = [re.split(r"[\s,;]", row[-1].strip())[-1].strip('"') for row in rows]
        has_sentences = 0.55 * len(lines) < len(rows) < 0.98 * len(lines)
        if not is_named and (has_sentences or 20 * texts <= len(rows) or tagged.marks_spans(last)):
            return None
    return read_table(data, [*filter(None, columns), *TEXTS, *TERMS])


def _columns(table: Table, input: str | None, target: str | None) -> tuple[int, int]:
    free = [i for i in range(table.width) if not table.is_index(i)]
    sizes = {i: sum(map(len, table.column(i))) for i in free}
    longest = [max(free, key=sizes.__getitem__)] if len(free) == 2 else []
    text = infer_column(table, "--input", TEXTS, longest) if input is None else table.find(input)
    others = [i for i in free if i != text]
    terms = infer_column(table, "--target", TERMS, others) if target is None else table.find(target)
    if terms == text:
        raise UserError(f"The texts and the terms cannot both be column {table.name(text)!r}.")
    return text, terms


def settle_columns(data: Path, input: str | None, target: str | None) -> tuple[str | None, ...]:
    if (table := terms_table(data, input, target)) is None:
        if _numbers(input, target) != [input, target]:
            raise UserError(f"{data} holds tagged words. Name its columns by their numbers.")
        return input, target
    return tuple(map(table.name, _columns(table, input, target)))


def _listed(cell: str, separator: str) -> list[str]:
    """A list may also be as Python or NumPy prints one."""
    if isinstance(cell, Listed):
        return cell.items
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return re.split(separator, cell)
    quoted = re.findall(r"""(['"])((?:\\.|(?!\1).)*)\1""", cell)
    return [re.sub(r"\\(.)", r"\1", term) for _, term in quoted] or cell[1:-1].split(",")


def _mark(sentence: Sentence, terms: Sequence[str]) -> tuple[list[str], list[str]]:
    """The tags of every occurrence, the longest terms first, and the terms that never occur."""
    words, tags = list(map(caseless, sentence.words)), ["O"] * len(sentence.words)
    places, absent = defaultdict(list), []
    for i, word in enumerate(words):
        places[word].append(i)
    spelled = {term: list(map(caseless, _words(term).words)) for term in terms if term.strip()}
    for term, own in sorted(spelled.items(), key=lambda item: -len(item[1])):
        starts = [i for i in places[own[0]] if words[i : i + len(own)] == own]
        absent += [] if starts else [term.strip()]
        for i in starts:
            if set(tags[i : i + len(own)]) == {"O"}:
                tags[i : i + len(own)] = [f"B-{LABEL}", *[f"I-{LABEL}"] * (len(own) - 1)]
    return tags, absent


def _numbers(*columns: str | None) -> list[str | None]:
    """The names of a table's columns mean nothing in a file of tagged words."""
    return [column if column and column.isdecimal() else None for column in columns]


def _tagged_row(words: str, tags: str, where: str) -> Example:
    if (
        not isinstance(words, Listed)
        or not isinstance(tags, Listed)
        or len(words.items) != len(tags.items)
    ):
        raise UserError(f"{where} must have a list of words, and one of as many tags.")
    return Example(words.items, tags.items, where)


def read_terms(data: Path, input: str | None, target: str | None) -> list[Example]:
    """A table of texts and terms, or else tagged words."""
    if (table := terms_table(data, input, target)) is None:
        return tagged.read_tagged(data, *_numbers(input, target))
    texts, cells = map(table.column, _columns(table, input, target))
    if isinstance(texts[0], Listed):
        return list(map(_tagged_row, texts, cells, map(table.where, table.rows)))
    listing_share = statistics.fmean(bool(re.search(_SEPARATORS, cell)) for cell in cells)
    with_commas = statistics.fmean(bool(re.search(_COMMAS, cell)) for cell in cells)
    separator = _SEPARATORS if 2 * listing_share >= with_commas else f"{_SEPARATORS}|{_COMMAS}"
    examples, absent, empty = [], [], []
    for row, text, cell in zip(table.rows, texts, cells, strict=True):
        sentence, where = _words(text), table.where(row)
        tags, missing = _mark(sentence, _listed(cell, separator))
        absent += [f"{term!r} ({where})" for term in missing]
        if tags:
            examples.append(Example(sentence, tags, where))
        else:
            empty.append(where)
    if empty:
        log.warning(f"Left out, as their texts are empty: {listing(empty, 3, '; ')}")
    if absent:
        log.warning(
            f"{len(absent):,} terms do not occur in their texts, so they are neither learned nor "
            f"scored: {listing(absent, 3, '; ')}"
        )
    if not examples or (absent and all(set(e.target) == {"O"} for e in examples)):
        raise UserError(f"No term in {data} occurs in its text. Check --input and --target.")
    return examples


def find_texts(data: Path, input: str | None, target: str | None) -> list[Any] | None:
    """A table's texts, which need have no terms beside them. None if `data` is no such table."""
    table = terms_table(data, input, target)
    if table is None and data.suffix.lower() in (".csv", ".tsv") and not tagged.is_tagged(data):
        table = read_table(data, [*filter(None, [input]), *TEXTS])
    if table is None:
        return None
    input = table.inherited(input) if table.width > 1 else "1"
    free = [i for i in range(table.width) if not table.is_index(i)]
    cells = table.column(
        table.find(input) if input else infer_column(table, "--input", TEXTS, free)
    )
    return [cell.items if isinstance(cell, Listed) else cell for cell in cells]
