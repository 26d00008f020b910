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
from netloupe.data.memory.columns import Columns, Photo, is_numeric
from netloupe.data.memory.sources import InMemory, as_frame, spread
from netloupe.data.memory.store import as_stored
from netloupe.data.readers import common
from netloupe.data.request import Frame, Reading, Request, Roles, Source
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
    columns = data.columns
    input = _input_column(data, request) if media.modalities else None
    values, request = _as_table(columns, input, request)
    table = Frame(as_frame(values), name=str(data))
    if input is None:
        reading = parse(table, request)
    else:
        reading = _with_media(columns, input, table, request, media)
    # Later data need not have the names that a pair's columns were given.
    roles = reading.roles._replace(input=()) if columns.inputs else reading.roles
    if columns.inputs and columns.targets == ("y",):
        roles = roles._replace(target=())
    return replace(reading, roles=roles)


def _input_column(data: InMemory, request: Request) -> str | None:
    """Return the column of arrays, images or sounds that is the input, unless texts are."""
    columns = data.columns
    arrays = [name for name, values in columns.values.items() if _holds_arrays(values)]
    arrays = [n for n in dict.fromkeys([*columns.media, *arrays]) if n not in request.roles.target]
    trained = [name for name in request.trained.input if name in columns.values]
    if chosen := request.roles.input or columns.inputs or trained:
        if chosen[1:] and (held := [n for n in chosen if hasattr(columns.values.get(n), "ndim")]):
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


def _as_table(
    columns: Columns, input: str | None, request: Request
) -> tuple[dict[str, Any], Request]:
    """Return the table's columns, and a request that names the roles that a pair implies."""
    roles, format = request.roles, request.format
    values = {name: column for name, column in columns.values.items() if name not in columns.media}
    if input is not None:
        values[input] = np.zeros(len(columns), np.int8)  # which keeps the column's place
    usual = [name for name in values if name.lower() in USUAL_TARGETS and input is not None]
    trained = [name for name in request.trained.target if name in values]
    targets = roles.target or columns.targets or trained or (usual if len(usual) == 1 else ())
    for name in values.keys() & {*targets, *columns.classes} - {input}:
        classes = columns.classes.get(name, ())
        if not request.is_training and format.classes is not None and name in targets:
            classes = (classes or format.classes) if format.classes else ()
        values[name] = _as_targets(values[name], classes, request.task)
        if request.is_training and (name in targets or not targets):
            format = replace(format, classes=list(classes))
    if request.task != "tag":
        targets = [own for name in targets for own in spread({name: values.get(name)})]
        inputs = [own for name in columns.inputs for own in spread({name: values[name]})]
        values = spread(values)
    else:
        inputs = list(columns.inputs)
    if columns.inputs and len(targets) == len(request.trained.target) > 1:
        renamed = dict(zip(targets, request.trained.target, strict=True))
        values, targets = {renamed.get(n, n): v for n, v in values.items()}, list(renamed.values())
    named = roles.input or (inputs if input is None else [input])
    takes_targets = request.labelled and request.task != "generate"
    roles = roles._replace(input=tuple(named), target=tuple(targets) if takes_targets else ())
    earlier = Roles() if columns.inputs else request.trained
    return values, replace(request, roles=roles, format=format, trained=earlier)


def _as_targets(values: Any, classes: Sequence[str], task: str) -> Any:
    """Stack rows of numbers into a matrix, and give numbered classes their names."""
    if task != "tag" and _holds_arrays(values) and len(set(map(np.shape, values))) == 1:
        matrix = np.asarray(values).reshape(len(values), -1)
        is_flags = matrix.shape[1] > 1 and np.isin(matrix, (0, 1)).all()
        if task != "classify" or matrix.shape[1] == 1:
            values = matrix if matrix.shape[1] > 1 else matrix[:, 0]
        elif is_flags and (matrix.sum(1) == 1).all():
            values = matrix.argmax(1)
        elif is_flags:
            values = [np.flatnonzero(row) for row in matrix]
        elif matrix.dtype.kind == "f":
            raise UserError(
                f"The targets are {matrix.shape[1]} fractions for each example. classify takes "
                "labels, or 0 and 1 for each class. To predict numbers, use regress."
            )
    if not classes or task == "regress":
        return values

    def named(value: Any) -> Any:
        if isinstance(value, list | np.ndarray):
            return list(map(named, value))
        if not isinstance(value, int | np.integer):
            return value
        return None if value < 0 else classes[int(value)] if value < len(classes) else value

    return list(map(named, values))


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
