"""Reading arrays, lists and data sets.

Texts and targets go to the task's own reader, as the columns of a table. A column of arrays,
images or sounds stays where it is, and each example gets a view of its row.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from netloupe.data.memory.axes import IMAGE_AXES, find_axes, likely_axes
from netloupe.data.memory.columns import Columns, Photo, X, Y, is_numeric
from netloupe.data.memory.sources import InMemory, as_frame, spread
from netloupe.data.memory.store import as_stored
from netloupe.data.readers import common
from netloupe.data.request import Format, Frame, Reading, Request, Source
from netloupe.data.table import names
from netloupe.data.table.readers import read_table
from netloupe.data.table.roles import Resolver
from netloupe.data.tensors import Tensors, TensorSequences
from netloupe.errors import UserError, listing

USUAL_INPUTS = "x", "image", "images", "img", "pixel_values", "input", "inputs", "data", "features"
USUAL_TARGETS = "y", "label", "labels", "target", "targets"


class Media(NamedTuple):
    """Says which inputs other than texts a task takes from memory, and how it reads targets."""

    modalities: Collection[str]
    read_targets: Callable[[Resolver], Sequence[Any]]


def read(
    data: InMemory, request: Request, parse: Callable[[Source, Request], Reading], media: Media
) -> Reading:
    columns, is_recording = data.columns, request.window or request.modality == "recording"
    input = _input_column(data, request) if media.modalities and not is_recording else None
    values, request = _as_table(columns, input, request)
    table = Frame(as_frame(values), name=str(data))
    if input is None:
        reading = parse(table, request)
    else:
        reading = _with_media(columns, input, table, request, media)
    # Later data need not have the names that a pair's columns were given.
    roles = reading.roles._replace(input=()) if columns.inputs == (X,) else reading.roles
    return replace(reading, roles=roles._replace(target=()) if columns.targets == (Y,) else roles)


def _input_column(data: InMemory, request: Request) -> str | None:
    """Return the column of arrays, images or sounds that is the input, unless texts are."""
    columns = data.columns
    arrays = [name for name, values in columns.values.items() if _holds_arrays(values)]
    arrays = [n for n in dict.fromkeys([*columns.media, *arrays]) if n not in request.roles.target]
    trained = [name for name in request.trained.input if name in columns.values]
    if chosen := request.roles.input or columns.inputs or trained:
        if chosen[1:] and (held := [n for n in chosen if _is_matrix(columns.values.get(n))]):
            raise UserError(f"Join {listing(held)} into one array, with a channel for each.")
        return chosen[0] if chosen[0] in arrays and not chosen[1:] else None
    arrays = [name for name in arrays if name.lower() not in (*USUAL_TARGETS, *columns.targets)]
    files = [name for name in arrays if name in columns.media]
    texts = [n for n, values in columns.values.items() if isinstance(values[0], str)]
    has_texts = any(names.is_one_of(name, names.TEXTS) for name in texts)
    if not arrays or request.modality == "text" or (has_texts and not files):
        return None
    for candidates in (files, arrays, [name for name in arrays if name.lower() in USUAL_INPUTS]):
        if len(candidates) == 1:
            return candidates[0]
    raise UserError(f"Which of {listing(arrays)} in {data} is the input? Name it with --input.")


def _holds_arrays(values: Any) -> bool:
    """Return whether each value is an array, or lists of numbers that can become one."""
    first = next((value for value in values[:50] if not isinstance(value, UserError | None)), None)
    if isinstance(first, np.ndarray | Image.Image):
        return True
    inner = first
    while isinstance(inner, list | tuple) and inner:
        inner = inner[0]
    return inner is not first and isinstance(inner, Real)


def _is_matrix(values: Any) -> bool:
    return isinstance(values, np.ndarray) and values.ndim > 1


def _as_table(
    columns: Columns, input: str | None, request: Request
) -> tuple[dict[str, Any], Request]:
    """Return the table's columns, and a request that names the roles that a pair implies."""
    roles, format = request.roles, request.format
    values = {name: column for name, column in columns.values.items() if name not in columns.media}
    if input is not None:
        values[input] = np.zeros(len(columns), np.int8)  # which keeps the column's place
    others = {name for role in roles for name in role}
    implied = [name for name in columns.inputs if name not in others]
    trained = request.trained.input if {*request.trained.input} <= {*implied} else ()
    inputs = [input] if input else roles.input or trained or implied
    targets = _target_columns(columns, request, input is not None)
    for name in values.keys() & {*targets, *columns.classes} - {input}:
        is_sole = list(targets) == [name]
        classes = _class_names(columns, name, request) if is_sole else columns.classes.get(name, ())
        if request.task != "tag" and not _lists_labels(values[name], request.task):
            values[name] = _stacked(values[name])
        if request.task == "classify" and _is_matrix(values[name]):
            classes = classes or list(map(str, range(values[name].shape[1])))
            values[name], format = _from_flags(values[name], format)
        if classes and request.task != "regress":
            values[name] = [_named(value, classes) for value in values[name]]
        if request.is_training and (name in targets or not targets):
            format = replace(format, classes=list(targets if targets[1:] else classes))
    if request.task != "tag":
        inputs, targets = (
            list(spread({n: values.get(n) for n in own})) for own in (inputs, targets)
        )
        values = spread(values)
    takes_targets = request.labelled and request.task != "generate"
    roles = roles._replace(input=tuple(inputs), target=tuple(targets) if takes_targets else ())
    return values, replace(request, roles=roles, format=format)


