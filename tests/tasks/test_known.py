"""Forecasts with columns that are known in advance, on generated shops."""

import json
import logging

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import mean_absolute_error

import netloupe
from netloupe import UserError
from netloupe.data.series.hashing import RollingHash
from netloupe.data.series.readers import Record

HORIZON, LEVELS = 4, {"kiosk": 0.4, "corner": 60, "mall": 9000}
OPTIONS = {"target": "sales", "known": ["promo", "holiday"], "horizon": HORIZON, "window": 21}


def generated(days=260, seed=0):
    """A promotion doubles the sales, a fair trebles them, and a strike stops them."""
    random, dates = np.random.default_rng(seed), pd.date_range("2023-01-02", periods=days)
    holiday = random.choice(["", "Fair", "Strike"], days, p=[0.86, 0.07, 0.07])
    usual = (1 + 0.3 * (dates.day_of_week > 4)) * np.select(
        [holiday == "Fair", holiday == "Strike"], [3, 0], 1
    )
    shops = []
    for shop, level in LEVELS.items():
        promo = random.random(days) < 0.2
        sales = random.poisson(level * usual * (1 + promo)).astype(float)
        flags = {"promo": np.where(promo, 1, np.nan), "holiday": holiday}
        shops.append(pd.DataFrame({"date": dates, "shop": shop, **flags, "sales": sales}))
    return pd.concat(shops, ignore_index=True)


def planned(shop="mall", **columns):
    """Return a shop's table, whose last rows have no sales, and a plan in these columns."""
    table = generated(60, seed=1).query("shop == @shop").copy()
    for name, values in ({"sales": np.nan, "promo": np.nan, "holiday": ""} | columns).items():
        table.loc[table.index[-HORIZON:], name] = values
    return table


def sales(run, table, end="prediction"):
    return np.array([row["sales"] for row in run.predict([table])[0][end]])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    generated().to_csv(path := tmp_path_factory.mktemp("shops") / "shops.csv", index=False)
    return path


@pytest.fixture(scope="module")
def run(data):
    folder = data.with_name("run")
    netloupe.train("forecast", data, out=folder, quiet=True, epochs=12, **OPTIONS)
    return netloupe.load(folder)


@pytest.mark.parametrize("shop", ["corner", "mall"])
def test_a_plan_changes_the_days_that_it_is_for(run, shop):
    plan = planned(shop, promo=[np.nan, 1, np.nan, np.nan], holiday=["", "", " FAIR", "Strike"])
    ratios = sales(run, plan) / sales(run, planned(shop))
    assert ratios == pytest.approx([1, 2, 3, 0], rel=0.2, abs=0.15)


def test_scores_are_those_of_each_shops_own_forecasts(run):
    table, trained = generated(30, seed=2), generated()
    scores, terms, from_means = run.evaluate(table), [], []
    for shop, rows in table.groupby("shop"):
        true, said = [], []
        for now in range(21, 31 - HORIZON):
            true += list(rows.sales[now : now + HORIZON])
            said += list(sales(run, rows.assign(sales=rows.sales[:now])))
        # The last 24 windows are held out, and training stops before the first of their rows.
        past = trained.query("shop == @shop").sales.to_numpy()[: 260 - HORIZON + 1 - 24]
        mae = mean_absolute_error(true, said)
        terms.append(mae / mean_absolute_error(past[7:], past[:-7]))
        from_means.append(np.abs(true - past.mean()))
        row = scores["per_series"][shop]
        assert [row["mae"], row["mase"], row["n"]] == pytest.approx([mae, terms[-1], 24], rel=1e-3)
    assert scores["mase"] == pytest.approx(np.mean(terms), rel=1e-3)
    assert scores["mean"]["mae"] == pytest.approx(np.mean(from_means))


def test_every_size_of_shop_beats_the_baseline_within_honest_intervals(run):
    scores = run.evaluate(generated(300, seed=3))
    assert scores["coverage"] == pytest.approx(0.9, abs=0.05)
    assert scores["mase"] < 0.5 * scores["seasonal"]["mase"]
    assert all(row["mae"] < 0.75 * row["naive_mae"] for row in scores["per_series"].values())


def test_a_count_has_no_negative_bound_unless_its_past_has(run):
    table = planned("kiosk", holiday="Strike")
    assert sales(run, table, "lower").tolist() == [0] * HORIZON
    assert sales(run, table).min() >= 0
    assert sales(run, table.assign(sales=table.sales - 5), "lower").max() < 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[:-HORIZON], "0 of the 4 rows to forecast.*2023-02-27 to 2023-03-02.*promo"),
        (lambda t: t[:-1], "3 of the 4 rows"),
        (lambda t: t.drop(t.index[-2]), "no 'promo' for 2023-03-01"),
        (lambda t: t.drop(columns="holiday"), "no column 'holiday'"),
        (lambda t: t[["sales"]].dropna().to_numpy(), "Give a table"),
    ],
)
def test_a_forecast_without_its_known_future_is_refused(run, change, message):
    with pytest.raises(UserError, match=message):
        run.predict([change(planned())])


def test_columns_that_are_blank_throughout_mean_nothing_special(run):
    table = planned().assign(promo=np.nan, holiday="")
    assert sales(run, table).tolist() == sales(run, table.assign(promo=0, holiday="None")).tolist()


