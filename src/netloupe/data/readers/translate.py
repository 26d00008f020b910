"""Inputs with a text each to answer them: aligned files, bAbI's stories, or a table."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from netloupe.data.files import halves, read_lines
from netloupe.data.readers import common
from netloupe.data.readers.segments import resolve_segments
from netloupe.data.request import Frame, Reading, Request, Roles, Source
from netloupe.data.table import names
from netloupe.data.table import readers as tables
from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import Column, Table, as_list, as_text
from netloupe.data.text.readers import are_stories, read_aligned, read_stories
from netloupe.data.text.sources import LONGEST
from netloupe.errors import UserError, log

_CURE = "Name a table, a bAbI file, or two aligned files as A,B."


def read(data: Source, request: Request) -> Reading:
    if not isinstance(data, Frame) and len(files := halves(data)) > 1:
        request.refuse_columns(data)
        if not request.labelled:
            return common.from_lines(
                files[0], read_lines(files[0], request.format.encoding), request
            )
        table = read_aligned(files[0], files[1], request.format.encoding)
        return _fixed(table, request, Roles(("source",), ("target",)))
    if request.labelled or request.modality == "text":
        data = common.only_table(data, _CURE)
    lines = (
        None
        if isinstance(data, Frame) or request.modality not in (None, "text")
        else common.lines_of(data, request)
    )
    if lines is not None and not isinstance(data, Frame):
        if are_stories(data, lines):
            request.refuse_columns(data)
            table, stories = read_stories(data, lines)
            return _fixed(table, request, Roles(("passage", "question"), ("answer",)), stories)
        if request.labelled and tables.format_of(data) not in {*tables.SUFFIXES, ""}:
            raise UserError(f"{data} is not a table. Name two aligned files as {data},OTHER.")
    if not request.labelled and (reading := common.unlabelled(data, request)):
        return reading
    return _from_table(Resolver(common.open_table(data, request, lines), request))


def _fixed(table: Table, request: Request, roles: Roles, stories: Sequence[int] = ()) -> Reading:
    """Read a table that was made from a format without columns."""
    resolver = Resolver(table, replace(request, roles=roles, trained=Roles()))
    inputs = _texts(resolver.columns["input"])
    reading = _examples(resolver, "text", inputs, ("story", stories) if stories else None)
    return replace(reading, roles=Roles(), columns=())


def _from_table(resolver: Resolver) -> Reading:
    table, request = resolver.table, resolver.request
    if len(table.columns) < 2 and request.labelled:
        raise UserError(f"{table.source} has only one column. {_CURE}")
    answers = [column for column in resolver.free if column.is_called(names.ANSWERS)]
    if answers and request.labelled:
        answers = [c for c in answers if c.type not in ("id", "path")] or answers
        resolver.pick("target", "targets", answers, names.ANSWERS)
    columns = resolver.columns.get("input") or [c for c in resolver.free if c not in answers]
    among = [request.modality] if request.modality else ("image", "video")
    if request.modality != "text" and (files := common.resolve_files(resolver, among)):
        asks = [column for column in resolver.free if column.is_called(names.QUESTIONS)]
        if asks and request.is_training and not request.roles.input:
            raise UserError(
                f"{table.source} has files and {asks[0].name!r}, and translate reads only one of "
                "them. Name it with --input."
            )
        return _examples(resolver, files[0], resolve_segments(resolver, *files))
    if "input" not in resolver.columns:
        resolver.columns["input"] = _infer_inputs(resolver, columns)
    # Of two inputs, the question is the one so named, or else the shorter.
    inputs = resolver.columns["input"]
    inputs.sort(key=lambda column: (column.is_called(names.QUESTIONS), -column.letters))
    if len(inputs) > 2:
        raise UserError(f"translate takes at most 2 --input, not {len(inputs)}.")
    for column in inputs:
        is_unread = column.type in ("path", "binary") or request.modality not in (None, "text")
        is_bare_id = column.type == "id" and request.is_training and not request.roles.input
        others = [c for c in table.columns if c is not column]
        # Single words with digits, such as dates to rewrite, are told from ids by their answers.
        if is_unread or (
            is_bare_id
            and (column.is_named_id or any(c.share(lambda x: " " in x) > 0.5 for c in others))
        ):
            raise resolver.refuse_unread(column)
    groups = ("passage", [text or None for text in inputs[0].cells]) if inputs[1:] else None
    return _examples(resolver, "text", _texts(inputs), groups)


def _infer_inputs(resolver: Resolver, columns: list[Column]) -> list[Column]:
    """Go by names, unless a longer text beside them leaves a doubt. Else go from left to right."""
    has_target = "target" in resolver.columns or not resolver.request.labelled
    wanted = 1 if has_target else 2
    if len(kept := [c for c in columns if not c.is_row_number and not c.is_named_id]) >= wanted:
        columns = kept
    sources, asks = (
        [c for c in columns if c.is_called(n)] for n in (names.SOURCES, names.QUESTIONS)
    )
    if len(columns) == wanted:
        return (sources + asks or columns)[:1]
    if paths := [column for column in columns if column.type in ("path", "binary")]:
        return paths[:1]
    longest = max((column.letters for column in sources + asks), default=0)
    longer = [column for column in columns if column.letters > longest]
    if len(asks) == 1 and not sources and len(longer) == 1:
        return longer + asks
    if longer or len(sources) > 1 or len(asks) > 1 or not sources + asks:
        if (
            not resolver.request.labelled
            and len(columns) == 2
            and not resolver.request.trained.input[1:]
        ):
            return columns[:1]
        raise resolver.doubt("input", "sources")
    return sources + asks


def _answers_in(value: Any) -> list[str]:
    """Return the different texts in a list of answers, or in SQuAD's objects that hold them."""
    items = [item.get("text", item) if isinstance(item, dict) else item for item in as_list(value)]
    texts = (text for item in items for text in (item if isinstance(item, list) else [item]))
    return list(dict.fromkeys(map(as_text, texts)))


