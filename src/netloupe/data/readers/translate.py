"""Reading inputs that each have a text as their target: aligned files, bAbI stories or a table."""

from collections.abc import Sequence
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
        (source, target), encoding = files, request.format.encoding
        if not request.labelled:
            return common.from_lines(source, read_lines(source, encoding), request)
        return _from_format(read_aligned(source, target, encoding), request)
    if request.labelled or request.modality == "text":
        data = common.only_table(data, _CURE)
    lines = common.lines_of(data, request) if request.modality in (None, "text") else None
    if lines is not None and not isinstance(data, Frame):
        if are_stories(data, lines):
            request.refuse_columns(data)
            table, stories = read_stories(data, lines)
            return _from_format(table, request, stories)
        if request.labelled and tables.format_of(data) not in {*tables.SUFFIXES, ""}:
            raise UserError(f"{data} is not a table. Name two aligned files as {data},OTHER.")
    if not request.labelled and (reading := common.unlabelled(data, request)):
        return reading
    return _from_table(Resolver(tables.read_table(data, request, lines), request))


def _from_format(table: Table, request: Request, stories: Sequence[int] = ()) -> Reading:
    """Read a table that was made from a format without columns. The targets are in its last."""
    *inputs, target = (column.name for column in table.columns)
    request = replace(request, roles=Roles(tuple(inputs), (target,)))
    texts, groups = _texts(table.columns[:-1]), ("story", stories) if stories else None
    return common.without_columns(lambda r: _examples(r, "text", texts, groups), table, request)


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
        if asks and resolver.guesses_input:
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
        # Single words with digits, such as dates to rewrite, are told from ids by their answers.
        if column.type == "id" and resolver.guesses_input:
            has_sentences = any(c.spaced_share > 0.5 for c in table.columns if c is not column)
            is_unread |= column.is_named_id or has_sentences
        if is_unread:
            raise resolver.unreadable_input(column)
    groups = ("passage", [text or None for text in inputs[0].cells]) if inputs[1:] else None
    return _examples(resolver, "text", _texts(inputs), groups)


def _infer_inputs(resolver: Resolver, columns: list[Column]) -> list[Column]:
    """Choose inputs by name, unless a longer text leaves a doubt, or else from left to right."""
    request = resolver.request
    wanted = 1 if "target" in resolver.columns or not request.labelled else 2
    if len(kept := [c for c in columns if not c.is_identifier]) >= wanted:
        columns = kept
    sources = [column for column in columns if column.is_called(names.SOURCES)]
    questions = [c for c in columns if c.is_called(names.QUESTIONS)]
    if len(columns) == wanted:
        return (sources + questions or columns)[:1]
    if paths := [column for column in columns if column.type in ("path", "binary")]:
        return paths[:1]
    longest = max((column.letters for column in sources + questions), default=0)
    longer = [column for column in columns if column.letters > longest]
    if len(questions) == 1 and not sources and len(longer) == 1:
        return longer + questions
    if longer or len(sources) > 1 or len(questions) > 1 or not sources + questions:
        if not request.labelled and len(columns) == 2 and not request.trained.input[1:]:
            return columns[:1]
        raise resolver.ambiguous("input", "sources")
    return sources + questions


def _answers_in(value: Any) -> list[str]:
    """Return the different texts in a list of answers, or in SQuAD's objects that hold them."""
    items = [item.get("text", item) if isinstance(item, dict) else item for item in as_list(value)]
    texts = (text for item in items for text in (item if isinstance(item, list) else [item]))
    return list(dict.fromkeys(map(as_text, texts)))


def _texts(columns: Sequence[Column]) -> Sequence[Any]:
    return list(zip(*(c.cells for c in columns), strict=True)) if columns[1:] else columns[0].cells


def _examples(
    resolver: Resolver, modality: str, inputs: Sequence[Any], groups: common.Groups | None = None
) -> Reading:
    table = resolver.table
    if not resolver.request.labelled:
        return common.examples_of(resolver, modality, inputs)
    candidates = [c for c in resolver.free if not c.is_identifier]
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
            repeated = [inputs[row] for row in rows]
            return common.examples_of(resolver, modality, repeated, captions, None, rows)
        if any(texts[1:] for texts in lists):
            log.warning(f"Where {table.source} lists several answers, the first is the target.")
        targets = [next(iter(texts), "") for texts in lists]
    for row, text in enumerate(targets):
        if len(text) > LONGEST:
            raise UserError(
                f"{table.where(row)}: the target has {len(text):,} characters, and the limit is "
                f"{LONGEST:,}. Split it."
            )
    texts = [text if "".join(x).strip() else "" for x, text in zip(inputs, targets, strict=True)]
    common.warn_of_empty(table, texts, "one side is")
    return common.examples_of(resolver, modality, inputs, targets, groups)
