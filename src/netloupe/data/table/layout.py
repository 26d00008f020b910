"""Finding the table in a grid of cells: its title, its header rows, its body and its footer."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from netloupe.data.request import Request
from netloupe.data.table import names
from netloupe.data.table.table import MISSING, NUMBER, TIME, Table, forward_filled, is_category
from netloupe.errors import UserError, listing, log

TOP, LONGEST_FOOTER = 100, 5  # rows that a title and a header may take, and those of a footer
_NAME = re.compile(r"([^\W\d_][\w-]{0,19})?")


class Row(NamedTuple):
    line: int
    cells: list[str]


Headings = Callable[[Row], int]
"""Counts the cells of a row that are usual or requested names of columns."""


def table_from(path: Path, grid: list[Row], unit: str, request: Request) -> Table:
    """Cut a table out of a grid. When predicting, no row of its body is left out."""
    rows = [row for row in grid if any(row.cells)]
    if not rows:
        raise UserError(f"{path} has no rows.")
    width = max(Counter(len(row.cells) for row in rows).items(), key=lambda item: item[::-1])[0]
    while width > 1 and not any(any(row.cells[width - 1 : width]) for row in rows):
        width -= 1
    wanted = {name.strip().casefold() for name in request.column_names if not name.isdecimal()}

    def headings(row: Row) -> int:
        return sum(c.casefold() in wanted or names.is_one_of(c, names.HEADINGS) for c in row.cells)

    first, stop = _extent(rows, width, headings)
    stop = stop if request.labelled else len(rows)
    start = first + _header_rows(path, rows[first:stop], width, headings, request.format.header)
    titles, used = _titles(rows[first:start], width, headings) if start > first else (None, [])
    if unused := [row for row in (*rows[:start], *rows[stop:]) if row not in used]:
        told = [f"{unit} {row.line} ({' '.join(row.cells).strip()[:40]!r})" for row in unused]
        log.warning(f"Left out of {path}, as a title, units or a footer: {listing(told)}")
    body = rows[start:stop]
    if body and (width == 1 or not request.labelled):  # then a blank row keeps its place
        top, end = rows[start - 1].line + 1 if start else body[0].line, body[-1].line
        end = max(row.line for row in grid if row.cells) if width == 1 and unit == "line" else end
        body = [row for row in grid if top <= row.line <= end and (row.cells or width == 1)]
    body = [row for row in body if row.cells != titles]  # files that were joined repeat it
    for row in body:
        if any(row.cells[width:]):
            raise UserError(
                f"{path}, {unit} {row.line} has {len(row.cells)} cells, and most have {width}. "
                "Put a text that holds the separator in double quotes."
            )
    columns = list(zip(*(_padded(row.cells, width) for row in body), strict=True))
    kept = [i for i, cells in enumerate(columns) if any(cells) or (titles and titles[i])]
    titles = titles and [titles[i] for i in kept]
    lines_of_body = [row.line for row in body]
    return Table.of(path, titles, [columns[i] for i in kept], lines_of_body, unit, is_plain=True)


def _padded(cells: list[str], width: int) -> list[str]:
    return cells if len(cells) == width else (cells + [""] * width)[:width]


def _extent(rows: list[Row], width: int, headings: Headings) -> tuple[int, int]:
    """Return where the rows that span the table start and stop."""

    def filled(row: Row) -> int:
        return len(row.cells) - row.cells.count("")

    least = min(2, max(map(filled, rows[: 2 * TOP])))
    top = [i for i, row in enumerate(rows[:TOP]) if len(row.cells) >= width]
    whole = [i for i in top if filled(rows[i]) >= least and not any(rows[i].cells[width:])]
    # A title may hold the separator, and then only a header below it gives it away.
    named = [i for i in whole[:5] if headings(rows[i]) > 1]
    first, stop = next(iter(named + whole), 0), len(rows)
    if first and width > 2 and filled(above := rows[first - 1]) == len(above.cells) == width - 1:
        rows[(first := first - 1)] = Row(above.line, ["", *above.cells])  # R leaves a cell out
    elif first and filled(rows[first - 1]) > width and any(map(_is_value, rows[first].cells)):
        first -= 1  # a header with a remark after its last title
    elif first and filled(rows[first - 1]) == width - 1 == 1 and not rows[first - 1].cells[0]:
        first -= 1  # pandas leaves its index without a name
    while stop > first + 1 and len(rows[stop - 1].cells) < width and filled(rows[stop - 1]) == 1:
        stop -= 1
    if len(rows) - stop > LONGEST_FOOTER:  # these are rows that lack their other cells
        stop = len(rows)
    return first, stop


def _is_value(cell: str) -> bool:
    return len(cell) < 60 and bool(NUMBER.fullmatch(cell) or TIME.fullmatch(cell))


def _header_rows(
    path: Path, rows: list[Row], width: int, headings: Headings, header: bool | None
) -> int:
    """Count the rows above the body. Only a table that is mostly numbers can have several."""
    if header is False:
        return 0
    grid, typed = [_padded(row.cells, width) for row in rows[: 2 * TOP]], []
    columns = range(width)[:: 1 + width // 40]
    for i in columns:
        below = [row[i] for row in grid[len(grid) // 2 :][:30] if row[i].lower() not in MISSING]
        if len(grid) > 1 and sum(map(_is_value, below)) > 0.7 * len(below):
            typed.append(i)
    start = _typed_start(grid, typed)
    if start and 2 * len(typed) > len(columns):
        return start
    if start:
        main = max(range(min(start, 5)), key=lambda i: headings(rows[i]))
        if header or headings(rows[main]) or all(len(cell.split()) <= 3 for cell in grid[main]):
            return main + 1
        raise _ambiguous(path, grid[0])
    return int(header or _is_header(path, rows, headings, has_values=start == 0))


def _typed_start(grid: list[list[str]], typed: list[int]) -> int | None:
    """Return the first row whose `typed` columns hold numbers or dates, if any can tell."""
    fits = [[_is_value(row[i]) for i in typed if row[i].lower() not in MISSING] for row in grid]
    if (start := next((i for i, fit in enumerate(fits) if fit and all(fit)), None)) is None:
        return None
    for i, row in enumerate(grid[: start + 1]):
        if _has_times_across(row) and not any(map(_has_times_across, grid[i + 1 :][:2])):
            return i + 1
    while start and (any(fits[start - 1]) or not fits[start - 1]):
        if start > 1 and not "".join(grid[start - 1]).strip("-"):  # columns that have no unit
            break
        start -= 1
    return start if start or fits[0] else None  # a first row that is blank there tells nothing


def _has_times_across(cells: list[str]) -> bool:
    """Whether a row heads the columns with dates, with years, or with numbers as pandas does."""
    times = sum(len(cell) < 30 and bool(TIME.fullmatch(cell)) for cell in cells)
    if times > max(3, len(cells) / 2):
        return True
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 5]
    steps = {b - a for a, b in pairwise(numbers)}
    if len(numbers) > 3 and all(1800 <= number <= 2100 for number in numbers):
        return steps in ({1}, {-1}, {5}, {10})
    return len(numbers) > 3 and numbers[0] <= 1 and steps == {1} and len(cells) <= len(numbers) + 2


def _is_header(path: Path, rows: list[Row], headings: Headings, has_values: bool) -> bool:
    """Decide whether a first row is a header, where its cells have the types of those below it."""
    first = rows[0].cells
    others = [_padded(row.cells, len(first)) for row in rows[1:5000] if row.cells != first]
    below = list(zip(*others, strict=True)) or [()] * len(first)
    new = [top for top, cells in zip(first, below, strict=True) if top not in cells]
    is_counted = len(first) > 1 and first == list(map(str, range(len(first))))  # as pandas does
    if headings(Row(0, new)) or (is_counted and not all(map(_is_value, (others or [first])[0]))):
        return True
    categories = [(top, c) for top, c in zip(first, below, strict=True) if is_category(c)]
    has_label = any(top and top not in new for top, _ in categories)
    names_a_file = any(re.search(r"\S\.\w{3,4}$", cell) for cell in first)
    if len(first) == 1 or has_values or has_label or names_a_file or max(map(len, first)) > 80:
        return False
    titles = map(names.words_of, first)  # such as "French words"
    if all(len(words) <= 3 and headings(Row(0, words)) for words in titles):
        return True
    are_names = [all(map(_NAME.fullmatch, cells)) for cells in (first, *others)]
    has_name = any(cell.lower() not in MISSING for cell in first)
    if has_name and are_names[0] and 50 * sum(are_names[1:]) < len(others):
        return True
    # A first label that never comes again is a header's, unless such labels are usual.
    if not any(10 * list(Counter(c).values()).count(1) < len(c) for _, c in categories):
        return False
    shortest = [max(2, min(3, min(len(cell.split()) for cell in cells) - 1)) for cells in below]
    if all(len(cell.split()) <= most for cell, most in zip(first, shortest, strict=True)):
        return True
    raise _ambiguous(path, first)


def _ambiguous(path: Path, first: list[str]) -> UserError:
    return UserError(
        f"The first row of {path} ({listing(first)}) could be a header, or an example whose label "
        "occurs only once. Say which with --set header=true or --set header=false."
    )


def _titles(block: list[Row], width: int, headings: Headings) -> tuple[list[str], list[Row]]:
    """Name the columns from one or more header rows. Return the names and the rows that gave them.

    The main row is the fullest. Others add to its names only where those are empty or repeat.
    """
    main = max(block, key=lambda row: (sum(map(bool, row.cells[1:width])), headings(row)))
    titles, used = _padded(main.cells, width), [main]
    for row in sorted(block, key=lambda row: abs(row.line - main.line))[1:]:
        cells = _padded(row.cells, width)
        named = [title for title in titles if title]
        if row.line > main.line and cells[0] and not any(cells[1:]):  # pandas names its index so
            titles = [cells[0], *titles[1:]]
        elif len(set(named)) < len(named) or (not titles[-1] and cells[-1]):
            spread = forward_filled(cells)
            titles = [f"{a} {b}".strip() for a, b in zip(titles, spread, strict=True)]
            titles[0] = main.cells[0] or cells[0]
        else:
            continue
        used.append(row)
    return titles, used
