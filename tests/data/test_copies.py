"""Planted copies must be linked to their originals, and distinct examples to nothing."""

import io
import random

import numpy as np
import pytest
import soundfile
import soxr
from PIL import Image, ImageEnhance, ImageOps
from samples import draw_shape, whereabouts

from netloupe.data.audio.modality import Audio
from netloupe.data.copies.links import Components, most_copies, unchained
from netloupe.data.image.modality import Images
from netloupe.data.series.sensors import Sensors
from netloupe.data.signals import Framed
from netloupe.data.text.modality import Text
from netloupe.data.text.passages import Passages
from netloupe.data.text.sources import Sources
from netloupe.data.video.modality import Clip, Video


def components(kind, values):
    """Return the sorted groups of linked indices, which no order of the values may change."""
    results = []
    for order in (range(len(values)), np.random.default_rng(0).permutation(len(values)).tolist()):
        links = list(kind.near_copies([values[i] for i in order]))
        assert len(links) < max(1, len(values))
        forest, groups = Components(len(values), links), {}
        for place, i in enumerate(order):
            groups.setdefault(forest.root(place), []).append(i)
        results.append(sorted(sorted(group) for group in groups.values() if len(group) > 1))
    assert results[0] == results[1]
    return results[0]


def assert_finds(kind, originals, copies):
    """The copies are those of the first originals."""
    expected = [[i, len(originals) + i] for i in range(len(copies))]
    assert components(kind, [*originals, *copies]) == expected


def photographs(count, side):
    rng, cells = np.random.default_rng(0), 4 if side < 20 else 6
    grids = rng.integers(20, 220, (count, cells, cells, 3), np.uint8)
    return [Image.fromarray(grid).resize((side, side), Image.BICUBIC) for grid in grids]


def as_jpeg(image, quality=60):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def noisy(pixels, std=4, seed=0):
    noise = np.random.default_rng(seed).normal(0, std, np.shape(pixels))
    return (np.asarray(pixels) + noise).clip(0, 255).astype(np.uint8)


