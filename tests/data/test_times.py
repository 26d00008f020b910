"""Tables of series in the shapes that agencies, loggers and spreadsheets give them."""

import datetime as dt
import random

import numpy as np
import pandas as pd
import pytest
from readings import reading, roles
from samples import write_table

import netloupe
from netloupe import UserError
from netloupe.data.series.calendar import written
from netloupe.data.series.modality import Moment

DAYS = list(pd.date_range("2022-12-01", periods=430))
HOURS = list(pd.date_range("2023-06-10", periods=130, freq="h"))
MONTHS = list(pd.date_range("2015-01-01", periods=60, freq="MS"))
QUARTERS = list(pd.date_range("2010-01-01", periods=40, freq="QS"))
WEEKS = list(pd.date_range("2019-12-02", periods=120, freq="W-MON"))
MOIS = "janvier février mars avril mai juin juillet août septembre octobre novembre décembre"


def value(i):
    return 20.5 + i % 7


def series(tmp_path, rows, **options):
    found = reading("forecast", write_table(tmp_path / "a.csv", rows), **options)
    return [example.input for example in found.examples]


def following(record):
    return written(Moment(record, len(record.values)).dates(1))[0]


def spelled(*formats):
    return lambda t: [t.strftime(format) for format in formats]


SPREAD = {
    "nasa": (DAYS, "YEAR MO DY", lambda t: [t.year, t.month, t.day]),
    "day first": (DAYS, "dd mm yyyy", lambda t: [t.day, t.month, t.year]),
    "day of the year": (DAYS, "YEAR DOY", spelled("%Y", "%j")),
    "short years": (DAYS, "yy mm dd", spelled("%y", "%m", "%d")),
    "month names": (DAYS, "Year Month Day Weekday", spelled("%Y", "%B", "%d", "%A")),
    "parts beside the date": (DAYS, "date yr mnth weekday", spelled("%F", "%y", "%m", "%w")),
    "weekday first": (DAYS, "when", spelled("%a, %d %b %Y")),
    "long dates": (DAYS, "Date", spelled("%B %d, %Y")),
    "Japanese": (DAYS, "日付", lambda t: [f"{t.year}年{t.month}月{t.day}日"]),
    "months": (MONTHS, "Year Month", spelled("%Y", "%b")),
    "months by any name": (MONTHS, "Year Period", spelled("%Y", "M%m")),
    "merged years": (MONTHS, "Year Month", lambda t: [t.year if t.month == 1 else "", t.month]),
    "month and year": (MONTHS, "Month", spelled("%b-%y")),
    "quarters": (QUARTERS, "year quarter", lambda t: [t.year, t.quarter]),
    "Q1": (QUARTERS, "Year Qtr", lambda t: [t.year, f"Q{t.quarter}"]),
    "weeks": (WEEKS, "year week", spelled("%G", "%V")),
    "hours": (HOURS, "year month day hour", spelled("%Y", "%m", "%d", "%H")),
    "buoy": (HOURS, "#YY MM DD hh mm", spelled("%Y", "%m", "%d", "%H", "%M")),
    "date and hour": (HOURS, "dteday hr", spelled("%F", "%H")),
    "clock": (HOURS, "Date Time", spelled("%d/%m/%Y", "%H:%M")),
    "clock first": (HOURS, "Time Date", spelled("%H:%M:%S", "%d.%m.%Y")),
    "dotted clock": (HOURS, "Date Time", spelled("%d/%m/%Y", "%H.%M.%S")),
    "military clock": (HOURS, "Date Time", lambda t: [f"{t:%Y%m%d}", 100 * t.hour]),
    "clock with PM": (HOURS, "Date Time", spelled("%m/%d/%Y", "%I:%M %p")),
    "bare PM": (HOURS, "Date Hour", lambda t: [f"{t:%F}", f"{t:%I%p}".lstrip("0").lower()]),
    "PM": (HOURS, "stamp", spelled("%m/%d/%Y %I:%M:%S %p")),
    "ISO with PM": (HOURS, "stamp", spelled("%Y-%m-%d %I:%M %p")),
    "no midnight": (HOURS, "Date", lambda t: [f"{t:%d/%m/%Y %H:%M}".removesuffix(" 00:00")]),
    "named zone": (HOURS, "time", spelled("%F %T CEST")),
    "spans": (HOURS, "MTU", spelled("%d.%m.%Y %H:%M - %d.%m.%Y %H:59")),
    "slots": (HOURS, "date period", lambda t: [f"{t:%F}", t.hour + 1]),
    "unnamed Unix time": (HOURS, "created_at", lambda t: [int(t.timestamp())]),
    "unnamed digits": (DAYS, "MESS_DATUM", spelled("%Y%m%d")),
    "Korean": (DAYS, "날짜", lambda t: [f"{t.year}. {t.month}. {t.day}."]),
    "French months": (MONTHS, "Année Mois", lambda t: [t.year, MOIS.split()[t.month - 1]]),
    "an update beside the time": (MONTHS, "UPDATED TIME_PERIOD", spelled("2024-05-06", "%Y-%m")),
    "compact": (HOURS, "time", spelled("%Y%m%dT%H%M")),
    "milliseconds": (HOURS, "timestamp", lambda t: [int(t.timestamp() * 1000)]),
}


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("form", SPREAD)
def test_a_date_spread_in_any_way_is_one_series(tmp_path, form, newest_first):
    times, header, spell = SPREAD[form]
    rows = [[*spell(t), value(i)] for i, t in enumerate(times)]
    rows = rows[::-1] if newest_first and form != "merged years" else rows
    (record,) = series(tmp_path, [[*header.split(), "y"], *rows])
    assert (record.names, list(record.dates)) == (["y"], times)
    assert record.values[:, 0].tolist() == list(map(value, range(len(times))))


