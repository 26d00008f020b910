"""Reading examples to classify or regress: class folders, or a table of texts, files or series."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from netloupe.data import file_types
from netloupe.data.examples import Example
from netloupe.data.folders import read_class_folders, subfolders
from netloupe.data.ink import readers as ink
from netloupe.data.readers import common, recordings
from netloupe.data.readers.segments import resolve_segments
from netloupe.data.readers.targets import from_names, require_targets
from netloupe.data.request import NONE, Frame, Reading, Request, Roles, Source
from netloupe.data.series.rows import are_series, read_rows, series_columns
from netloupe.data.table import names
from netloupe.data.table.readers import SUFFIXES as TABLES
from netloupe.data.table.readers import read_table
from netloupe.data.table.roles import Resolver, could_be_labels, longest_texts
from netloupe.data.table.table import Column, quoted
from netloupe.data.text.readers import read_contents
from netloupe.errors import UserError, listing

MODALITIES = "image", "audio", "video", "strokes", "text", "sensors"
LONG_TEXT = 40  # letters, on average: a column of such texts is not a note beside the real input


def read(data: Source, request: Request) -> Reading:
    if request.modality == "recording" or (request.is_training and request.window):
        return recordings.read(data, request)
    if not request.labelled and (reading := common.unlabelled(data, request)):
        return reading
    if isinstance(data, Frame):
        return _from_table(data, request)
    modality = common.modality_in(data, [request.modality] if request.modality else MODALITIES)
    if modality == "strokes" and not (data.is_dir() and common.tables_in(data, TABLES - {".txt"})):
        request.refuse_columns(data)
        return Reading(
            modality, from_names(ink.read_characters(data), request.task), groups="writer"
        )
    if not data.is_dir():
        if modality in file_types.RECORDED:
            raise UserError(f"{data} is one file. Give class folders, or a table with labels.")
        return _from_table(data, request)
    classes = [entry.name for entry in subfolders(data)]
    lists = common.tables_in(data, TABLES if modality in file_types.RECORDED else TABLES - {".txt"})
    if lists and len(classes) < 2:
        lists = [path for path in lists if path.suffix.lower() != ".txt"] or lists
        if lists[1:]:
            raise UserError(f"{data} has the tables {listing(lists)}. Name the one to use.")
        return _from_table(lists[0], request)
    modality = modality or request.modality or "text"
    if modality != "sensors" or request.roles.target or request.roles.group not in ((), NONE):
        request.refuse_columns(data)  # for tables of numbers, flags name the columns of each
    is_wrapped = len(classes) == 1 and (request.is_training or classes == [data.name])
    if is_wrapped and len(subfolders(data / classes[0])) > 1:  # as in seg_train/seg_train
        data /= classes[0]
    examples = read_class_folders(data, file_types.SUFFIXES[modality], common.NOUNS[modality])
    for path in lists if request.is_training else ():
        _refuse_other_labels(path, request, examples)
    if modality == "text":
        encoding = request.format.encoding
        examples = [e._replace(input=read_contents(e.input, encoding)) for e in examples]
    return Reading(modality, from_names(examples, request.task), inner=request.roles)


def _refuse_other_labels(path: Path, request: Request, examples: Sequence[Example]) -> None:
    """Stop if a table beside folders such as `fold1` and `fold2` gives their files other labels."""
    if path.suffix.lower() == ".txt" or "test" in path.name.lower():
        return
    columns: list[Column] = []
    with suppress(UserError):
        columns = read_table(path, request).columns

    def stem(name: str) -> str:
        return os.path.splitext(os.path.basename(name))[0]

    folders = {stem(example.source): example.target for example in examples}
    listed = next((c for c in columns if c.share(lambda cell: stem(cell) in folders) > 0.9), None)
    labels = [column for column in columns if column is not listed and could_be_labels(column)]
    labels = [column for column in labels if column.is_called(names.LABELS)] or labels
    classes = set(folders.values())

    def agrees(column: Column, files: Column) -> bool:
        """Return whether it divides the files as the folders do, under whatever names."""
        pairs = set(zip(map(folders.get, map(stem, files.cells)), column.cells, strict=True))
        return len(pairs) <= min(column.distinct, len(classes))

    if listed and labels and not any(agrees(column, listed) for column in labels):
        raise UserError(
            f"{path} lists these files with labels in {quoted(labels)}, which differ from the "
            f"folders {listing(sorted(classes))}. Give the table's path to use its labels, or move "
            "it away to use the folders'."
        )


def _from_table(data: Source, request: Request) -> Reading:
    resolver = Resolver(table := read_table(data, request), request)
    modality, inputs = _resolve_inputs(resolver)
    if modality != "audio" and resolver.columns.get("time"):
        raise UserError(
            f"{request.task} takes --time for the parts of sound files, or with --window for a "
            "long recording. Add that, or leave it out."
        )
    labels = None
    if request.labelled:
        answers = table.get("answer")
        if answers and answers in resolver.free and {"reject", "ignore"} & set(answers.cells):
            raise UserError(
                f"{table.source} has rows whose label was rejected or ignored in Prodigy. Remove "
                "them, or learn to accept and reject with --target answer."
            )
        labels = require_targets(resolver)
        common.warn_of_empty(table, inputs if modality == "text" else (), "their texts are")
    is_cut = bool(resolver.columns.get("time"))
    groups = ("recording", [segment.path for segment in inputs]) if is_cut else None
    reading = common.examples_of(resolver, modality, inputs, labels, groups)
    return replace(reading, inner=Roles(reading.roles.input)) if modality == "text" else reading


def _resolve_inputs(resolver: Resolver) -> tuple[str, Sequence[Any]]:
    table, request = resolver.table, resolver.request
    chosen, free = resolver.columns.get("input"), resolver.free
    columns = chosen or [c for c in free if c.type == "text" or not c.is_called(names.LABELS)]
    texts = [c for c in columns if c.type in ("text", "category") and c.letters and not c.is_sparse]
    named = [c for c in columns if c.holds_texts(names.TEXTS) and c.type != "path"]
    has_prose = bool(named) or any(column.letters > LONG_TEXT for column in texts)
    among = [request.modality] if request.modality else MODALITIES
    has_paths = any(column.type == "path" for column in columns)
    may_be_files = has_paths or not (chosen and has_prose)
    if may_be_files and (files := common.resolve_files(resolver, among)):
        modality, paths = files
        if has_prose and not chosen and request.is_training:
            raise resolver.ambiguous("input", "inputs: the files or the texts")
        if modality == "text":
            return modality, [read_contents(path, request.format.encoding) for path in paths]
        return modality, resolve_segments(resolver, modality, paths)
    if chosen and chosen[1:] and (texts or request.modality == "text"):
        return "text", list(zip(*(column.cells for column in columns), strict=True))
    if request.modality != "text" and not has_prose and (series := _series(resolver, columns)):
        resolver.columns["input"] = series
        modality, rows = read_rows(resolver, series)
        is_guess = request.is_training and not chosen and series[0].type != "list"
        if is_guess and modality == "sensors" and not are_series(rows):
            raise _measurements(resolver, series)
        return modality, rows
    if request.modality == "sensors" and not request.labelled and not has_paths:
        return "sensors", [table]  # the table is itself one window
    if len(table.columns) > 1 and not (chosen or has_prose or request.spells_inputs):
        _refuse_other_inputs(resolver, columns, texts)
    long = longest_texts(texts)
    likely = long if len(long) == 1 else [column for column in long if column.type == "text"]
    column = resolver.pick("input", "texts", named or likely or columns, names.TEXTS)
    is_read = request.modality == "text" and (column.type != "path" or column.spaced_share > 0.5)
    is_text = column.type not in ("path", "id", "binary") or column in named or is_read
    if request.modality not in (None, "text") or not (is_text or request.spells_inputs):
        raise resolver.unreadable_input(column)
    pair = [c for c in (column, *texts) if c.is_called(names.SECOND_TEXTS) or c is column]
    if not chosen and request.is_training and len(set(pair)) > 1:
        error = resolver.ambiguous("input", "texts")
        raise UserError(f"{error} To read several together, give --input once for each.")
    return "text", column.cells


def _series(resolver: Resolver, columns: list[Column]) -> list[Column]:
    """Return the columns that hold a series on each row, if there are any."""
    request = resolver.request
    if "input" in resolver.columns:
        are_numbers = all(column.type in ("number", "empty") for column in columns)
        if not request.roles.input and columns[0].title:  # a later file's series may be longer
            columns = series_columns(columns + (resolver.free if columns[1:] else [])) or columns
        return columns if columns[1:] and are_numbers else series_columns(columns)
    series = series_columns(columns)
    is_bare = series and (not series[0].title or series[-1].title.isdecimal())
    if not is_bare or "target" in resolver.columns:
        return series
    # Without a header, numbered labels look like the first or the last step of the series.
    if not request.labelled:
        has_labels = len(series) > len(request.trained.input)
        return [c for c in series if not (has_labels and c.name in request.trained.target)]
    if all(column in series or not could_be_labels(column) for column in resolver.free):
        ends = [c for c in (series[0], series[-1]) if c.is_whole and could_be_labels(c)]
        if len(ends) == 2 and ends[1].cells.count("0") > 0.8 * len(resolver.table):
            ends.pop()  # the last pixel of an image is mostly background
        series.remove(resolver.pick("target", "labels", ends, names.LABELS))
    return series


def _refuse_other_inputs(resolver: Resolver, columns: list[Column], texts: list[Column]) -> None:
    """Stop where the words in a table are more likely notes on its real inputs."""
    ids = [column for column in columns if column.type == "id"]
    unread = [column for column in columns if column.type in ("binary", "path")] or ids
    numbers = [column for column in columns if column.type == "number"]
    has_words = any(c.type == "text" or c.spaced_share > 0.5 for c in texts)
    if len(numbers) > (2 if has_words else 1):
        raise _measurements(resolver, numbers)
    if unread and (unread[0].type != "id" or not has_words):
        raise resolver.unreadable_input(unread[0])


def _measurements(resolver: Resolver, columns: list[Column]) -> UserError:
    return UserError(
        f"{resolver.table.source} has measurements in {quoted(columns)}, and "
        f"{resolver.request.task} takes texts, files or series. If it is one long recording, add "
        "--window N to read N rows for each prediction. If a column holds the texts, or each row "
        "is a series, name the columns with --input, where 't*' stands for t1, t2 and so on."
    )
