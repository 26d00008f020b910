"""Short series to classify, such as windows of a sensor's readings: a table or a row for each."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch

from netloupe.data.copies.links import Link
from netloupe.data.copies.signals import similar_series
from netloupe.data.display import TABLE_FILES, InputForm
from netloupe.data.examples import evenly
from netloupe.data.memory.files import read_if_file
from netloupe.data.memory_map import release
from netloupe.data.modality import Rendering
from netloupe.data.request import Request, Roles
from netloupe.data.series.arrays import as_steps, from_array, table_source
from netloupe.data.series.readers import Record, read_window
from netloupe.data.signals import Framed, Frames, SignalFiles
from netloupe.data.table.readers import read_table
from netloupe.data.table.table import Table
from netloupe.errors import UserError, listing
from netloupe.settings import Options
from netloupe.storage import stored


@dataclass(frozen=True)
class Sensors(SignalFiles):
    name: ClassVar[str] = "sensors"
    noun: ClassVar[str] = "series"

    names: list[str] = stored("names", default_factory=list)  # of the columns
    reading: dict[str, Any] = stored("reading", default_factory=dict)  # how their files are parsed

    @classmethod
    def infer(cls, inputs: Sequence[Any], options: Options) -> Self:
        """Take the columns of numbers that most files have."""
        blank, counts = cls(reading=options.get("reading", {})), Counter[tuple[str, ...]]()
        varying = set()
        for input in evenly(inputs, 12):
            if isinstance(input, np.ndarray):
                channels = input.shape[0 if blank._is_transposed else 1] if input.ndim > 1 else 1
                counts[tuple(f"channel {i + 1}" for i in range(channels))] += 1
            elif not isinstance(input, UserError):
                with suppress(UserError):
                    record = blank._record(input)
                    counts[tuple(record.names)] += 1
                    varying |= set(compress(record.names, np.ptp(record.filled, 0) > 0))
        names = list(max(counts, key=counts.__getitem__, default=()))
        # A column that never changes within a file describes it, and may well be its label.
        is_chosen = bool(blank._request.roles.input)
        return replace(blank, names=[n for n in names if n in varying or is_chosen] or names)

    def describe(self) -> str:
        return f"rows of {listing(self.names)}"

    @cached_property
    def _request(self) -> Request:
        stored = Request.from_json("classify", self.name, self.reading)
        roles = Roles(tuple(self.names) or stored.trained.input, time=stored.trained.time)
        return replace(stored, roles=roles, trained=Roles())

    @property
    def _is_transposed(self) -> bool:
        return self._request.format.axes == "NCT"

    def _record(self, input: Any) -> Record:
        if isinstance(input, Table):
            return read_window(input, self._request)
        if (source := table_source(input)) is None:
            return from_array(input, self.names)
        if isinstance(source, Path) and not source.is_file():
            raise UserError(f"{source} does not exist. Check the path.")
        return read_window(read_table(source, self._request), self._request)

    def is_one_input(self, shape: tuple[int, ...]) -> bool:
        return len(shape) < 3 and (len(self.names) > 1 or shape[1:] in ((), (1,)))

    def decode(self, input: Any) -> Framed:
        """Take a file, a data frame or an array. An array without gaps is not copied."""
        name = _name_of(input)
        if not isinstance(input := read_if_file(input), Table) and table_source(input) is None:
            input = as_steps(input, self.names, self._is_transposed)
            is_whole = input.size and np.isfinite(input).all()
            release()
            if is_whole:
                return Framed(input, name)
            if input.size:  # a shorter series is padded with blanks at its end
                input = input[: len(input) - np.isnan(input[::-1]).all(1).argmin()]
        return Framed(self._record(input).filled.astype(np.float32), name)

    def from_cache(self, path: str, array: Frames, *rest: object) -> Framed:
        return Framed(array, _name_of(path))

    @property
    def input_form(self) -> InputForm:
        return InputForm("table", files=TABLE_FILES, variant=str(self.names))

    def render(self, value: Framed) -> Rendering:
        return {"text": f"{value.original} ({len(value.frames):,} rows)"}

    def plot(self, value: Framed) -> dict[str, Any]:
        lines = torch.from_numpy(value.frames.astype(np.float32)).T
        return {"frames": len(value.frames), "lines": lines, "names": self.names}

    def dummy_input(self) -> Any:
        waves = np.sin(np.outer(np.linspace(0, 6, 64), 1 + np.arange(len(self.names))))
        rows = self.mean + waves * self.std
        return rows.T if self._is_transposed else rows

    def near_copies(self, values: Sequence[Framed]) -> list[Link]:
        return similar_series([value.frames for value in values])


def _name_of(input: Any) -> str:
    return os.path.basename(input) if isinstance(input, str | os.PathLike) else "A series"
