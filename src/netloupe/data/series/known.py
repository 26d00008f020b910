"""Columns whose future is known, such as holidays and prices, and the features that they become."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netloupe.data.table.numbers import Numbers, holds_numbers, read_numbers
from netloupe.data.table.roles import Resolver
from netloupe.data.table.table import MISSING, NUMBER, Column

MOST_CATEGORIES = 48  # of a column that get a feature each. Rarer ones are only "not the usual"
MOST_CODES = 31  # whole numbers, such as hours or kinds of weather, that are categories too
WIDE_RANGE = 100  # times its least value, which a column must span to be read as a logarithm
HARMONICS = {1: 8, 7: 3, 365.2425: 4}  # of each cycle of the calendar, by its days


class KnownColumn(NamedTuple):
    """A column's cells, both as numbers and as texts. Training decides which it is."""

    name: str
    numbers: Numbers  # NaN where a cell is no number
    texts: NDArray[np.object_]  # in lower case, and empty where a cell is missing
    is_text: bool = False

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Return the cells of these rows. Row -1 is a step that the table lacks: it has None."""
        texts: Any = self.texts[rows]
        texts[rows < 0] = None
        return self._replace(numbers=np.where(rows < 0, np.nan, self.numbers[rows]), texts=texts)

    @property
    def is_absent(self) -> NDArray[np.bool_]:
        return np.equal(self.texts, None)  # type: ignore[call-overload, no-any-return]


def read_known(resolver: Resolver, column: Column) -> KnownColumn:
    spelled = {cell: " ".join(cell.casefold().split()) for cell in set(column.cells)}
    spelled = {cell: "" if text in MISSING else text for cell, text in spelled.items()}
    words = [text for text in spelled.values() if text and not NUMBER.fullmatch(text)]
    # A column of codes such as 0, a, b and c is not one of numbers with some bad cells.
    is_text = not holds_numbers(column) or (bool(words) and len(spelled) <= 2 * len(words) + 1)
    numbers = read_numbers(resolver, [column], {} if is_text else None)[:, 0]
    texts = np.array([spelled[cell] for cell in column.cells], object)
    return KnownColumn(column.name, numbers, texts, is_text)


class Encoding(NamedTuple):
    """How a known column becomes features. A run stores these fields, and docs/export.md has them.

    A column of numbers gives its standardised value, and one of texts whether it is not `usual`.
    Each of the `categories` then has a feature that is 1 or 0.
    """

    name: str
    usual: str | float
    categories: Sequence[str | float]
    takes_blank: bool  # whether a blank cell is a value, such as "no holiday", or is missing
    is_log: bool = False
    low: float = 0
    high: float = 0
    mean: float = 0
    deviation: float = 1

    @classmethod
    def fit(cls, parts: Sequence[KnownColumn]) -> Self:
        """Learn from the training rows of each series."""
        name = parts[0].name
        if parts[0].is_text:
            counts = Counter(text for part in parts for text in part.texts if text is not None)
            usual, *others = (text for text, _ in counts.most_common(1 + MOST_CATEGORIES))
            return cls(name, usual, others, counts[""] > 0.1 * counts.total())
        numbers = np.concatenate([part.numbers[~part.is_absent] for part in parts])
        is_blank = np.isnan(numbers)
        # A flag or a discount that is written only where it applies has no zeros.
        is_flag = len(np.unique(numbers[~is_blank])) <= 1 and is_blank.any()
        takes_blank = bool((is_flag or is_blank.mean() > 0.5) and not (numbers == 0).any())
        numbers = np.nan_to_num(numbers) if takes_blank else numbers[~is_blank]
        values = np.unique(numbers)
        are_codes = 2 < len(values) <= MOST_CODES and (values % 1 == 0).all()
        median = float(np.quantile(numbers, 0.5, method="lower"))
        is_log = bool(values[-1] > WIDE_RANGE * values[0] > 0)
        numbers = np.log(numbers) if is_log else numbers
        margin = np.ptp(numbers) / 2  # past which the network would only be guessing
        limits = float(numbers.min() - margin), float(numbers.max() + margin)
        moments = float(numbers.mean()), float(numbers.std()) if margin else 1.0
        categories = values.tolist() if are_codes else []
        return cls(name, median, categories, takes_blank, is_log, *limits, *moments)

    @property
    def is_text(self) -> bool:
        return isinstance(self.usual, str)

    def describe(self) -> str:
        if self.is_text:
            return f"{self.name} ({1 + len(self.categories)} categories)"
        return f"{self.name} (blank as 0)" if self.takes_blank else self.name

    def usual_column(self, rows: int) -> KnownColumn:
        numbers = np.full(rows, np.nan if self.is_text else self.usual)
        return KnownColumn(self.name, numbers, np.full(rows, str(self.usual), object), self.is_text)

    def is_missing(self, column: KnownColumn) -> NDArray[np.bool_]:
        is_blank: NDArray[np.bool_] = column.texts == ""
        has_none = is_blank | column.is_absent if self.is_text else np.isnan(column.numbers)
        return has_none & ~is_blank if self.takes_blank else has_none

    def values(self, column: KnownColumn) -> NDArray[Any]:
        """Return the column's numbers or texts, with each missing one filled from the past."""
        values = column.texts if self.is_text else np.nan_to_num(column.numbers)
        is_missing = self.is_missing(column)
        if is_missing.all():
            return np.full(len(values), self.usual, values.dtype)
        return values[latest_rows(~is_missing)]

    def features(self, column: KnownColumn) -> NDArray[np.float32]:
        """Return (rows, 1 + categories) features."""
        values = self.values(column)
        if self.is_text:
            first = values != self.usual
        else:
            numbers = np.log(values.clip(min=np.exp(self.low))) if self.is_log else values
            first = (numbers.clip(self.low, self.high) - self.mean) / self.deviation
        indicators = (values == category for category in self.categories)
        return np.stack([first, *indicators], 1, dtype=np.float32)


def latest_rows(is_present: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each row, return the latest one that is present, or else the first that is."""
    numbers = np.arange(len(is_present)).reshape(-1, *[1] * (is_present.ndim - 1))
    return np.maximum.accumulate(np.where(is_present, numbers, is_present.argmax(0)))


def calendar_features(days: Numbers, cycles: Sequence[float]) -> NDArray[np.float32]:
    """Return the sines and then the cosines of each row's place in the day, week or year."""
    turns = [
        (days if cycle == 1 else np.floor(days)) * harmonic / cycle % 1
        for cycle in cycles
        for harmonic in range(1, HARMONICS[cycle] + 1)
    ]
    angles = 2 * np.pi * np.array(turns, np.float32).reshape(-1, len(days)).T
    return np.hstack([np.sin(angles), np.cos(angles)])