def test_hours_that_end_at_24(tmp_path):
    ends = [(t - pd.Timedelta(hours=1), value(i)) for i, t in enumerate(HOURS)]
    rows = [(f"{t:%F}", f"{t.hour + 1}:00", y) for t, y in ends]
    assert list(series(tmp_path, [("Date", "Time", "y"), *rows])[0].dates) == HOURS


def test_parts_without_a_header_or_by_any_names(tmp_path):
    rows = [(t.year, t.month, t.day, value(i)) for i, t in enumerate(DAYS)]
    assert list(series(tmp_path, rows)[0].dates) == DAYS
    named = [("Anno", "Mese", "Giorno", "y"), *rows]
    assert list(series(tmp_path, named, time=named[0][:3])[0].dates) == DAYS


def test_rain_in_mm_and_a_minimum_are_not_parts_of_the_date(tmp_path):
    rows = [(f"{t:%F}", i % 5 + 1, i % 9, 30) for i, t in enumerate(DAYS)]
    assert series(tmp_path, [("date", "mm", "min", "max"), *rows])[0].names == ["mm", "min", "max"]


def test_times_keep_their_zone_through_a_change_of_the_clocks(tmp_path):
    times = pd.date_range("2023-10-27", periods=100, freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame({"y": list(map(value, range(100)))}, times)
    frame.to_csv(tmp_path / "zoned.csv")
    frame.to_parquet(tmp_path / "zoned.parquet")
    for data in (frame, tmp_path / "zoned.csv", tmp_path / "zoned.parquet"):
        ((record, *_),) = reading("forecast", data).examples
        assert (list(record.dates), record.names) == (list(times), ["y"])
        assert following(record) == "2023-10-31 03:00:00+01:00"


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("step", ["h", "15min"])
@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
def test_both_readings_of_the_repeated_hour_are_kept(tmp_path, zone, step, newest_first):
    times = pd.date_range("2023-10-27", "2023-11-08", freq=step, tz=zone).tz_localize(None)
    rows = [(t, meter, i + 0.5) for i, t in enumerate(times) for meter in "AB"]
    found = series(tmp_path, [("time", "meter", "y"), *(rows[::-1] if newest_first else rows)])
    assert len(found) == 2
    for record in found:
        assert record.values[:, 0].tolist() == [i + 0.5 for i in range(len(times))]
        assert list(record.dates) == list(times)


@pytest.mark.parametrize("most_late", [1, 20, 100])
def test_late_readings_keep_their_steps_and_gaps_stay_gaps(tmp_path, most_late):
    chance, times = random.Random(0), pd.date_range("2023-06-01", periods=300, freq="10min")
    late = [t + pd.Timedelta(seconds=chance.randint(0, most_late)) for t in times]
    rows = [(t, i + 0.5) for i, t in enumerate(late) if not 100 <= i < 120]
    (record,) = series(tmp_path, [("time", "y"), *rows])
    assert (record.step, len(record.values)) == ("10min", 300)
    assert np.flatnonzero(np.isnan(record.values)).tolist() == list(range(100, 120))


def test_irregular_times_are_refused_or_taken_as_steps(tmp_path):
    seconds = np.random.default_rng(0).exponential(500, 80).cumsum().round() + np.arange(80)
    rows = [("time", "y"), *((HOURS[0] + pd.Timedelta(seconds=s), s) for s in seconds[::-1])]
    with pytest.raises(UserError, match="calendar=false"):
        series(tmp_path, rows)
    (record,) = series(tmp_path, rows, calendar=False)
    assert (record.values[:, 0].tolist(), record.dates) == (seconds.tolist(), None)


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ([["Price", "Close", "High"], ["Ticker", "X", "X"], ["Date", "", ""]], ["Close", "High"]),
        (
            [["Price", "Close", "Close"], ["Ticker", "X", "Y"], ["Date", "", ""]],
            ["Close X", "Close Y"],
        ),
        ([["", "North", "South"], ["date", "sales", "sales"]], ["sales North", "sales South"]),
        ([["Station", "Oslo", "Norway"], ["date", "rain", "wind"]], ["rain", "wind"]),
        ([["Latitude", "59.9"], ["Made", "2024-01-01"], [], ["date", "a", "b"]], ["a", "b"]),
        ([["TIMESTAMP", "a", "b"], ["TS", "mm", "m/s"], ["", "Tot", "Avg"]], ["a", "b"]),
        ([["# made by a logger, version 2, 2024"], ["date", "a", "b"]], ["a", "b"]),
        ([["a", "b"]], ["a", "b"]),
    ],
)
def test_several_header_rows(tmp_path, top, names):
    (record,) = series(tmp_path, [*top, *([f"{t:%F}", i + 0.5, 2] for i, t in enumerate(DAYS))])
    assert (record.names, len(record.values), record.values[0, 0]) == (names, len(DAYS), 0.5)


