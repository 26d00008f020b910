"""Predicting for raw inputs: one result for each, in order, whether or not it can be read."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, Self, TypeVar

from netloupe.data.modality import AnswersEachRow, FindsInputs, decode_all
from netloupe.data.readers.recordings import RecordedRow
from netloupe.data.request import Request, Source
from netloupe.data.unreadable import error_or_input, inputs_of
from netloupe.errors import UserError, listing, log
from netloupe.recipes.pipeline import Pipeline

CHUNK = 16  # batches that are decoded at a time, which bounds the memory of a large prediction
BLANK = "The input is blank."
T = TypeVar("T")


class Inputs(list[Any]):
    """Raw inputs from a source, with the ids that `predict` copies to each one's result."""

    def __init__(self, inputs: Iterable[Any], ids: Sequence[Mapping[str, str]] = ()) -> None:
        super().__init__(inputs)
        self._ids = list(zip(self, ids, strict=False))

    def ids(self, index: int) -> Mapping[str, str]:
        """Return an input's ids, unless the list has been changed at its place."""
        is_same = index < len(self._ids) and self._ids[index][0] is self[index]
        return self._ids[index][1] if is_same else {}

    def after(self, others: Sequence[Any]) -> Self:
        return self.joined([others, self])

    @classmethod
    def joined(cls, parts: Sequence[Sequence[Any]]) -> Self:
        ids = [p.ids(i) if isinstance(p, Inputs) else {} for p in parts for i in range(len(p))]
        return cls(chain.from_iterable(parts), ids)


def find_inputs(pipeline: Pipeline, data: Source, request: Request) -> Inputs:
    request = replace(request, labelled=False)
    modality = pipeline.modality
    inputs = modality.find_inputs(data, request) if isinstance(modality, FindsInputs) else None
    if inputs is not None:
        return Inputs(inputs)
    reading = pipeline.recipe.reader.read(data, request)
    ids = reading.ids or [{}] * len(reading.examples)
    inputs = inputs_of(reading.examples)
    # A row of numbers is known by where it is.
    named = [
        own if isinstance(input, str | list | tuple) else {**own, "input": example.source}
        for input, example, own in zip(inputs, reading.examples, ids, strict=True)
    ]
    return Inputs(inputs, named)


def _with_tables_as_rows(pipeline: Pipeline, inputs: Iterable[Any]) -> Iterable[Any]:
    """Put the rows of each table in its place, if the modality answers for each row."""
    if not isinstance(modality := pipeline.modality, AnswersEachRow):
        return inputs
    listed = inputs if isinstance(inputs, Inputs) else Inputs(inputs)
    tables = list(map(modality.table_of, listed))
    if not any(tables):
        return listed if listed is inputs else list(listed)
    return Inputs.joined(
        [
            find_inputs(pipeline, table, modality.request)
            if table
            else Inputs([x], [listed.ids(i)])
            for i, (x, table) in enumerate(zip(listed, tables, strict=True))
        ]
    )


def chunks(pipeline: Pipeline, items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, CHUNK * pipeline.modality.max_batch_size)):
        yield chunk


def predict(pipeline: Pipeline, inputs: Iterable[Any]) -> list[dict[str, Any]]:
    """An input that is blank or cannot be read gets an `error` in its own result."""
    inputs = _with_tables_as_rows(pipeline, inputs)
    results: list[dict[str, Any]] = []
    unreadable = []
    for chunk in chunks(pipeline, inputs):
        raw = list(map(error_or_input, chunk))
        values = decode_all(pipeline.modality, raw)
        are_blank = [is_refused_as_blank(pipeline, input) for input in chunk]
        pairs = list(zip(values, are_blank, strict=True))
        good = [
            value for value, is_blank in pairs if not (is_blank or isinstance(value, UserError))
        ]
        predictions = iter(pipeline.predict(good, len(results)))
        for input, (value, is_blank) in zip(chunk, pairs, strict=True):
            if is_blank or isinstance(value, UserError):
                error = BLANK if is_blank else str(value)
                answer = {"prediction": pipeline.task.unanswered, "error": error}
                unreadable += [] if is_blank else [error]
            else:
                answer = next(predictions)
            ids = inputs.ids(len(results)) if isinstance(inputs, Inputs) else {}
            shown = os.fspath(input) if isinstance(input, os.PathLike) else input
            shown = input.source if isinstance(input, RecordedRow) else shown
            results.append({**ids, "input": ids.get("input", shown), **answer})
    if unreadable and len(unreadable) == len(results) and not isinstance(inputs, Inputs):
        raise UserError(listing(list(dict.fromkeys(unreadable)), 10, "\n"))
    for key, what in (
        ("error", "An error stands in place of the prediction for inputs"),
        ("cut", "Stopped, as the model had not ended them: outputs"),
    ):
        if numbers := [number for number, result in enumerate(results, start=1) if key in result]:
            log.warning(f"{what} {listing(numbers, 10)}")
    return results


def is_refused_as_blank(pipeline: Pipeline, input: Any) -> bool:
    parts = input if isinstance(input, list | tuple) else [input]
    is_blank = all(isinstance(part, str) and not part.strip() for part in parts)
    return is_blank and not pipeline.task.takes_blank
