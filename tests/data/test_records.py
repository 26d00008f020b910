import datetime
import random

import numpy as np
import pytest
from readings import reading
from samples import write_table
from signal_samples import weekly

from netloupe import UserError
from netloupe.data.series.calendar import written
from netloupe.data.series.modality import Moment

ROWS = [(day, sales * 10, heat) for day, sales, heat in weekly(60)]
VALUES = np.array([row[1:] for row in ROWS]).round(2)


def read(tmp_path, rows, header=("Day", "sales", "heat"), **dialect):
    file = write_table(tmp_path / "a.csv", [header, *rows] if header else rows, **dialect)
    return [example.input for example in reading("forecast", file).examples]


def next_dates(record, count=2):
    return written(Moment(record, len(record.values)).dates(count))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%y",
        "%d %b %Y",
        "%Y%m%d",
        "%m/%d/%y 00:00",
        "%Y-%m-%d 00:00:00+09:00",
        "%Y-%m-%dT%H:%M:%SZ",
    ],
)
def test_dates_in_any_spelling_and_order(tmp_path, spelling):
    rows = [(day.strftime(spelling), *values) for day, *values in ROWS]
    (record,) = read(tmp_path, random.Random(0).sample(rows, len(rows)))
    assert record.values == pytest.approx(VALUES)
    assert (record.names, next_dates(record)) == (["sales", "heat"], ["2020-03-01", "2020-03-02"])


@pytest.mark.parametrize(
    "spell",
    [
        lambda value: f"{value:.2f}".replace(".", ","),
        lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")),
        lambda value: f"${value:,.2f}",
    ],
)
def test_numbers_as_spreadsheets_save_them(tmp_path, spell):
    rows = [(day, spell(a), spell(b)) for day, a, b in ROWS]
    assert read(tmp_path, rows, delimiter=";")[0].values == pytest.approx(VALUES)


def test_without_a_header_or_dates(tmp_path):
    for columns in ([0], [0, 1]):
        (record,) = read(tmp_path, VALUES[:, columns].tolist(), None)
        assert (record.values.tolist(), record.dates) == (VALUES[:, columns].tolist(), None)
    whole = [[i % 3] for i in range(40)]
    assert read(tmp_path, whole, ["count"])[0].values.tolist() == whole


@pytest.mark.parametrize(
    ("dates", "following"),
    [
        ([f"{y}-{m:02}" for y in (2020, 2021) for m in range(1, 13)], ["2022-01-01", "2022-02-01"]),
        ([f"15/{m:02}/2021" for m in range(1, 12)], ["2021-12-15", "2022-01-15"]),
        (["2023-10-31", "2023-11-30", "2023-12-31"], ["2024-01-31", "2024-02-29"]),
        ([f"{m} 2010" for m in ("Oct", "Nov", "Dec")], ["2011-01-01", "2011-02-01"]),
        (["Nov-68", "Dec-68", "Jan-69"], ["1969-02-01", "1969-03-01"]),
        (["2000Q3", "2000Q4", "2001Q1"], ["2001-04-01", "2001-07-01"]),
        (["2020-W02", "2020-W03", "2020-W04"], ["2020-01-27", "2020-02-03"]),
        ([202011, 202012, 202101], ["2021-02-01", "2021-03-01"]),
        ([1577836800 + 86400 * i for i in (3, 2, 1)], ["2020-01-05", "2020-01-06"]),
        (["2019-10-31", "2019-11-29", "2019-12-31"], ["2020-01-31", "2020-02-29"]),
        (list(range(1990, 2004)), ["2004-01-01", "2005-01-01"]),
        ([day for day, *_ in ROWS[:31] if day.weekday() < 5], ["2020-02-03", "2020-02-04"]),
        (
            [f"2020-01-01 {h:02}:30" for h in range(24)],
            ["2020-01-02 00:30:00", "2020-01-02 01:30:00"],
        ),
    ],
)
def test_the_calendar_goes_on(tmp_path, dates, following):
    (record,) = read(tmp_path, [(date, 0.5 * i) for i, date in enumerate(dates)], ("date", "y"))
    assert (len(record.values), next_dates(record)) == (len(dates), following)