def _target_columns(columns: Columns, request: Request, has_media: bool) -> Sequence[str]:
    trained = [name for name in request.trained.target if name in columns.values]
    usual = [name for name in columns.values if name.lower() in USUAL_TARGETS]
    is_sure = request.task == "regress" or (has_media and request.task == "classify")
    usual = usual if is_sure and len(usual) == 1 else []
    return request.roles.target or columns.targets or trained or usual


def _class_names(columns: Columns, name: str, request: Request) -> Sequence[str]:
    """Return what a column's numbers stand for. Later data follows training's way."""
    own, trained = columns.classes.get(name, ()), request.format.classes
    if request.is_training:
        return own
    if trained is None:  # it had files, in which several columns may have been the labels
        return own or (request.trained.target if request.trained.target[1:] else ())
    return own or trained if trained else ()


def _lists_labels(values: Any, task: str) -> bool:
    """Tell lists of labels' numbers, such as [2, 5], from rows of 0 and 1."""
    rows = values if task == "classify" and isinstance(values[0], list) else ()
    return any(isinstance(item, int) and item > 1 for row in rows for item in row or ())


def _stacked(values: Any) -> Any:
    """Make a matrix of rows of numbers that have one length."""
    if not _holds_arrays(values) or (not _is_matrix(values) and len({*map(np.shape, values)}) > 1):
        return values
    matrix = np.asarray(values).reshape(len(values), -1)
    return matrix if matrix.shape[1] > 1 else matrix[:, 0]


def _from_flags(matrix: Any, format: Format) -> tuple[Any, Format]:
    """Turn rows of 0 and 1 into the numbers of their labels. One-hot rows have one each."""
    if not np.isin(matrix, (0, 1)).all():
        raise UserError(
            f"The targets are {matrix.shape[1]} numbers for each example. classify takes labels, "
            "lists of their names, or 0 and 1 for each class. To predict numbers, use regress."
        )
    if format.labels != "several" and (matrix.sum(1) == 1).all():
        return matrix.argmax(1), format
    return [np.flatnonzero(row) for row in matrix], replace(format, labels="several")


def _named(value: Any, classes: Sequence[str]) -> Any:
    """Name a class by its number. Hugging Face marks a missing label with -1."""
    if isinstance(value, list | np.ndarray):
        return [_named(item, classes) for item in value]
    if not isinstance(value, Real) or not (number := float(value)).is_integer():
        return value
    return None if number < 0 else classes[int(number)] if number < len(classes) else value


def _with_media(
    columns: Columns, input: str, frame: Frame, request: Request, media: Media
) -> Reading:
    where = f"{input} in {frame}"
    if input in columns.media:
        modality, inputs, kind = columns.media[input], columns.values[input], columns.media[input]
        inputs = [UserError("It has no file.") if file is None else file for file in inputs]
    else:
        inputs = _as_arrays(columns.values[input])
        if not (arrays := [row for row in inputs if isinstance(row, np.ndarray)]):
            raise UserError(f"{where} must hold arrays of numbers, with rows of one length.")
        modality, axes = _modality_of(arrays, request, where)
        kind = "image" if isinstance(arrays[0], Photo) else f"{arrays[0].dtype} {axes}".strip()
        request = replace(request, format=replace(request.format, axes=axes or request.format.axes))
    if modality not in media.modalities or request.modality not in (None, modality):
        raise UserError(
            f"{where} holds {common.NOUNS.get(modality, 'arrays')}, which "
            f"{request.task if request.is_training else 'this run'} does not take."
        )
    resolver = Resolver(table := read_table(frame, request), request)
    if request.labelled and len(table.columns) == 1:
        raise UserError(f"{frame} has only inputs. Give (x, y), or x.npy,y.npy for two files.")
    targets = media.read_targets(resolver) if request.labelled else None
    reading = common.examples_of(resolver, modality, inputs, targets)
    described = [{**c, "type": kind} if c["role"] == "input" else c for c in reading.columns]
    if (redraw := columns.redraw) is None:
        return replace(reading, columns=described)
    rows = {table.where(row): row for row in range(len(table))}
    return replace(reading, columns=described, redraw=lambda source: redraw(rows[source], input))


def _as_arrays(values: Any) -> list[Any]:
    def as_array(value: Any) -> Any:
        if isinstance(value := as_stored(value), UserError):
            return value
        try:
            array = np.asanyarray(value)
        except ValueError:
            array = np.array(None)
        return (
            array if is_numeric(array) and array.size else UserError("It is no array of numbers.")
        )

    return list(values if is_numeric(values) else map(as_array, values))


def _modality_of(arrays: list[Any], request: Request, where: str) -> tuple[str, str]:
    """Return the modality of arrays, and their axes if training has to find those."""
    first, chosen = arrays[0], request.format.axes
    if isinstance(first, Photo):
        return "image", ""
    if request.modality is not None and request.modality != "text":
        return request.modality, ""
    if request.keeps_tensors:  # it goes to the network as it is, so its axes are no question
        options = likely_axes(arrays) if chosen == "auto" else [find_axes(arrays, chosen, where)]
        channels = {"NHW": 1, "NHWC": first.shape[-1], "NCHW": first.shape[0]}
        if len(options) == 1 and channels.get(options[0]) in (1, 3):
            return "image", options[0]
        is_ragged = any(len(array) != len(first) for array in arrays)
        return (TensorSequences if is_ragged else Tensors).name, ""
    axes = find_axes(arrays, chosen, where)
    return "image" if axes in IMAGE_AXES else "sensors", axes
