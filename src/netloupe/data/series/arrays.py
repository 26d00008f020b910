"""Reading series that are passed in Python: rows of numbers, rows by name, or a data frame."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netloupe.data.memory.columns import as_numpy, is_numeric
from netloupe.data.request import Frame, Source, as_source, is_frame
from netloupe.data.series.readers import Record, refuse_empty
from netloupe.errors import UserError, listing


def table_source(input: Any) -> Source | None:
    """Return what the table readers take, unless the input is bare numbers."""
    if isinstance(input, str | os.PathLike) or is_frame(input):
        return as_source(input)
    if isinstance(input, list | tuple) and input and all(isinstance(r, Mapping) for r in input):
        import pandas as pd

        return Frame(pd.DataFrame(input))
    return None


def from_array(input: Any, names: list[str]) -> Record:
    values = as_steps(input, names).astype(float)
    return refuse_empty(Record("The series", names, np.where(np.isfinite(values), values, np.nan)))


def as_steps(input: Any, names: list[str], is_transposed: bool = False) -> NDArray[Any]:
    """Return (steps, channels) numbers, which are a view of the input if that is an array."""
    with suppress(TypeError, ValueError):
        values = array if is_numeric(array := as_numpy(input)) else np.array(input, float)
        values = values.T if is_transposed else values
        return values.reshape(len(values), len(names))
    given = f", and not an array of shape {tuple(input.shape)}" if hasattr(input, "shape") else ""
    raise UserError(
        f"Each input in the list is a table's path, or {'columns' if is_transposed else 'rows'} of "
        f"the numbers {listing(names)}{given}."
    )
