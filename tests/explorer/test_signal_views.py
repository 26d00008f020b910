import numpy as np
import pytest
from pages import choose, named, near, open_view, point, settle, tip
from playwright.sync_api import expect
from signal_samples import written

import netloupe


@pytest.mark.parametrize(
    "name", ["tone", "speech", "letter", "word", "sensor", "forecast", "music"]
)
def test_every_view_of_a_signal_answers(name, request):
    page = request.getfixturevalue(f"{name}_run").explore()
    about = page.request("about")["subjects"][0]
    views = {view["name"] for view in about["views"]}
    assert page.request("signal", {"example": 1})["frames"] > 5
    assert "nan" not in [finding.kind for finding in page.findings()]
    if "mistakes" in views:
        assert page.request("mistakes")["n"] == about["examples"]
    for layer in about["recurrent"]:
        asked = {"layer": layer, "step": 1, "gain": 1, "output": "answer"}
        assert page.request("gradients", asked)["states"][0]["powers"].isfinite().any()
    if "surface" in views:
        assert page.request("descent", {"rate": 1, "clip": 1})


def alone(run, input, folder):
    return run.explore(input).view("signal").save(folder / "page.html").as_uri()


def test_a_sound_its_alignment_and_a_gate_share_an_axis(speech_run, beep_table, page, tmp_path):
    clip = beep_table.parent / "0.wav"
    frames, lengths = speech_run.encode([clip])
    gates = netloupe.trace(speech_run.model, frames, lengths)["encoder.layers.0.rnn"].gates
    open_view(page, alone(speech_run, clip, tmp_path), "signal", gate="forget")
    point(page, "Log power", frames[0].T.shape, 10, 30)
    assert tip(page) == ("band 29", near(frames[0, 30, 29], abs=0.1))
    point(page, "lstm: forget", (16, len(frames[0])), 3, 30)
    assert tip(page)[1] == near(
        gates["forget"][0, 0, 30 // speech_run.settings["stride"], 3], abs=1e-3
    )
    assert page.locator("audio").evaluate("a => a.duration") == pytest.approx(
        len(frames[0]) / 100, abs=0.02
    )


def test_what_is_written_on_the_pad_is_read(word_run, page, serve):
    open_view(page, serve("explore", str(word_run.path)), "signal")
    box = named(page, "Write here").bounding_box()
    for stroke in written("vzl", np.random.default_rng(1)):
        for i, (x, y) in enumerate(stroke.tolist()):
            page.mouse.move(box["x"] + 20 + x / 5, box["y"] + 100 - y / 5)
            if not i:
                page.mouse.down()
        page.mouse.up()
    page.get_by_role("button", name="Read it").click()
    settle(page)
    expect(page.locator(".verdict")).to_have_text("vzl")


def test_the_forecast_drawn_is_the_prediction(forecast_run, sales, page, tmp_path):
    open_view(page, alone(forecast_run, sales, tmp_path), "signal")
    choose(page, "Column", "heat")
    frames = forecast_run.settings["window"] + 3
    point(page, "Forecast", (1, frames), 0, frames - 1)
    assert tip(page)[1] == near(forecast_run.predict([sales])[0]["upper"][2]["heat"], rel=1e-3)


def test_a_piano_roll_is_drawn_and_played(music_run, tunes, page, tmp_path):
    open_view(page, alone(music_run, tunes / "0.MID", tmp_path), "signal")
    expect(page.locator(".roll .given").first).to_be_visible()
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".beam.chosen")).to_be_visible()
    page.get_by_role("button", name="Stop").click()
