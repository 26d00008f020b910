"""Telling apart the series in one table, by the columns that name them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations, pairwise

import numpy as np

from netloupe.data.series.calendar import in_repeated_hour
from netloupe.data.table import names
from netloupe.data.table.numbers import holds_numbers
from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import Column, Table
from netloupe.data.table.times import Times
from netloupe.errors import UserError, log

Key = tuple[str, ...]
_NO_KEYS = frozenset({"season", "month", "quarter", "year", "flag", "cd", "status", "quality"})
FEWEST_CLASHES = 8  # repeated dates, which a column must tell apart to be a key by that alone
SHORTEST_RUN = 10  # rows, on average, for runs of one value to look like series


def rows_by_series(resolver: Resolver, times: Times) -> dict[Key, list[int]]:
    """Find the key columns, and return each series' rows in the order of time."""
    table, order = resolver.table, list(range(len(resolver.table)))
    if times.order is not None:
        steps = np.sign(np.diff(times.order))
        order = order[::-1] if steps.sum() < 0 else order  # newest first, which matters for ties
        order = [order[i] for i in np.argsort(times.order[order], kind="stable")]
    if "group" not in resolver.columns:
        resolver.columns["group"] = _find_keys(resolver, times, order)
    keys = _merge_spellings(_keys_of(table, resolver.columns["group"]), times)
    series = defaultdict(list)
    repeats = set(_repeats(keys, times))
    if copies := _copies(table, sorted(repeats)):
        log.warning(f"Left out of {table.source}, as copies of other rows: {table.places(copies)}")
    if clashes := repeats.difference(copies):
        cell = " ".join(c.cells[min(clashes)] for c in times.columns or resolver.columns["time"])
        raise UserError(
            f"{table.where(min(clashes))} repeats the date {cell!r}. Give each date one row, or "
            "name the column that tells the series apart with --group."
        )
    for row in order:
        if row not in repeats:
            series[keys[row]].append(row)
    return series


def _keys_of(table: Table, columns: Sequence[Column]) -> list[Key]:
    return list(zip(*(c.cells for c in columns), strict=True)) if columns else [()] * len(table)


def _repeats(keys: Sequence[Key], times: Times) -> list[int]:
    """Return the rows whose series has their time already. A clock's repeated hour comes twice."""
    if times.order is None:
        return []
    allowed = np.ones(len(keys), int)
    if times.dates is not None and times.dates.hour.nunique() > 12:
        allowed += in_repeated_hour(times.dates)
    seen: dict[tuple[Key, float], int] = {}
    repeats = []
    pairs = zip(keys, times.order.tolist(), strict=True)
    for row, (pair, most) in enumerate(zip(pairs, allowed.tolist(), strict=True)):
        seen[pair] = count = seen.get(pair, 0) + 1
        if count > most:
            repeats.append(row)
    return repeats


def _copies(table: Table, rows: Sequence[int]) -> list[int]:
    """Return those of the rows that equal an earlier row in every cell but an id."""
    if not rows:
        return []
    cells = _keys_of(table, [column for column in table.columns if not column.is_row_number])
    first = {row: i for i, row in reversed(list(enumerate(cells)))}
    return [row for row in rows if first[cells[row]] < row]


def _find_keys(resolver: Resolver, times: Times, order: list[int]) -> list[Column]:
    table = resolver.table
    recurring = resolver.of_type("category", "text", "id", "path", "number")
    recurring = [c for c in recurring if c.is_whole or not holds_numbers(c)]
    recurring = [c for c in recurring if 1 < c.distinct <= len(table) / 2]
    named = [c for c in recurring if _is_key_name(c) and not c.is_sparse]
    if not _repeats(_keys_of(table, []), times):  # then a number may as well count such things
        named = [c for c in named if c.type != "number" or _is_orderly(c, order)]
    words = [c for c in recurring if c not in named and not holds_numbers(c)]
    keys: list[Column] = []
    for column in sorted(named, key=lambda column: -column.distinct):
        if len(set(_keys_of(table, [*keys, column]))) > len(set(_keys_of(table, keys))):
            keys = sorted([*keys, column], key=lambda column: column.number)

    def clashes(columns: Sequence[Column]) -> int:
        repeats = _repeats(_keys_of(table, columns), times)
        return len(repeats) - len(_copies(table, repeats))

    if count := clashes(keys):
        few = [c for c in recurring if c not in named and max(c.distinct, FEWEST_CLASHES) <= count]
        few.sort(key=lambda column: column not in words)
        more = (extra for size in (1, 2, 3) for extra in combinations(few[:8], size))
        added = next((extra for extra in more if not clashes([*keys, *extra])), ())
        if numbers := [c for c in added if c not in words or c.mentions(_NO_KEYS)]:
            otherwise = "If it counts within a day, write clock times."
            raise _ambiguous(table, numbers[0], "Dates recur, and", otherwise)
        return [*keys, *added]
    others = [c for c in (recurring if times.order is None else words) if not c.mentions(_NO_KEYS)]
    for column in () if keys or not resolver.request.is_training else others:
        runs = 1 + sum(column.cells[a] != column.cells[b] for a, b in pairwise(order))
        is_apart = runs == column.distinct <= len(table) / SHORTEST_RUN
        if is_apart and "" not in column.cells:
            otherwise = "Add --group none if there is one series."
            raise _ambiguous(table, column, "No date recurs, but", otherwise)
    return keys


def _is_orderly(column: Column, order: list[int]) -> bool:
    """Whether a column's values come in runs or take turns, as the keys of series do."""
    last, distances = dict[str, int](), Counter[int]()
    for place, row in enumerate(order):
        if (cell := column.cells[row]) in last:
            distances[place - last[cell]] += 1
        last[cell] = place
    return max(distances.values(), default=0) > 0.8 * distances.total()


def _is_key_name(column: Column) -> bool:
    # In the plural, "units" and "customers" are things that were counted.
    is_count = column.type == "number" and column.title.casefold().endswith("s")
    return column.is_named_id or (column.is_called(names.SERIES | names.GROUPS) and not is_count)


def _ambiguous(table: Table, column: Column, reason: str, otherwise: str) -> UserError:
    return UserError(
        f"{reason} column {column.name!r} of {table.source} may name {column.distinct:,} series. "
        f"If it does, add --group {column.name!r}. {otherwise}"
    )


def _merge_spellings(keys: list[Key], times: Times) -> list[Key]:
    """Join series whose names differ only in letter case, unless they share a date."""
    usual: dict[Key, Key] = {}
    spelled = {
        key: usual.setdefault(tuple(" ".join(name.casefold().split()) for name in key), key)
        for key, _ in Counter(keys).most_common()
    }
    if len(usual) == len(spelled):
        return keys
    joined = [spelled[key] for key in keys]
    if len(_repeats(joined, times)) > len(_repeats(keys, times)):
        return keys
    for key, same in spelled.items():
        if key != same:
            log.warning(f"The series {' '.join(key)!r} is read as {' '.join(same)!r}.")
    return joined
