"""Tables as people save them: CSV, TSV, JSON Lines, spreadsheets and Parquet. Cells are text."""

from __future__ import annotations

import csv
import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from netloupe.data.files import DEEPEST, entries, read_lines
from netloupe.data.folders import suffix
from netloupe.errors import UserError, listing, log

SPREADSHEETS, RECORDS = {".xlsx", ".xls", ".ods"}, {".jsonl", ".ndjson", ".json"}
SUFFIXES = {".csv", ".tsv", ".tab", ".txt", ".parquet", *SPREADSHEETS, *RECORDS}
SNIFFED = 20_000  # characters
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "."}
NUMBER = re.compile(r"[-+$€£]?[\d.,]*\d([eE][-+]?\d+)?%?")
_NAME = re.compile(r"[^\W\d_][\w-]{0,19}")
_PREFIXED = re.compile(r"(?:(-?\d{1,3})|__label__(\S+))(?: (?!__label__)(.*))?")
_parsed: ContextVar[dict[Path, list[Row]]] = ContextVar("parsed")


class Listed(str):
    """A cell that holds a list, in a format that has them."""

    items: list[str]


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    path: Path
    names: list[str] | None  # of the columns, if there is a header
    rows: list[Row]

    @property
    def width(self) -> int:
        return len(self.rows[0].cells)

    def name(self, column: int) -> str:
        """What `find` knows a column by."""
        name = self.names[column] if self.names else ""
        return name if name and self._matches(name) == [column] else str(column + 1)

    def find(self, wanted: str) -> int:
        """A column by its name, in any letter case, or by its number from 1."""
        if len(matches := self._matches(wanted)) == 1:
            return matches[0]
        if not matches and wanted.isdecimal() and 1 <= int(wanted) <= self.width:
            return int(wanted) - 1
        problem = f"{len(matches)} columns named" if matches else "no column"
        raise UserError(f"{self.path} has {problem} {wanted!r}. {self.choices()}")

    def inherited(self, column: str | None) -> str | None:
        """Training's column for this table. A number says nothing once there is a header."""
        return None if column and column.isdecimal() and self.names else column

    def choices(self) -> str:
        if not self.names:
            return f"It has no header, and its columns are numbered from 1 to {self.width}."
        return f"Its columns are {listing([repr(self.name(i)) for i in range(self.width)], 20)}."

    def _matches(self, wanted: str) -> list[int]:
        names, wanted = [name.casefold() for name in self.names or ()], wanted.strip().casefold()
        exact = [i for i, name in enumerate(names) if name == wanted]
        return exact or [i for i, name in enumerate(names) if name.endswith(f".{wanted}")]

    def column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.rows]

    def is_index(self, column: int) -> bool:
        """Whether it only numbers the rows."""
        cells = self.column(column)
        if any(" " in cell for cell in cells):
            return False
        counts = not column and len(cells) > 2 and all(c.isdecimal() and len(c) < 20 for c in cells)
        is_named = re.fullmatch(r"(.*[\W_])?(id|idx|index)", self.name(column).casefold())
        return bool(is_named) or (counts and all(int(a) + 1 == int(b) for a, b in pairwise(cells)))

    def where(self, row: Row) -> str:
        is_text = self.path.suffix.lower() not in (".parquet", ".json", *SPREADSHEETS)
        return f"{self.path}, {'line' if is_text else 'row'} {row.line}"


def locate(data: Path, cell: str) -> str:
    """A file that a table, or the one in a folder, names: perhaps as Windows writes paths."""
    folder = data if data.is_dir() else data.parent
    path = folder / (cell.replace("\\", "/") or "(no path given)")
    others = folder / "clips" / cell, folder / "wavs" / f"{cell}.wav"  # Common Voice's, LJSpeech's
    return str(next(filter(os.path.isfile, (path, *others)), path))


def tables_in(folder: Path, suffixes: Collection[str] = SUFFIXES) -> list[Path]:
    return [Path(entry.path) for entry in entries(folder) if suffix(entry.name) in suffixes]


def only_table(data: Path, cure: str) -> Path:
    """A file itself, or the one table in a folder."""
    found = tables_in(data) if data.is_dir() else [data]
    if len(found) != 1:
        raise UserError(f"{data} is a folder. {cure}")
    return found[0]


@contextmanager
def parsing_once() -> Iterator[None]:
    """Within this, a file that is looked at several times, as for its columns, is parsed once."""
    token = _parsed.set({})
    try:
        yield
    finally:
        _parsed.reset(token)


def _rows(path: Path) -> list[Row]:
    known = _parsed.get({})
    if path not in known:
        found = _spreadsheet(path) if path.suffix.lower() in SPREADSHEETS else _delimited(path)
        known.clear()  # a folder may hold thousands
        known[path] = [row for row in found if any(row.cells)]
    return known[path]