def test_gaps_and_bad_cells_are_filled_from_the_past(tmp_path, caplog):
    rows = [list(row) for row in ROWS]
    rows[5][1], rows[7][2] = "?0.2", "NA"
    (record,) = read(
        tmp_path, [[*row, "note"] for row in rows[:3] + rows[4:]], ("d", "a", "b", "c")
    )
    assert np.argwhere(np.isnan(record.values)).tolist() == [[3, 0], [3, 1], [5, 0], [7, 1]]
    assert record.filled[[3, 5, 7], [0, 0, 1]] == pytest.approx(VALUES[[2, 4, 6], [0, 0, 1]])
    assert "line 6 ('?0.2')" in caplog.text
    assert "not numbers: 'c'" in caplog.text


def test_columns_that_count_order_the_rows_and_others_are_data(tmp_path):
    rows = [(1000 + 20 * i, a, b) for i, (a, b) in enumerate(VALUES)]
    (record,) = read(tmp_path, rows[::-1], ("time", "T", "response_time"))
    assert (record.values.tolist(), record.dates) == (VALUES.tolist(), None)
    rows = [(day.year, day.month, day.day, sales) for day, sales, _ in ROWS]
    (record,) = read(tmp_path, rows, ("Year", "Month", "Day", "sales"))
    assert (record.names, next_dates(record, 1)) == (["sales"], ["2020-03-01"])


@pytest.mark.parametrize("mark", ",.")
def test_thousands_are_told_by_the_numbers_around_them(tmp_path, mark):
    values = [500 + 111 * i for i in range(60)]
    rows = [
        (row[0], f"{value:,}".replace(",", mark)) for row, value in zip(ROWS, values, strict=True)
    ]
    assert read(tmp_path, [*rows, ("Total", 9)], ("date", "y"))[0].values[:, 0].tolist() == values


def test_a_price_index_is_data_and_a_recurring_id_names_series(tmp_path):
    rows = [(shop, day, a, b) for day, a, b in ROWS for shop in (7, 9)]
    found = read(tmp_path, rows, ("store_id", "date", "price index", "heat"))
    assert [record.key for record in found] == [{"store_id": "7"}, {"store_id": "9"}]
    assert found[0].names == ["price index", "heat"]


def test_several_series_in_one_file(tmp_path):
    rows = [(shop, day, a + shop) for day, a, _ in ROWS for shop in (7, 9)]
    found = read(tmp_path, rows, ("shop", "date", "sales"))
    assert [(r.key, r.names) for r in found] == [({"shop": s}, ["sales"]) for s in "79"]
    assert found[1].values[:, 0] == pytest.approx(VALUES[:, 0] + 9)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*ROWS, (ROWS[4][0], 1, 2)], "line 62 repeats the date"),
        ([(f"01/{m:02}/2020", m, 1) for m in range(1, 9)], "the day or the month"),
        ([*ROWS[:9], ("soon", 1, 2), *ROWS[10:]], "line 11: 'soon' is not a date"),
        ([(ROWS[0][0] + datetime.timedelta(i), f"1,{i:03}", i) for i in range(9)], "thousands or"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, rows)


def test_a_sheet_with_day_numbers_units_and_an_accountants_signs(tmp_path):
    rows = [
        ("", "EUR", "°C"),
        (45292, "\uff11\uff12.5", "3-"),
        (45293, "1,200.5", "(4)"),
        (45294, 7, 5),
    ]
    (record,) = read(tmp_path, rows, ("Date", "sales", "heat"))
    assert record.values.tolist() == [[12.5, -3], [1200.5, -4], [7, 5]]
    assert next_dates(record, 1) == ["2024-01-04"]


def test_a_row_of_dashes_below_the_header_is_no_reading(tmp_path):
    rows = [("", "-"), *((f"2024-01-0{day}", day) for day in range(1, 6))]
    (record,) = read(tmp_path, rows, ("Date", "sales"))
    assert record.values[:, 0].tolist() == [1, 2, 3, 4, 5]
