"""Whatever a user passes as data, as a source that is read once and only when it is needed."""

import os
from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset

from netloupe.data.memory.columns import FORMS, Columns, X, as_column, from_mapping, from_pair
from netloupe.data.memory.datasets import from_dataset
from netloupe.data.memory.files import holds_arrays, load_arrays
from netloupe.data.memory.huggingface import class_names, from_huggingface, is_huggingface
from netloupe.data.named_splits import SPLIT_NAMES
from netloupe.data.request import Frame, Source, as_source, is_frame
from netloupe.errors import UserError

_SPLIT_WORDS = {"": "given", "train": "training", "valid": "validation", "test": "test"}


class InMemory(Frame):
    """Arrays, lists or a data set. It stands for a data frame where a reader takes only those."""

    def __init__(self, data: Any, split: str = "", name: str = "") -> None:
        super().__init__(data, split, name or f"the {_SPLIT_WORDS[split]} data")

    @cached_property
    def splits(self) -> dict[str, Frame]:
        """The values of a dict whose keys are such as train and test, as a DatasetDict's are."""
        keys = self.data if isinstance(self.data, Mapping) else ()
        names = {key: SPLIT_NAMES.get(str(key).lower()) for key in keys}
        return {split: _in_memory(self.data[key], split) for key, split in names.items() if split}

    @cached_property
    def columns(self) -> Columns:
        data = self.data
        if is_huggingface(data):
            return from_huggingface(data)
        if isinstance(data, Mapping):
            return from_mapping(data)
        if is_pair(data):
            return from_pair(*data)
        if hasattr(data, "__array__"):
            return Columns({X: as_column(data, X)}, (X,))
        columns = from_dataset(data)
        if isinstance(data, DataLoader) and is_huggingface(data.dataset):
            return replace(columns, classes=class_names(data.dataset))
        return columns

    @property
    def frame(self) -> Any:
        return as_frame(spread(self.columns.values))


def open_source(data: Any, split: str = "") -> Source:
    """Take a path or any data in memory. `split` tells a validation part from the training data."""
    if isinstance(data, str | os.PathLike | Frame):
        return as_source(data)
    return _in_memory(data, split)


def loaded(data: Source) -> Source:
    """Return the arrays in NumPy's files, or any other source as it is."""
    is_arrays = isinstance(data, Path) and holds_arrays(data)
    return InMemory(load_arrays(Path(str(data))), name=str(data)) if is_arrays else data


def _in_memory(data: Any, split: str) -> Frame:
    data = data.to_frame() if hasattr(data, "to_frame") else data  # a pandas Series
    if is_frame(data):
        return Frame(data, split)
    if not isinstance(data, Iterable | Dataset) and not hasattr(data, "__getitem__"):
        raise UserError(f"The data is {FORMS}, not {type(data).__name__}.")
    return InMemory(data, split)


def is_pair(data: Any) -> bool:
    """Tell (x, y) from two examples."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        return False
    if isinstance(data, list):
        return getattr(data[0], "ndim", 0) > getattr(data[1], "ndim", 1)
    return any(isinstance(part, list | tuple) or hasattr(part, "__array__") for part in data)


def is_data_set(data: Any) -> bool:
    """Return whether something holds examples, with their targets perhaps, and not raw inputs."""
    if isinstance(data, tuple) and is_pair(data):  # two inputs have as many axes as each other
        x, y = (getattr(part, "ndim", 1) for part in data)
        return x > y and isinstance(data[1], Sized) and len(data[0]) == len(data[1])
    return (
        is_frame(data) or is_huggingface(data) or isinstance(data, Dataset | DataLoader | Mapping)
    )


def spread(values: Mapping[str, Any]) -> dict[str, Any]:
    """Make a column of each column of a matrix: `y` gives `y1`, `y2` and so on."""
    columns = {}
    for name, column in values.items():
        if getattr(column, "ndim", 1) != 2:
            columns[name] = column
        elif column.shape[1] == 1:
            columns[name] = column[:, 0]
        else:
            columns |= {f"{name}{i}": own for i, own in enumerate(column.T, 1)}
    return columns


def as_frame(values: Mapping[str, Any]) -> Any:
    import pandas as pd

    def as_series(column: Any) -> Any:
        is_flat = isinstance(column, np.ndarray) and column.ndim == 1
        return pd.Series(column) if is_flat else pd.Series(list(column), dtype=object)

    return pd.DataFrame({name: as_series(column) for name, column in values.items()})
