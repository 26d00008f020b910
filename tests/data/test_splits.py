"""The validation split is honest, and follows from the inputs and the seed alone."""

import random
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from readings import sides
from samples import write_table

import netloupe
from netloupe.data.splits import hold_out


def held(inputs, classes=None, groups=None, share=0.1, seed=0):
    none = [None] * len(inputs)
    identities = [repr(input).encode() for input in inputs]
    return set(hold_out(identities, (), groups or none, classes or none, share, seed))


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 3)), min_size=1), st.integers(0, 9))
def test_copies_stay_on_one_side_and_a_class_is_never_all_held_out(rows, seed):
    classes = [label for _, label in rows]
    out = held(rows, classes, share=0.3, seed=seed)
    kept = set(range(len(rows))) - out
    assert not {rows[i] for i in out} & {rows[i] for i in kept}
    assert {classes[i] for i in kept} == set(classes)


def test_labels_order_and_other_examples_move_nothing():
    inputs, chance = list(range(1000)), random.Random(0)
    before = held(inputs, [i % 2 for i in inputs])
    assert 80 < len(before) < 120
    assert held(inputs, [chance.randrange(3) for _ in inputs]) == before
    more = chance.sample(range(1500), 1500)
    assert {more[i] for i in held(more)} & set(inputs) == before
    assert len(held(inputs, seed=1) & before) < 25


@pytest.mark.parametrize("seed", range(20))
def test_groups_stay_whole_and_a_small_class_is_validated(seed):
    groups, classes = [i // 5 for i in range(300)], ["a"] * 280 + ["b"] * 20
    out = held(range(300), classes, groups, seed=seed)
    assert len(out) == 5 * len({groups[i] for i in out})
    assert {classes[i] for i in out} == {"a", "b"}
    assert 20 <= len(out) <= 45


def test_a_phrase_that_every_speaker_says_does_not_join_them():
    inputs, groups = [i if i % 10 else "thanks" for i in range(200)], [i // 10 for i in range(200)]
    out = held(inputs, groups=groups)
    assert 0 < len(out) == 10 * len({groups[i] for i in out})


def test_a_file_that_holds_every_story_twice_keeps_the_copies_together():
    inputs, stories = list(range(60)) * 2, [i // 3 for i in range(120)]
    out = held(inputs, groups=stories)
    assert len(out) == 2 * len({inputs[i] for i in out}) > 0


def test_classes_of_two_examples_give_only_the_share():
    assert 40 <= len(held(range(600), [i % 300 for i in range(600)])) <= 80


@pytest.mark.parametrize("speakers", [2, 3, 20])
def test_a_speaker_is_on_one_side_however_few_there_are(speakers):
    rows = [(f"note {i} of {i % speakers}", "ab"[i // 7 % 2], i % speakers) for i in range(200)]
    frame = pd.DataFrame(rows, columns=["text", "label", "speaker"])
    train, valid = ({example.group for example in side} for side in sides("classify", frame))
    assert (bool(valid), train & valid) == (True, set())
    assert sides("classify", frame, group="none")[1][0].group is None


def test_saved_copies_stay_together_and_moving_a_file_to_another_class_moves_no_other(tmp_path):
    chance = np.random.default_rng(0)
    for i in range(40):
        image = Image.fromarray(chance.integers(0, 255, (4, 4, 3), np.uint8)).resize((16, 16))
        (tmp_path / "ab"[i % 2]).mkdir(exist_ok=True)
        for quality in (95, 85, 75):
            image.save(tmp_path / "ab"[i % 2] / f"{i}_{quality}.jpg", quality=quality)

    def originals(**settings):
        both = sides("classify", tmp_path, **settings)
        return [{e.source.rpartition("/")[2].partition("_")[0] for e in side} for side in both]

    train, valid = originals()
    assert (len(valid) > 3, train & valid) == (True, set())
    for file in list((tmp_path / "a").glob("[024]_*")):
        shutil.move(file, tmp_path / "b")
    assert originals()[1] == originals(image_size=12)[1] == valid


def test_overlapping_windows_stay_together_or_training_stops(tmp_path):
    def write(folder, recordings):
        for r in range(recordings):
            walk = np.random.default_rng(r).normal(size=(140, 2)).cumsum(0).round(3).tolist()
            (folder / "ab"[r % 2]).mkdir(parents=True, exist_ok=True)
            for start in range(0, 100, 20):
                rows = [("x", "y"), *walk[start : start + 40]]
                write_table(folder / "ab"[r % 2] / f"{r}_{start}.csv", rows)
        return folder

    both = sides("classify", write(tmp_path / "many", 12))
    train, valid = ({e.source.rpartition("_")[0] for e in side} for side in both)
    assert (bool(valid), train & valid) == (True, set())
    with pytest.raises(netloupe.UserError, match=r"copies and overlaps.*--group none"):
        sides("classify", write(tmp_path / "two", 2))
