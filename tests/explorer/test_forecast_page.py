"""A forecast's page, with a table of several series and numbers in the millions."""

import re

import numpy as np
import pandas as pd
import pytest
from pages import choose, named, near, open_view, point, settle, tip
from PIL import Image
from playwright.sync_api import expect

import netloupe

DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""


@pytest.fixture(scope="module")
def shops():
    random, days = np.random.default_rng(0), pd.date_range("2023-01-01", periods=200)
    week = np.sin(np.arange(200) * 2 * np.pi / 7)
    return pd.concat(
        pd.DataFrame({"day": days, "shop": shop}).assign(
            revenue=(level + 300 * week + random.normal(0, 30, 200)).round(),
            visits=50 - 9 * week + random.normal(0, 1, 200),
        )
        for shop, level in (("North", 1_234_000), ("<b>South", 1_235_000))
    )


@pytest.fixture(scope="module")
def table(shops, tmp_path_factory):
    shops.to_csv(path := tmp_path_factory.mktemp("shops") / "shops.csv", index=False)
    return path


@pytest.fixture(scope="module")
def run(table):
    settings = {"horizon": 5, "epochs": 2, "size": 8, "quiet": True}
    return netloupe.train("forecast", table, out=table.with_suffix(".run"), **settings)


def drawn(page):
    return named(page, "Forecast").evaluate("c => [c.data.at(-1).x, c.data.at(-1).y]")


def predicted(run, rows, column):
    result = run.predict([rows])[0]["prediction"]
    return [[row["day"] for row in result], pytest.approx([row[column] for row in result])]


def test_the_user_chooses_a_table_a_series_a_column_and_a_date(run, shops, page, served):
    open_view(page, served(run.explore()), "curves")
    page.evaluate(DROP, ["notes.csv", "a,b\n1,2"])
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"^notes\.csv has no column"))
    page.evaluate(DROP, ["my shops.tsv", shops.to_csv(sep="\t", index=False)])
    expect(page.locator(".offers [aria-current]")).to_have_text("my shops.tsv")
    settle(page)
    assert drawn(page) == predicted(run, shops[shops.shop == "North"], "revenue")
    choose(page, "Series", "<b>South")
    choose(page, "Column", "visits")
    named(page, "Forecast from").fill("2023-05-06")
    page.wait_for_url(re.compile("origin=2023-05-06"))
    settle(page)
    named(page, "Forecast from").press_sequentially("0506", delay=120)  # passing over other dates
    expect(page.get_by_role("button", name="Apply")).to_be_visible()
    assert drawn(page)[0][0] == "2023-05-07"
    page.keyboard.press("Enter")
    settle(page)
    named(page, "Forecast from: previous").click()
    settle(page)
    known = shops[(shops.shop == "<b>South") & (shops.day <= "2023-05-01")]
    assert drawn(page) == predicted(run, known, "visits")
    expect(page.locator(".gtitle")).to_have_text("Forecast of visits for <b>South")

    page.get_by_role("link", name="Gates and states").click()
    settle(page)
    states = netloupe.trace(run.model, *run.encode([known]))["body"].gates["h"][0, 1]
    point(page, "h at each step", states.T.shape, 3, len(states) - 1)
    assert tip(page) == ("h, unit 3, at 2023-04-25", near(states[-1, 3], rel=1e-3))


def test_the_chart_can_be_read_and_pasted(run, table, shops, page, tmp_path):
    address = run.explore(table).view("signal").save(tmp_path / "page.html").as_uri()
    open_view(page, address, "signal")
    chart, result = named(page, "Forecast"), run.predict([shops[shops.shop == "North"]])[0]
    assert chart.locator(".legendtext").all_text_contents()[:3] == [
        "Measured", "Forecast", "90% interval",
    ]  # fmt: skip
    assert chart.locator(".xtick").last.text_content() == "24 Jul2023"
    ticks = chart.locator(".ytick").all_text_contents()
    assert len(set(ticks)) >= 4
    assert all(re.fullmatch(r"1,23\d,\d{3}", tick) for tick in ticks)
    chart.locator(".point").last.hover(force=True)
    middle, lower, upper = (result[end][-1]["revenue"] for end in ("prediction", "lower", "upper"))
    hover = chart.locator(".hoverlayer")
    expect(hover).to_contain_text("Mon 24 July 2023")
    numbers = [
        float(n.replace(",", "")) for n in re.findall(r"1,23\d,[\d.]+", hover.text_content())
    ]
    assert numbers[:3] == pytest.approx([middle, lower, upper], abs=0.6)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download PNG").click()
    with Image.open(download.value.path()) as picture:
        assert picture.size == (2000, 960)
        assert picture.convert("RGB").getpixel((1, 1)) == (255, 255, 255)
    choose(page, "Series", "<b>South")
    assert drawn(page) == predicted(run, shops[shops.shop != "North"], "revenue")
    expect(named(page, "Forecast from")).to_be_disabled()


def test_a_date_among_the_training_rows_is_said_to_be_one(run, table):
    assert run.explore(table).request("input", {"origin": "2023-03-01"})["remarks"]
    explorer = run.explore()
    assert explorer.request("input", {"series": "<b>South"})["remarks"] == []
    assert "trained on" in explorer.request("input", {"origin": "2023-03-01"})["remarks"][0]
    assert explorer.request("input", {"origin": "1900-01-01"})["text"] == "North up to 2023-01-28"


@pytest.fixture(scope="module")
def planned(shops, tmp_path_factory):
    table = shops.assign(event=np.where(shops.index % 10, "", "<i>fair"))
    options = {"known": ["event", "visits"], "horizon": 5, "epochs": 1, "quiet": True}
    return table, netloupe.train("forecast", table, out=tmp_path_factory.mktemp("run"), **options)


def test_known_columns_are_drawn_up_to_the_last_row_that_has_them(planned, page, tmp_path):
    table, run = planned
    open_view(page, run.explore(table).view("signal").save(tmp_path / "a.html").as_uri(), "signal")
    north = table[table.shop == "North"]
    assert drawn(page) == predicted(run, north.assign(revenue=north.revenue[:-5]), "revenue")
    strips = named(page, "Known columns")
    expect(strips.locator(".annotation-text").first).to_have_text("event: <i>fair")
    assert strips.evaluate("c => c.data[1].text.slice(-5).map(Number)") == pytest.approx(
        list(north.visits[-5:])
    )
    later = run.explore(table).request("input", {"origin": "2030-01-01"})
    assert later["text"] == "North up to 2023-07-14"


def test_a_page_without_the_data_names_no_series(run):
    assert "North" not in str(run.explore().request("about")["sessions"][0]["scores"])
