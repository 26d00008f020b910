"""A forecast's session. The user chooses a table's series, a column and a date to start from."""

from typing import Any

import numpy as np

from netloupe.data.modality import decode_all
from netloupe.data.series.arrays import table_source
from netloupe.data.series.calendar import written
from netloupe.data.series.modality import Moment, Series
from netloupe.data.series.readers import Record
from netloupe.data.unreadable import Sourced
from netloupe.errors import UserError, listing, log
from netloupe.explorer.cancelling import stop_if_cancelled
from netloupe.explorer.inputs import Input
from netloupe.explorer.params import Params, clamped_param
from netloupe.explorer.sessions.run import RunSession
from netloupe.explorer.sessions.traced import BatchRows, TracedInput
from netloupe.recipes.evaluation import EncodedDataset, eval_outputs
from netloupe.tasks.forecast import Forecast

SAVED_VARIANTS = 30  # columns, and as many series, that a saved page holds


def origin_of(moment: Moment) -> str:
    """Spell the last row that is known as a browser's date field does, or give its number."""
    if moment.record.dates is None:
        return str(moment.now)
    date = moment.record.dates[moment.now - 1].tz_localize(None)
    return str(date.isoformat() if _has_clock(moment.record) else date.date())


def _has_clock(record: Record) -> bool:
    return bool((record.dates != record.dates.normalize()).any())


