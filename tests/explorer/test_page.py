"""The page in a real browser. Numbers that it shows are held to PyTorch's."""

import re
import shutil

import pytest
import torch
from pages import assert_grid, choose, named, near, outlined, point, settle, shown
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import expect
from torch import nn

import netloupe
from netloupe.nn import Recurrent, cells

DRAWN = {
    "1": [[(55, 15), (53, 95)]],
    "7": [[(25, 20), (85, 22), (45, 95)]],
    "4": [[(35, 15), (25, 60), (85, 60)], [(68, 20), (66, 100)]],
}


def test_a_picture_of_ones_own(page, serve, image_run, shapes):
    picture = shapes / "test/cross/1.png"
    page.goto(serve("explore", str(image_run.path)))
    page.locator("input[type=file]").set_input_files(__file__)
    expect(page.get_by_role("alert")).to_contain_text("damaged, or not one of")
    page.locator("input[type=file]").set_input_files(picture)
    page.wait_for_url("**upload=**")
    share = image_run.predict([picture])[0]["probabilities"]["cross"]
    expect(page.locator(".verdict")).to_contain_text(f"cross ({share:.1%})")
    page.get_by_role("link", name="Arithmetic").click()
    page.get_by_role("link", name="Feature maps").click()
    settle(page)
    named(page, "Feature maps of conv1").click(position={"x": 6, "y": 6})
    maps = netloupe.trace(image_run.model, *image_run.encode([picture]))["conv1"].output
    assert_grid(page, "The chosen map", maps[0, 0])
    point(page, "The chosen map", maps.shape[2:], 3, 5, click=True)
    expect(page.locator("output[name=model]")).to_be_visible()
    assert shown(page, "model") == near([maps[0, 0, 3, 5]], rel=1e-5)


def test_a_second_run_beside_the_first(page, image_run, shapes, tmp_path):
    settings = {"epochs": 2, "size": 8, "image_size": 8, "augment": "rotate", "quiet": True}
    other, picture = (
        netloupe.train("classify", shapes, out=tmp_path / "<b>", **settings),
        shapes / "test/bar/0.png",
    )
    explorer = image_run.explore(picture, against=other).view("invariance")
    page.goto(explorer.save(tmp_path / "page.html").as_uri())
    settle(page)
    expect(page.get_by_role("navigation")).to_be_hidden()
    for i, run in enumerate((image_run, other)):
        share = run.predict([picture])[0]["probabilities"]["bar"]
        assert shown(page, f"probability {i}") == near([share], abs=6e-4)
    expect(page.locator(".legendtext").last).to_have_text("<b>")


def test_a_signal_with_a_nan_in_a_notebook(page):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv1d(2, 4, 3, padding=1), nn.MaxPool1d(2), nn.Conv1d(4, 3, 5))
    x = torch.randn(1, 2, 40)
    x[0, 0, 39] = torch.nan
    page.set_content(netloupe.explore(model, x)._repr_html_())
    frame = page.frames[1]
    expect(frame.get_by_text("8 values are NaN or infinite")).to_be_visible()
    choose(frame, "Layer", "2")
    point(frame, "The chosen map", (1, 16), 0, 3)
    assert outlined(frame, "The input") == [(0, 5, 2, 17)]
    for view in frame.get_by_role("navigation").get_by_role("link").all():
        view.click()
        settle(frame)
        expect(frame.get_by_role("alert")).to_have_count(0)


def test_curves_draw_the_runs_history(page, tag_run, tmp_path):
    page.goto(tag_run.explore().save(tmp_path / "page.html").as_uri() + "#view=curves")
    expect(page.locator(".js-plotly-plot")).to_have_count(4)
    drawn = page.locator(".chart").first.evaluate("chart => chart.data[0].y")
    assert drawn == [epoch["f1"] for epoch in tag_run.history["epochs"]]
    page.get_by_role("link", name="Mistakes").click()
    expect(page.get_by_text("Export it with --data")).to_be_visible()


