"""Tables with a word on each row, and its tag beside it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import pairwise

from netloupe.data.readers import common
from netloupe.data.request import Reading
from netloupe.data.table import names
from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import Column, carried_on, quoted
from netloupe.data.text.conll import Block, check_tags, marks_spans
from netloupe.errors import UserError

_CHUNKS = {"B-NP", "I-NP", "B-VP"}  # CoNLL-2003 has these before its entities


def blocks_from(starts: Sequence[bool]) -> list[Block]:
    """Make sentences from whether each row starts one."""
    firsts = [row for row, is_first in enumerate(starts) if is_first]
    return [Block(range(a, b), 0) for a, b in pairwise([*firsts, len(starts)])]


def from_words(resolver: Resolver, blocks: list[Block]) -> Reading:
    table = resolver.table
    numbering = [column for column in resolver.free if _is_numbering(column, blocks)]
    if len(blocks) == 1 or any(column.is_called(names.SENTENCES) for column in numbering):
        blocks = _sentences(resolver, numbering) or blocks
    free = [column for column in resolver.free if column not in numbering] or resolver.free
    sentences = None
    if resolver.request.labelled:
        if len(table.columns) < 2:
            raise UserError(
                f"{table.where(0)} has 1 column, but two are needed. Give each line a word and its "
                "tag, with a space or tab between."
            )
        column = _resolve_tags(resolver, free)
        if "" in column.cells:
            raise UserError(
                f"{table.where(column.cells.index(''))} has no tag. Give it one, such as O."
            )
        sentences = check_tags(
            table, [[(row, column.cells[row]) for row in b.rows] for b in blocks]
        )
    free = [column for column in free if column in resolver.free] or resolver.free
    free = [column for column in free if not marks_spans(column.sample)] or free
    column = resolver.pick(
        "input", "words", [c for c in free if c.is_called(names.WORDS)] or free[:1], names.WORDS
    )
    resolver.columns.setdefault("id", [c for c in numbering if c in resolver.free])
    words = [[column.cells[row] for row in block.rows] for block in blocks]
    documents: list[Hashable] = [(table.source, b.document) if b.document else None for b in blocks]
    rows = [block.rows.start for block in blocks]
    return common.examples_of(resolver, "text", words, sentences, ("document", documents), rows)


def _is_numbering(column: Column, blocks: list[Block]) -> bool:
    """Whether a column counts the words, or names their sentence or document."""
    if column.is_called(names.SENTENCES) or column.is_named_id:
        return not column.is_called(names.TAGS)
    cells = column.cells
    if all(map(str.isdecimal, cells)):  # unlike numbered tags, a count mostly goes up by one
        steps = [int(b[:18]) - int(a[:18]) for a, b in pairwise(cells[:2000])]
        if 2 * steps.count(1) >= len(steps) or (column.number == 1 and min(steps, default=0) >= 0):
            return True
    if len(blocks) == 1:
        runs = 1 + sum(a != b for a, b in pairwise(cells))
        return column.number == 1 and 1 < runs == column.distinct < len(cells) / 2
    is_constant = all(len({cells[row] for row in block.rows}) == 1 for block in blocks)
    return is_constant and len(blocks) < len(cells) and not marks_spans(cells)


def _sentences(resolver: Resolver, numbering: list[Column]) -> list[Block] | None:
    """Cut the rows where a sentence's name changes, or the count of its words starts again."""
    named = [column for column in numbering if column.is_called(names.SENTENCES)]
    for column in named or numbering:
        cells = carried_on(column.cells)
        changes = [a != b for a, b in pairwise(cells)]
        if all(map(str.isdecimal, cells)) and not named and 2 * sum(changes) > len(changes):
            changes = [int(b[:18]) <= int(a[:18]) for a, b in pairwise(cells)]
        documents = [
            c.cells for c in numbering if c.mentions(names.DOCUMENTS | {"doc"}) and c not in named
        ]
        for own in documents if named else ():  # each document may count its sentences anew
            changes = [was or a != b for was, (a, b) in zip(changes, pairwise(own), strict=True)]
        if any(changes) and (named or not all(changes)):
            return blocks_from([True, *changes])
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
