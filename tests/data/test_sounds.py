import io

import av
import numpy as np
import pytest
import soundfile

from netloupe import UserError
from netloupe.data import cache
from netloupe.data.audio import readers
from netloupe.data.audio.modality import Audio
from netloupe.data.audio.readers import Segment, read_sound
from netloupe.data.video import readers as clips

RATE = 16_000
TIME = np.arange(6 * RATE) / RATE
STAIRS = (0.3 * np.sin(2 * np.pi * 400 * (1 + TIME // 1) * TIME)).astype(np.float32)
"""The pitch is 400 Hz in the first second, 800 Hz in the next, and so on."""
CODECS = {
    ".wav": "pcm_s16le", ".flac": "flac", ".mp3": "libmp3lame", ".opus": "libopus", ".m4a": "aac",
    ".aac": "aac", ".webm": "libopus", ".mka": "aac", ".mp4": "aac",
}  # fmt: skip


def write(path, samples=STAIRS, rate=RATE, codec_options=None, **options):
    with av.open(path, "w", options=options) as file:
        stream = file.add_stream(CODECS[path.suffix], rate, codec_options, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return str(path)


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


@pytest.mark.parametrize("ending", CODECS)
def test_each_format_is_read_whole_and_in_parts(tmp_path, ending):
    path = write(tmp_path / f"a{ending}")
    whole, rate = read_sound(path)
    assert ending in readers.SUFFIXES
    assert len(whole) / rate == pytest.approx(6, abs=0.15)
    assert np.array_equal(read_sound((tmp_path / f"a{ending}").read_bytes())[0], whole)
    for offset in (0.25, 4.25):
        part, start = read_sound(Segment(path, offset, 0.5))[0], round(offset * rate)
        assert (len(part), pitch(part, rate)) == (rate // 2, 400 * (1 + offset // 1))
        if ending != ".webm":  # whose times are whole milliseconds
            assert part == pytest.approx(whole[start : start + len(part)], abs=0.02)
    assert len(read_sound(Segment(path, 5, None))[0]) == pytest.approx(len(whole) - 5 * rate, 0.01)
    for offset, duration in ((5.5, 1), (7, 1), (60, None), (1e30, 1)):
        with pytest.raises(UserError, match="outside the recording"):
            read_sound(Segment(path, offset, duration))


def test_a_part_is_exact_and_the_limit_applies_to_it(tmp_path, monkeypatch):
    soundfile.write(path := str(tmp_path / "a.wav"), STAIRS, RATE, "FLOAT")
    monkeypatch.setattr(readers, "LONGEST", 2)
    assert np.array_equal(read_sound(Segment(path, 4.5, 0.25))[0], STAIRS[72_000:76_000])
    assert np.array_equal(read_sound(Segment(path, 5, 1.01))[0], STAIRS[80_000:])
    for input in (path, Segment(path, 1, 3), Segment(path, 1, None)):
        with pytest.raises(UserError, match="lasts over"):
            read_sound(input)
    for offset, duration in ((-1, 1), (0, 0), (np.nan, 1), (0, np.nan)):
        with pytest.raises(UserError, match="at least 0"):
            read_sound(Segment(path, offset, duration))


def test_parts_of_one_file_are_surveyed_cached_and_shown_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("NETLOUPE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "IN_MEMORY", 0)
    path, lost = write(tmp_path / "a.flac", rate=8000), UserError("It is lost.")
    parts = [Segment(path, 0, 0.5), Segment(path, 2, 0.5), Segment(path, 2, 1)]
    kind = Audio.infer([lost, *parts], {})
    assert kind.describe() == "8,000 samples a second"
    for _ in range(2):
        problem, *values = cache.decoded(kind, [lost, *parts], tmp_path, lambda *_: None)
        assert problem is lost
        for part, value in zip(parts, values, strict=True):
            assert np.array_equal(value.frames, kind.decode(part).frames)
    assert kind.render(values[1])["text"] == "a.flac from 2 s to 2.5 s (0.5 s)"


def test_an_mp3_is_read_whole_without_a_xing_header_or_after_padding(tmp_path):
    noisy = STAIRS * 0.01
    noisy[: RATE // 2] = np.random.default_rng(0).normal(0, 0.3, RATE // 2)  # the largest frames
    varying = {"flags": "+qscale", "global_quality": "0"}
    path = write(tmp_path / "a.mp3", noisy, RATE, varying, write_xing="0")
    assert len(read_sound(path)[0]) / RATE == pytest.approx(6, abs=0.15)
    whole = read_sound(write(tmp_path / "b.mp3"))[0]
    content = (tmp_path / "b.mp3").read_bytes()
    end = 10 + content[9]  # of the ID3 tag
    for padding in (3, 100_000):
        padded = content[:end] + bytes(padding) + content[end:] + b"TAG" + bytes(125)
        assert np.array_equal(read_sound(padded)[0], whole)


@pytest.mark.parametrize("ending", [".mp3", ".opus"])
def test_files_that_were_joined_are_read_to_the_end(tmp_path, ending):
    paths = [tmp_path / f"{rate}{ending}" for rate in (RATE, RATE // 2)]
    for path in paths:
        write(path, rate=int(path.stem))
    samples, rate = read_sound(b"".join(path.read_bytes() for path in paths))
    assert len(samples) / rate == pytest.approx(18, abs=0.5)


@pytest.mark.parametrize("ending", [".wav", ".flac", ".mp3", ".opus", ".m4a", ".webm"])
def test_half_a_file_is_not_taken_for_the_whole(tmp_path, ending):
    write(path := tmp_path / f"a{ending}", **{"movflags": "faststart"} if ending == ".m4a" else {})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UserError, match=rf"a\{ending} is (cut short|damaged)"):
        read_sound(path)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_that_was_written_to_a_pipe_is_whole(size):
    soundfile.write(file := io.BytesIO(), STAIRS, RATE, format="WAV")
    content = file.getvalue()
    piped = content[:40] + size.to_bytes(4, "little") + content[44:]
    assert np.array_equal(read_sound(piped)[0], read_sound(content)[0])


def test_channels_are_averaged_and_never_cancel(tmp_path):
    other = np.random.default_rng(0).normal(0, 0.1, len(STAIRS)).astype(np.float32)
    for right, expected in ((-STAIRS, STAIRS), (other, (STAIRS + other) / 2)):
        soundfile.write(tmp_path / "a.wav", np.stack([STAIRS, right], 1), RATE, "FLOAT")
        assert np.array_equal(read_sound(tmp_path / "a.wav")[0], expected)


def test_a_playlist_is_not_followed(tmp_path):
    write(tmp_path / "whole.m4a")
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile whole.m4a\n")
    with pytest.raises(UserError, match=r"list\.m4a is damaged"):
        read_sound(tmp_path / "list.m4a")


@pytest.mark.parametrize("is_cover", [True, False])
def test_cover_art_is_not_video(tmp_path, is_cover):
    with av.open(path := tmp_path / "a.mp4", "w") as file:
        sound, art = file.add_stream("aac", RATE, layout="mono"), file.add_stream("png", 1)
        art.width, art.height, art.pix_fmt = 8, 8, "rgb24"
        if is_cover:
            art.disposition = av.stream.Disposition.attached_pic
        frame = av.AudioFrame.from_ndarray(STAIRS[None], "flt", "mono")
        frame.sample_rate = RATE
        file.mux(art.encode(av.VideoFrame.from_ndarray(np.zeros((8, 8, 3), np.uint8))))
        file.mux([*art.encode(), *sound.encode(frame), *sound.encode()])
    assert clips.has_video(path) != is_cover
    assert not clips.has_video(write(tmp_path / "b.webm"))
    assert len(read_sound(path)[0]) / RATE == pytest.approx(6, abs=0.15)
