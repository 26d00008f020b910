"""Reading series that are passed in Python: rows of numbers, rows by name, or a data frame."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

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
    try:
        values = np.array(input, float).reshape(len(input), len(names))
    except (TypeError, ValueError):
        raise UserError(
            f"Each input in the list is a table's path, or rows of the numbers {listing(names)}."
        ) from None
    return refuse_empty(Record("The series", names, np.where(np.isfinite(values), values, np.nan)))