def test_from_a_confusion_to_its_examples_to_the_inside(page, serve, image_run, shapes, tmp_path):
    shutil.copytree(shapes / "test", tmp_path / "data")
    (tmp_path / "data/bar/3.png").rename(tmp_path / "data/post/odd.png")
    (tmp_path / "data/cross/3.png").rename(tmp_path / "data/bar/other.png")
    page.goto(
        serve(
            "explore", str(image_run.path), "--data", str(tmp_path / "data"), "--view", "mistakes"
        )
    )
    page.get_by_title("post taken for bar").click()
    expect(page.locator(".gallery a")).to_have_count(1)
    page.locator(".gallery a").click()
    expect(page.get_by_text("True class: post")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("heading", name="post taken for bar")).to_be_visible()


@pytest.mark.usefixtures("coarse_surface")
def test_users_text_stays_text(page, tmp_path):
    word, label = "</script><img/src=x>$style", "<b>bold</b>"
    lines = (f"{word} B-{label}\n{'a' * i} {'O' if i % 3 else 'B-other'}\n" for i in range(1, 30))
    (tmp_path / "<i>.txt").write_text("\n".join(lines))
    run = netloupe.train(
        "tag", tmp_path / "<i>.txt", out=tmp_path / "<u>", epochs=9, size=32, quiet=True
    )
    page.goto(run.explore(data=tmp_path / "<i>.txt").save(tmp_path / "page.html").as_uri())
    expect(page.locator(".tagged .span").first).to_have_text(word + label)
    for view in page.get_by_role("navigation").get_by_role("link").all():
        view.click()
        settle(page)
        expect(page.locator("i, u, img, [role=alert]")).to_have_count(0)
        expect(page.locator("b", has_text=re.compile("^bold$"))).to_have_count(0)
    page.get_by_role("link", name="Mistakes").click()
    expect(page.locator(".matrix")).to_contain_text(label)


def test_any_module_in_a_notebook(page):
    layer, x = Recurrent(cells.gru_original, 3, 20, 2), torch.randn(9, 1, 3)
    x[4, 0, 0] = torch.nan
    page.set_content(netloupe.explore(layer, x)._repr_html_())
    frame = page.frame_locator("iframe")
    frame.get_by_role("button", name="layer 2").click()
    expect(frame.get_by_role("button", name="layer 2")).to_have_attribute("aria-pressed", "true")
    expect(frame.get_by_text("400 values are NaN or infinite")).to_be_visible()


def test_the_demo_reads_ones_own_digits_and_sentences_even_on_a_phone(page, serve, tmp_path):
    page.set_viewport_size({"width": 380, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(serve("demo"))
    expect(page.locator(".verdict strong")).to_have_text("0")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert named(page, "The chosen map").locator("canvas").get_attribute("width") == "28"
    for digit, strokes in DRAWN.items():
        named(page, "Write here").scroll_into_view_if_needed()
        box = named(page, "Write here").bounding_box()
        for stroke in strokes:
            for i, (x, y) in enumerate(stroke):
                page.mouse.move(box["x"] + x, box["y"] + y, steps=3)
                if not i:
                    page.mouse.down()
            page.mouse.up()
        page.get_by_role("button", name="Read it").click()
        expect(page.locator(".verdict strong")).to_have_text(digit)
    for digit in "0123456789":  # thin, dark and off centre, on unevenly lit paper
        paper = Image.linear_gradient("L").resize((400, 300)).point(lambda v: 150 + v // 3)
        ImageDraw.Draw(paper).text((60, 90), digit, 40, ImageFont.load_default(120))
        paper.save(file := tmp_path / f"my {digit}.jpg")
        page.locator("input[type=file]").set_input_files(file)
        expect(page.locator(".offers [aria-current]")).to_have_text(file.name)
        expect(page.locator(".verdict strong")).to_have_text(digit)
    page.get_by_role("link", name="generated bookings").click()
    for words, slot in (("arrive in", "destination"), ("leave", "origin")):
        page.get_by_label("Your sentence").fill(f"{words} Shanghai on 1 June")
        page.get_by_role("button", name="Tag it").click()
        expect(page.locator(".tagged .span").first).to_have_text(f"Shanghai{slot}")
    for subject in ("generated bookings", "handwritten digits"):
        page.get_by_role("link", name=subject).click()
        settle(page)
        for view in named(page, "View").locator("option").all_inner_texts():
            choose(page, "View", view)
            expect(page.get_by_role("alert")).to_have_count(0)
            assert page.evaluate("document.documentElement.scrollWidth") <= 380, view
