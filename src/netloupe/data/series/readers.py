"""Reading a table of numbers in time as one or several series, each with a row for every step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from netloupe.data.examples import Example
from netloupe.data.request import NONE, Reading, Request, Roles
from netloupe.data.series.calendar import calendar, in_days, snapped, step_of, steps_between
from netloupe.data.series.keys import rows_by_series
from netloupe.data.series.known import KnownColumn, latest_rows, read_known
from netloupe.data.series.reshaping import long_form, unmerged
from netloupe.data.table import names
from netloupe.data.table.numbers import Numbers, holds_numbers, read_numbers
from netloupe.data.table.roles import Resolver, split_in
from netloupe.data.table.table import TIME, Column, Table, quoted
from netloupe.data.table.times import Times, resolve_times
from netloupe.errors import UserError, listing, log

T = TypeVar("T")
MOST_GAPS = 0.5  # of a calendar's steps. With more, the dates are taken to be irregular
LONGEST_FOOTER = 3  # rows without a date, such as totals
FEW_VALUES = 4  # a column with no more, such as a flag for holidays, can be known in advance
_ABOUT_A_WINDOW = names.LABELS | names.GROUPS | {"activity"}  # and so no input


@dataclass(frozen=True, eq=False)
class Record:
    """One series. `values` is (rows, columns), with NaN where nothing was measured."""

    source: str
    names: list[str]
    values: Numbers = field(repr=False)
    dates: Any = field(default=None, repr=False)
    step: str | None = None
    date_name: str = "date"
    targets: int = 0  # how many of the columns, from the first, are to be forecast
    key: dict[str, str] = field(default_factory=dict)  # which of its table's series it is
    future: int = 0  # rows after these that the table left blank, to be forecast
    known: Sequence[KnownColumn] = field(default=(), repr=False)  # for these rows and those
    _cache: dict[int, Any] = field(default_factory=dict, init=False, repr=False)

    def cached(self, owner: object, work: Callable[[], T]) -> T:
        """Do some work on the whole series once for its owner, such as a fitted modality."""
        if id(owner) not in self._cache:
            self._cache[id(owner)] = work(), owner  # which keeps that id from being used again
        return self._cache[id(owner)][0]  # type: ignore[no-any-return]

    @property
    def name(self) -> str:
        """The series' name in its table, which is empty if it is the only one."""
        return ", ".join(self.key.values())

    @cached_property
    def filled(self) -> Numbers:
        """Return the values with each gap filled from the past, or else from the first value."""
        return np.take_along_axis(self.values, latest_rows(~np.isnan(self.values)), 0)

    @cached_property
    def days(self) -> Numbers | None:
        """Return each row's time in days since 1970."""
        return None if self.dates is None else in_days(self.dates)


def read_series(table: Table, request: Request) -> Reading:
    """Return an example for each whole series. The modality cuts them into windows later."""
    if (long := long_form(table)) is not table and not request.roles.input:
        request = replace(request, roles=request.roles._replace(input=("value",)))
    # A part of the date can be known too, so the times are found before the known columns.
    roles, trained = (own._replace(known=()) for own in (request.roles, request.trained))
    resolver, times = _timed(unmerged(long), replace(request, roles=roles, trained=trained))
    resolver.columns["known"] = known = _named_as_known(resolver, request)
    table, series = resolver.table, rows_by_series(resolver, times)
    columns = [column for column in _measured(resolver) if column not in known]
    if not columns:
        raise UserError(f"Every input of {table.source} is known. Name a column with --target.")
    values = read_numbers(resolver, columns)
    if request.is_training and request.roles.known != NONE and not request.trained.input:
        known += _found_as_known(resolver, columns, values, list(series.values()))
    targets = resolver.columns.setdefault("target", [c for c in columns if c not in known])
    others = [column for column in columns if column not in (*targets, *known)]
    values = values[:, [columns.index(column) for column in targets + others]]
    resolver.columns["input"] = columns = targets + others
    planned = [read_known(resolver, column) for column in known]
    dates = times.dates if request.format.calendar else None
    longest = None if dates is None else dates[max(series.values(), key=len)].unique()
    step = step_of(longest) if longest is not None and len(longest) > 1 else None
    labels = [column.name for column in resolver.columns["group"]]
    date_name = times.columns[0].title if times.columns else ""
    records = [
        Record(
            ", ".join([table.source, *filter(None, key)]), [column.name for column in columns],
            values[rows], dates[rows] if step and dates is not None else None, step,
            date_name if date_name.lower() not in ("", "year", "index") else "date", len(targets),
            dict(zip(labels, key, strict=True)),
            known=[column.take(np.array(rows)) for column in planned],
        )
        for key, rows in series.items()
    ]  # fmt: skip
    if step:
        records = _on_calendar(records, table.source)
    examples = [Example(_trimmed(record), None, record.source) for record in records]
    roles = resolver.roles()
    return Reading("series", examples, roles, resolver.summary(), "", resolver.format, inner=roles)


