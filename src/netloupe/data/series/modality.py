"""Series to forecast, as a modality: each example is a moment, with the rows before it."""

import hashlib
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from netloupe.data.batching import Gathered, Rows
from netloupe.data.display import TABLE_FILES, InputForm
from netloupe.data.examples import Example
from netloupe.data.modality import Modality, Rendering
from netloupe.data.readers import FORECAST
from netloupe.data.request import Request, Source
from netloupe.data.series.arrays import from_array, table_source
from netloupe.data.series.calendar import calendar, in_days, written
from netloupe.data.series.hashing import RollingHash
from netloupe.data.series.known import Encoding, calendar_features
from netloupe.data.series.leaks import CURE, leaks
from netloupe.data.series.readers import Record
from netloupe.data.table.numbers import Numbers
from netloupe.data.unreadable import Sourced, inputs_of, raise_if_unreadable
from netloupe.errors import UserError, listing, log
from netloupe.settings import Options, Settings
from netloupe.storage import stored

CYCLES = 1, 7, 365.2425  # days
FEWEST_CYCLES = 3  # in the training data, for the network to be told where in one it is
_SEASONS = {"B": 5, "24h": 7, "D": 7, "168h": 52, "1MS": 12, "1ME": 12, "3MS": 4, "3ME": 4}


class Moment(NamedTuple):
    record: Record
    now: int  # the first row that is not known

    def before(self, count: int) -> Numbers:
        return self.record.filled[self.now - count : self.now]

    def after(self, count: int) -> Numbers:
        return self.record.values[self.now : self.now + count]

    def dates(self, count: int) -> Any:
        """Of the rows to come, or None."""
        when, step = self.record.dates, self.record.step
        return step and calendar(when[self.now - 1 :], step, count + 1)[1:]

    def written(self, count: int) -> list[str]:
        """Spell the coming dates like the last ones, so that a midnight keeps its clock."""
        if not self.record.step:
            return []
        return written(self.record.dates[: self.now][-2:].append(self.dates(count)))[-count:]

    def __repr__(self) -> str:
        return f"Moment({self.now})"