def test_a_new_holiday_is_named(run, caplog):
    assert np.isfinite(sales(run, planned(holiday="Coronation"))).all()
    assert "has not learned 'coronation' in column 'holiday'" in caplog.text


def test_the_exported_network_gives_the_same_forecast_and_names_no_shop(run, tmp_path):
    (path,) = run.export(tmp_path / "shops.onnx")
    session, table = onnxruntime.InferenceSession(path), planned("corner", holiday="Fair")
    feed = dict(zip(("rows", "known"), (x.numpy() for x in run.encode([table])), strict=True))
    facts = json.loads(session.get_modelmeta().custom_metadata_map["input"])
    scaled = session.run(None, feed)[0][0, :, 0, 0]
    assert scaled * facts["deviation"] + facts["mean"] == pytest.approx(sales(run, table), rel=1e-2)
    assert b"kiosk" not in path.read_bytes()


def test_resuming_notices_a_changed_plan(run, data, tmp_path):
    again = {"out": run.path, "resume": True, "quiet": True}
    assert netloupe.train("forecast", data, **again).scores == run.scores
    with pytest.raises(UserError, match="not those that it began with"):
        netloupe.train("forecast", generated().replace("Fair", "Strike"), **again)


LEAKS = {
    "revenue": ({"a": lambda t: 3 * t.sales}, "The known column 'a'"),
    "yesterday": ({"a": lambda t: t.sales.shift(1)}, "The known column 'a'"),
    "parts": ({"a": lambda t: t.noise, "b": lambda t: t.sales - t.noise}, "known columns 'a', 'b'"),
    "a horizon ago": ({"a": lambda t: t.sales.shift(HORIZON)}, None),
    "the same trend": ({"a": lambda t: t.noise + 500 * np.arange(len(t))}, None),
}


@pytest.mark.parametrize(("columns", "message"), LEAKS.values(), ids=LEAKS)
def test_a_known_column_that_gives_the_target_away_is_named(columns, message):
    table = generated().query("shop == 'mall'")[["date", "sales"]]
    table["noise"] = np.random.default_rng(0).normal(0, 7000, len(table))
    table["sales"] += 500 * np.arange(len(table))
    options = OPTIONS | {"known": list(columns), "input": "sales"}
    warnings = netloupe.check("forecast", table.assign(**columns), **options)["warnings"]
    assert [message in warning for warning in warnings] == ([True] if message else [])


def test_a_squared_metric_gives_the_total_of_an_intermittent_count(tmp_path):
    counts = 10.0 * (np.random.default_rng(0).random(900) < 0.15)
    options = {"metric": "rmse", "horizon": 5, "epochs": 4, "quiet": True}
    run = netloupe.train("forecast", pd.DataFrame({"sales": counts}), out=tmp_path, **options)
    means = [sales(run, counts[:now, None]).mean() for now in range(100, 900, 20)]
    assert np.mean(means) == pytest.approx(counts.mean(), rel=0.25)


def test_a_part_of_the_date_can_be_known_and_codes_are_categories():
    hours = pd.date_range("2024-01-01", periods=400, freq="h")
    table = pd.DataFrame({"day": hours.date, "hr": hours.hour, "load": np.sin(np.arange(400))})
    table["state"] = np.where(np.arange(400) % 9, "0", np.where(hours.hour % 2, "a", "b"))
    found = netloupe.check("forecast", table, known=["hr", "state"])
    assert (found["target"], found["series"][0]["step"]) == ("load", "hour")
    assert found["encoding"].endswith("knowing hr, state (3 categories)")
    with pytest.raises(UserError, match="both forecast and known"):
        netloupe.check("forecast", table, known="load", target="load")


def test_a_column_that_is_left_out_is_not_read(tmp_path, caplog):
    table = planned().assign(visits=range(60), junk=["1,5", "x", "-200", "3.5"] * 15)
    options = OPTIONS | {"input": "sales", "window": 8, "epochs": 1, "quiet": True}
    with caplog.at_level(logging.WARNING):
        run = netloupe.train("forecast", table, out=tmp_path / "run", **options)
    assert (run.job.kind.names, caplog.text) == (["sales"], "")
    assert sales(run, table).tolist() == sales(run, planned()).tolist()


@pytest.mark.parametrize("model", ["rnn", "cnn"])
def test_several_targets_are_scored_apart(tmp_path, model):
    table = generated(80).assign(margin=lambda t: 5 - t.sales)
    options = OPTIONS | {"target": ["sales", "margin"], "model": model, "epochs": 1, "quiet": True}
    scores = netloupe.train("forecast", table, out=tmp_path / "run", **options).scores
    assert (set(scores["per_series"]), set(scores["per_target"])) == (
        set(LEVELS), {"sales", "margin"},
    )  # fmt: skip
    for rows in (scores["per_series"], scores["per_target"]):
        assert np.mean([row["mase"] for row in rows.values()]) == pytest.approx(scores["mase"])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([0.0, 1.0, np.nan]), min_size=5, max_size=30), st.integers(1, 5))
def test_windows_hash_alike_only_if_they_are_alike(values, length):
    hashes = RollingHash(Record("", ["y"], np.array(values)[:, None]))
    starts = range(len(values) - length + 1)
    pairs = {(str(values[i : i + length]), hashes.of(i, i + length)) for i in starts}
    assert len(pairs) == len(dict(pairs)) == len({digest for _, digest in pairs})
