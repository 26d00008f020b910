"""A table: named columns of cells, each with a type that follows from a sample of them."""

import ast
import json
import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self

from netloupe.data.examples import evenly
from netloupe.data.table import names
from netloupe.errors import UserError, listing

ColumnType = Literal["empty", "binary", "list", "time", "number", "path", "id", "category", "text"]

SAMPLE = 300  # cells
MISSING = frozenset("|na|n/a|#n/a|nan|nat|<na>|null|none|-|--|?|.|..|:".split("|"))  # noqa: SIM905
NUMBER = re.compile(
    r"[<>≤≥]?=? ?[-+\u2212(]?[$€£¥₹]? ?-?[\d.,']*\d(\s\d{3}[\d.,]*)*\.?"
    r"([eE][-+]?\d+)?\s?[-%€$£)]?(?-i:[KMB])?"
    r"|true|false|-?inf",
    re.IGNORECASE,
)
MONTHS = (  # how each starts in English, German, French, Spanish, Italian, Portuguese and Dutch
    "jan|jän|ene|gen", "feb|fév|fev", "mar|mär|mrz|mrt|maa", "apr|avr|abr", "may|mai|mag|mei",
    "jun|juin|giu", "jul|juil|lug", "aug|aoû|ago", "sep|set", "oct|okt|ott|out", "nov",
    "dec|dez|déc|dic",
)  # fmt: skip
MONTH = rf"(?:{'|'.join(MONTHS)})[^\W\d_]{{0,7}}"
CLOCK = re.compile(r"(\d\d?)((:\d\d){1,2}(\.\d+)?|(?= ?[ap]\.?m))( ?[ap]\.?m\.?)?", re.IGNORECASE)
TIME = re.compile(
    rf"""
    ([a-z]{{3,9}},?\ )?  # a weekday
    (
        \d{{1,4}} [-./年]\ ? \d\d? [-./月]\ ? \d{{1,4}} [日.]?
        | \d{{4}} [-/M] \d\d? | \d\d? / \d{{4}}  # a month
        | (\d{{1,4}} \w{{0,2}} \.? [-\ /]?)? {MONTH}\.?
          [-\ /,]* \d{{1,4}} (\w\w)? (,?\ \d{{4}})?
        | (\d\d-|\d{{4}}[-\ ]) {MONTH}
        | \d{{4}} \W? [QW]\d\d? | Q\d \W \d{{4}}  # a quarter or a week
        | \d{{8}} (?=[T\ :]\d)
    )
    ([T\ ,_:]+ \d [-+:.,/\w\ ]{{0,32}})?  # a time of day, and its zone
    | (?-x:{CLOCK.pattern})
    """,
    re.IGNORECASE | re.VERBOSE,
)
# A file's name may hold spaces, but a sentence that ends in "example.com" is no file.
_PATH = re.compile(
    r"(?i).*\.(?!(com|org|net|edu|gov|html?|php|aspx?)$)([a-z][a-z\d]{2,4}|gz|ts|3gp)(#\d+)?"
)
_WHOLE = re.compile(r"-?\d+(\.0*)?(e\+\d+)?|-?\d\.\d0*e\+01", re.IGNORECASE)
_CODE = re.compile(r"(?=.*\d)[-\w./\\:]+|[a-f]{8,}|https?://\S+", re.ASCII)
_NUMBERS = re.compile(r"([-+.\deE]+[ ,;]+){15}[-+.\deE ,;]+")


def month_of(name: str) -> int | None:
    """Return the number of a month from its name or its abbreviation."""
    if not re.fullmatch(rf"(?i){MONTH}\.?", name):
        return None
    return next(n for n, start in enumerate(MONTHS, 1) if re.match(start, name, re.IGNORECASE))


def as_text(value: Any) -> str:
    """Spell a cell of a typed format as a text file would have it."""
    if isinstance(value, float):  # a spreadsheet keeps whole numbers so, and pandas missing ones
        return "" if value != value else str(int(value) if value.is_integer() else value)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value).strip()


