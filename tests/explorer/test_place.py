"""The page keeps the user's place, and no control or view leaves them stuck."""

import shutil
import threading
import time

import httpx
import pytest
import torch
from pages import choose, named, near, open_view, settle, shown
from playwright.sync_api import expect
from torch import nn

import netloupe
from netloupe import probe
from netloupe.explorer import saving
from netloupe.explorer.cancelling import cancellable
from netloupe.explorer.views import surface
from netloupe.runs import claims


def go_to(page, *names):
    for name in names:
        page.get_by_role("link", name=name, exact=True).first.click()
        settle(page)


@pytest.fixture(scope="module")
def folder(tag_run, image_run, forecast_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlike")
    for name, run in {"a": tag_run, "b": tag_run, "c": image_run, "d": forecast_run}.items():
        run.save(folder / name)
    return folder


@pytest.fixture(scope="module")
def spoiled(shapes, tmp_path_factory):
    """Test pictures of which a third have the wrong label, and one is damaged."""
    data = shutil.copytree(shapes / "test", tmp_path_factory.mktemp("spoiled") / "data")
    for path in (data / "bar").iterdir():
        path.rename(data / "post" / f"bar-{path.name}")
    (data / "bar").rmdir()
    (data / "cross/broken.png").write_bytes(b"not a picture")
    return data


def test_what_was_typed_survives_other_views_and_runs(folder, page, served):
    open_view(page, served(netloupe.explore(folder)), "pair")
    for label, text in (("Your sentence", "leave Oslo"), ("The other sentence", "land in Oslo")):
        named(page, label).fill(text)
        named(page, label).press("Enter")
        settle(page)
    go_to(page, "Gradients in time")
    choose(page, "At step", 0)
    go_to(page, "The cell")
    expect(named(page, "Step")).to_have_value("1")
    go_to(page, "d", "Along the signal")
    choose(page, "Column", "heat")
    go_to(page, "c", "b", "Two inputs")
    expect(named(page, "Your sentence")).to_have_value("leave Oslo")
    expect(named(page, "The other sentence")).to_have_value("land in Oslo")
    named(page, "Your sentence").fill("not yet sent")
    go_to(page, "Curves", "a", "Gates and states")
    expect(named(page, "Your sentence")).to_have_value("not yet sent")
    go_to(page, "d")
    expect(named(page, "Column")).to_have_value("heat")


def test_unlike_runs_are_not_compared_with_each_other(folder, forecast_run, page, served):
    open_view(page, served(netloupe.explore(folder)), "compare")
    tables = page.locator("table")
    expect(tables.locator("th:nth-child(2)")).to_have_text(
        ["Validation f1", "Validation accuracy", "Validation mse_scaled (lower is better)"]
    )
    expect(tables.first.get_by_role("link")).to_have_text(["a", "b"])
    assert shown(page, "score")[-1] == near(forecast_run.scores["mse_scaled"], abs=1e-4)


def test_a_run_that_is_training_is_not_called_interrupted(image_run, tmp_path, page, served):
    record = image_run.save(tmp_path / "run").path / "run.json"
    record.write_text(record.read_text().replace('"finished"', '"unfinished"'))
    with claims.holding(record.parent):
        open_view(page, served(netloupe.explore(record.parent)), "curves")
    expect(page.get_by_text("The run was still training")).to_be_visible()
    open_view(page, served(netloupe.explore(record.parent)), "curves")
    expect(page.get_by_text("Training stopped before its end")).to_be_visible()


def test_own_inputs_stay_and_a_class_does_not_follow(image_run, shapes, page, served, tmp_path):
    shutil.copy(shapes / "test/bar/0.png", first := tmp_path / "first.png")
    open_view(page, served(image_run.explore(first)), "why")
    choose(page, "Class", "cross")
    page.locator("input[type=file]").set_input_files(shapes / "test/post/1.png")
    expect(named(page, "Class")).to_have_value("post")
    page.get_by_alt_text("Example 5").click()
    expect(page.locator(".offers .own")).to_have_text(["first.png", "1.png"])
    for name, label in (("1.png", "post"), ("first.png", "bar")):
        go_to(page, name)
        expect(page.locator(".offers [aria-current]")).to_have_text(name)
        expect(page.locator(".verdict strong")).to_have_text(label)


def test_mistakes_count_the_unreadable_and_open_at_the_top(image_run, spoiled, page, served):
    page.set_viewport_size({"width": 700, "height": 500})
    open_view(page, served(image_run.explore(data=spoiled)), "mistakes")
    scores = image_run.evaluate(spoiled)
    assert shown(page, "examples") == [scores["n"]] == [31]
    assert shown(page, "score") == near([scores["accuracy"]], abs=1e-4)
    expect(page.get_by_text("data/cross/broken.png is damaged")).to_be_visible()
    assert str(spoiled.parent) not in page.content()
    page.locator(".gallery a").last.click()
    expect(page.get_by_text("True class: post")).to_be_visible()
    assert page.evaluate("scrollY") == 0
    page.go_back()
    expect(page.locator(".gallery a").last).to_be_in_viewport()


def test_a_saved_pages_mistakes_and_points_open_or_say_why_not(
    image_run, spoiled, page, tmp_path, monkeypatch
):
    monkeypatch.setattr(saving, "MOST_INPUTS", 1)  # as for a network that fills the file
    address = image_run.explore(data=spoiled).save(tmp_path / "page.html").as_uri()
    open_view(page, address, "mistakes")
    expect(page.locator(".gallery a:not([href])")).to_have_count(0)
    page.locator(".gallery a").last.click()
    expect(named(page, "Grad-CAM")).to_be_visible()
    go_to(page, "Filters")
    expect(page.get_by_text("holds only one view of this input")).to_be_visible()
    go_to(page, "Transfer learning")
    page.locator(".point:not(.held)").last.dispatch_event("click")
    expect(page.locator(".chosen[role=status]")).to_contain_text("Looking inside it needs Python")
    page.locator(".point.held").last.dispatch_event("click")
    expect(named(page, "Grad-CAM")).to_be_visible()


def test_a_slow_view_says_so_and_gives_way_to_the_next(tag_run, page, served, monkeypatch):
    started, stopped = threading.Event(), threading.Event()

    def endless(session):
        started.set()
        try:
            for _ in cancellable(range(3000)):
                time.sleep(0.01)
        finally:
            stopped.set()

    monkeypatch.setattr(surface, "_slice", endless)
    open_view(page, served(tag_run.explore()), "gates")
    page.get_by_role("link", name="Error surface").click()
    expect(page.get_by_text("Loading Error surface…")).to_be_visible()
    assert started.wait(20)
    assert not stopped.is_set()
    page.get_by_role("link", name="Mistakes").click()
    expect(page.get_by_role("heading", name="Confusions")).to_be_visible()
    assert stopped.is_set()


def test_one_views_failure_costs_only_that_view(page, served, tmp_path, monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("cudnn RNN backward can only be called in training mode")

    monkeypatch.setattr(probe, "through_time", fail)
    explorer = netloupe.explore(nn.GRU(2, 4), torch.randn(60, 1, 2))
    address, asked = served(explorer), {"layer": "", "step": 0, "gain": 1}
    assert httpx.post(f"{address}api/gradients", json=asked, trust_env=False).status_code == 400
    for where in (address, explorer.save(tmp_path / "page.html").as_uri()):
        open_view(page, where, "gates")
        expect(page.get_by_text("Not checked for gradients that grow")).to_be_visible()
        go_to(page, "Gradients in time")
        expect(page.get_by_role("alert")).to_contain_text("failed on this model: RuntimeError")
        expect(named(page, "Gradient of each cell")).to_be_visible()


def test_a_page_served_beside_a_program_leaves_its_model_alone(served):
    model, calls = nn.Sequential(nn.Conv2d(3, 2, 3), nn.Dropout()), []
    model.last = model(torch.rand(1, 3, 8, 8))  # with a graph, which cannot be copied
    address = served(netloupe.explore(model, torch.rand(1, 3, 8, 8)))
    model.register_forward_hook(lambda *call: calls.append(call))
    asked = {"layer": "0", "photo": 1}
    assert httpx.post(f"{address}api/maps", json=asked, trust_env=False).status_code == 200
    assert calls == []


def test_an_answer_follows_further_training():
    model, x = nn.Sequential(nn.Conv2d(3, 2, 8), nn.Flatten()), torch.rand(1, 3, 8, 8)
    explorer, optimiser = netloupe.explore(model, x), torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        share = explorer.request("input")["answer"]["probabilities"]["class 0"]
        assert share == pytest.approx(model(x).softmax(1)[0, 0].item(), abs=1e-6)
        model(x)[0, 0].backward()
        optimiser.step()
