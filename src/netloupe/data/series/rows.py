"""Reading a series or a small image from each row of a table, in lists or numbered columns."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from netloupe.data.table.numbers import Numbers, read_numbers
from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import MISSING, NUMBER, Column, Table, as_list, as_text
from netloupe.errors import UserError

SHORTEST = 8  # steps: fewer numbered columns are separate measurements
MOST_SENSORS = 100  # more columns are a series, whatever their scales
_PIXELS = re.compile(r"(?i)pixels?|px|#x")


def _family(column: Column) -> str:
    """Return what is left of a title without its number: `x_12` and `x_13` are both `x`."""
    return re.sub(r"[\d.]+", "#", re.sub(r"[\W_]*[\d.]+\W*$", "", column.title))


def _families(columns: Sequence[Column]) -> list[list[Column]]:
    by_title = defaultdict(list)
    for column in columns:
        by_title[_family(column)].append(column)
    return [sorted(family, key=_numbers_in) for family in by_title.values()]


def _numbers_in(column: Column) -> list[float]:
    """Return the numbers in a title, by which `t10` follows `t9` wherever the file has it."""
    return [float(number) for number in re.findall(r"(?:^-)?\d+(?:\.\d+)?", column.title)]


def series_columns(columns: Sequence[Column]) -> list[Column]:
    """Return the columns that hold each row's series: lists of numbers, or a numbered family."""
    lists = [c for c in columns if c.type == "list" and _is_series(as_list(c.sample[0]))]
    numbered = [c for c in columns if c.type == "number" and re.search(r"\d|^$", c.title)]
    families = [family for family in _families(numbered) if len(family) >= SHORTEST]
    longest = max(map(len, families), default=0)
    return lists or [column for family in families if len(family) == longest for column in family]


def _is_series(items: list[Any]) -> bool:
    numbers = [item[0] if isinstance(item, list) and item else item for item in items]
    return len(items) > 2 and bool(NUMBER.fullmatch(as_text(numbers[0])))


def read_rows(resolver: Resolver, columns: Sequence[Column]) -> tuple[str, list[Any]]:
    """Return the modality, and for each row (steps, channels) numbers or an image's pixels.

    A row that holds something else gets a `UserError` in place of its value.
    """
    table, modality = resolver.table, resolver.request.modality
    problems: dict[int, UserError] = {}
    if columns[0].type == "list":
        rows = [_from_lists(table, row, columns, problems) for row in range(len(table))]
    else:
        families = _families(columns)
        if len(set(map(len, families))) > 1:
            families = [list(columns)]
        rows = list(np.stack([read_numbers(resolver, family, problems) for family in families], 2))
    side, is_named = math.isqrt(len(rows[0])), bool(_PIXELS.fullmatch(_family(columns[0])))
    if modality == "image" or (modality is None and _are_pixels(rows, side, is_named)):
        if any(row.size != side**2 for row in rows):
            raise UserError(f"Each row of {table.source} must hold the pixels of a square image.")
        images = (np.nan_to_num(r).clip(0, 255).astype(np.uint8).reshape(side, side) for r in rows)
        return "image", [problems.get(i, image) for i, image in enumerate(images)]
    # Shorter series are padded with blanks at their ends.
    blanks = [int(np.isnan(row[::-1]).all(1).argmin()) if len(row) else 0 for row in rows]
    return "sensors", [problems.get(i, row[: len(row) - blanks[i]]) for i, row in enumerate(rows)]


def are_series(rows: list[Any]) -> bool:
    """Return whether rows run along time, and are not one moment's readings of several sensors."""
    rows = [row for row in rows if isinstance(row, np.ndarray)]
    steps = min(map(len, rows), default=0)
    if len(rows) < 30 or steps < 2:
        return True
    values = np.nan_to_num(np.array([row[:steps] for row in rows[:2000]]))
    spreads = values.std(0) + 1e-9 * values.std() + 1e-300
    has_one_scale = steps > MOST_SENSORS or (
        np.median(np.abs(np.diff(np.log(spreads), axis=0))) < 0.7
        and np.median(np.abs(np.diff(values.mean(0), axis=0))) < 10 * np.median(spreads)
    )
    # In a recording, a row is more like the next one than like those a little further on.
    near, far = (np.median(np.abs(values[lag:] - values[:-lag]).sum((1, 2))) for lag in (1, 4))
    return bool(has_one_scale and (len(rows) < 100 or near >= 0.7 * far))


def _are_pixels(rows: list[Numbers], side: int, is_named: bool) -> bool:
    if side < 4 or any(row.shape != (side**2, 1) for row in rows):
        return False
    values = np.array(rows[:500])
    are_bytes = bool(((values % 1 == 0) & (values >= 0) & (values <= 255)).all())
    return are_bytes and (is_named or (side >= 16 and values.max() > 200))


def _from_lists(
    table: Table, row: int, columns: Sequence[Column], problems: dict[int, UserError]
) -> Numbers:
    def number(item: Any) -> Any:
        return np.nan if isinstance(item, str) and item.strip().lower() in MISSING else item

    try:
        lists = (map(number, as_list(column.values[row])) for column in columns)
        return np.column_stack([np.array(list(items), float) for items in lists])
    except (ValueError, TypeError):
        problems[row] = UserError(f"{table.where(row)} must hold lists of numbers, of one length.")
        return np.zeros((1, len(columns)))
