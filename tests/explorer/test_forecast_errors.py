"""A forecast's view of its errors, and its findings, on generated shops."""

import numpy as np
import pandas as pd
import pytest
from pages import named, open_view, settle
from playwright.sync_api import expect

import netloupe


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The known `orders` are nearly the sales, and "South" sells far too much on one day."""
    random, days = np.random.default_rng(0), pd.date_range("2023-01-01", periods=150)
    table = pd.concat(
        pd.DataFrame({"day": days, "shop": shop, "sales": random.poisson(100, len(days))})
        for shop in ("North", "South")
    )
    table.loc[(table.shop == "South") & (table.day == "2023-05-28"), "sales"] = 900
    folder = tmp_path_factory.mktemp("errors")
    table.assign(orders=table.sales + random.integers(3, size=300)).to_csv(
        folder / "a.csv", index=False
    )
    options = {"known": "orders", "horizon": 3, "epochs": 1, "quiet": True}
    return netloupe.train("forecast", folder / "a.csv", out=folder / "run", **options)


def test_the_errors_are_the_runs_and_lead_to_the_worst_forecast(run, page, served):
    open_view(page, served(run.explore()), "errors")
    ours, naive = named(page, "Error by step").evaluate("c => c.data.map((trace) => trace.y)")
    wanted = [run.scores["mase"], run.scores["seasonal"]["mase"]]
    assert [np.mean(ours), np.mean(naive)] == pytest.approx(wanted, rel=1e-4)
    row = page.get_by_role("row").filter(has=page.get_by_role("link", name="North", exact=True))
    expect(row).to_contain_text(f"{run.scores['per_series']['North']['mase']:.2f}")
    page.get_by_role("link", name="up to").first.click()
    settle(page)
    assert 900 in named(page, "Forecast").evaluate("c => c.data.at(-3).y.slice(-3)")


def test_a_leak_and_a_series_that_the_baseline_forecasts_better_are_found(run):
    run = netloupe.load(run.path)
    for name, ratio in (("North", 2), ("South", 1)):
        run.scores["per_series"][name] |= {"mae": ratio, "naive_mae": 1, "n": 50}
    findings = run.findings()
    evidence = {finding.kind: finding.evidence for finding in findings}
    assert findings.not_run == {}
    assert "known column 'orders' explains" in evidence["leak"]
    assert evidence["baseline"].endswith("last season: North.")