@pytest.mark.parametrize(
    ("titles", "next"),
    [
        (list(range(2000, 2020)), "2020-01-01"),
        ([f"{year} [YR{year}]" for year in range(2000, 2020)], "2020-01-01"),
        ([f"{t.month}/{t.day}/{t:%y}" for t in DAYS[:20]], "2022-12-21"),
        ([f"{t:%Y-%m}" for t in MONTHS[:20]], "2016-09-01"),
    ],
)
def test_a_time_in_each_column(tmp_path, titles, next):
    rows = [
        [name, name[:2].upper(), 59.5, *(n + i / 4 for i in range(20))]
        for n, name in enumerate(["Aland", "Bland", "Cland"])
    ]
    found = series(tmp_path, [["Country Name", "Code", "Lat", *titles], *rows])
    assert [record.key for record in found] == [{"Country Name": row[0]} for row in rows]
    assert [record.values[:, 0].tolist() for record in found] == [row[3:] for row in rows]
    assert following(found[0]) == next


def test_a_month_in_each_column(tmp_path):
    rows = [[year, *(year + month / 100 for month in range(12))] for year in range(2015, 2020)]
    (record,) = series(tmp_path, [["Year", *(f"{t:%b}" for t in MONTHS[:12])], *rows])
    assert list(record.dates) == MONTHS
    assert record.values[:, 0].tolist() == [cell for row in rows for cell in row[1:]]


@pytest.mark.parametrize(
    "marker", ["-999", "-999.0", "-9999", "-99.9", "999.9", "99999", "..", "NA"]
)
def test_markers_are_missing_values(tmp_path, marker):
    rows = [(f"{t:%F}", marker if i % 6 == 3 else value(i)) for i, t in enumerate(DAYS[:99])]
    (record,) = series(tmp_path, [("date", "y"), *rows])
    assert np.flatnonzero(np.isnan(record.values)).tolist() == list(range(3, 99, 6))


@pytest.mark.parametrize("marker", ["-200", "ND"])
def test_another_marker_is_asked_about(tmp_path, marker):
    rows = [
        ("date", "y"),
        *((f"{t:%F}", marker if i % 3 == 1 else i / 9) for i, t in enumerate(DAYS[:99])),
    ]
    with pytest.raises(UserError, match=f"--set missing='?{marker}"):
        series(tmp_path, rows)
    assert np.isnan(series(tmp_path, rows, missing=marker)[0].values).sum() == 33


