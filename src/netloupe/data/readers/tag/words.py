"""Reading tables with a word on each row, and its tag beside it."""

from collections.abc import Sequence
from itertools import pairwise

from netloupe.data.readers import common
from netloupe.data.request import Reading
from netloupe.data.table import names
from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import Column, forward_filled, quoted
from netloupe.data.text.conll import SentenceRows, check_tags, marks_spans
from netloupe.errors import UserError

_CHUNKS = {"B-NP", "I-NP", "B-VP"}  # CoNLL-2003 has these before its entities


def sentences_from(starts: Sequence[bool]) -> list[SentenceRows]:
    """Group rows into sentences, given for each row whether it starts one."""
    firsts = [row for row, is_first in enumerate(starts) if is_first]
    return [SentenceRows(range(a, b), 0) for a, b in pairwise([*firsts, len(starts)])]


def from_words(resolver: Resolver, sentences: list[SentenceRows]) -> Reading:
    table = resolver.table
    numbering = [column for column in resolver.free if _is_numbering(column, sentences)]
    if len(sentences) == 1 or any(column.is_called(names.SENTENCES) for column in numbering):
        sentences = _sentences(resolver, numbering) or sentences
    free = [column for column in resolver.free if column not in numbering] or resolver.free
    tags = None
    if resolver.request.labelled:
        if len(table.columns) < 2:
            raise UserError(
                f"{table.where(0)} has 1 column, but two are needed. Give each line a word and its "
                "tag, with a space or tab between."
            )
        column = _resolve_tags(resolver, free)
        if "" in column.cells:
            where = table.where(column.cells.index(""))
            raise UserError(f"{where} has no tag. Give it one, such as O.")
        tags = check_tags(table, [[(row, column.cells[row]) for row in s.rows] for s in sentences])
    free = [column for column in free if column in resolver.free] or resolver.free
    free = [column for column in free if not marks_spans(column.sample)] or free
    named = [column for column in free if column.is_called(names.WORDS)]
    column = resolver.pick("input", "words", named or free[:1], names.WORDS)
    resolver.columns.setdefault("id", [c for c in numbering if c in resolver.free])
    words = [[column.cells[row] for row in sentence.rows] for sentence in sentences]
    documents = [(table.source, s.document) if s.document else None for s in sentences]
    rows = [sentence.rows.start for sentence in sentences]
    return common.examples_of(resolver, "text", words, tags, ("document", documents), rows)


def _is_numbering(column: Column, sentences: list[SentenceRows]) -> bool:
    """Return whether a column counts the words, or names their sentence or document."""
    if column.is_called(names.SENTENCES) or column.is_named_id:
        return not column.is_called(names.TAGS)
    cells = column.cells
    if all(map(str.isdecimal, cells)):  # unlike numbered tags, a count mostly goes up by one
        steps = [int(b[:18]) - int(a[:18]) for a, b in pairwise(cells[:2000])]
        if 2 * steps.count(1) >= len(steps) or (column.number == 1 and min(steps, default=0) >= 0):
            return True
    if len(sentences) == 1:
        runs = 1 + sum(a != b for a, b in pairwise(cells))
        return column.number == 1 and 1 < runs == column.distinct < len(cells) / 2
    is_constant = all(len({cells[row] for row in sentence.rows}) == 1 for sentence in sentences)
    return is_constant and len(sentences) < len(cells) and not marks_spans(cells)


def _sentences(resolver: Resolver, numbering: list[Column]) -> list[SentenceRows] | None:
    """Cut the rows where a sentence's name changes, or the count of its words starts again."""
    named = [column for column in numbering if column.is_called(names.SENTENCES)]
    documents = [c for c in numbering if c.mentions(names.DOCUMENTS | {"doc"}) and c not in named]
    for column in named or numbering:
        cells = forward_filled(column.cells)
        changes = [a != b for a, b in pairwise(cells)]
        if all(map(str.isdecimal, cells)) and not named and 2 * sum(changes) > len(changes):
            changes = [int(b[:18]) <= int(a[:18]) for a, b in pairwise(cells)]
        for document in documents if named else ():  # each may count its sentences anew
            pairs = zip(changes, pairwise(document.cells), strict=True)
            changes = [has_changed or a != b for has_changed, (a, b) in pairs]
        if any(changes) and (named or not all(changes)):
            return sentences_from([True, *changes])
    return None


def _resolve_tags(resolver: Resolver, free: list[Column]) -> Column:
    """Prefer the one column of span tags, then one that is named for tags, then the last."""
    free = [column for column in free if not column.is_called(names.WORDS)] or free
    spans = [c for c in free if marks_spans(c.cells) and set(c.cells) - {"O", "o"}]
    spans = [column for column in spans if not _CHUNKS & set(column.cells)] or spans
    named = [column for column in spans or free if column.is_called(names.TAGS)]
    if "target" not in resolver.columns and len(named or spans) > 1:
        raise UserError(
            f"{resolver.table.source} has tags in the columns {quoted(named or spans)}. Name the "
            "one to learn with --target."
        )
    outside = [column for column in free if marks_spans(column.cells)]
    return resolver.pick("target", "tags", named or spans or outside[-1:] or free[-1:], names.TAGS)
