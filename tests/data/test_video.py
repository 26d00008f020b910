import shutil

import av
import numpy as np
import pytest
import torch
from media_samples import CODECS
from moving_digits import write_clip
from PIL import Image
from readings import reading

import netloupe
from netloupe import UserError
from netloupe.data.video import readers as clips
from netloupe.data.video.augment import ClipAugmentation
from netloupe.data.video.modality import Video


def ramp(count, height=32, width=48):
    """Each frame's brightness tells how far through the clip it is."""
    return (np.full((height, width, 3), 255 * i // count, np.uint8) for i in range(count))


@pytest.mark.parametrize("ending", [".mp4", ".avi", ".MOV", ".webm"])
@pytest.mark.parametrize(("count", "rate"), [(40, 30), (600, 5)])
def test_frames_are_evenly_apart_at_any_length_and_rate(tmp_path, ending, count, rate):
    write_clip(path := tmp_path / f"clip{ending}", ramp(count), rate, CODECS[ending])
    frames, seconds = clips.sample(path, 8, 6, 10)
    assert (frames.shape, seconds) == ((8, 6, 10, 3), pytest.approx(count / rate, 0.05))
    assert frames.mean((1, 2, 3)) == pytest.approx((np.arange(8) + 0.5) * 255 / 8, abs=9)
    assert np.array_equal(clips.sample(path.read_bytes(), 8, 6, 10)[0], frames)


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
@pytest.mark.parametrize(("count", "taken"), [(24, 24), (250, 2)])
def test_an_avi_whose_frames_are_reordered_is_sampled_on_time(tmp_path, codec, count, taken):
    options = {"bf": "2", "g": "30"} | ({"b_strategy": "0"} if codec == "libx264" else {})
    with av.open(path := tmp_path / "a.avi", "w") as file:
        stream = file.add_stream(codec, 10, options, width=32, height=32)
        for i in range(count):
            frame = np.full((32, 32, 3), i % 12 * 20, np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        file.mux(stream.encode())
    shown = (clips.sample(path, taken, 4, 4)[0].mean((1, 2, 3)) / 20).round()
    assert shown.tolist() == [int((i + 0.5) * count / taken) % 12 for i in range(taken)]


def test_a_clip_keeps_its_proportions(tmp_path):
    for name, shape in (("wide.mp4", (64, 128, 3)), ("tall.mp4", (128, 64, 3))):
        write_clip(tmp_path / name, np.full((4, *shape), 255, np.uint8))
    kind = Video.infer([tmp_path / "wide.mp4"], {"frames": 2, "image_size": 17})
    assert kind.describe() == "2 frames of 24×12 pixels, from about 128×64"
    assert kind.decode(tmp_path / "wide.mp4").frames.min() > 240
    is_white = kind.decode(tmp_path / "tall.mp4").frames > 240
    assert (is_white == np.isin(np.arange(24), range(9, 15))[:, None]).all()
    assert Video(2, 12, 24).decode(tmp_path / "tall.mp4").frames.min() > 240  # as in format 1


def test_a_gifs_frames_count_for_as_long_as_they_show(tmp_path):
    first, *rest = (Image.new("L", (9, 7), level) for level in (0, 100, 200))
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=[100, 500, 200])
    assert clips.sample(tmp_path / "a.gif", 8, 2, 2)[0][:, 0, 0, 0].tolist() == [
        0,
        *[100] * 5,
        200,
        200,
    ]
    first.save(tmp_path / "still.gif")
    assert clips.sample(tmp_path / "still.gif", 3, 2, 2)[0].shape == (3, 2, 2, 3)


@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_a_clip_is_turned_as_its_file_says(tmp_path, turns):
    upright = np.zeros((32, 64, 3), np.uint8)
    upright[:16, :16] = 255
    stored = np.ascontiguousarray(np.rot90(upright, -turns))
    with av.open(path := tmp_path / "phone.mov", "w") as file:
        stream = file.add_stream("libx264", 10, height=len(stored), width=stored.shape[1])
        stream.set_display_rotation(90 * turns)
        for _ in range(4):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(stored)))
        file.mux(stream.encode())
    assert clips.upright_size(path) == (32, 64)
    assert np.abs(clips.sample(path, 1, 32, 64)[0][0] - upright.astype(int)).mean() < 5


