"""Files that a table or a list names."""

import json

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image
from readings import pairs, reading
from samples import write_table

from netloupe import UserError
from netloupe.data.audio.readers import Segment


def pictures(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(folder / name)
    return [str(folder / name) for name in names]


def sounds(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / name, np.zeros(800), 8000)
    return [str(folder / name) for name in names]


@pytest.mark.parametrize(
    ("table", "title", "cell", "file"),
    [
        ("train.csv", "id_code", "f{:x}3", "train_images/f{:x}3.png"),
        ("train.csv", "id", "{}", "train/{}.png"),
        ("train.csv", "Image", "{}.jpg", "train/{}.jpg"),
        ("labels.csv", "name", "im_{}", "im_{}.PNG"),
        ("labels.csv", "file", "IM{}.JPG", "photos/im{}.jpg"),
        ("labels.csv", "path", "a\\{}.png", "data/a/{}.png"),
        ("labels.csv", "path", "/home/else/{}.png", "pics/{}.png"),
        ("labels.csv", "photo", "my photo {}.png", "my photo {}.png"),
        ("meta/all.csv", "filename", "{}.png", "images/{}.png"),
    ],
)
def test_listed_files_are_found(tmp_path, table, title, cell, file):
    paths = pictures(tmp_path, [file.format(i) for i in range(12)])
    pictures(tmp_path, [f"test/{file.format(i).rpartition('/')[2]}" for i in range(12)])
    (tmp_path / table).parent.mkdir(exist_ok=True)
    rows = [(cell.format(i), i % 2) for i in range(12)]
    found = reading("classify", write_table(tmp_path / table, [(title, "grade"), *rows]))
    assert (found.modality, [example.input for example in found.examples]) == ("image", paths)


def test_a_moved_file_is_not_replaced_by_its_namesake(tmp_path):
    names = [f"{label}/{i}.png" for label in ("cat", "dog") for i in range(5)]
    pictures(tmp_path / "all", names[1:])
    data = write_table(tmp_path / "a.csv", [("path", "label"), *((n, n[:3]) for n in names)])
    assert pairs("classify", data)[0] == (str(tmp_path / "cat/0.png"), "cat")


def test_files_of_one_name_in_two_folders_are_asked_about(tmp_path):
    pictures(tmp_path, [f"{folder}/{i}.png" for folder in ("images", "masks") for i in range(6)])
    data = write_table(tmp_path / "a.csv", [("id", "label"), *((i, i % 2) for i in range(6))])
    with pytest.raises(UserError, match=r"line 2 could name any of .*images.*masks"):
        reading("classify", data)


@pytest.mark.parametrize("task", ["classify", "translate", "transcribe", "generate"])
@pytest.mark.parametrize("cell", ["{:012x}", "IMG_{}.jpg", "scans/{}.dcm", "https://a.org/{}.png"])
def test_ids_and_paths_are_never_text(tmp_path, task, cell):
    rows = [(cell.format(7919 * i + 11), ["a red one", "a blue one"][i % 2]) for i in range(20)]
    rows = [("item", "label"), *rows] if task != "generate" else [row[:1] for row in rows]
    with pytest.raises(UserError, match="no such files were found"):
        reading(task, write_table(tmp_path / "a.csv", rows))


def test_a_list_of_paths_and_labels(tmp_path):
    paths = pictures(tmp_path, [f"some images/{i}.png" for i in range(6)])
    lines = [f"some images/{i}.png {['cat', 'big dog'][i % 2]}\n" for i in range(6)]
    (tmp_path / "list.txt").write_text("".join(lines))
    assert pairs("classify", tmp_path / "list.txt") == list(
        zip(paths, ["cat", "big dog"] * 3, strict=True)
    )


def test_folds_are_not_classes(tmp_path):
    names = [f"fold{1 + i // 6}/{i}.png" for i in range(12)]
    pictures(tmp_path, names)
    rows = [(name.partition("/")[2], name[4], "ab"[i % 2]) for i, name in enumerate(names)]
    write_table(tmp_path / "meta.csv", [("file", "fold", "class"), *rows])
    with pytest.raises(UserError, match="Give the table's path"):
        reading("classify", tmp_path)
    write_table(tmp_path / "meta.csv", [("file", "class"), *(row[:2] for row in rows)])
    assert {label for _, label in pairs("classify", tmp_path)} == {"fold1", "fold2"}


def test_a_class_of_files_that_cannot_be_read_is_not_dropped(tmp_path):
    pictures(tmp_path, [f"{label}/{i}.png" for label in "ab" for i in range(40)])
    (tmp_path / "fox").mkdir()
    (tmp_path / "fox/1.nef").touch()
    with pytest.raises(UserError, match=r"class \S+fox would be left out"):
        reading("classify", tmp_path)


def test_sound_lists(tmp_path):
    paths = sounds(tmp_path, [f"{s}/7/{s}-7-{n}.flac" for s in (1, 2) for n in (0, 1)])
    for s in (1, 2):
        (tmp_path / f"{s}/7/{s}-7.trans.txt").write_text(f"{s}-7-0 GO ON\n{s}-7-1 STOP\n")
    found = reading("transcribe", tmp_path).examples
    assert [(e.input, e.target, e.group) for e in found] == list(
        zip(paths, ["GO ON", "STOP"] * 2, "1122", strict=True)
    )
    (tmp_path / "1/7/1-7-1.flac").unlink()
    with pytest.raises(UserError, match=r"not both: \S+1-7-1"):
        reading("transcribe", tmp_path)


def test_texts_in_files_beside_the_sounds_or_named_by_a_table(tmp_path):
    paths = sounds(tmp_path, [f"wav/{i}.wav" for i in range(4)])
    for i in range(4):
        (tmp_path / f"wav/{i}.txt").write_text(f"say {i}\n")
    data = write_table(tmp_path / "a.csv", [(f"wav/{i}.wav", f"wav/{i}.txt") for i in range(4)])
    expected = [(path, f"say {i}") for i, path in enumerate(paths)]
    assert pairs("transcribe", data) == pairs("transcribe", tmp_path / "wav") == expected


@pytest.mark.parametrize("title", ["speaker", "name", "who", "Gender"])
def test_names_are_never_transcripts(tmp_path, title):
    sounds(tmp_path, [f"{i}.wav" for i in range(8)])
    rows = [(f"{i}.wav", ["Ann Lee", "Bo Reed"][i % 2]) for i in range(8)]
    with pytest.raises(UserError, match="--target"):
        reading("transcribe", write_table(tmp_path / "a.csv", [("path", title), *rows]))


@pytest.mark.parametrize("task", ["transcribe", "classify"])
@pytest.mark.parametrize(
    ("titles", "spell"),
    [
        ("offset duration", lambda t: (t, 0.5)),
        ("start end", lambda t: (t, t + 0.5)),
        ("start_ms end_ms", lambda t: (1000 * t, 1000 * t + 500)),
        ("StartTime EndTime", lambda t: (f"00:00:{t:04.1f}", f"00:00:{t + 0.5:04.1f}")),
        ("start stop duration", lambda t: (int(8000 * t), int(8000 * t + 4000), 0.5)),
    ],
)
def test_parts_of_a_recording(tmp_path, task, titles, spell):
    (path,) = sounds(tmp_path, ["talk.wav"])
    rows = [("talk.wav", *spell(i / 2), "ab"[i % 2]) for i in range(6)]
    data = write_table(tmp_path / "a.csv", [("audio", *titles.split(), "label"), *rows])
    assert [input for input, _ in pairs(task, data)] == [
        Segment(path, i / 2, 0.5) for i in range(6)
    ]


def test_times_beside_files_that_may_be_cut_already_are_asked_about(tmp_path):
    paths = sounds(tmp_path, [f"{i}.wav" for i in range(6)])
    rows = [(f"{i}.wav", i + 0.5, i + 1.5, "ab"[i % 2]) for i in range(6)]
    data = write_table(tmp_path / "a.csv", [("file", "start", "end", "class"), *rows])
    with pytest.raises(UserError, match="--time start --time end"):
        reading("classify", data)
    assert pairs("classify", data, time="none")[1][0] == paths[1]
    assert pairs("classify", data, time=("start", "end"))[1][0] == Segment(paths[1], 1.5, 1.0)


def test_squad_and_lists_of_captions(tmp_path):
    asked = [{"id": "q1", "question": "Who?", "answers": [{"text": "Ann", "answer_start": 0}]}]
    asked += [{"id": "q2", "question": "Why?", "answers": [], "is_impossible": True}]
    article = {"title": "T", "paragraphs": [{"context": "Ann left.", "qas": asked}]}
    for indent in (None, 1):
        (data := tmp_path / "a.json").write_text(
            json.dumps({"version": 2, "data": [article]}, indent=indent)
        )
        assert pairs("translate", data) == [
            (("Ann left.", "Who?"), "Ann"),
            (("Ann left.", "Why?"), ""),
        ]
    (path,) = pictures(tmp_path, ["1.png"])
    data.write_text(json.dumps([{"image": "1.png", "captions": ["a cat", "a pet"]}]))
    assert pairs("translate", data) == [(path, "a cat"), (path, "a pet")]


def test_the_id_that_names_the_files_is_the_input(tmp_path):
    paths = pictures(tmp_path, [f"images/{i}.png" for i in range(20)])
    frame = pd.DataFrame({"image_id": range(19, -1, -1), "title": list("abcdefghijklmnopqrst")})
    frame.assign(id=range(20), label=[0, 1] * 10).to_csv(tmp_path / "a.csv")
    assert [path for path, _ in pairs("classify", tmp_path / "a.csv")] == paths[::-1]
