import base64

import pytest
import torch
from pages import assert_grid, choose, named, near, open_view, point, settle, tip
from playwright.sync_api import expect

import netloupe


@pytest.mark.parametrize("name", ["clip", "story", "go"])
def test_every_view_of_a_saved_page_opens(name, request, page, tmp_path):
    explorer = request.getfixturevalue(f"{name}_run").explore()
    views = [view["name"] for view in explorer.request("about")["subjects"][0]["views"]]
    assert views[0] == ("board" if name == "go" else "film")
    address = explorer.save(tmp_path / "page.html").as_uri()
    for view in set(views) - {"surface", "curves", "by-hand"}:
        open_view(page, address, view)
    assert name == "go" or explorer.request("surface")["losses"].isfinite().all()


def test_the_film_strip_shows_the_models_verdict_maps_and_gate(clip_run, slides, page, tmp_path):
    clip = slides / "right/0.mp4"
    (frames,) = clip_run.encode([clip])
    seen = netloupe.trace(clip_run.model, frames)
    address = clip_run.explore(clip).view("film").save(tmp_path / "page.html").as_uri()
    open_view(page, address, "film", gate="forget", maps="relu1")
    expect(page.locator(".strip-of-frames img")).to_have_count(6)
    for last in (2, 5):
        point(page, "right", (1, 6), 0, last)
        with torch.no_grad():
            assert tip(page)[1] == near(
                clip_run.model(frames[:, : last + 1]).softmax(1)[0, 1], abs=1e-3
            )
    point(page, "lstm: forget", (32, 6), 7, 3)
    assert tip(page)[1] == near(seen["reader.rnn"].gates["forget"][0, 0, 3, 7], abs=1e-3)
    maps = seen["front_end.frames.relu1"].output
    channel = int(maps.var(0).mean((1, 2)).argmax())
    assert_grid(page, f"Channel {channel}, frame 4", maps[4, channel], 0.02)


def test_a_clip_and_a_game_can_be_uploaded(clip_run, slides, go_run, captures):
    for run, file in ((clip_run, slides / "left/3.webm"), (go_run, captures / "0.sgf")):
        explorer = run.explore()
        named = explorer.request("upload", {"file": base64.b64encode(file.read_bytes()).decode()})
        assert (
            explorer.request("input", named)["answer"]["prediction"]
            == run.predict([file])[0]["prediction"]
        )


def test_a_game_on_the_board(go_run, page, serve):
    def at(row, column):
        box = named(page, "The board").bounding_box()
        return {"x": (column + 1.4) / 10.2 * box["width"], "y": (row + 1.4) / 10.2 * box["height"]}

    def play(row, column):
        named(page, "The board").click(position=at(row, column))
        settle(page)

    stones = page.locator(".goban :is(.black, .white):not(.ghost)")
    open_view(page, serve("explore", str(go_run.path)), "board", text="AW:E5+AB:D5+AB:F5+AB:E4")
    named(page, "The board").hover(position=at(3, 4))
    expected = go_run.predict(["AW:E5 AB:D5 AB:F5 AB:E4"])[0]["probabilities"]["E6"]
    assert tip(page) == ("E6", near(expected, abs=1e-3))
    named(page, "Capture size: 1").click()
    expect(page.locator(".goban .one")).to_have_count(1)
    play(3, 4)
    expect(stones).to_have_count(5)  # one is captured, and the network has replied
    play(3, 4)
    expect(page.get_by_role("alert")).to_contain_text("E6, is on a stone")
    named(page, "Undo").click()
    expect(stones).to_have_count(4)
    choose(page, "The network replies", "no")
    named(page, "New game").click()
    expect(stones).to_have_count(0)
    play(0, 0)
    expect(page.get_by_text("White to play move 2").last).to_be_visible()