def is_category(values: list[str]) -> bool:
    """Whether a column has a few short values that recur."""
    counts = Counter(values)
    recurring = sum(count for count in counts.values() if count > 1)
    return len(counts) > 1 and recurring >= 0.6 * len(values) and max(map(len, counts)) <= 80


def read_table(path: Path, headings: Iterable[str] = ()) -> Table:
    """A first row that holds one of `headings` is a header. Otherwise the rows below it decide."""
    ending, names = path.suffix.lower(), None
    if ending in (".parquet", *RECORDS):
        return from_records(path, _parquet(path) if ending == ".parquet" else _json(path))
    wanted = {heading.strip().casefold() for heading in headings if not heading.isdecimal()}
    rows = _body(path, _rows(path), wanted)
    if rows and (_has_header(rows, wanted) or _looks_like_header(path, rows)):
        names, rows = rows[0].cells, rows[1:]
    return _filled(Table(path, names, rows))


def from_records(path: Path, numbered: Iterable[tuple[int, dict[str, Any]]]) -> Table:
    records = [(line, dict(_flat(record))) for line, record in numbered]
    names = list(dict.fromkeys(key for _, record in records for key in record))
    rows = [Row(line, [_text(record.get(key)) for key in names]) for line, record in records]
    return _filled(Table(path, [str(name).strip() for name in names], rows))


def _filled(table: Table) -> Table:
    if not table.rows or not table.rows[0].cells:
        raise UserError(f"{table.path} has no rows.")
    return table


def _has_header(rows: list[Row], headings: set[str]) -> bool:
    first, columns = rows[0].cells, zip(*(row.cells for row in rows[1:]), strict=True)
    for top, *below in zip(*(row.cells for row in rows[:200]), strict=True):
        numbers = [cell for cell in below if NUMBER.fullmatch(cell)]
        is_name = any(map(str.isalpha, top)) and not NUMBER.fullmatch(top)
        if (
            is_name
            and top.lower() not in MISSING
            and 10 * len(numbers) > 9 * max(1, sum(map(bool, below)))
        ):
            return True
    if any(len(cell) > 60 for cell in first):
        return False
    categories = [(top, c) for top, c in zip(first, columns, strict=False) if is_category(list(c))]
    if any(top and top in column for top, column in categories):
        return False
    is_named = any(cell.casefold() in headings for cell in first)
    is_named |= all(re.sub(r"[\W_]\w+$", "", cell.casefold()) in headings for cell in first)
    return is_named or any(not top.isdecimal() for top, _ in categories)


def _looks_like_header(path: Path, rows: list[Row]) -> bool:
    """Whether the first row is all single words, such as `de` and `en`, as hardly any other is."""
    first = rows[0].cells[not rows[0].cells[0] :]  # pandas leaves its index unnamed
    names = [all(map(_NAME.fullmatch, row.cells[-len(first) :])) for row in rows[:1000]]
    is_header = bool(first) and names[0] and 50 * sum(names[1:]) < len(names) - 1
    if is_header and not all(cell.islower() and len(cell) == 2 for cell in first):
        log.warning(f"Taken for the header of {path}: {listing(first)}")
    return is_header


def _body(path: Path, rows: list[Row], headings: set[str]) -> list[Row]:
    """Without a title above, a footer below, or columns that hold nothing."""
    if not rows:
        return rows
    width = max(Counter(len(row.cells) for row in rows).items(), key=lambda item: item[::-1])[0]
    filled = [sum(map(bool, row.cells)) for row in rows]
    least = min(2, max(filled))
    whole = [i for i, row in enumerate(rows) if len(row.cells) == width and filled[i] >= least]
    # A title may hold the separator, and then only a header below it gives it away.
    named = [i for i in whole[:5] if sum(c.casefold() in headings for c in rows[i].cells) > 1]
    start, stop = next(iter(named + whole), 0), len(rows)
    while stop > start and len(rows[stop - 1].cells) < width and filled[stop - 1] == 1:
        stop -= 1
    if outside := [*rows[:start], *rows[stop:]]:
        told = [f"line {row.line} ({' '.join(row.cells).strip()[:40]!r})" for row in outside]
        log.warning(f"Taken for a title or footer of {path}, and left out: {listing(told)}")
    rows = rows[start:stop]
    for row in rows:
        if any(row.cells[width:]):
            raise UserError(
                f"{path}, line {row.line} has {len(row.cells)} cells, and most lines have {width}. "
                "Put a text that holds the separator in double quotes."
            )
    rows = [
        row if len(row.cells) == width else Row(row.line, (row.cells + [""] * width)[:width])
        for row in rows
    ]
    kept = [i for i in range(width) if any(row.cells[i] for row in rows)]
    return rows if len(kept) == width else [Row(n, [cells[i] for i in kept]) for n, cells in rows]


