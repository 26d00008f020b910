import base64

import pytest
import torch
from pages import assert_grid, choose, named, near, open_view, point, settle, tip
from playwright.sync_api import expect

import netloupe

TWO_CLICKS = """(board) => {
  const { left, top, width } = board.getBoundingClientRect();
  for (const share of [0.7, 0.9]) {
    const at = { clientX: left + share * width, clientY: top + 0.9 * width, detail: 1 };
    board.dispatchEvent(new MouseEvent("click", at));
  }
}"""


@pytest.mark.parametrize("name", ["clip", "story", "go"])
@pytest.mark.usefixtures("coarse_surface")
def test_every_view_of_a_saved_page_opens(name, request, page, tmp_path):
    explorer = request.getfixturevalue(f"{name}_run").explore()
    views = [view["name"] for view in explorer.request("about")["sessions"][0]["views"]]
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
    assert tip(page)[1] == near(seen["pooling.rnn"].gates["forget"][0, 0, 3, 7], abs=1e-3)
    maps = seen["encoder.frames.relu1"].output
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


def on_board(page, row, column):
    box = named(page, "The board").bounding_box()
    return {"x": (column + 1.4) / 10.2 * box["width"], "y": (row + 1.4) / 10.2 * box["height"]}


def test_a_game_on_the_board(go_run, page, served):
    def play(row, column):
        page.wait_for_timeout(300)  # a quicker click is taken for a slip
        named(page, "The board").click(position=on_board(page, row, column))
        settle(page)

    stones = page.locator(".goban :is(.black, .white):not(.ghost)")
    open_view(page, served(go_run.explore()), "board", text="AW:E5+AB:D5+AB:F5+AB:E4")
    named(page, "The board").hover(position=on_board(page, 3, 4))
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


def test_a_problem_keeps_its_colour_and_takes_no_stray_click(go_run, page, served, tmp_path):
    (problem := tmp_path / "problem.sgf").write_text("(;SZ[9]AB[dd][de]AW[ee][ed]PL[W])")
    stones, board = page.locator(".goban :is(.black, .white):not(.ghost)"), named(page, "The board")
    open_view(page, served(go_run.explore(problem)), "board")
    choose(page, "The network replies", "no")
    board.click(position=on_board(page, -1, 2))
    board.press("Enter")
    settle(page)
    expect(stones).to_have_count(4)
    board.dblclick(position=on_board(page, 0, 0), delay=60)
    settle(page)
    page.wait_for_timeout(300)
    board.evaluate(TWO_CLICKS)
    settle(page)
    expect(stones).to_have_count(6)
    expect(page.get_by_role("alert")).to_have_count(0)
    for view in ("Curves", "The board"):
        page.get_by_role("link", name=view, exact=True).click()
    for caption in ("Black to play move 2", "White to play move 1"):
        named(page, "Undo").click()
        expect(page.locator(".board figcaption b").first).to_have_text(caption)
    expect(named(page, "Undo")).to_be_disabled()
    choose(page, "The network replies", "yes")
    for button, count in (("Let it move", 5), ("Let it move", 6), ("Undo", 5), ("Undo", 4)):
        named(page, button).click()
        expect(stones).to_have_count(count)
    expect(page.locator(".verdict strong")).to_have_text(go_run.predict([problem])[0]["prediction"])