def as_list(value: Any) -> list[Any]:
    """Read a list, also one that JSON, Python or NumPy printed. Any other value is its one item."""
    if isinstance(value, list):
        return value
    text = as_text(value)
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return re.split("[ ,;]+", text) if _NUMBERS.fullmatch(text) else [text] if text else []
    if re.search(r"""['"]\s+['"]""", text) is None:  # NumPy writes no commas
        for parse in (json.loads, ast.literal_eval):
            try:
                parsed = parse(text)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
            return [parsed] if isinstance(parsed, dict) else list(parsed)
    quoted = re.findall(r"""(['"])((?:\\.|(?!\1).)*)\1""", text)
    items = [re.sub(r"\\(.)", r"\1", item) for _, item in quoted]
    return items or text[1:-1].split("," if "," in text else None)


def forward_filled(cells: Iterable[str]) -> list[str]:
    """Fill each empty cell from the one before, as a merged cell stands for all that it spans."""
    last = ""
    return [last := cell or last for cell in cells]


def _is_object(value: Any) -> bool:
    """Return whether a value is a file's bytes, an image or the like, which has no spelling."""
    is_bytes = isinstance(value, bytes)
    return is_bytes or (not isinstance(value, str) and " at 0x" in repr(value)[-40:])


def is_category(cells: Sequence[str]) -> bool:
    """Return whether there are a few short values that recur."""
    counts = Counter(cells)
    recurring = sum(count for count in counts.values() if count > 1)
    return len(counts) > 1 and recurring >= 0.6 * len(cells) and max(map(len, counts)) <= 80


@dataclass(eq=False)
class Column:
    title: str  # as the header has it, or empty
    number: int  # from 1
    values: Sequence[Any]  # as the file has them
    is_plain: bool = False  # whether the values are all stripped text already
    is_index: bool = False  # whether it is first and has no title, as pandas writes its index
    name: str = ""  # the title, or the number if the title is empty or not the only one

    @cached_property
    def cells(self) -> Sequence[str]:
        return self.values if self.is_plain else list(map(as_text, self.values))

    @cached_property
    def distinct(self) -> int:
        return len(set(self.cells))

    @cached_property
    def sample(self) -> list[str]:
        """Return some cells from all over the column, leaving out missing ones if it has others."""
        cells = map(as_text, evenly(self.values, SAMPLE))
        present = [cell for cell in cells if cell.lower() not in MISSING]
        return present or [cell for cell in self.cells if cell][:SAMPLE]

    def share(self, test: Callable[[str], Any]) -> float:
        """Return the share of the sample that passes `test`."""
        return statistics.fmean(bool(test(cell)) for cell in self.sample or [""])

    @cached_property
    def letters(self) -> float:
        """Return the mean number of letters in a cell. Empty cells count too."""
        cells = map(as_text, evenly(self.values, SAMPLE))
        return statistics.fmean(sum(map(str.isalpha, cell[:2000])) for cell in cells)

    @property
    def spaced_share(self) -> float:
        return self.share(lambda cell: " " in cell)

    @property
    def is_sparse(self) -> bool:
        return 2 * self.cells.count("") > len(self.cells)

    @property
    def is_whole(self) -> bool:
        return self.share(_WHOLE.fullmatch) == 1

    def is_called(self, usual: frozenset[str]) -> bool:
        return names.is_one_of(self.title, usual)

    def holds_texts(self, usual: frozenset[str]) -> bool:
        """Return whether it has a usual name for texts, and is not their count or a rare remark."""
        return self.is_called(usual) and self.type not in ("number", "empty") and not self.is_sparse

    def mentions(self, usual: frozenset[str]) -> bool:
        return any(names.is_one_of(word, usual) for word in names.words_of(self.title))

    @cached_property
    def is_named_id(self) -> bool:
        """Whether its name, such as `id`, `ImageId` or `id_code`, says that it holds ids."""
        words = names.words_of(self.title) or [""]
        if not {words[0], words[-1], "_".join(words)} & names.IDS:
            return False
        if words[-1] == "index" and self.share(NUMBER.fullmatch) > 0.5:  # it may be a price index
            numbers = [float(cell) for cell in self.sample if _WHOLE.fullmatch(cell)]
            is_count = numbers == sorted(numbers) or self.distinct == len(self.cells)
            return len(words) == 1 and self.is_whole and is_count
        return self.spaced_share < 0.5

    @cached_property
    def is_row_number(self) -> bool:
        if self.number > 1 or not all(cell.isdecimal() and len(cell) < 20 for cell in self.cells):
            return False
        counts = all(int(a) + 1 == int(b) for a, b in pairwise(self.cells))
        return self.is_index or (counts and len(self.cells) > 2)

    @property
    def is_identifier(self) -> bool:
        return self.is_row_number or self.is_named_id

    @cached_property
    def type(self) -> ColumnType:
        if not self.sample or (self.sample[0].lower() in MISSING and self.distinct == 1):
            return "empty"
        if any(map(_is_object, evenly(self.values, SAMPLE))):
            return "binary"
        if self.share(lambda c: c[0] + c[-1] in ("[]", "{}") or _NUMBERS.fullmatch(c)) > 0.9:
            return "list"
        if self.share(lambda cell: len(cell) < 60 and TIME.fullmatch(cell)) > 0.8:
            return "time"
        if self.share(lambda c: len(c) < 500 and c.count(" ") < 4 and _PATH.fullmatch(c)) > 0.9:
            return "path"
        if self.is_named_id or self.is_row_number:
            return "id"
        if self.share(lambda cell: len(cell) < 40 and NUMBER.fullmatch(cell)) > 0.5:
            return "number"
        if is_category(self.cells):
            return "category"
        return "id" if self.share(_CODE.fullmatch) > 0.9 else "text"