def _texts(columns: Sequence[Column]) -> Sequence[Any]:
    return list(zip(*(c.cells for c in columns), strict=True)) if columns[1:] else columns[0].cells


def _examples(
    resolver: Resolver,
    modality: str,
    inputs: Sequence[Any],
    groups: tuple[str, Sequence[Hashable]] | None = None,
) -> Reading:
    table = resolver.table
    if not resolver.request.labelled:
        return common.examples_of(resolver, modality, inputs)
    candidates = [c for c in resolver.free if not c.is_row_number and not c.is_named_id]
    candidates = [c for c in candidates if not c.is_called(names.GROUPS)] or candidates
    usual = names.ANSWERS if modality == "text" else names.ANSWERS | names.TRANSCRIPTS
    column = resolver.pick("target", "targets", candidates, usual)
    targets = common.texts_of(resolver, column)
    is_printed = column.type == "list" and column.is_called(names.ANSWERS - {"output", "target"})
    if is_printed or any(isinstance(value, list) for value in column.values):
        lists = list(map(_answers_in, column.values))
        if modality != "text" and resolver.request.is_training:  # each caption is an example
            rows = [row for row, texts in enumerate(lists) for _ in texts]
            captions = [text for texts in lists for text in texts]
            return common.examples_of(
                resolver, modality, [inputs[r] for r in rows], captions, None, rows
            )
        if any(texts[1:] for texts in lists):
            log.warning(f"Where {table.source} lists several answers, the first is the target.")
        targets = [next(iter(texts), "") for texts in lists]
    for row, text in enumerate(targets):
        if len(text) > LONGEST:
            raise UserError(
                f"{table.where(row)}: the target has {len(text):,} characters, and the limit is "
                f"{LONGEST:,}. Split it."
            )
    pairs = zip(inputs, targets, strict=True)
    common.note_empty(
        table, [text if "".join(x).strip() else "" for x, text in pairs], "one side is"
    )
    return common.examples_of(resolver, modality, inputs, targets, groups)