def read_window(table: Table, request: Request) -> Record:
    """Read a short series to classify. Its times only order its rows."""
    resolver = Resolver(table, request)
    if resolver.format.dates == "auto":  # within a window, either order of day and month will do
        resolver.format = replace(resolver.format, dates="day_first")
    times = resolve_times(resolver)
    resolver.columns["id"] = [c for c in resolver.free if c.is_called(_ABOUT_A_WINDOW)]
    columns = _measured(resolver)
    values = read_numbers(resolver, columns)
    if times.order is not None:
        values = values[np.argsort(times.order, kind="stable")]
    return refuse_empty(Record(table.source, [column.name for column in columns], values))


def refuse_empty(record: Record) -> Record:
    """Refuse a series that has a column without any number."""
    if (is_empty := np.isnan(record.values).all(0)).any():
        name = record.names[int(is_empty.argmax())]
        raise UserError(f"{record.source} has no number for {name!r}. Fill it in, or remove it.")
    return record


def _timed(table: Table, request: Request) -> tuple[Resolver, Times]:
    """Find each row's time, leaving out a footer such as totals, and test rows when training."""
    resolver = Resolver(table, request)
    for marks in resolver.columns["split"] if request.split == "train" else ():
        rows = [row for row, cell in enumerate(marks.cells) if split_in(cell) != "test"]
        if 0 < len(rows) < len(table):
            count = len(table) - len(rows)
            log.warning(f"All but the {count:,} test rows of {table.source} are read.")
            return _timed(table.take(rows), request)
    times = resolve_times(resolver)
    if times.order is None:
        return resolver, times
    lost = np.flatnonzero(np.isnan(times.counts) if times.dates is None else times.dates.isna())
    if not len(lost):
        return resolver, times
    columns = times.columns or resolver.columns["time"]
    cell = " ".join(column.cells[lost[0]] for column in columns)
    is_footer = len(table) - lost[0] == len(lost) <= LONGEST_FOOTER and not TIME.fullmatch(cell)
    if not is_footer or not lost[0]:
        raise UserError(f"{table.where(lost[0])}: {cell!r} is not a date. Correct or remove it.")
    log.warning(f"Left out of {table.source}, as a footer with no date: {table.places(lost)}")
    return _timed(table.take(range(lost[0])), request)


def _measured(resolver: Resolver) -> list[Column]:
    """Return the columns that were named as inputs or targets, or else all those of numbers."""
    table, targets = resolver.table, resolver.columns.get("target", [])
    if "input" in resolver.columns:
        return list(dict.fromkeys(targets + resolver.columns["input"]))
    numbers = [column for column in resolver.free if holds_numbers(column)]
    if not numbers and not targets:
        raise UserError(f"{table.source} has no column of numbers. {table.choices()}")
    others = [c for c in resolver.free if c not in numbers and c.type != "id"]
    if others and resolver.request.is_training:
        is_forecast = resolver.request.task == "forecast"
        log.warning(
            f"Left out columns of {table.source} that are not numbers: {quoted(others)}"
            + (". If one is known in advance, name it with --known." if is_forecast else "")
        )
    return targets + numbers