def test_real_values_that_look_like_markers_stay(tmp_path):
    for values in (
        [[999, 849, 799][i // 20] for i in range(50)],
        [95, 96, 99] * 9,
        [990 + i % 10 for i in range(50)],
        [-999 + 40 * i for i in range(50)],
    ):
        rows = [("date", "y"), *zip(DAYS, values, strict=False)]
        assert series(tmp_path, rows)[0].values[:, 0].tolist() == values


def test_bounds_and_units_are_numbers(tmp_path):
    rows = [(f"{t:%F}", "<0.1" if i % 2 else i, f"{i} kg") for i, t in enumerate(DAYS[:40])]
    (record,) = series(tmp_path, [("date", "rain", "mass"), *rows])
    assert record.values.tolist() == [[0.1 if i % 2 else i, i] for i in range(40)]


def test_a_column_that_starts_late_costs_no_row(tmp_path):
    rows = [(f"{t:%F}", i + 0.5, i if i > 300 else "") for i, t in enumerate(DAYS)]
    (record,) = series(tmp_path, [("date", "a", "b"), *rows])
    assert (len(record.values), np.isfinite(record.filled).all()) == (len(DAYS), True)


def test_blank_future_rows_are_the_ones_to_forecast(tmp_path):
    rows = [
        (f"{t:%F}", int(i % 5 == 0), value(i) if i < 200 else "") for i, t in enumerate(DAYS[:206])
    ]
    data = write_table(tmp_path / "a.csv", [("date", "promo", "sales"), *rows])
    assert roles(reading("forecast", data)) == {"date": "time", "promo": "known", "sales": "target"}
    run = netloupe.train("forecast", data, out=tmp_path / "run", epochs=1, quiet=True)
    forecast = run.predict([data])[0]["prediction"]
    assert [list(row) for row in forecast] == [["date", "sales"]] * 6
    assert [row["date"] for row in forecast] == [row[0] for row in rows[200:]]


def test_several_targets_among_more_inputs(tmp_path):
    rows = [(f"{t:%F}", value(i), i % 3, i % 11) for i, t in enumerate(DAYS)]
    data = write_table(tmp_path / "a.csv", [("date", "a", "b", "c"), *rows])
    run = netloupe.train(
        "forecast", data, target=["c", "a"], out=tmp_path / "run", epochs=1, quiet=True
    )
    assert list(run.predict([data])[0]["prediction"][0]) == ["date", "c", "a"]
    assert run.job.kind.names == ["c", "a", "b"]


KEYED = {
    "apart": ("date shop", [(DAYS[i], "old" if i < 50 else "new") for i in range(100)]),
    "partly together": (
        "date fruit",
        [(DAYS[i + 30 * n], "ab"[n]) for n in (0, 1) for i in range(50)],
    ),
    "interleaved": ("time sensor", [(HOURS[i], "ab"[i % 2]) for i in range(100)]),
    "steps": ("cycle unit", [(i + 1, n + 1) for n in (0, 1) for i in range(50)]),
    "no time": ("engine", [(n + 1,) for n in (0, 1) for _ in range(50)]),
    "numbered": ("date store_nbr", [(day, n) for day in DAYS[:50] for n in (3, 4)]),
    "any case": (
        "date shop",
        [(d, s.lower() if d.day > 25 else s) for d in DAYS[:50] for s in ("Aa", "Bb")],
    ),
}


@pytest.mark.parametrize("form", KEYED)
def test_series_are_told_apart_by_their_key(tmp_path, form):
    header, rows = KEYED[form]
    found = series(
        tmp_path, [[*header.split(), "y"], *([*r, value(i)] for i, r in enumerate(rows))]
    )
    assert [(record.names, len(record.values)) for record in found] == [(["y"], 50)] * 2


def test_two_keys_and_notes_beside_them(tmp_path):
    rows = [
        (d, s, n, ["sun", "rain"][d.day % 2], 3 + d.day % 4)
        for d in DAYS[:40]
        for s in "AB"
        for n in (1, 2, 3)
    ]
    found = series(tmp_path, [("date", "store", "item", "weather", "units"), *rows])
    assert [tuple(r.key.values()) for r in found] == [(s, n) for s in "AB" for n in "123"]
    assert found[0].names == ["units"]


def test_a_doubtful_key_is_asked_about(tmp_path):
    phases = [
        ("date", "phase", "y"),
        *((d, "ab"[i // 50], value(i)) for i, d in enumerate(DAYS[:100])),
    ]
    slots = [("date", "slot", "y"), *((d, n, value(n)) for d in DAYS[:30] for n in range(1, 5))]
    units = [("u", "n", "y"), *((1 + i // 50, i % 50, value(i)) for i in range(150))]
    for rows in (phases, slots, units):
        with pytest.raises(UserError, match=r"--group '(phase|slot|u)'"):
            series(tmp_path, rows)
    counts = [len(series(tmp_path, phases, group=name)) for name in ("phase", "none")]
    assert counts == [2, 1]


def test_rows_marked_as_test_are_not_trained_on(tmp_path):
    rows = [(day, value(i), "train" if i < 80 else "test") for i, day in enumerate(DAYS[:99])]
    assert len(series(tmp_path, [("date", "y", "split"), *rows])[0].values) == 80


def test_a_row_that_comes_twice_is_read_once(tmp_path, caplog):
    rows = [(dt.date(2023, 1, 1) + dt.timedelta(i), value(i)) for i in range(30)]
    assert len(series(tmp_path, [("date", "y"), *rows, *rows[-3:]])[0].values) == 30
    assert "copies of other rows: line 32" in caplog.text


def test_white_noise_does_not_beat_its_mean(tmp_path):
    frame = pd.DataFrame({"y": np.random.default_rng(0).normal(5, 1, len(DAYS))}, DAYS)
    scores = netloupe.train("forecast", frame, out=tmp_path / "run", epochs=2, quiet=True).scores
    trained, held = frame.y[: -scores["n"]], frame.y[-scores["n"] :]
    assert scores["mean"]["mse"] == pytest.approx(((held - trained.mean()) ** 2).mean())
    assert scores["mean"]["mse"] < 0.7 * scores["baseline"]["mse"]


def test_a_german_file_is_not_split_at_its_decimal_commas(tmp_path):
    lines = [f"{t:%d.%m.%Y %H:%M};40.{100 + i},25" for i, t in enumerate(HOURS)]
    (data := tmp_path / "a.csv").write_text("\n".join(["Zeit;Wert", *lines]))
    ((record, *_),) = reading("forecast", data).examples
    assert (list(record.dates), record.values[1, 0]) == (HOURS, 40101.25)


def test_a_short_later_file_is_read_as_training_was(tmp_path):
    def save(name, rows):
        return write_table(tmp_path / name, [("date", "y", "heat"), *rows], delimiter=";")

    rows = [
        (f"{t:%d/%m/%Y}", f"{900 + 9 * i:,}".replace(",", "."), 9999 if i % 31 == 3 else i % 7)
        for i, t in enumerate(DAYS[:129])
    ]
    run = netloupe.train(
        "forecast", save("a.csv", rows), out=tmp_path / "run", window=4, epochs=1, quiet=True
    )
    whole, short = run.predict([tmp_path / "a.csv", save("b.csv", rows[-6:])])
    (whole,), (short,) = whole["prediction"], short["prediction"]
    assert short.pop("date") == whole.pop("date")
    assert short == pytest.approx(whole, rel=1e-4)


def test_measurements_with_misleading_names_and_sparse_flags_stay(tmp_path):
    chance = random.Random(0)
    rows = [
        (f"{t:%F}", 100.5 + i, chance.randint(1, 30), chance.randint(1, 8), "" if i % 50 else 1)
        for i, t in enumerate(DAYS)
    ]
    (record,) = series(tmp_path, [("date", "Index", "day", "unit", "promo"), *rows])
    assert (record.names, record.targets, len(record.values)) == (
        ["Index", "day", "unit", "promo"],
        4,
        len(DAYS),
    )


def test_a_series_on_each_row_and_merged_keys(tmp_path):
    rows = [[f"H{n}", *(n + i / 4 for i in range(40))] for n in range(3)]
    found = series(tmp_path, [[f"V{i}" for i in range(1, 42)], *rows])
    assert [record.values[:, 0].tolist() for record in found] == [row[1:] for row in rows]
    one = pd.DataFrame({"y": list(map(value, range(30)))}, DAYS[:30])
    pd.concat({"a": one, "b": one}, names=["shop", "date"]).to_excel(tmp_path / "a.xlsx")
    found = reading("forecast", tmp_path / "a.xlsx").examples
    assert [len(example.input.values) for example in found] == [30, 30]


def test_a_windows_clock_and_label_are_no_channels(tmp_path):
    noise = np.random.default_rng(0)
    for n in range(12):
        (folder := tmp_path / "ab"[n % 2]).mkdir(exist_ok=True)
        rows = [
            (1_700_000_000_000 + 20 * (99 * n + i), n % 2, *noise.normal(size=2)) for i in range(20)
        ]
        write_table(folder / f"{n}.csv", [("ts", "gesture", "x", "y"), *rows])
    assert netloupe.check("classify", tmp_path)["encoding"] == "rows of x, y"
    assert netloupe.check("classify", tmp_path, input="y")["encoding"] == "rows of y"