def prefixed(lines: list[str]) -> list[Row] | None:
    """Lines of a label, a space and a text, where the label is a small number or fastText's."""
    matches = {
        n: _PREFIXED.fullmatch(line.strip()) for n, line in enumerate(lines, 1) if line.strip()
    }
    rows = [Row(n, [m[1] or m[2], (m[3] or "").strip()]) for n, m in matches.items() if m]
    has_words = any(any(map(str.isalpha, row.cells[1])) for row in rows)
    is_labelled = (
        has_words and len(rows) == len(matches) and is_category([row.cells[0] for row in rows])
    )
    return rows if is_labelled else None


@lru_cache(maxsize=4)
def _separator(sample: str) -> str:
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(sample, delimiters=list(",;\t|")) if sample else None
    return (dialect and dialect.delimiter) or "\t"


def _delimited(path: Path) -> Iterator[Row]:
    lines = [line.replace("\0", "") for line in read_lines(path)]
    if rows := prefixed(lines):
        yield from rows
        return
    skipped = int(bool(re.fullmatch(r"sep=.", lines[0])))  # Excel's hint
    separator = _separator("\n".join(lines[skipped : skipped + 500])[:SNIFFED])

    def parse(quoting: Any) -> Iterator[Row]:
        ended = (f"{line}\n" for line in lines[skipped:])
        reader = csv.reader(
            ended, delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True
        )
        line = 1 + skipped
        try:
            for cells in reader:
                yield Row(line, [cell.strip() for cell in cells])
                line = reader.line_num + 1 + skipped
        except csv.Error:
            raise UserError(
                f"{path}, line {line} has a double quote that is not closed at the end of its "
                'cell. Put the whole cell in double quotes, and write "" for one inside it.'
            ) from None

    csv.field_size_limit(max(csv.field_size_limit(), 2**27))
    # Text between tabs or bars is often written raw, and then a quote is only a character.
    is_raw = separator in "\t|" and len({line.count(separator) for line in lines if line}) == 1
    try:
        rows = list(parse(csv.QUOTE_MINIMAL))
    except UserError:
        if separator != "\t" and not is_raw:
            raise
        rows = []
    yield from (
        parse(csv.QUOTE_NONE) if not rows or (is_raw and len(rows) < len(lines) - skipped) else rows
    )


def _flat(record: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """An object inside a record gives columns such as `translation.de`."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", item) for inner, item in value.items())
        else:
            yield key, value


def _text(value: Any) -> str:
    if isinstance(value, list):
        cell = Listed(json.dumps(value, ensure_ascii=False, default=str))
        cell.items = [str(item).strip() for item in value]
        return cell
    if isinstance(value, float):  # as a spreadsheet keeps whole numbers, and pandas missing ones
        return "" if value != value else str(int(value) if value.is_integer() else value)
    return "" if value is None else str(value).strip()


def _spreadsheet(path: Path) -> Iterator[Row]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            open_sheet = partial(book.get_sheet_by_name, load_merged_cells=False)
            sheets = {name: open_sheet(name).to_python(False) for name in book.sheet_names}
    except (CalamineError, OSError) as error:
        raise UserError(f"{path} cannot be read as a spreadsheet: {error}") from None
    sheets = {name: rows for name, rows in sheets.items() if rows}
    if len(sheets) > 1:
        raise UserError(
            f"{path} has the sheets {listing(list(sheets))}. Save the one to use alone."
        )
    for line, cells in enumerate(next(iter(sheets.values()), []), start=1):
        yield Row(line, list(map(_text, cells)))


def _json(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    lines = read_lines(path)
    is_list = "".join(lines[:5]).lstrip().startswith("[")
    for number, text in enumerate(["\n".join(lines)] if is_list else lines, start=1):
        try:
            found = json.loads(text) if text.strip() else {}
        except RecursionError:
            raise _too_deep(path, number) from None
        except ValueError as error:
            place = number + getattr(error, "lineno", 1) - 1
            raise UserError(
                f"{path}, line {place} is not JSON. Give one object on each line."
            ) from None
        has_many = text.count("[") + text.count("{") > DEEPEST
        for place, record in enumerate(found, start=1) if is_list else [(number, found)]:
            record = {"text": record} if isinstance(record, str) else record
            if not isinstance(record, dict):
                raise UserError(f"{path}: item {place} is not an object with named columns.")
            if has_many and _is_deeper(record, DEEPEST):
                raise _too_deep(path, place)
            if record:
                yield place, record


def _is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(item, levels - 1) for item in inner)


def _too_deep(path: Path, place: int) -> UserError:
    return UserError(f"{path}: item {place} is nested more than {DEEPEST} levels deep. Flatten it.")


def _parquet(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise UserError(f"To read {path}, run: pip install 'netloupe[parquet]'") from None
    try:
        return enumerate(parquet.read_table(path).to_pylist(), start=1)
    except (ArrowException, OSError) as error:
        raise UserError(f"{path} cannot be read as Parquet: {error}") from None
