"""Reading rows that are segments of longer recordings, by their offset and duration or end."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from netloupe.data.audio.readers import Segment
from netloupe.data.table import names
from netloupe.data.table.numbers import Numbers, read_numbers
from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import Column, quoted
from netloupe.errors import UserError

_UNIT = re.compile(r"(^|_)(time|s|sec|seconds|ms)(?=_|$)")


def _is_called(column: Column, usual: frozenset[str]) -> bool:
    return _UNIT.sub("", "_".join(names.words_of(column.title))).strip("_") in usual


def resolve_segments(resolver: Resolver, modality: str, paths: Sequence[str]) -> Sequence[Any]:
    """Return a segment for each row if the table has the times of parts, or else the paths."""
    table, chosen = resolver.table, resolver.columns.get("time")
    start, end, duration = (
        next((c for c in resolver.columns.get("time", resolver.free) if _is_called(c, usual)), None)
        for usual in (names.STARTS, names.ENDS, names.DURATIONS)
    )
    if chosen and start is None:
        start, end = chosen[0], None if duration else next(iter(chosen[1:]), None)
    if start is None or not (chosen or end or duration or _is_called(start, frozenset({"offset"}))):
        return paths
    columns = [column for column in (start, end, duration) if column]
    recur = len(set(paths)) < len(paths)
    if modality != "audio":
        if recur or chosen:
            raise UserError(
                f"{table.source} has parts of files in {quoted(columns)}, and only sound can be "
                "cut so. Save each part as a file, or add --time none to take the files whole."
            )
        return paths
    starts = np.nan_to_num(_seconds(resolver, start))
    if not (chosen or recur or start.title.casefold() == "offset"):
        if not starts.any():
            return paths
        raise UserError(
            f"Is each row of {table.source} a part of its file, or has that been cut out already? "
            f"Add {' '.join(f'--time {column.name}' for column in columns)} to cut it, or "
            "--time none to take the files whole."
        )
    lengths = np.full(len(paths), np.nan) if duration is None else _seconds(resolver, duration)
    if end is not None:
        spans = _seconds(resolver, end) - starts
        if duration is not None and start.is_whole and np.nanmedian(spans / lengths) > 500:
            starts = starts * lengths / spans  # the start and the end count samples
        else:
            lengths = spans
    resolver.columns["time"] = columns
    return [
        Segment(path, offset, None if np.isnan(length) else length)
        for path, offset, length in zip(paths, starts.tolist(), lengths.tolist(), strict=True)
    ]


def _seconds(resolver: Resolver, column: Column) -> Numbers:
    if column.share(re.compile(r"(\d+:)+\d+([.,]\d+)?").fullmatch) == 1:
        clocks = (enumerate(cell.replace(",", ".").split(":")[::-1]) for cell in column.cells)
        return np.array([sum(float(part or "nan") * 60**i for i, part in c) for c in clocks])
    values = read_numbers(resolver, [column])[:, 0]
    return values / 1000 if "ms" in names.words_of(column.title) else values
