from pathlib import Path

import numpy as np
import pandas
import pytest
from samples import write_table
from signal_samples import weekly

import netloupe
from netloupe.training.prepare import digest, fingerprints

HEADER = "day", "sales", "heat"


def trained(tmp_path, rows, **settings):
    data = write_table(tmp_path / "a.csv", rows)
    return netloupe.train("forecast", data, out=tmp_path / "run", quiet=True, **settings)


def test_scores_are_those_of_a_prediction_from_each_window(forecast_run, sales, tmp_path):
    rows, window = [list(row) for row in weekly(40, seed=1)], forecast_run.settings["window"]
    truth = np.array([row[1:] for row in rows])
    rows[35][1], truth[35, 0] = "", np.nan
    filled = np.where(np.isnan(truth), np.roll(truth, 1, 0), truth)
    errors, inside = {"model": [], "baseline": [], "seasonal": []}, []
    for now in range(window, 38):
        result = forecast_run.predict([write_table(tmp_path / "b.csv", [HEADER, *rows[:now]])])[0]
        assert [row["day"] for row in result["prediction"]] == [
            str(r[0]) for r in rows[now : now + 3]
        ]
        ours, low, high = (
            np.array([[row["sales"], row["heat"]] for row in result[end]])
            for end in ("prediction", "lower", "upper")
        )
        true = truth[now : now + 3]
        for name, said in zip(
            errors, (ours, filled[now - 1], filled[now - 7 : now - 4]), strict=True
        ):
            errors[name].append(true - said)
        inside += ((low <= true) & (true <= high))[~np.isnan(true)].tolist()
    scores = forecast_run.evaluate(write_table(tmp_path / "b.csv", [HEADER, *rows]))
    trained_on = forecast_run._saved.origin.held_out[0] + window
    std = np.array([row[1:] for row in weekly(700)[:trained_on]]).std(0)
    for name, error in errors.items():
        card, error = scores.get(name, scores), np.array(error)
        wanted = [np.nanmean(part) for part in (error**2, abs(error), (error / std) ** 2)]
        assert [card["mse"], card["mae"], card["mse_scaled"]] == pytest.approx(wanted, rel=1e-4)
    assert (scores["n"], scores["coverage"]) == (38 - window, pytest.approx(np.mean(inside)))


def test_intervals_hold_their_share_of_new_data(forecast_run, tmp_path):
    scores = forecast_run.evaluate(write_table(tmp_path / "b.csv", [HEADER, *weekly(600, seed=2)]))
    assert scores["coverage"] == pytest.approx(0.9, abs=0.05)
    assert scores["mse"] < scores["seasonal"]["mse"] < scores["baseline"]["mse"]


def test_a_random_walk_is_seen_to_be_unpredictable(tmp_path):
    walk = 1e9 + np.random.default_rng(0).normal(size=1500).cumsum()
    scores = trained(tmp_path, [["price"], *walk[:, None].tolist()], epochs=3).scores
    assert scores["rmse"] == pytest.approx(scores["baseline"]["rmse"], rel=0.05)


@pytest.mark.parametrize(
    "settings", [{"model": "cnn"}, {"cell": "jordan"}, {"cell": "peephole"}], ids=str
)
def test_a_target_is_forecast_from_the_other_columns(tmp_path, settings):
    cause = np.random.default_rng(0).normal(size=802).round(3)
    rows = [("cause", "effect"), *zip(cause[2:], cause[:-2], strict=True)]
    run = trained(
        tmp_path, rows, target="effect", window=4, epochs=10, learning_rate=0.01, **settings
    )
    assert run.scores["mse_scaled"] < 0.3
    assert list(run.predict([[{"cause": c, "effect": 0} for c in cause[:4]]])[0]["lower"][0]) == [
        "effect"
    ]


def test_each_of_several_series_gets_its_own_forecast(tmp_path):
    rows = [
        (shop, day, a * size) for day, a, _ in weekly(120) for shop, size in (("n", 1), ("s", 9))
    ]
    run = trained(tmp_path, [("shop", "day", "sales"), *rows], epochs=2)
    first, second = (r["prediction"][0] for r in run.predict(run.inputs_in(tmp_path / "a.csv")))
    assert (first["shop"], second["shop"], second["day"]) == ("n", "s", "2020-04-30")
    assert second["sales"] / first["sales"] == pytest.approx(9, rel=0.2)


def test_a_data_frame_in_any_order_is_like_its_file(forecast_run, sales):
    frame = pandas.read_csv(sales, parse_dates=["day"], index_col="day")[::-1]
    from_frame, from_file = forecast_run.predict([frame, sales])
    # The two are rows of one batch, whose float32 products round differently from row to row.
    rounding = 16 * float(np.finfo(np.float32).eps)
    tables = (pandas.DataFrame(result["upper"]) for result in (from_frame, from_file))
    pandas.testing.assert_frame_equal(*tables, rtol=rounding, atol=0)


def test_too_few_rows_or_another_step_are_refused(forecast_run, tmp_path):
    for rows, message in ((weekly(9), "has 9 rows"), (weekly(400)[::7], "has a row every")):
        for use in (forecast_run.evaluate, lambda data: forecast_run.predict([data])):
            with pytest.raises(netloupe.UserError, match=message):
                use(write_table(tmp_path / "b.csv", [HEADER, *rows]))


@pytest.mark.parametrize("format", [2, 3])
def test_the_digest_that_an_older_run_stored_still_matches_its_data(format, sales):
    run = netloupe.load(Path(__file__).parents[1] / f"runs/format-{format}/forecast-series")
    series, origin = run.job.modality, run._saved.origin
    examples = run.job.read(sales, origin.columns)
    assert digest(series, fingerprints(series, examples), examples) == origin.trained


def test_minutes_do_not_change_the_network(forecast_run):
    choose, windows = forecast_run.job.recipe.choose_settings, range(50_000)
    quick, long = (choose(forecast_run.job.modality, windows, {"minutes": m}) for m in (0.1, 60))
    assert quick | {"minutes": 60} == long