class ForecastSession(RunSession):
    modality: Series
    task: Forecast
    options = "series", "column", "origin"
    has_signal = has_forecast = draws_answer = True
    has_mistakes = False

    @property
    def columns(self) -> list[str]:
        return self.modality.names[: self.modality.targets]

    @property
    def outputs(self) -> list[Any]:
        """What is scored for each example."""
        data = EncodedDataset(self.pipeline, self.examples)
        return self.cached("outputs", lambda: eval_outputs(data, lambda _: stop_if_cancelled()))

    def take(self, raw: Any) -> Input:
        """A table gives the end of each series in it that can be forecast."""
        if isinstance(raw, Sourced) or (source := table_source(raw)) is None:
            return Input(moment := super().take(raw).value, raw, siblings=[moment])
        inputs = map(self._with_known_future, self.modality.find_inputs(source))
        ends = list(decode_all(self.modality, list(inputs)))
        moments = [end for end in ends if isinstance(end, Moment)]
        problems = [end for end in ends if isinstance(end, UserError)]
        if not moments:
            raise problems[0]
        if problems:
            log.warning(f"Not shown: {listing(problems, 3, ' ')}")
        return Input(moments[0], raw, siblings=moments)

    def _last_start(self, record: Record) -> int:
        """Return the last row that a forecast can start at, as it needs the known columns."""
        lacking = max(0, self.modality.horizon - record.future) if self.modality.known else 0
        return len(record.values) - lacking

    def _with_known_future(self, end: Sourced) -> Sourced:
        """Move back from the end of a series that lacks rows to forecast, if it is long enough."""
        if isinstance(end.value, Moment):
            record = end.value.record
            if self.modality.window <= (now := self._last_start(record)):
                return Sourced.of(end, Moment(record, now))
        return end

    def find(self, params: Params) -> Input:
        input = super().find(params)
        base: Moment = input.value
        starts = self._starts(input)
        name = str(params.get("series", base.record.name))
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
            _menu("series", "Series", list(starts), name, base.record.name),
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
        return {moment.record.name: moment for moment in (*others, input.value)}

    @property
    def _first_examples(self) -> list[Moment]:
        def find() -> list[Moment]:
            firsts: dict[Record, Moment] = {}
            for example in self.examples:
                firsts.setdefault(example.input.record, example.input)
            return list(firsts.values())

        return self.cached("first examples", find)

    def _was_trained_on(self, moment: Moment) -> bool:
        """Return whether the run's own data has the same window before its validation part."""
        window, days = self.modality.window, moment.record.days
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

        window, rows = self.modality.window, self._last_start(record)
        if record.dates is None:
            now = clamped_param(params, "origin", rows, window, rows)
        else:
            try:
                origin = pd.Timestamp(str(params["origin"])).tz_localize(None)
                now = min(rows, int(np.sum(record.dates.tz_localize(None) <= origin)))
            except (ValueError, OverflowError):
                raise UserError("The origin must be a date, such as 2024-03-31.") from None
        measured = np.flatnonzero(~np.isnan(record.values[:now, : len(self.columns)]).all(1))
        return Moment(record, max(window, int(measured[-1]) + 1 if len(measured) else 0))

    def _origin_option(self, moment: Moment, start: Moment) -> dict[str, Any]:
        record, series = moment.record, self.modality
        first, last = series.window, self._last_start(record)
        measured = np.flatnonzero(~np.isnan(record.values[:, : series.targets]).all(1)) + 1
        later = measured[measured >= min(last, moment.now + series.horizon)][0]
        places = {
            "value": moment.now,
            "default": start.now,
            "min": first,
            "max": last,
            "previous": max(first, moment.now - series.horizon),
            "next": min(last, int(later)),
        }
        is_dated = record.dates is not None
        return {
            "key": "origin",
            "label": "Forecast from" if is_dated else "Forecast from row",
            "type": ("datetime-local" if _has_clock(record) else "date") if is_dated else "number",
            **{name: origin_of(Moment(record, now)) for name, now in places.items()},
        }

    def variants(self) -> list[Params]:
        series, *_ = self.traced({}).facts["options"]
        others = [name for name in series["values"] if name != series["value"]]
        return [
            *({"column": name} for name in self.columns[1:SAVED_VARIANTS]),
            *({"series": name} for name in others[:SAVED_VARIANTS]),
        ]

    def remarks(self, traced: TracedInput) -> list[str]:
        remark = "The run was trained on these rows, so it will do worse on new ones."
        return [remark] if traced.facts.get("is_seen") else []

    def _column(self, traced: TracedInput) -> int:
        return self.columns.index(traced.facts.get("column", self.columns[0]))

    def locate(self, traced: TracedInput) -> BatchRows:
        """Each column is a row of the recurrent layer's batch."""
        return BatchRows(layers=dict.fromkeys(traced.calls, self._column(traced)))

    def answers_once(self, traced: TracedInput) -> bool:
        return True

    def _ticks(self, moment: Moment) -> list[str]:
        """Return the date or number of each row of the window and the horizon."""
        series, dates = self.modality, moment.record.dates
        start = moment.now - series.window
        if dates is None:
            return [str(row + 1) for row in range(start, moment.now + series.horizon)]
        return written(dates[start : moment.now].append(moment.dates(series.horizon)))

    def times(self, traced: TracedInput, steps: int) -> tuple[str, list[str]]:
        """A step reads a patch of rows. The first patch may be short."""
        ticks, stride = self._ticks(traced.value), self.pipeline.settings.stride
        starts = range(-(-self.modality.window % stride), self.modality.window, stride)
        name = "Row" if traced.value.record.dates is None else "Date"
        return name, [ticks[max(0, start)] for start in starts]

    def plot(self, traced: TracedInput) -> dict[str, Any]:
        series, task, moment = self.modality, self.task, traced.value
        column, stride = self._column(traced), self.pipeline.settings.stride
        rows = slice(moment.now - series.window, moment.now + series.horizon)
        name = self.columns[column]
        return {
            "frames": series.window + series.horizon,
            "stride": stride,
            "offset": -(-series.window % stride),
            "row": column,
            "column": name,
            "series": moment.record.name,
            "is_dated": moment.record.dates is not None,
            "ticks": self._ticks(moment),
            "coverage": task.coverage,
            "season": series.season,
            "measured": moment.record.values[rows, column].tolist(),
            "seasonal": task.repeated(moment, series.season)[:, column, 0].tolist(),
            "known": self._known(moment.record, rows),
            **{end: [row[name] for row in table] for end, table in (traced.answer or {}).items()},
        }

    def _known(self, record: Record, rows: slice) -> list[dict[str, Any]]:
        """Return each known column's values in these rows, as the network is given them."""
        return [
            {"name": own.name, "usual": own.usual, "values": own.values(column)[rows].tolist()}
            for own, column in zip(self.modality.known_encodings, record.known, strict=True)
        ]

    def describe(self) -> dict[str, Any]:
        """Leave out the scores of each series, as a page without the data must not name them."""
        scores = {name: score for name, score in self.run.scores.items() if name != "per_series"}
        return {**super().describe(), "columns": self.columns, "scores": scores}


def _menu(key: str, label: str, values: list[str], value: str, default: str) -> dict[str, Any]:
    return {"key": key, "label": label, "values": values, "value": value, "default": default}
