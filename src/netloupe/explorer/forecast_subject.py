"""A forecast as a subject. The user chooses a table's series, a column and a date to start from."""

from __future__ import annotations

from typing import Any

import numpy as np

from netloupe.data.modality import decode_all
from netloupe.data.series.arrays import table_source
from netloupe.data.series.calendar import written
from netloupe.data.series.modality import Moment, Series
from netloupe.data.series.readers import Record
from netloupe.data.unreadable import Sourced
from netloupe.errors import UserError, listing, log
from netloupe.explorer.inputs import Input
from netloupe.explorer.params import Params, clamped
from netloupe.explorer.signal_subjects import SignalSession
from netloupe.explorer.specimens import Place, TracedInput
from netloupe.tasks.forecast import Forecast

SAVED_VARIANTS = 30  # columns, and as many series, that a saved page holds


def series_name(record: Record) -> str:
    return ", ".join(record.key.values())


def origin_of(moment: Moment) -> str:
    """Spell the last row that is known as a browser's date field does, or give its number."""
    if moment.record.dates is None:
        return str(moment.now)
    date = moment.record.dates[moment.now - 1].tz_localize(None)
    return str(date.isoformat() if _has_clock(moment.record) else date.date())


def _has_clock(record: Record) -> bool:
    return bool((record.dates != record.dates.normalize()).any())


