"""Reading tables with a text on each row, and its tags, spans or key terms beside it."""

import re
from collections.abc import Sequence
from typing import Any

from netloupe.data.readers import common
from netloupe.data.request import Reading
from netloupe.data.table import names
from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import Column, Table, as_list, as_text
from netloupe.data.text import spans
from netloupe.data.text.conll import check_tags, marks_spans
from netloupe.errors import UserError, listing, log

_SEPARATORS, _COMMAS = r"[;|\n\uff1b\u3001]", r"[,\uff0c]"
_SPANS = frozenset({"span", "entities", "entity", "annotation", "label", "ent"})
Tagged = list[tuple[Any, list[str]]]
"""Each row's words and their tags."""


def from_texts(resolver: Resolver) -> Reading:
    table = resolver.table
    free = [c for c in resolver.free if not c.is_identifier]
    marked = [c for c in (*free, *resolver.columns.get("target", ())) if _has_spans(c)]
    column = _resolve_texts(resolver, [c for c in free if c not in marked], bool(marked))
    words = [list(map(as_text, as_list(v))) for v in column.values] if column.type == "list" else []
    if not resolver.request.labelled:
        return common.examples_of(resolver, "text", words or column.cells)
    others = [c for c in free if c is not column]
    named = [c for c in others if c.is_called(names.TERMS | names.TAGS | _SPANS)]
    usual = _SPANS if marked else names.TERMS | {"ner_tag"}
    target = resolver.pick("target", "tags or terms", marked or named or others, usual)
    if target in marked:
        tagged = _spans(table, column, target)
    elif words or _are_tags(target, column):
        tagged = _word_lists(table, words or [text.split() for text in column.cells], target)
    else:
        tagged = _terms(table, column.cells, target)
    rows = _usable_rows(table, tagged)
    sentences, tags = [tagged[row][0] for row in rows], [tagged[row][1] for row in rows]
    return common.examples_of(resolver, "text", sentences, tags, None, rows)


def _are_tags(column: Column, texts: Column) -> bool:
    """Whether a column that is not named for terms has span tags, or one item for each word."""
    items = re.findall(r"""[^\s,'"[\]]+""", " ".join(column.sample))
    pairs = zip(texts.cells[:300], column.cells, strict=False)
    is_aligned = all(len(text.split()) == len(tags.split()) for text, tags in pairs)
    return (marks_spans(items) or is_aligned) and not column.is_called(names.TERMS)


def _has_spans(column: Column) -> bool:
    return column.type == "list" and any(map(_annotations, column.values[:1000]))


def _annotations(value: Any) -> list[spans.Annotation]:
    return list(spans.annotations_in(as_list(value)))


def _resolve_texts(resolver: Resolver, columns: list[Column], has_spans: bool) -> Column:
    """Prefer a list of words to the raw text, unless spans count the text's characters."""
    lists = [c for c in columns if c.type == "list" and c.is_called(names.WORDS) and not has_spans]
    named = [c for c in columns if c.holds_texts(names.DOCUMENTS) or c.title.endswith(".text")]
    longest = sorted(columns, key=lambda column: column.letters)[-1:]
    candidates = lists or named or (longest if len(columns) == 2 else columns)
    return resolver.pick("input", "texts", candidates, names.DOCUMENTS)


def _usable_rows(table: Table, tagged: Tagged) -> list[int]:
    """Leave out empty texts, and those that Prodigy's user did not accept."""
    answers = column.cells if (column := table.get("answer")) else [""] * len(table)
    empty = [row for row, (_, tags) in enumerate(tagged) if not tags]
    refused = [row for row, answer in enumerate(answers) if answer in ("reject", "ignore")]
    for rows, reason in ((empty, "their texts are empty"), (refused, "they were not accepted")):
        if rows:
            log.warning(f"Left out of {table.source}, as {reason}: {table.places(rows)}")
    return sorted(set(range(len(table))).difference(empty, refused))


def _spans(table: Table, texts: Column, target: Column) -> Tagged:
    """Tag each text by its spans. Their offsets count any white space at the text's start."""
    raw = (value if isinstance(value, str) else as_text(value) for value in texts.values)
    rows = enumerate(zip(raw, map(_annotations, target.values), strict=True))
    tagged = []
    for row, (text, marks) in rows:
        # A CSV's cells lose their outer white space and their CRs, which the offsets counted.
        ends = (end for span in marks if span.text is None for end in span[:2])
        where, around = table.where(row), (text[end - 1 : end + 1] for end in ends)
        if texts.is_plain and any(re.fullmatch("[A-Za-z]{2}", pair) for pair in around):
            raise UserError(f"{where} has a span that ends within a word. Export it as JSON.")
        tagged.append(spans.tags_of_spans(text, marks, where))
    return tagged


def _word_lists(table: Table, sentences: Sequence[list[str]], target: Column) -> Tagged:
    is_list = target.type == "list"
    cells = target.values if is_list else [re.findall(r"[^\s,]+", cell) for cell in target.cells]
    tags = [[(row, as_text(tag)) for tag in as_list(cell)] for row, cell in enumerate(cells)]
    for row, (words, row_tags) in enumerate(zip(sentences, tags, strict=True)):
        if len(words) != len(row_tags):
            raise UserError(
                f"{table.where(row)} has {len(words)} words and {len(row_tags)} tags. Give each "
                "word one tag."
            )
    return list(zip(sentences, check_tags(table, tags), strict=True))


def _terms(table: Table, texts: Sequence[str], target: Column) -> Tagged:
    separated = sum(bool(re.search(_SEPARATORS, cell)) for cell in target.cells)
    with_commas = sum(bool(re.search(_COMMAS, cell)) for cell in target.cells)
    separator = _SEPARATORS if 2 * separated >= with_commas else f"{_SEPARATORS}|{_COMMAS}"
    tagged, absent = [], []
    for row, (text, value) in enumerate(zip(texts, target.values, strict=True)):
        items = as_list(value) if target.type == "list" else re.split(separator, as_text(value))
        terms = list(map(as_text, items))
        tags, missing = spans.tags_of_terms(sentence := spans.words_of(text), terms)
        absent += [f"{term!r} ({table.where(row)})" for term in missing]
        tagged.append((sentence, tags))
    if absent and all(set(tags) <= {"O"} for _, tags in tagged):
        raise UserError(
            f"No term in {table.source} occurs in its text. Check --input and --target."
        )
    if absent:
        log.warning(
            f"{len(absent):,} terms do not occur in their texts, so they are neither learned nor "
            f"scored: {listing(absent, 3, '; ')}"
        )
    return tagged