PICTURE_CHANGES = {
    "jpeg": as_jpeg,
    "resized": lambda image: image.resize((image.width * 3 // 4,) * 2),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.1),
    "contrast": lambda image: ImageEnhance.Contrast(image).enhance(0.7),
    "noisy": noisy,
    "mirrored": ImageOps.mirror,
    "cropped": lambda image: image.resize(image.size, box=(0.03 * image.width, 0, *image.size)),
}


@pytest.mark.parametrize("change", PICTURE_CHANGES.values(), ids=PICTURE_CHANGES)
@pytest.mark.parametrize(("channels", "side"), [(3, 12), (1, 40)])
def test_changed_pictures_are_linked(change, channels, side):
    kind, images = Images(channels, side, side), photographs(60, side)
    copies = [kind.decode(change(image)) for image in images[:20]]
    assert_finds(kind, [kind.decode(image) for image in images], copies)


def test_copies_are_found_among_more_pictures_than_pivots():
    pictures = [np.asarray(image) for image in photographs(3000, 12)]
    groups = components(Images(3, 12, 12), pictures + [noisy(pixels) for pixels in pictures[:500]])
    assert len(groups) >= 495
    assert all(group == [group[0], 3000 + group[0]] for group in groups)


@pytest.mark.parametrize("size", [(32, 21), (20, 32)])
def test_padding_hides_no_copy(size):
    images = [ImageEnhance.Contrast(i.resize(size)).enhance(0.3) for i in photographs(40, 32)]
    images += [ImageEnhance.Contrast(image).enhance(0.7) for image in images[:10]]
    values = [np.asarray(ImageOps.pad(image, (32, 32))) for image in images]
    assert_finds(Images(3, 32, 32), values[:40], values[40:])


def test_many_copies_of_each_picture_form_one_group():
    kind, qualities = Images(3, 12, 12), range(50, 100, 5)
    values = [kind.decode(as_jpeg(image, q)) for image in photographs(12, 12) for q in qualities]
    assert components(kind, values) == np.arange(120).reshape(12, 10).tolist()


def test_a_class_of_pictures_that_look_alike_is_not_linked():
    looks = photographs(3, 16)
    values = [noisy(looks[i % 3], seed=i) for i in range(90)]
    assert components(Images(3, 16, 16), values) == []


def test_few_generated_shapes_are_linked():
    rng, kind = np.random.default_rng(0), Images(1, 16, 16)
    values = [kind.decode(draw_shape(name, rng)) for name in ("bar", "cross", "post") * 40]
    assert max(map(len, components(kind, values)), default=1) <= 4


def test_one_shape_in_two_colours_is_not_a_copy():
    shapes = [np.asarray(image)[..., :1] > 120 for image in photographs(20, 24)]
    colours = np.array([(255, 0, 0), (0, 130, 0)], np.uint8)
    assert components(Images(3, 24, 24), [s * colour for s in shapes for colour in colours]) == []


def test_clips_with_one_background_are_told_apart_by_what_moves():
    rng, clips = np.random.default_rng(0), []
    for _ in range(30):
        frames = np.stack([np.asarray(photographs(1, 32)[0])] * 8)
        for frame, (y, x) in zip(frames, np.linspace(*rng.integers(0, 26, (2, 2)), 8), strict=True):
            frame[int(y) : int(y) + 6, int(x) : int(x) + 6] = 255
        clips.append(Clip(frames, 1.0))
    assert_finds(Video(8, 32, 32), clips, [Clip(noisy(c.frames, 3), 1.0) for c in clips[:10]])


def walks(count, length, channels):
    return np.random.default_rng(0).normal(size=(count, length, channels)).cumsum(1).round(3)


def series(windows):
    return [Framed(np.asarray(window, np.float32)) for window in windows]


@pytest.mark.parametrize("channels", [1, 12])
@pytest.mark.parametrize("stride", [1, 7, 30, 54])
def test_the_windows_of_each_recording_are_linked(stride, channels):
    starts = range(0, 10 * stride, stride)
    windows = [walk[s : s + 60] for walk in walks(3, 600, channels) for s in starts]
    assert components(Sensors(), series(windows)) == np.arange(30).reshape(3, 10).tolist()


def test_windows_of_any_length_are_linked_only_where_they_overlap():
    (walk,) = walks(1, 400, 2)
    walk[200:230] = walk[200]
    spans = [(0, 100), (20, 35), (0, 12), (90, 150), (150, 200), (205, 260), (190, 245), (300, 400)]
    windows = series(walk[start:end] for start, end in spans)
    assert components(Sensors(), windows) == [[0, 1, 2, 3], [4, 5, 6]]


def test_a_column_that_counts_the_rows_hides_no_overlap():
    clock = np.arange(60)[:, None] / 50
    windows = [np.hstack([clock, walk[s : s + 60]]) for walk in walks(3, 110, 2) for s in (0, 50)]
    assert components(Sensors(), series(windows)) == [[0, 1], [2, 3], [4, 5]]


def test_overlapping_windows_are_linked_though_each_was_standardised():
    windows = [walk[s : s + 80] for walk in walks(4, 200, 1) for s in range(0, 100, 20)]
    values = series((window - window.mean()) / window.std() for window in windows)
    assert components(Sensors(), values) == np.arange(20).reshape(4, 5).tolist()


def test_rounded_and_noisy_series_are_linked():
    windows, rng = walks(60, 50, 3), np.random.default_rng(1)
    copies = [*windows[:10].round(1), *rng.normal(windows[10:20], 0.03)]
    assert_finds(Sensors(), series(windows), series(copies))


def test_flat_saturated_and_coarse_series_are_not_linked():
    windows = walks(200, 60, 1)
    padded = np.pad(windows, ((0, 0), (40, 40), (0, 0)))
    for values in (
        padded,
        windows.clip(-2, 2),
        (windows / 3).round(),
        windows[:, :1].repeat(60, 1),
    ):
        assert components(Sensors(), series(np.unique(values, axis=0))) == []


def test_waves_of_one_pace_are_not_chained_together():
    phases = np.random.default_rng(0).uniform(0, 6, (300, 1, 1))
    waves = np.sin(0.4 * np.arange(60)[:, None] + phases).round(3)
    assert max(map(len, components(Sensors(), series(waves))), default=1) <= most_copies(300)


def babble(seed, rate=16_000):
    """Return a second and a half of short chords."""
    rng, time = np.random.default_rng(seed), np.arange(rate // 10) / rate
    chords = np.sin(2 * np.pi * rng.uniform(100, 5000, (15, 8, 1)) * time).mean(1)
    return (chords * np.hanning(len(time)) * rng.uniform(0.3, 1, (15, 1))).ravel()


def as_file(samples, rate=16_000, format="WAV"):
    soundfile.write(file := io.BytesIO(), samples, rate, format=format)
    return file.getvalue()


def test_changed_and_cut_sounds_are_linked():
    kind, sounds = Audio(), [babble(seed) for seed in range(30)]
    copies = [
        as_file(sounds[0], format="MP3"),
        as_file(sounds[1], format="OGG"),
        as_file(0.2 * sounds[2]),
        as_file(soxr.resample(sounds[3], 16_000, 44_100), 44_100),
        as_file(np.concatenate([sounds[4][9_030:], babble(99)[:9_000]])),
    ]
    assert_finds(kind, [kind.decode(as_file(s)) for s in sounds], [*map(kind.decode, copies)])


def prose(count, length):
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefgh", k=5)) for _ in range(300)]
    return [" ".join(rng.choices(words, k=length)) for _ in range(count)]


@pytest.mark.parametrize("kind", [Text(), Passages(), Passages(tokens="characters"), Sources()])
def test_reworded_texts_are_linked(kind):
    short, long = prose(4, 6), prose(40, 30)[5:]
    words = long[0].split()
    copies = [
        f'"{short[0].upper()}"!!',
        short[1].replace(" ", " ,  "),
        f"RT @some_one: {short[2]}",
        f"{short[3]} https://example.org/a?b=1",
        " ".join([*words[:5], "new", *words[6:20], *words[21:]]),
    ]
    assert_finds(kind, [*map(kind.decode, short + long)], [*map(kind.decode, copies)])


def test_texts_that_differ_in_what_matters_are_not_linked():
    texts = [
        *(f"I want to fly from Boston to {city} on Monday" for city in ("Denver", "Dallas")),
        *("good film 17", "bad film 17", "good film 18", "good film 😀", "good film 😡"),
        *("1.5", "15", "-15", "1 5", "12+3", "1+23", "12-3", "12*3", "?", "!"),
        *("https://example.org/a", "https://example.org/b", "这部电影很好", "这部电影很差"),
        *(f"{prose(1, 40)[0]} {word}" for word in set(prose(30, 1))),
    ]
    assert components(Passages(), [*map(Passages().decode, texts)]) == []


def test_stories_from_one_template_are_not_linked():
    rows, kind = whereabouts(400), Sources(asked=True)
    story = [passage for passage, _, _ in rows]
    inputs = {(" ".join(story[i : i + 4]), rows[i][1]) for i in range(len(rows))}
    assert components(kind, [*map(kind.decode, sorted(inputs))]) == []


@pytest.mark.parametrize("count", [0, 1, 2, 2000])
@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Images(3, 1, 1), np.zeros((1, 1, 3), np.uint8)),
        (Images(3, 12, 12), np.asarray(photographs(1, 12)[0])),
        (Video(1, 4, 4), Clip(np.full((1, 4, 4, 3), 9, np.uint8), 1.0)),
        (Sensors(), Framed(np.zeros((1, 2), np.float32))),
        (Sensors(), series(walks(1, 30, 2))[0]),
        (Audio(), Framed(np.full((3, 40), -16, np.float32))),
        (Text(), Text().decode("")),
        (Text(), Text().decode(prose(1, 30)[0])),
    ],
)
def test_blank_and_equal_values_give_few_links(kind, value, count):
    assert len(components(kind, [value] * count)) <= 1


def test_a_chain_is_broken_at_its_weak_links():
    chain = {(i, i + 1): 0.9 if i % 2 else 0.1 for i in range(99)}
    assert unchained(100, chain) == [(i, i + 1) for i in range(0, 100, 2)]
    assert len(unchained(100, dict.fromkeys(chain, 0.0))) == 99
