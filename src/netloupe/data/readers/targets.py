"""Finding and reading the targets of a table: labels for `classify`, and numbers for `regress`."""

import math
from collections.abc import Sequence
from itertools import combinations, compress
from typing import Any

import numpy as np

from netloupe.data.examples import Example
from netloupe.data.labels import MOST_GRADES, as_lists, read_labels
from netloupe.data.series.rows import series_columns
from netloupe.data.table import names
from netloupe.data.table.numbers import Numbers, holds_numbers, read_numbers
from netloupe.data.table.roles import FEWEST_IDS, Resolver, could_be_labels
from netloupe.data.table.table import NUMBER, Column, quoted
from netloupe.errors import UserError, log

FEWEST_FLAGS = 3  # columns of 0 and 1 that are taken as labels without being named
_YES = frozenset({"1", "1.0", "true", "yes", "y", "t", "x"})
_NO = frozenset({"0", "0.0", "false", "no", "n", "f", ""})


def read_targets(resolver: Resolver) -> list[Any]:
    """Return the target of each row, or None where a row has none."""
    return _numbers(resolver) if _wants_numbers(resolver.request.task) else _labels(resolver)


def require_targets(resolver: Resolver) -> list[Any]:
    targets = read_targets(resolver)
    if missing := [row for row, target in enumerate(targets) if target is None]:
        more = f", nor have {len(missing) - 1} more" if missing[1:] else ""
        what, cure = (
            ("number", "Fill") if _wants_numbers(resolver.request.task) else ("label", "Label")
        )
        raise UserError(
            f"{resolver.table.where(missing[0])} has no {what}{more}. {cure} or remove it."
        )
    return targets


def from_names(examples: list[Example], task: str) -> list[Example]:
    """Read targets that are names, such as those of folders, as the task needs them."""
    if not _wants_numbers(task):
        return examples
    numbers = {}
    for name in {example.target for example in examples} - {None}:
        try:
            numbers[name] = float(name)
        except ValueError:
            numbers[name] = math.nan
    if words := sorted(name for name, number in numbers.items() if not math.isfinite(number)):
        raise UserError(
            f"regress needs a number for each example, and {words[0]!r} is none. Give a table with "
            "a column of files and a column of numbers, or use classify."
        )
    return [example._replace(target=numbers.get(example.target)) for example in examples]


def _wants_numbers(task: str) -> bool:
    return task == "regress"


def _numbers(resolver: Resolver) -> list[Any]:
    if "target" not in resolver.columns:
        numbers = [c for c in resolver.free if holds_numbers(c) and not c.is_called(names.GROUPS)]
        family = series_columns(numbers)  # such as s1, s2 and s3, which are inputs
        candidates = [column for column in numbers if column not in family] or numbers
        if not candidates:
            table = resolver.table
            raise UserError(f"{table.source} has no numbers to predict. {table.choices()}")
        resolver.pick("target", "numbers to predict", candidates, names.QUANTITIES)
    columns = resolver.columns["target"]
    if words := [c for c in columns if not holds_numbers(c) and c.share(NUMBER.fullmatch) < 0.5]:
        raise UserError(
            f"Column {quoted(words[:1])} of {resolver.table.source} holds no numbers. Name another "
            "with --target, or use classify to predict a class."
        )
    values = read_numbers(resolver, columns)
    if _ends_in_a_total(values):
        where = resolver.table.where(len(values) - 1)
        raise UserError(f"{where} is the total of the rows above it, and no example. Remove it.")
    rows = [[None if math.isnan(value) else value for value in row] for row in values.tolist()]
    if len(columns) == 1:
        return [row[0] for row in rows]
    titles, blank = [column.name for column in columns], [None] * len(columns)
    return [None if row == blank else dict(zip(titles, row, strict=True)) for row in rows]


