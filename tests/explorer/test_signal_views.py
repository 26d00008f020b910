import io

import mido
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
    about = page.request("about")["sessions"][0]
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


def test_what_is_written_on_the_pad_is_read(word_run, page, served):
    open_view(page, served(word_run.explore()), "signal")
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


def test_a_sounds_cursor_follows_its_player_which_no_control_rewinds(speech_run, page, served):
    def cursor():
        return int(page.locator(".beam.chosen").evaluate("b => b.style.getPropertyValue('--step')"))

    open_view(page, served(speech_run.explore()), "signal")
    audio = page.locator("audio")
    audio.evaluate("a => { a.currentTime = 0.205 }")
    expect(page.locator(".beam.chosen")).to_be_visible()
    assert cursor() == 20
    frames = speech_run.explore().request("signal")["frames"]
    point(page, "Log power", (40, frames), 5, 12, click=True)
    choose(page, "Gate", "forget")
    assert (cursor(), audio.evaluate("a => a.currentTime")) == (12, pytest.approx(0.125, abs=1e-3))
    page.get_by_role("link", name="Gates and states").click()
    settle(page)
    steps = -(-frames // speech_run.settings["stride"])
    point(page, "h at each step", (16, steps), 0, 3)
    assert tip(page)[0] == f"h, unit 0, at {3 * speech_run.settings['stride'] / 100:.2f} s"


def test_a_new_piece_a_start_of_ones_own_and_its_midi(music_run, tunes, page, served):
    def downloaded():
        with page.expect_download() as download:
            page.get_by_role("link", name="Download MIDI").click()
        return download.value.path().read_bytes()

    def expected(start):
        return music_run.job.kind.to_midi(music_run.predict([start], seed=7, length=12)[0])

    open_view(page, served(music_run.explore()), "signal")
    page.get_by_role("link", name="A new piece").click()
    settle(page)
    for label, value in (("Steps added", "12"), ("Seed", "6")):
        named(page, label).click(click_count=3)
        page.keyboard.type(value, delay=80)
    page.keyboard.press("Enter")
    settle(page)
    named(page, "Seed: next").click()
    settle(page)
    assert downloaded() == expected("")
    expect(page.locator(".roll .given")).to_have_count(0)

    page.locator("input[type=file]").set_input_files(tunes / "0.MID")
    expect(page.locator(".offers [aria-current]")).to_have_text("0.MID")
    midi = downloaded()
    assert midi == expected(tunes / "0.MID")
    notes = [m for m in mido.MidiFile(file=io.BytesIO(midi)) if m.type == "note_on"]
    assert page.locator(".roll rect").count() >= len(notes) > 12
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".beam.chosen")).to_be_visible()
    choose(page, "Gate", "forget")
    page.get_by_role("button", name="Stop").click()
