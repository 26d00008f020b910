import io

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from readings import reading
from signal_samples import beeps, tune, write_midi, written

from netloupe import UserError
from netloupe.data.audio.modality import BANDS, Audio
from netloupe.data.ink.modality import Strokes
from netloupe.data.ink.readers import read_characters, read_words
from netloupe.data.music import midi
from netloupe.data.music.modality import Music
from netloupe.data.readers import GENERATE


def sound(samples, rate, format="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=format)
    return file.getvalue()


@pytest.mark.parametrize(
    ("format", "rate", "channels"),
    [("WAV", 8000, 1), ("FLAC", 44100, 2), ("MP3", 48000, 2), ("OGG", 22050, 1)],
)
def test_a_tone_is_in_its_mel_band_at_any_rate_and_volume(format, rate, channels):
    tone = np.sin(2 * np.pi * 1000 * np.arange(rate) / rate)[:, None].repeat(channels, 1)
    frames = Audio(rate=8000).decode(sound(tone * 0.4 / channels**3, rate, format)).frames
    mels = 2595 * np.log10(1 + np.array([1000, 8000 / 256, 4000]) / 700)
    band = (mels[0] - mels[1]) / (mels[2] - mels[1]) * (BANDS + 1) - 1
    assert abs(len(frames) - 101) < 8
    assert frames[50].argmax() == round(band)
    assert frames[50].max() == pytest.approx(0, abs=0.2)


def test_damaged_empty_and_silent_clips_are_named(tmp_path, caplog):
    for name, content in (("a.wav", b"RIFF"), ("b.wav", sound([], 8000)), ("c.wav", None)):
        if content:
            (tmp_path / name).write_bytes(content)
        with pytest.raises(UserError, match=name):
            Audio().decode(tmp_path / name)
    (tmp_path / "d.wav").write_bytes(sound(np.zeros(3), 8000))
    assert np.isfinite(Audio().decode(tmp_path / "d.wav").frames).all()
    assert f"silent: {tmp_path / 'd.wav'}" in caplog.text


@pytest.mark.parametrize(
    "text", ["[[60], [62]]", "[[[60], [62]]]", '{"name": "x", "Train": [[[60], [62]]]}']
)
def test_piano_rolls_alone_listed_or_in_parts(tmp_path, text):
    (data := tmp_path / "a.json").write_text(text)
    (piece,) = reading("generate", GENERATE.split(data, "train")).examples
    assert piece.input == [[60], [62]]


def test_paths_of_unread_files_are_not_taken_for_texts(tmp_path):
    (data := tmp_path / "a.csv").write_text("path,label\n" + "dog/1.m4a,a\ncat/2.m4a,b\n" * 4)
    with pytest.raises(UserError, match=r"such as 'dog/1\.m4a'"):
        reading("classify", data)


def test_mixed_rates_come_down_to_one_that_nearly_all_have():
    clips = [sound(beeps("a", np.random.default_rng(0)), r) for r in [44100] * 15 + [8000] * 5]
    assert (Audio.infer(clips, {}).rate, Audio.infer(clips[:16], {}).rate) == (8000, 16000)


UNIPEN = """.COORD T Y X
.HIERARCHY WORD CHARACTER
.WRITER_ID ana
.PEN_DOWN
0 0 0
1 5 0
2 9 1
.PEN_UP
3 9 3
.PEN_DOWN
4 0 4
5 2 4
.PEN_UP
.SEGMENT WORD 0-2 OK "a \\"b"
.SEGMENT CHARACTER 0:0-0:1 ? "a"
.SEGMENT CHARACTER 0:2,2 ? "b"
"""


def contents(examples):
    return [(e.target, [stroke.tolist() for stroke in e.input.value], e.group) for e in examples]


def test_unipens_levels_ranges_and_coordinates(tmp_path):
    (data := tmp_path / "a.dat").write_text(UNIPEN)
    first, second = [[0, 0], [0, 5], [1, 9]], [[4, 0], [4, 2]]
    assert contents(read_words(data)) == [('a "b', [first, second], "ana")]
    assert contents(read_characters(data)) == [
        ("a", [first[:2]], "ana"),
        ("b", [first[2:], second], "ana"),
    ]
    for old, new, line in (("0-2", "0-3", 14), ("1 5 0", "1 5 x", 4)):
        data.write_text(UNIPEN.replace(old, new))
        with pytest.raises(UserError, match=f"line {line}"):
            read_words(data)


def test_inkmls_groups_and_differences(tmp_path):
    (tmp_path / "a.inkml").write_text(
        """<ink xmlns="http://www.w3.org/2003/InkML"><annotation type="truth">it</annotation>
        <trace xml:id="0">1125 18432,'23'43,"7"-8,3-5</trace><trace id="1">1 2, 3 4</trace>
        <traceGroup><annotation type="truth">all</annotation>
          <traceGroup><annotation type="truth">t</annotation><traceView traceDataRef="#1"/>
        </traceGroup></traceGroup></ink>"""
    )
    first = [[1125, -18432], [1148, -18475], [1178, -18510], [1211, -18540]]  # as in the standard
    assert contents(read_words(tmp_path)) == [("it", [first, [[1, -2], [3, -4]]], None)]
    assert contents(read_characters(tmp_path)) == [("t", [[[1, -2], [3, -4]]], None)]


def test_size_place_and_the_pens_speed_change_nothing():
    strokes = written("lvz", np.random.default_rng(0))
    slow = [np.repeat(stroke, 3, 0) / 64 + (500, -20) for stroke in strokes]
    frames, others = (Strokes().decode(input).frames for input in (strokes, slow))
    assert others == pytest.approx(frames, abs=1e-4)
    assert 0 < frames[:, 3].mean() < 0.5
    for dot in ([[(3, 3)]], [[(0, 0), (9, 0)]]):
        assert np.isfinite(Strokes().decode(dot).frames).all()


def test_midi_tells_a_held_note_from_a_repeated_one(tmp_path):
    path = str(write_midi(tmp_path / "a.mid", tune(60, 1)))
    kind = Music.infer([path], {})
    assert kind.written(kind.decode(path).roll) == {
        "prediction": [[60, 67], [60, 67], [60], [60]],
        "struck": [[60, 67], [67], [], []],
    }


def test_drums_broken_files_and_notes_off_the_piano(tmp_path):
    (tmp_path / "b.mid").write_bytes(b"MThd\0\0")
    for path in (write_midi(tmp_path / "a.mid", tune(40, 1), channel=9), tmp_path / "b.mid"):
        with pytest.raises(UserError, match=path.name):
            Music(3).decode(path)
    with pytest.raises(UserError, match="pitches 5, 120, and a piano's are 21 to 108"):
        Music().decode([[5, 21, 108, 120], []])


@given(st.lists(st.tuples(st.integers(21, 24), st.integers(0, 20), st.integers(1, 5)), min_size=1))
def test_a_roll_survives_being_written_as_midi(tmp_path_factory, notes):
    score = midi.Score(
        np.array([(p, start / 4, (start + n) / 4) for p, start, n in notes]), 400_000
    )
    roll, path = midi.to_roll(score, 4, ""), tmp_path_factory.getbasetemp() / "roll.mid"
    path.write_bytes(midi.to_midi(roll, 4, score.tempo))
    again = midi.read_midi(path)
    assert (midi.to_roll(again, 4, "").tolist(), again.tempo) == (roll.tolist(), 400_000)