def _ends_in_a_total(values: Numbers) -> bool:
    """Return whether the last row is the sum of the others, and far larger than any of them."""
    rest, last = np.nan_to_num(values[:-1]), values[-1]
    is_large = np.abs(last) > 3 * np.abs(rest).max(0, initial=0)
    return bool(len(rest) and (is_large & np.isclose(last, rest.sum(0), 1e-4)).any())


def _labels(resolver: Resolver) -> list[Any]:
    table, columns = resolver.table, _label_columns(resolver)
    if len(columns) == 1:
        targets = read_labels(resolver, columns[0])
    elif all(map(_is_flag, columns)):
        targets = _from_flags(resolver, columns)
    elif not resolver.request.is_training or _share_labels(columns):
        cells = zip(*(column.cells for column in columns), strict=True)
        targets = as_lists(resolver, [list(filter(None, row)) for row in cells])
    else:
        raise UserError(
            f"The columns {quoted(columns)} of {table.source} are neither all 0 and 1, nor lists "
            "of the same labels. Train one run for each."
        )
    empty = [row for row, target in enumerate(targets) if target == []]
    if empty and resolver.request.is_training and len(columns) == 1 and columns[0].type != "list":
        log.warning(f"Taken as having none of the labels: {table.places(empty)}")
    return targets


def _label_columns(resolver: Resolver) -> list[Column]:
    if "target" in resolver.columns:
        return resolver.columns["target"]
    free = [column for column in resolver.free if not column.is_row_number]
    candidates = list(filter(could_be_labels, free)) or [c for c in free if c.type != "id"]
    # Many speakers or patients beside a column of a few values are not the classes.
    groups = [c for c in candidates if c.is_called(names.GROUPS) or c.type == "id"]
    many = [c for c in groups if c.distinct >= FEWEST_IDS and not c.is_called(names.LABELS)]
    candidates = [column for column in candidates if column not in many] or candidates
    measured = [c for c in candidates if c.type == "number" and not c.is_whole]
    measured = [c for c in measured if c.distinct > MOST_GRADES and not c.is_called(names.LABELS)]
    candidates = [column for column in candidates if column not in measured] or candidates
    if not resolver.table.has_header:  # the numbers beside a name are such as a bounding box
        candidates = [column for column in candidates if column.type != "number"] or candidates
    flags = list(filter(_is_flag, free))
    is_named = any(column.is_called(names.LABELS) for column in candidates)
    if len(flags) >= FEWEST_FLAGS and set(candidates) <= set(flags) and not is_named:
        resolver.columns["target"] = flags
        return flags
    try:
        return [resolver.pick("target", "labels", candidates, names.LABELS)]
    except UserError as error:
        several = " If several columns of 0 and 1 are the labels, give --target once for each."
        raise UserError(f"{error}{several if flags[1:] else ''}") from None


def _is_flag(column: Column) -> bool:
    return {cell.lower() for cell in set(column.cells)} <= _YES | _NO


def _share_labels(columns: Sequence[Column]) -> bool:
    """Return whether columns such as `tag1` and `tag2` draw on one set of labels."""
    values = [set(column.cells) - {""} for column in columns]
    are_words = not any(column.type == "number" for column in columns)
    return are_words and any(a & b for a, b in combinations(values, 2))


def _from_flags(resolver: Resolver, columns: Sequence[Column]) -> list[Any]:
    """Each column is a label. If every row has exactly one, they are one-hot classes."""
    request, mode = resolver.request, resolver.format.labels
    # A later file's columns may have other names, and stand for training's in their order.
    trained = request.trained.target
    is_renamed = len(trained) == len(columns) and {c.name for c in columns} != set(trained)
    titles = trained if is_renamed else [column.name for column in columns]
    flags = zip(*([cell.lower() in _YES for cell in c.cells] for c in columns), strict=True)
    lists = [list(compress(titles, row)) for row in flags]
    if mode != "several" and all(len(labels) == 1 for labels in lists):
        return [labels[0] for labels in lists]
    return as_lists(resolver, lists)
