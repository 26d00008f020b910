"""Named columns of examples, as arrays, lists, pairs and dicts give them. Nothing is copied."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
import torch

from netloupe.data.request import is_frame
from netloupe.errors import UserError, listing

X, Y = "x", "y"  # the names that a pair's inputs and targets get
FORMS = (
    "a path, a DataFrame, a pair (x, y) of arrays or lists, a dict of columns, a torch Dataset or "
    "DataLoader, or a Hugging Face Dataset"
)


@dataclass(frozen=True)
class Columns:
    """Each column is an array or a list, with one value for each example."""

    values: dict[str, Any]
    inputs: tuple[str, ...] = ()  # the columns whose place in a pair gives them these roles
    targets: tuple[str, ...] = ()
    classes: Mapping[str, Sequence[str]] = field(default_factory=dict)  # that numbers stand for
    media: Mapping[str, str] = field(default_factory=dict)  # the modality of a column of files
    redraw: Callable[[int, str], Any] | None = None  # gives a row's value again, if that is random

    def __post_init__(self) -> None:
        counts = {name: len(values) for name, values in self.values.items()}
        if len(set(counts.values())) > 1:
            listed = listing([f"{count:,} in {name}" for name, count in counts.items()])
            raise UserError(
                f"The data has different numbers of examples: {listed}. Give each array or list "
                "one entry for each example, along its first axis."
            )
        if not any(counts.values()):
            raise UserError("The data has no examples.")

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))


class Photo(np.ndarray[Any, np.dtype[np.uint8]]):
    """The (height, width, channels) pixels of what was a Pillow image, and not a user's tensor."""


def as_numpy(value: Any) -> Any:
    """Return a tensor as an array that shares its memory, or any other value as it is."""
    if not isinstance(value, torch.Tensor):
        return value
    tensor = value.to_dense() if value.is_sparse else value
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def as_value(value: Any) -> Any:
    """Return one example's value as an array or as one of Python's own types."""
    value = as_numpy(value)
    if isinstance(value, np.generic | np.ndarray) and (not value.ndim or not is_numeric(value)):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def as_column(values: Any, name: str) -> Any:
    """Return an array of numbers as it is, and any other collection as a list."""
    values = as_numpy(values)
    if hasattr(values, "tocsr"):
        raise UserError(f"{name} is a sparse matrix. Give {name}.toarray().")
    if hasattr(values, "__array__") and not isinstance(values, Sequence):
        values = np.asarray(values)
    if getattr(values, "ndim", 1) == 0 or isinstance(values, str | bytes | Mapping):
        values = None
    if not isinstance(values, Iterable):
        raise UserError(f"{name} must be an array or a list, with one entry for each example.")
    if isinstance(values, np.ndarray) and values.dtype.kind == "c":
        raise UserError(f"{name} holds complex numbers. Give their parts as two channels.")
    if isinstance(values, np.ndarray) and values.dtype.kind in "SM":
        return values.astype(str).tolist()
    return values if is_numeric(values) else list(map(as_value, values))


def from_mapping(data: Mapping[Any, Any]) -> Columns:
    return Columns({str(name): as_column(values, str(name)) for name, values in data.items()})


def from_pair(x: Any, y: Any) -> Columns:
    """Take inputs with their targets. The columns of a DataFrame keep their names."""
    are_numbers = is_frame(x) and all(dtype.kind in "biuf" for dtype in x.dtypes)
    inputs = from_mapping(x).values if is_frame(x) and not are_numbers else {X: as_column(x, X)}
    if len(rows := inputs.get(X, ())) and all(map(_is_several_texts, rows)):
        inputs = {f"{X}{i}": list(texts) for i, texts in enumerate(zip_longest(*rows), 1)}
    targets = from_mapping(y).values if is_frame(y) else {Y: as_column(y, Y)}
    if shared := sorted(inputs.keys() & targets.keys()):
        raise UserError(f"Both x and y have the column {shared[0]!r}. Remove it from x.")
    return Columns(inputs | targets, tuple(inputs), tuple(targets))


def _is_several_texts(row: Any) -> bool:
    return isinstance(row, tuple) and all(isinstance(text, str) for text in row)
