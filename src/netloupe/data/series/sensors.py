"""Short series to classify, such as windows of a sensor's readings: a table in each file."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from netloupe.data.copies.links import Link
from netloupe.data.copies.signals import similar_series
from netloupe.data.files import entries, read_lines, walk
from netloupe.data.folders import suffix
from netloupe.data.series.readers import Record, records, regular, table_of
from netloupe.data.signals import Framed, Frames, Signal
from netloupe.data.table import readers as tables
from netloupe.errors import UserError, listing


def _record(input: Any, names: Sequence[str] = ()) -> Record:
    if not os.path.isfile(input):
        raise UserError(f"{input} does not exist. Check the path.")
    return records(table_of(Path(input), *names), names, is_window=True)[0]


def holds_series(folder: Path) -> bool:
    """Whether it has class folders of tables of numbers."""
    classes = (
        [e.path for e in entries(folder) if e.is_dir() and e.name != "runs"]
        if folder.is_dir()
        else []
    )
    files = (path for inside in classes for path in walk(inside) if suffix(path) in tables.SUFFIXES)
    if len(classes) < 2 or (first := next(files, None)) is None:
        return False
    lines = [line for line in read_lines(Path(first)) if line] if suffix(first) == ".txt" else None
    return lines is None or (
        len(lines) > 3 and not any(re.search(r"[^\W\d_]{4}", x) for x in lines[1:50])
    )


@dataclass(frozen=True)
class Sensors(Signal):
    name: ClassVar[str] = "sensors"
    noun: ClassVar[str] = "series"
    suffixes: ClassVar[Collection[str]] = tables.SUFFIXES
    is_cached: ClassVar[bool] = True

    names: list[str] = field(default_factory=list)  # of the columns

    @classmethod
    def survey(cls, inputs: Sequence[Any], given: Mapping[str, Any]) -> Sensors:
        """The columns of numbers that most files have."""
        found: Counter[tuple[str, ...]] = Counter()
        for input in inputs[:: 1 + len(inputs) // 12]:
            with suppress(UserError):
                found[tuple(_record(input).names)] += 1
        return cls(names=list(max(found, key=found.__getitem__, default=())))

    def find_inputs(self, data: Path, *columns: str | None) -> list[Any]:
        return (
            [p for p in walk(data) if suffix(p) in self.suffixes] if data.is_dir() else [str(data)]
        )

    def decode(self, input: Any) -> Framed:
        """A file, or an array of rows and columns."""
        if isinstance(input, str | os.PathLike):
            record, name = _record(input, self.names), os.path.basename(input)
        else:
            record, name = from_array(input, self.names), "A series"
        return Framed(record.filled.astype(np.float32), name)

    def from_cache(self, path: str, array: Frames, *rest: Any) -> Framed:
        return Framed(array, os.path.basename(path))

    def show(self, value: Framed) -> dict[str, Any]:
        return {"text": f"{value.original} ({len(value.frames):,} rows)"}

    def placeholder(self) -> Any:
        waves = np.sin(np.outer(np.linspace(0, 6, 64), 1 + np.arange(len(self.names))))
        return self.mean + waves * self.deviation

    def near_copies(self, values: Sequence[Framed]) -> list[Link]:
        return similar_series([value.frames for value in values])


def from_array(input: Any, names: list[str]) -> Record:
    """From rows of numbers, rows by column name, or a data frame."""
    if hasattr(input, "reset_index"):
        input = input.reset_index(drop=input.index.dtype.kind != "M").to_dict("records")
    try:
        if isinstance(input[0], Mapping):
            first, *others = records(
                tables.from_records(Path("The rows"), enumerate(input, 1)), names
            )
            if others:
                raise UserError("The rows hold several series. Give each as an input of its own.")
            return first
        values = np.array(input, float).reshape(len(input), len(names))
    except UserError:
        raise
    except (TypeError, ValueError, LookupError):
        raise UserError(
            f"Each input in the list is a table's path, or rows of the numbers {listing(names)}."
        ) from None
    return regular("The series", names, np.where(np.isfinite(values), values, np.nan))