@pytest.mark.parametrize("ending", [".avi", ".webm", ".mkv"])
def test_half_a_file_is_not_taken_for_a_whole_clip(tmp_path, ending):
    noise = np.random.default_rng(0).integers(256, size=(80, 32, 32, 3), dtype="B")
    write_clip(path := tmp_path / f"a{ending}", noise, codec=CODECS.get(ending, "libx264"))
    with av.open(path) as file:  # a cut within a frame can make the file damaged instead
        middle = list(file.demux())[40].pos
    path.write_bytes(path.read_bytes()[:middle])
    with pytest.raises(UserError, match=r"cut short: it ends after \d.\d of its 8.0 seconds"):
        clips.sample(path, 8, 8, 8)


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    with av.open(path := tmp_path / "a.avi", "w") as file:
        file.metadata["title"] = "Cafe"
        stream = file.add_stream("mpeg4", 10, width=48, height=32)
        for frame in (*map(av.VideoFrame.from_ndarray, ramp(4)), None):
            file.mux(stream.encode(frame))
    assert b"Cafe" in (content := path.read_bytes())
    assert clips.sample(content.replace(b"Cafe", b"Caf\xe9"), 2, 4, 4)[1] == pytest.approx(0.4)


def test_a_white_drawing_on_transparency_stays_visible(tmp_path):
    frames = np.zeros((2, 8, 8, 4), np.uint8)
    frames[0, :4], frames[1, 4:] = 255, 255
    first, second = map(Image.fromarray, frames)
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second], duration=100, disposal=2)
    assert np.array_equal(clips.sample(tmp_path / "a.gif", 2, 8, 8)[0], frames[..., :3])


def test_damaged_clips_and_playlists_are_named(tmp_path):
    write_clip(tmp_path / "whole.avi", ramp(300), codec="mpeg4")
    whole = (tmp_path / "whole.avi").read_bytes()
    contents = {
        "empty.mp4": b"",
        "text.webm": b"no video" * 100,
        "head.avi": whole[:5000],
        "frameless.avi": whole[: whole.index(b"movi") + 4],
        "list.mp4": b"ffconcat version 1.0\nfile whole.avi\n",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    for name in [*contents, "missing.mp4"]:
        with pytest.raises(UserError, match=name):
            clips.sample(tmp_path / name, 4, 8, 8)


def test_a_clip_that_cannot_be_decoded_is_skipped_or_counted(slides, tmp_path, caplog):
    data = shutil.copytree(slides, tmp_path / "data")
    (data / "left/0.mp4").write_bytes((data / "left/0.mp4").read_bytes()[:300])
    run = netloupe.train(
        "classify", data, out=tmp_path / "run", epochs=1, size=8, frames=2, quiet=True
    )
    assert f"Skipped: {data / 'left/0.mp4'} is damaged" in caplog.text
    assert run.evaluate(data)["n"] == 32
    assert f"Counted as an error: {data / 'left/0.mp4'}" in caplog.text


def test_gifs_are_clips_only_if_they_move(slides, tmp_path):
    (tmp_path / "a").mkdir()
    Image.new("L", (4, 4)).save(tmp_path / "a/0.gif")
    assert reading("classify", tmp_path).modality == "image"
    shutil.copy(slides / "left/4.gif", tmp_path / "a/0.gif")
    assert reading("classify", tmp_path).modality == "video"


def test_augmentation_keeps_the_order_and_moves_all_frames_alike():
    pixels = torch.randint(100, (5, 1, 3, 16, 16)) + 10 * torch.arange(12)[:, None, None, None]
    (changed,) = ClipAugmentation(["crop", "warp", "flip"], 0.25)((pixels,))
    steps = changed.diff(dim=1).flatten(2)
    assert (steps == steps[..., :1]).all()
    assert set(steps.unique().tolist()) == {0, 10}