class ForecastSession(SignalSession):
    options = "series", "column", "origin"

    @property
    def series(self) -> Series:
        assert isinstance(self.pipeline.modality, Series)
        return self.pipeline.modality

    @property
    def columns(self) -> list[str]:
        return self.series.names[: self.series.targets]

    def take(self, raw: Any) -> Input:
        """A table gives the end of each series in it that can be forecast."""
        if isinstance(raw, Sourced) or (source := table_source(raw)) is None:
            return Input(moment := self.decode(raw), raw, siblings=[moment])
        ends = list(decode_all(self.series, self.series.find_inputs(source)))
        moments = [end for end in ends if isinstance(end, Moment)]
        problems = [end for end in ends if isinstance(end, UserError)]
        if not moments:
            raise problems[0]
        if problems:
            log.warning(f"Not shown: {listing(problems, 3, ' ')}")
        return Input(moments[0], raw, siblings=moments)

    def find(self, params: Params) -> Input:
        input = super().find(params)
        base: Moment = input.value
        starts = self._starts(input)
        name = str(params.get("series", series_name(base.record)))
        if name not in starts:
            raise UserError(f"There is no series {name!r}. There are {listing(list(starts))}.")
        column = str(params.get("column", self.columns[0]))
        if column not in self.columns:
            raise UserError(f"There is no column {column!r}. There are {listing(self.columns)}.")
        moment = start = starts[name]
        if not input.siblings and start is not base:
            moment = start = self._at(start.record, {"origin": origin_of(base)})
        if "origin" in params:
            moment = self._at(start.record, params)
        options = [
            _menu("series", "Series", list(starts), name, series_name(base.record)),
            _menu("column", "Column", self.columns, column, self.columns[0]),
            self._origin_option(moment, start),
        ]
        # The chart has the truth, and the options say more exactly than a source where this is.
        source = input.facts.get("source") if input.siblings else None
        is_seen = self._was_trained_on(moment)
        return input._replace(value=moment, raw=moment).with_facts(
            column=column, options=options, truth=None, source=source, is_seen=is_seen
        )

    def _starts(self, input: Input) -> dict[str, Moment]:
        """Return a moment in each series beside the input's, by the series' name."""
        others = input.siblings or (self._first_examples if "example" in input.facts else ())
        return {series_name(moment.record): moment for moment in (*others, input.value)}

    @property
    def _first_examples(self) -> list[Moment]:
        def find() -> list[Moment]:
            firsts: dict[Record, Moment] = {}
            for example in self.examples:
                firsts.setdefault(example.input.record, example.input)
            return list(firsts.values())

        return self.once("first examples", find)

    def _was_trained_on(self, moment: Moment) -> bool:
        """Return whether the run's own data has the same window before its validation part."""
        window, days = self.series.window, moment.record.days
        for record, end in self._first_examples if self.has_own_data else ():
            if record.key != moment.record.key:
                continue
            now = moment.now
            if days is not None and record.days is not None:
                now = int(np.searchsorted(record.days, days[now - 1], "right"))
            if window <= now < end:
                return np.array_equal(Moment(record, now).before(window), moment.before(window))
        return False

    def _at(self, record: Record, params: Params) -> Moment:
        """Return the moment after the last measured row up to the `origin`, within the series."""
        import pandas as pd

        window, rows = self.series.window, len(record.values)
        if record.dates is None:
            now = clamped(params, "origin", rows, window, rows)
        else:
            try:
                origin = pd.Timestamp(str(params["origin"])).tz_localize(None)
                now = int(np.sum(record.dates.tz_localize(None) <= origin))
            except (ValueError, OverflowError):
                raise UserError("The origin must be a date, such as 2024-03-31.") from None
        measured = np.flatnonzero(~np.isnan(record.values[:now, : len(self.columns)]).all(1))
        return Moment(record, max(window, int(measured[-1]) + 1 if len(measured) else 0))

    def _origin_option(self, moment: Moment, start: Moment) -> dict[str, Any]:
        record, kind = moment.record, self.series
        first, last = kind.window, len(record.values)
        measured = np.flatnonzero(~np.isnan(record.values[:, : kind.targets]).all(1)) + 1
        later = measured[measured >= min(last, moment.now + kind.horizon)][0]
        places = {
            "value": moment.now,
            "default": start.now,
            "min": first,
            "max": last,
            "previous": max(first, moment.now - kind.horizon),
            "next": int(later),
        }
        is_dated = record.dates is not None
        return {
            "key": "origin",
            "label": "Forecast from" if is_dated else "Forecast from row",
            "type": ("datetime-local" if _has_clock(record) else "date") if is_dated else "number",
            **{name: origin_of(Moment(record, now)) for name, now in places.items()},
        }

    def variants(self) -> list[Params]:
        series, *_ = self.specimen({}).facts["options"]
        others = [name for name in series["values"] if name != series["value"]]
        return [
            *({"column": name} for name in self.columns[1:SAVED_VARIANTS]),
            *({"series": name} for name in others[:SAVED_VARIANTS]),
        ]

    def remarks(self, specimen: TracedInput) -> list[str]:
        seen = "The run was trained on these rows, so it will do worse on new ones."
        return [seen] if specimen.facts.get("is_seen") else []

    def _column(self, specimen: TracedInput) -> int:
        return self.columns.index(specimen.facts.get("column", self.columns[0]))

    def locate(self, specimen: TracedInput) -> Place:
        """Each column is a row of the recurrent layer's batch."""
        return Place(layers=dict.fromkeys(specimen.seen, self._column(specimen)))

    def answers_whole(self, specimen: TracedInput) -> bool:
        return True

    def _ticks(self, moment: Moment) -> list[str]:
        """Return the date or number of each row of the window and the horizon."""
        kind, dates = self.series, moment.record.dates
        start = moment.now - kind.window
        if dates is None:
            return [str(row + 1) for row in range(start, moment.now + kind.horizon)]
        return written(dates[start : moment.now].append(moment.dates(kind.horizon)))

    def times(self, specimen: TracedInput, steps: int) -> tuple[str, list[str]]:
        """A step reads a patch of rows. The first patch may be short."""
        ticks, stride = self._ticks(specimen.value), self.pipeline.settings.stride
        starts = range(-(-self.series.window % stride), self.series.window, stride)
        name = "Row" if specimen.value.record.dates is None else "Date"
        return name, [ticks[max(0, start)] for start in starts]

    def picture(self, specimen: TracedInput) -> dict[str, Any]:
        kind, task, moment = self.series, self.pipeline.task, specimen.value
        assert isinstance(task, Forecast)
        column, stride = self._column(specimen), self.pipeline.settings.stride
        rows = slice(moment.now - kind.window, moment.now + kind.horizon)
        name = self.columns[column]
        return {
            "frames": kind.window + kind.horizon,
            "stride": stride,
            "offset": -(-kind.window % stride),
            "row": column,
            "column": name,
            "series": series_name(moment.record),
            "is_dated": moment.record.dates is not None,
            "ticks": self._ticks(moment),
            "coverage": task.coverage,
            "season": kind.season,
            "measured": moment.record.values[rows, column].tolist(),
            "seasonal": task.repeated(moment, kind.season)[:, column, 0].tolist(),
            **{end: [row[name] for row in own] for end, own in (specimen.answer or {}).items()},
        }

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "columns": self.columns}


def _menu(key: str, label: str, values: list[str], value: str, default: str) -> dict[str, Any]:
    return {"key": key, "label": label, "values": values, "value": value, "default": default}