def _named_as_known(resolver: Resolver, request: Request) -> list[Column]:
    """Return the columns that the user named with --known, now or for training."""
    table, trained = resolver.table, request.trained
    # An earlier release read only the past of a known column, and stored it as an input too.
    wanted = request.roles.known or tuple(n for n in trained.known if n not in trained.input)
    lacking = [name for name in wanted if wanted != NONE and not table.get(name)]
    if lacking and not request.is_training:
        raise UserError(
            f"{table.source} has no column {lacking[0]!r}, which this run needs for the past and "
            f"for the rows to forecast. {table.choices()}"
        )
    known = Resolver(table, Request(request.task, Roles(known=wanted))).columns.get("known", [])
    if both := [column for column in known if column in resolver.columns.get("target", ())]:
        raise UserError(f"{quoted(both)} cannot be both forecast and known. Give it one role.")
    if request.is_training and (empty := [column for column in known if column.type == "empty"]):
        raise UserError(f"{quoted(empty)} of {table.source} is empty. Leave it out of --known.")
    return known


def _found_as_known(
    resolver: Resolver, columns: list[Column], values: Numbers, series: Sequence[list[int]]
) -> list[Column]:
    """Find the columns that go on into the future, where the others are still blank."""
    source = resolver.table.source
    blank = np.min([np.isnan(values[rows[::-1]]).cumprod(0).sum(0) for rows in series], 0)
    # A column that is often blank, such as a flag that is 1 or nothing, has not stopped.
    is_full = np.isnan(values).sum(0) - blank * len(series) <= 0.1 * len(values)
    blank = np.where(is_full, blank, 0)
    known = [c for c, count in zip(columns, blank, strict=True) if count < blank.max() - 1]
    situation = f"The last {blank.max()} rows of {source} have no {columns[blank.argmax()].name!r}"
    if "target" in resolver.columns:
        if inputs := [column for column in known if column not in resolver.columns["target"]]:
            log.warning(
                f"{situation}. Only the past of {quoted(inputs)} is read, unless you name each "
                "with --known."
            )
        return []
    if any(column.distinct > FEW_VALUES for column in known):
        raise UserError(
            f"{situation}, but do have {quoted(known)}. Name the columns to forecast with "
            "--target, and those that are known in advance with --known, once for each."
        )
    return known


def _on_calendar(records: list[Record], source: str) -> list[Record]:
    """Give each series a row for every step. A step that the table lacks is all NaN."""
    step = records[0].step or ""
    firsts = [~record.dates.duplicated() for record in records]
    moved = [snapped(r.dates[first], step) for r, first in zip(records, firsts, strict=True)]
    steps = sum(steps_between(dates, step) for dates in moved if dates is not None)
    rows = sum(len(record.values) for record in records)
    if any(dates is None for dates in moved) or rows < (1 - MOST_GAPS) * steps:
        raise UserError(
            f"The dates of {source} lie on no regular calendar, or leave most of it empty. Give "
            "each step a row, or add --set calendar=false to take each row as one step."
        )
    if steps > rows + len(records):
        log.warning(f"{source} lacks about {steps - rows:,} steps, which are filled from the past.")
    return list(map(_spread, records, moved, firsts))


def _spread(record: Record, dates: Any, is_first: Any) -> Record:
    full = calendar(dates, record.step or "").union(dates)  # with any weekend of a short series
    rows, order = np.full(len(full), -1), np.arange(len(full))
    rows[full.get_indexer(dates)] = np.flatnonzero(is_first)
    if not is_first.all():  # an hour that the clocks repeat follows the whole of its first time
        again = record.dates[~is_first]
        places = full.searchsorted(again.floor("h") + np.timedelta64(1, "h"))
        rows = np.insert(rows, places, np.flatnonzero(~is_first))
        order = np.insert(order, places, full.get_indexer(again, "nearest"))
    values = np.where(rows[:, None] < 0, np.nan, record.values[rows])
    known = [column.take(rows) for column in record.known]
    return replace(record, values=values, dates=full[order], known=known)


def _trimmed(record: Record) -> Record | UserError:
    """Cut a series to the rows from its first measured target to its last."""
    measured = np.flatnonzero(~np.isnan(record.values[:, : record.targets]).all(1))
    if not len(measured):
        targets = listing(record.names[: record.targets])
        return UserError(f"{record.source} has no number for {targets}.")
    rows, future = slice(measured[0], measured[-1] + 1), len(record.values) - 1 - int(measured[-1])
    dates = None if record.dates is None else record.dates[rows]
    known = [column.take(np.arange(measured[0], len(record.values))) for column in record.known]
    record = replace(record, values=record.values[rows], dates=dates, future=future, known=known)
    try:
        return refuse_empty(record)
    except UserError as error:
        return error