@dataclass(frozen=True, eq=False)
class Table:
    source: str  # for messages
    folder: Path  # that its paths are relative to
    columns: list[Column]
    lines: Sequence[int]  # the number of each row in its file
    unit: str = "line"
    separator: str = ""  # if it is a delimited file

    @classmethod
    def of(
        cls,
        source: object,
        titles: Sequence[str] | None,
        values: Iterable[Sequence[Any]],
        lines: Sequence[int],
        unit: str = "line",
        is_plain: bool = False,
    ) -> Self:
        """Make a table from each column's values. `titles` is None without a header."""
        columns = [
            Column(titles[i].strip() if titles else "", i + 1, cells, is_plain)
            for i, cells in enumerate(values)
        ]
        if not lines or not columns:
            raise UserError(f"{source} has no rows.")
        columns[0].is_index = bool(titles) and not columns[0].title
        counts = Counter(column.title.casefold() for column in columns)
        for column in columns:
            is_unique = column.title and counts[column.title.casefold()] == 1
            column.name = column.title if is_unique else str(column.number)
        folder = source.parent if isinstance(source, Path) else Path()
        return cls(str(source), folder, columns, lines, unit)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def has_header(self) -> bool:
        return any(column.title for column in self.columns)

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]}"

    def places(self, rows: Iterable[int]) -> str:
        return listing([f"{self.unit} {self.lines[row]}" for row in rows])

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name.casefold(): column for column in self.columns}

    def get(self, wanted: str) -> Column | None:
        """Find a column by its name in any letter case, the name's end, or its number."""
        key = wanted.strip().casefold()
        if key in self._by_name:
            return self._by_name[key]
        if key.isdecimal() and len(key) < 9:
            return self.columns[int(key) - 1] if 1 <= int(key) <= len(self.columns) else None
        nested = [column for name, column in self._by_name.items() if name.endswith(f".{key}")]
        return nested[0] if len(nested) == 1 else None

    def __getitem__(self, wanted: str) -> Column:
        if (column := self.get(wanted)) is None:
            count = sum(column.title.casefold() == wanted.casefold() for column in self.columns)
            problem = f"{count} columns named" if count else "no column"
            raise UserError(f"{self.source} has {problem} {wanted!r}. {self.choices()}")
        return column

    def choices(self) -> str:
        if not self.has_header:
            return f"It has no header, and its columns are numbered from 1 to {len(self.columns)}."
        return f"Its columns are {quoted(self.columns, 20)}."

    def take(self, rows: Sequence[int]) -> Self:
        """Return a table of these rows, in this order."""
        columns = [replace(c, values=[c.values[row] for row in rows]) for c in self.columns]
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows])


def quoted(columns: Sequence[Column], most: int = 5) -> str:
    return listing([repr(column.name) for column in columns], most)