def _season(record: Record) -> int:
    """A day, week or year by the dates, or else the lag at which the changes repeat best."""
    if (days := record.days) is not None:
        in_a_day = 1 / float(np.median(np.diff(days)))
        return _SEASONS.get(record.step or "", round(in_a_day) if 1.5 < in_a_day < 1500 else 1)
    changes = np.diff(record.filled[: min(20_000, len(record.filled) * 3 // 4)], axis=0)
    if len(changes) < 16:
        return 1
    changes = (changes - changes.mean(0)) / (changes.std(0) + 1e-12)
    lags = range(2, min(400, len(changes) // 4))
    alike = [(changes[lag:] * changes[:-lag]).sum() / changes.size for lag in lags]
    peaks = [i for i in range(1, len(alike) - 1) if alike[i - 1] < alike[i] >= alike[i + 1]]
    best = max((alike[i] for i in peaks), default=0)
    return next((lags[i] for i in peaks if alike[i] > max(0.2, 0.9 * best)), 1)


@dataclass(frozen=True)
class Series(Modality[Moment]):
    name: ClassVar[str] = "series"
    noun: ClassVar[str] = "windows"
    split_rule: ClassVar[str] = "from the end of each series, which no training target reaches"
    is_sequence: ClassVar[bool] = False

    names: list[str] = stored("names", default_factory=list)
    targets: int = stored("targets", default=1)
    window: int = stored("window", default=1)
    horizon: int = stored("horizon", default=1)
    season: int = stored("season", default=1)  # rows
    step: str | None = stored("step", default=None)
    mean: list[float] = stored("mean", default_factory=list)
    std: list[float] = stored("deviation", default_factory=list)
    cycles: list[float] = stored("cycles", default_factory=list)
    # how a table to forecast from is read
    reading: dict[str, Any] = stored("reading", default_factory=dict)
    known: list[str] = stored("known", default_factory=list)
    encodings: list[dict[str, Any]] = stored("encodings", default_factory=list)  # of those
    # An older run's digests are of whole windows.
    has_rolling_hash: bool = stored("rolling_hash", default=False)

    @property
    def tensors(self) -> tuple[str, ...]:  # type: ignore[override]
        return "rows", "known" if self.known else "phases"

    @classmethod
    def infer(cls, inputs: Sequence[Any], options: Options) -> Self:
        """By default, the horizon is the rows that the table leaves blank at its end."""
        records = sorted((r for r in inputs if isinstance(r, Record)), key=lambda r: len(r.values))
        if not records:
            return cls()
        record, rows = records[-1], len(records[len(records) // 2].values)
        future = statistics.median_low(own.future for own in records)
        season, horizon = _season(record), options.get("horizon", max(1, min(future, rows // 5)))
        known = [column.name for column in record.known]
        # What a known column does is seen only in a longer past, such as a whole week of hours.
        seasons = 7 if known else 4
        usual = max(2 * horizon, seasons * season if season < 50 else season, 16)
        window = options.get("window", max(1, min(usual, rows // 4)))
        season = season if season <= window else 1
        fields = record.names, record.targets, window, horizon, season, record.step
        return cls(*fields, reading=options.get("reading", {}), known=known, has_rolling_hash=True)

    def describe(self) -> str:
        past = f"{self.window} rows of {listing(self.names)}, to forecast the next {self.horizon}"
        known = listing([encoding.describe() for encoding in self.known_encodings], 12)
        return f"{past}, knowing {known}" if known else past

    @cached_property
    def known_encodings(self) -> list[Encoding]:
        return [Encoding(**fields) for fields in self.encodings]

    def cut_records(self, found: list[Example]) -> list[Example]:
        """Every window. A series's first rows are only context."""
        examples, short = [], []
        if len(empty := [e.input for e in found if isinstance(e.input, UserError)]) == len(found):
            raise empty[0]
        if empty:
            log.warning(f"Left out {len(empty):,} series: {listing(empty, 3, ' ')}")
        found = [example for example in found if isinstance(example.input, Record)]
        for record, _, source, _ in found:
            self._check_step(record)
            is_measured = ~np.isnan(record.values[:, : self.targets]).all(1)
            measured = [0, *is_measured.cumsum().tolist()]
            places = range(self.window, len(record.values) - self.horizon + 1)
            numbers = range(1, len(record.values) + 1)
            names = written(record.dates) if record.step else [f"row {n}" for n in numbers]
            examples += [
                Example(moment := Moment(record, now), moment, f"{source}, {names[now]}")
                for now in places
                if measured[now + self.horizon] > measured[now]
            ]
            short += [] if places else [source]
        if not examples:
            raise UserError(
                f"{found[0].source} has {len(found[0].input.values):,} rows, and a window of "
                f"{self.window} and a horizon of {self.horizon} need {self.window + self.horizon}."
            )
        if short:
            log.warning(
                f"Left out, as {len(short):,} series have fewer rows than a window and a "
                f"horizon, {self.window + self.horizon}: {listing(short, 5, '; ')}. A lower "
                "--window may keep them."
            )
        return examples

    def _check_step(self, record: Record) -> None:
        if self.cycles and not record.step:
            raise UserError(f"{record.source} has no dates, and this run was trained with them.")
        is_daily = {self.step, record.step} <= {"B", "D", "24h"}  # a short series may miss weekends
        if self.step and record.step and record.step != self.step and not is_daily:
            raise UserError(
                f"{record.source} has a row every {record.step}, and this run was trained on one "
                f"every {self.step}."
            )

    def split(self, examples: Sequence[Example], share: float) -> tuple[list[int], list[int]]:
        """The end of each series is held out, and no training window's target reaches into it."""
        by_record: dict[Record, list[int]] = defaultdict(list)
        for i, example in enumerate(examples):
            by_record[example.input.record].append(i)
        train, held = [], []
        for own in by_record.values():
            start = examples[own[-max(1, round(share * len(own)))]].input.now
            train += [i for i in own if examples[i].input.now + self.horizon <= start]
            held += [i for i in own if examples[i].input.now >= start]
        if not train:
            raise UserError(
                f"{examples[0].input.record.source} is too short to train and validate with a "
                f"window of {self.window} and a horizon of {self.horizon}. Lower them, or add rows."
            )
        return train, held

    @cached_property
    def _request(self) -> Request:
        request = Request.from_json("forecast", self.name, self.reading)
        trained = request.trained._replace(
            input=tuple(self.names), target=tuple(self.names[: self.targets])
        )
        return replace(
            request, format=request.format.for_other_files(), trained=trained, split="test"
        )

    def find_inputs(self, data: Source, request: Request | None = None) -> list[Any]:
        """Return the end of each series. One that has no numbers fails when it is decoded."""
        if isinstance(data, Path) and not data.exists():
            raise UserError(f"{data} does not exist. Check the path.")
        request = replace(request or self._request, labelled=True)
        endings = inputs_of(FORECAST.read(data, request).examples)
        self._warn_of_new_categories([record for record in endings if isinstance(record, Record)])
        for i, record in enumerate(endings):
            if isinstance(record, Record):
                moment = Moment(replace(record, names=self.names), len(record.values))
                endings[i] = Sourced.of(record.source, moment)
        return endings

    def _warn_of_new_categories(self, records: Sequence[Record]) -> None:
        for i, encoding in enumerate(self.known_encodings):
            ahead = (r.known[i].texts[len(r.values) :][: self.horizon] for r in records)
            seen = {None, "", encoding.usual, *encoding.categories}
            if encoding.is_text and (new := {text for texts in ahead for text in texts} - seen):
                log.warning(
                    f"The run has not learned {listing(sorted(map(repr, new)))} in column "
                    f"{encoding.name!r}, and knows only that the row is unusual."
                )

    def from_arguments(self, arguments: Sequence[str]) -> list[Any]:
        return [input for name in arguments for input in self.find_inputs(Path(name))]

    def decode(self, input: Any) -> Moment:
        """A table, or rows of numbers, whose last `window` are read."""
        if isinstance(input, Moment):
            return input
        raise_if_unreadable(input)
        if not isinstance(input, Sourced) and (source := table_source(input)) is not None:
            input, *others = self.find_inputs(source)
            if others:
                raise UserError(
                    f"{input} is one of several series. Give a table of that one alone, or in "
                    "Python take it from run.inputs_in(data)."
                )
            raise_if_unreadable(input)
        if isinstance(input, Sourced):
            record, now = input.value
        elif self.known:
            raise UserError(
                f"Give a table with named columns, as this run needs {listing(self.known, 12)} for "
                "the past and for the rows to forecast."
            )
        else:
            record = from_array(input, self.names)
            now = len(record.values)
        if len(record.values) < self.window:
            raise UserError(
                f"{record.source} has {len(record.values)} rows, and this run reads {self.window}."
            )
        self._check_step(record)
        record = replace(record, step=record.step and (self.step or record.step))
        if self.known:
            self._check_future(Moment(record, now))
        return Moment(record, now)

    def _check_future(self, moment: Moment) -> None:
        """Refuse a series whose known columns are not filled in for every row to forecast."""
        record, now = moment
        dates = moment.written(self.horizon)
        if len(record.values) + record.future < now + self.horizon:
            span = f" for {dates[0]} to {dates[-1]}" if dates else ""
            raise UserError(
                f"{record.source} has {record.future} of the {self.horizon} rows to forecast. End "
                f"the table with rows{span} that have {listing(self.known, 12)} filled in, and "
                f"{listing(self.names[: self.targets])} blank."
            )
        for encoding, column in zip(self.known_encodings, record.known, strict=True):
            is_missing = encoding.is_missing(column)
            if column.is_absent[:now].any():  # the series has gaps, such as days when a shop shuts
                is_missing &= ~column.is_absent
            if len(steps := np.flatnonzero(is_missing[now : now + self.horizon])):
                places = [dates[step] if dates else f"row {now + step + 1}" for step in steps]
                raise UserError(
                    f"{record.source} has no {encoding.name!r} for {listing(places, 3)}. Fill it "
                    "in for every row to forecast."
                )

    def fingerprint(self, value: Moment) -> bytes:
        if self.has_rolling_hash:
            record, now = value
            hashes = record.cached(RollingHash, lambda: RollingHash(record))
            return hashes.of(now - self.window, now + self.horizon)
        days = value.record.days
        when = b"" if days is None else days[value.now - 1].tobytes()
        rows = value.before(self.window).tobytes() + value.after(self.horizon).tobytes()
        return hashlib.sha256(rows + when).digest()

    def ends(self, examples: Sequence[Example]) -> dict[Record, int]:
        """Return how many rows of each series these windows reach."""
        return {example.input.record: example.input.now + self.horizon for example in examples}

    def fit(self, examples: Sequence[Example], settings: Settings) -> Self:
        ends = self.ends(examples)
        rows = np.concatenate([record.values[:end] for record, end in ends.items()])
        mean, std = np.nanmean(rows, 0), np.nanstd(rows, 0)
        std[std <= 1e-12 * np.abs(mean)] = 1
        record, end = max(ends.items(), key=lambda item: item[1])
        span = 0 if (days := record.days) is None else days[end - 1] - days[0]
        cycles = [cycle for cycle in CYCLES if 3 * span / end < cycle <= span / FEWEST_CYCLES]
        parts = [[column.take(np.arange(end)) for column in r.known] for r, end in ends.items()]
        encodings = [Encoding.fit(column)._asdict() for column in zip(*parts, strict=True)]
        for leak in leaks(list(ends), self.season, self.horizon):
            log.warning(f"{leak} {CURE}")
        return replace(
            self, mean=mean.tolist(), std=std.tolist(), cycles=cycles, encodings=encodings
        )

    @cached_property
    def _scales(self) -> Numbers:
        return np.array([self.mean, self.std])

    def scaled(self, rows: Numbers) -> Numbers:
        mean, std = self._scales[:, : rows.shape[-1]]
        return (rows - mean) / std  # type: ignore[no-any-return]

    def encode(self, values: Sequence[Moment]) -> Rows:
        """Scaling comes before float32, which could not hold small changes of a large number."""
        turns = 2 * np.pi / np.array(self.cycles)

        def phases(moment: Moment) -> Any:
            days = moment.record.days
            return (0 if days is None else days[moment.now - 1]) * turns % (2 * np.pi)

        def known(moment: Moment) -> Any:
            record, now = moment
            features = record.cached(self, lambda: self.known_features(record))
            return features[now - self.window : now + self.horizon]

        def rows(moment: Moment) -> Any:
            return self.scaled(moment.before(self.window))

        return Gathered(values, rows, known if self.known else phases)

    def known_features(self, record: Record) -> NDArray[np.float32]:
        """Return each column's first feature, then their categories, and then the calendar's."""
        pairs = zip(self.known_encodings, record.known, strict=True)
        columns = [encoding.features(column) for encoding, column in pairs]
        features = [column[:, :1] for column in columns] + [column[:, 1:] for column in columns]
        if self.cycles:
            dates = record.dates.append(Moment(record, len(record.values)).dates(record.future))
            features.append(calendar_features(in_days(dates), self.cycles))
        return np.hstack(features)

    @property
    def input_form(self) -> InputForm:
        return InputForm("table", files=TABLE_FILES, variant=str(self.names))

    def render(self, value: Moment) -> Rendering:
        when = value.record.dates
        last = f"row {value.now}" if when is None else written(when[: value.now][-2:])[-1]
        return {"text": " ".join([*value.record.key.values(), f"up to {last}"])}

    def dummy_input(self) -> Moment:
        import pandas as pd

        turns = np.outer(np.arange(self.window), np.ones(len(self.names))) / max(6, self.season)
        values = self.mean + np.sin(2 * np.pi * turns) * self.std
        when = self.step and pd.date_range("2001-01-01", periods=self.window, freq=self.step)
        rows = self.window + self.horizon
        known = [encoding.usual_column(rows) for encoding in self.known_encodings]
        record = Record("Generated", self.names, values, when, self.step, known=known)
        return Moment(replace(record, future=self.horizon), self.window)
