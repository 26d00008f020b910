"""What each column is taken for, and what is refused rather than guessed."""

import json
import random

import numpy as np
import openpyxl
import pandas as pd
import pytest
import soundfile
from PIL import Image
from readings import pairs, reading, roles, unlabelled
from samples import reviews, write_table

import netloupe
from netloupe import UserError
from netloupe.data.audio.readers import Segment

TEXTS = [text for text, _ in reviews(60)]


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


def labelled(tmp_path, cells, title="label", **options):
    rows = [(f"{TEXTS[i % 60]} {i}", label) for i, label in enumerate(cells)]
    data = write_table(tmp_path / "a.csv", [("text", title), *rows])
    return [label for _, label in pairs("classify", data, **options)]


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


WAVES = np.random.default_rng(0).normal(size=(12, 20)).round(3)
CLASSES = ["1", "2"] * 6


@pytest.mark.parametrize(
    "form", ["ucr", "last", "spaces", "named", "pandas", "ts", "lists", "frame"]
)
def test_a_series_on_each_row(tmp_path, form):
    rows, data = list(zip(CLASSES, WAVES.tolist(), strict=True)), tmp_path / "a.csv"
    if form == "ucr":
        data = write_table(tmp_path / "a.tsv", [[c, *w] for c, w in rows], delimiter="\t")
    elif form == "last":
        write_table(data, [[*w, c] for c, w in rows])
    elif form == "spaces":
        (data := tmp_path / "a.txt").write_text(
            "".join(f"  {c}  {'  '.join(map(str, w))}\n" for c, w in rows)
        )
    elif form == "named":
        header = ["id", *(f"X{i}" for i in range(20)), "y"]
        write_table(data, [header, *([f"r{i}", *w, c] for i, (c, w) in enumerate(rows))])
    elif form == "pandas":
        pd.DataFrame(WAVES).assign(label=CLASSES).to_csv(data)
    elif form == "ts":
        lines = [f"{','.join(map(str, w))}:{c}" for c, w in rows]
        (data := tmp_path / "a.ts").write_text(
            "\n".join(["#note", "@classLabel true 1 2", "@data", *lines])
        )
    elif form == "lists":
        (data := tmp_path / "a.jsonl").write_text(
            "\n".join(json.dumps({"x": w, "y": c}) for c, w in rows)
        )
    else:
        data = pd.DataFrame({"signal": list(WAVES), "kind": CLASSES})
    found = reading("classify", data)
    assert (found.modality, [example.target for example in found.examples]) == ("sensors", CLASSES)
    assert np.array_equal([example.input[:, 0] for example in found.examples], WAVES)


def test_series_of_several_channels_and_unequal_lengths(tmp_path):
    (data := tmp_path / "a.ts").write_text(
        "@classLabel true a b\n@data\n1,2,3:4,?,6:a\n7,8,9,10:1,2,3,4:b\n"
    )
    (first, _), (second, _) = pairs("classify", data)
    assert np.array_equal(first, [[1, 4], [2, np.nan], [3, 6]], equal_nan=True)
    assert second.shape == (4, 2)
    padded = [
        [c, *w[: 10 + i], *["NaN"] * (10 - i)]
        for i, (c, w) in enumerate(zip(CLASSES[:10], WAVES.tolist(), strict=False))
    ]
    found = pairs("classify", write_table(tmp_path / "a.tsv", padded, delimiter="\t"))
    assert [len(series) for series, _ in found] == list(range(10, 20))


def test_pixels_on_each_row(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (12, 8, 8))
    frame = pd.DataFrame(pixels.reshape(12, -1)).add_prefix("pixel").assign(label=CLASSES)
    assert np.array_equal([image for image, _ in pairs("classify", frame)], pixels)
    assert np.array_equal(unlabelled("classify", frame.drop(columns="label"), "image"), pixels)


@pytest.mark.parametrize("form", ["recording", "scales"])
def test_numbered_sensors_are_no_series_unless_the_user_says_so(form):
    noise = np.random.default_rng(0).normal(size=(200, 12))
    values = noise.cumsum(0) if form == "recording" else noise * 10.0 ** (np.arange(12) % 4)
    frame = pd.DataFrame(values).add_prefix("s").assign(label=["a"] * 100 + ["b"] * 100)
    with pytest.raises(UserError, match="cut it into windows"):
        reading("classify", frame)
    assert np.allclose(pairs("classify", frame, "s*")[0][0][:, 0], values[0])


def test_separate_measurements_are_refused():
    frame = pd.DataFrame(WAVES[:, :4], columns=list("abcd")).assign(name=TEXTS[:12], label=CLASSES)
    frame["name"] = [f"Mr {'abcdefghijkl'[i]}son" for i in range(12)]
    with pytest.raises(UserError, match="cut it into windows"):
        reading("classify", frame)


@pytest.mark.parametrize(
    "labels",
    [
        [round(50 + 1.37 * i, 1) for i in range(200)],
        [1000 * (40 + i % 60) for i in range(200)],
        [18 + i % 50 for i in range(400)],
        [f"${i * 3},000" for i in range(1, 100)],
        [f"{i % 21 / 20:.2f}" for i in range(200)],
    ],
)
def test_a_quantity_is_no_class(tmp_path, labels):
    with pytest.raises(UserError, match="quantity"):
        labelled(tmp_path, labels, "target")
    assert labelled(tmp_path, labels, "target", labels="exact") == list(map(str, labels))


@pytest.mark.parametrize(
    "labels",
    [
        [1, 2, 3, 4, 5],
        [0.5, 1.5, 2.5],
        list(range(77)),
        [200, 404, 500],
        ["1.1", "1.10"],
        ["01", "1"],
    ],
)
def test_numbers_that_are_classes(tmp_path, labels):
    assert labelled(tmp_path, labels * 5, "y") == list(map(str, labels * 5))


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", "a,b"],
        ["news", "sport", "news; sport"],
        ["Action|Drama", "Drama", "Drama|War"],
        ["['a']", "['a', 'b']"],
        ["x", "y", "z", "x y", "y z", "x z"],
    ],
)
def test_several_labels_are_refused(tmp_path, labels):
    with pytest.raises(UserError, match="several labels"):
        labelled(tmp_path, labels * 9)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["0", "1", "0.0", "1.0"] * 9, {"0", "1"}),
        (["good"] * 20 + ["bad"] * 9 + ["Good", "bad.", " BAD"], {"good", "bad"}),
        (list("aAbB") * 9, set("aAbB")),
        (["Am", "AM", "C"] * 9, {"Am", "AM", "C"}),
        (["C", "C++", "C#"] * 9, {"C", "C++", "C#"}),
        (["['a']", "['b']"] * 9, {"a", "b"}),
        (["good", "very good", "Austin, TX"] * 9, {"good", "very good", "Austin, TX"}),
    ],
)
def test_spellings_of_a_label(tmp_path, labels, classes):
    assert set(labelled(tmp_path, labels)) == classes


def test_a_rare_letter_is_asked_about(tmp_path):
    labels = ["Y", "N"] * 20 + ["y"]
    with pytest.raises(UserError, match="labels=merged"):
        labelled(tmp_path, labels)
    assert set(labelled(tmp_path, labels, labels="merged")) == {"Y", "N"}


@pytest.mark.parametrize("title", ["speaker", "Patient ID", "subject_id", "lesion_id", "user"])
def test_a_group_is_found_by_its_name(title):
    frame = pd.DataFrame({"id": range(60), "text": TEXTS, "mood": ["a", "b"] * 30})
    found = reading("classify", frame.assign(**{title: [i // 5 for i in range(60)]}))
    assert roles(found) == {"id": "id", "text": "input", "mood": "target", title: "group"}
    assert [example.group for example in found.examples] == [str(i // 5) for i in range(60)]


def test_flags_override_and_none_is_dropped():
    frame = pd.DataFrame({"text": TEXTS, "title": TEXTS[::-1], "label": ["a", "b"] * 30})
    frame = frame.assign(speaker=[i // 5 for i in range(60)], room=[i // 10 for i in range(60)])
    found = reading("classify", frame, "title", "room", "none")
    assert roles(found) == dict(
        text="ignored", title="input", label="ignored", speaker="ignored", room="target"
    )
    both = reading("classify", frame, group=("speaker", "room")).examples
    assert len({example.group for example in both}) == 6
    for flags in ({"input": ("text", "title")}, {"target": ("label", "room")}):
        with pytest.raises(UserError, match=r"takes one --\w+ here, not 2"):
            reading("classify", frame, **flags)
    with pytest.raises(UserError, match="no use for --time"):
        reading("tag", frame, time="room")


def test_a_first_row_in_doubt_is_asked_about(tmp_path):
    rows = [
        ("where is my parcel", "delivery"),
        *((text, "ab"[i % 2]) for i, text in enumerate(TEXTS)),
    ]
    data = write_table(tmp_path / "a.csv", rows)
    with pytest.raises(UserError, match="header=true"):
        reading("classify", data)
    assert (pairs("classify", data, header=False), pairs("classify", data, header=True)) == (
        rows,
        rows[1:],
    )


def test_texts_that_start_with_a_number_keep_it(tmp_path):
    rows = [(f"{1 + i % 2} stars for film {i}", "ab"[i % 2]) for i in range(20)]
    assert pairs("classify", write_table(tmp_path / "a.csv", rows)) == rows
    (tmp_path / "new.txt").write_text("".join(f"{text}\n" for text, _ in rows))
    assert unlabelled("classify", tmp_path / "new.txt", "text", ("1",), ("2",)) == [
        t for t, _ in rows
    ]


def test_a_hidden_sheet_is_passed_over_and_another_can_be_chosen(tmp_path):
    book, data = openpyxl.Workbook(), tmp_path / "a.xlsx"
    for name, count in (("Lists", 4), ("May", 6), ("June", 8)):
        sheet = book.create_sheet(name)
        for row in [("text", "label"), *((TEXTS[i], i % 2) for i in range(count))]:
            sheet.append(row)
    book["Lists"].sheet_state = "hidden"
    book.save(data)
    with pytest.raises(UserError, match="sheet=NAME"):
        reading("classify", data)
    assert [len(pairs("classify", data, sheet=name)) for name in ("june", "Lists")] == [8, 4]
    book["May"].sheet_state = "hidden"
    book.save(data)
    assert len(pairs("classify", data)) == 8


def test_pandas_index_is_no_data(tmp_path):
    frame = pd.DataFrame({"de": TEXTS, "en": TEXTS[::-1]}).sample(frac=1, random_state=0)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv")
    frame.to_json(tmp_path / "a.json")
    for data in (frame, *tmp_path.iterdir()):
        assert pairs("translate", data) == list(zip(frame.de, frame.en, strict=True)), data


WORDS = {
    "cp1251": ("очень хороший фильм", "плохой и скучный"),
    "koi8_r": ("очень хороший фильм", "плохой и скучный"),
    "cp1250": ("bardzo dobry film, świetna gra", "słaby, nudny i zły"),
    "cp1253": ("πολύ καλή ταινία", "κακή και βαρετή"),
    "cp1254": ("çok güzel bir film, beğendim", "çok kötü, beğenmedim"),
    "gbk": ("这部电影很好看", "电影太差了"),
    "cp949": ("정말 좋은 영화", "재미없는 영화"),
    "cp932": ("この映画はとても面白かったです", "つまらない映画だと思いました"),
    "cp1252": ("it was 5 °C outside", "it cost £5"),
    "utf-16-le": ("schön und gut", "übel"),
}


@pytest.mark.parametrize("encoding", WORDS)
def test_code_pages(tmp_path, encoding):
    rows = [(f"{WORDS[encoding][i % 2]} {i}", "ab"[i % 2]) for i in range(20)]
    plain = [(f"a plain line {i}", "ab"[i % 2]) for i in range(20_000)]
    for own in (rows, plain + rows):
        text = write_table(data := tmp_path / "a.csv", [("text", "label"), *own]).read_text("utf-8")
        data.write_text(text, encoding)
        assert pairs("classify", data) == pairs("classify", data, encoding=encoding) == own


@pytest.mark.parametrize("strays", [1, 20, 200])
def test_a_mix_of_encodings_is_refused(tmp_path, strays):
    lines = ["schön Größe,a\n".encode()] * 20 + ["übel süß,b\n".encode("cp1252")] * strays
    (data := tmp_path / "a.csv").write_bytes(b"text,label\n" + b"".join(lines))
    with pytest.raises(UserError, match=r"line 22 is not text in utf-8.*encoding="):
        reading("classify", data)


def test_a_lone_cr_does_not_shift_aligned_files(tmp_path):
    chance, sides = random.Random(0), [[f"line {i} here" for i in range(30)] for _ in "ab"]
    for name, lines in zip("ab", sides, strict=True):
        at = chance.randrange(30)
        broken = [*lines[:at], lines[at].replace(" ", "\r", 1), *lines[at + 1 :]]
        (tmp_path / name).write_bytes("\n".join(broken).encode())
    assert pairs("translate", tmp_path / "a,b") == list(zip(*sides, strict=True))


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


@pytest.mark.parametrize(
    "header",
    ["review_id review_body stars", "SentenceId Phrase Sentiment", "comments description category",
     "ItemID SentimentText Sentiment", "n text spam"],
)  # fmt: skip
def test_an_id_or_a_count_is_not_the_text_whatever_its_name(tmp_path, header):
    rows = [(7 * i + 100, f"{text} {i}", ["spam", "ham"][i % 2]) for i, text in enumerate(TEXTS)]
    assert pairs("classify", write_table(tmp_path / "a.csv", [header.split(), *rows])) == [
        row[1:] for row in rows
    ]


def test_no_example_is_taken_for_a_header_row_nor_a_header_for_an_example(tmp_path):
    rows = [(text, "other" if i < 15 else str(i % 3)) for i, text in enumerate(TEXTS)]
    header = [("text", "label")]
    for own in (header + rows, header + rows[:30] + header + rows[30:]):
        assert pairs("classify", write_table(tmp_path / "a.csv", own)) == rows


@pytest.mark.parametrize("order", [1, -1])
def test_two_stray_quotes_do_not_swallow_rows(tmp_path, order):
    rows = [[f"some text {i}", "ab"[i % 2]] for i in range(20)]
    rows[5][0], rows[9][0] = '"an open quote', 'it is 5"'
    lines = [",".join(row[::order]) for row in [["text", "label"], *rows]]
    (tmp_path / "a.csv").write_text("\n".join(lines))
    with pytest.raises(UserError, match="line 7 has a double quote"):
        reading("classify", tmp_path / "a.csv")


def test_every_row_to_predict_for_keeps_its_place(tmp_path):
    (data := tmp_path / "a.csv").write_text("id,text,label\nA1,one,a\n,,\n3,two,b\n4,three,a\n5\n")
    assert unlabelled("classify", data, "text", ("text",)) == ["one", "", "two", "three", ""]
    data.write_text('text\nwell, yes\nno, no\n""\n')
    assert unlabelled("classify", data, "text", ("text",)) == ["well, yes", "no, no", ""]


def test_the_id_that_names_the_files_is_the_input(tmp_path):
    paths = pictures(tmp_path, [f"images/{i}.png" for i in range(20)])
    frame = pd.DataFrame({"image_id": range(19, -1, -1), "title": list("abcdefghijklmnopqrst")})
    frame.assign(id=range(20), label=[0, 1] * 10).to_csv(tmp_path / "a.csv")
    assert [path for path, _ in pairs("classify", tmp_path / "a.csv")] == paths[::-1]


def test_all_the_shards_of_a_split_are_read_and_no_other(tmp_path):
    frame = pd.DataFrame({"text": TEXTS, "label": [0, 1] * 30})
    names = ["train-00000-of-00002-ab12", "train-00001-of-00002-cd34", "test-00000-of-00001"]
    for i, name in enumerate(names):
        frame[20 * i : 20 * i + 20].to_parquet(tmp_path / f"{name}.parquet")
    assert netloupe.check("classify", tmp_path)["examples"] == 40


def test_a_table_that_marks_its_own_splits(tmp_path):
    marks = ["train"] * 40 + ["dev"] * 12 + ["test"] * 8
    frame = pd.DataFrame(
        {"text": [f"{t} {i}" for i, t in enumerate(TEXTS)], "y": [0, 1] * 30, "split": marks}
    )
    run = netloupe.train("classify", frame, out=tmp_path / "run", epochs=1, size=4, quiet=True)
    scores = run.evaluate(frame)
    assert (run.scores["n"], scores["n"], "trained_on" in scores) == (12, 8, False)
    assert len(run.predict(frame)) == 60


def test_a_person_is_kept_together_before_a_session():
    frame = pd.DataFrame({"session": range(60), "text": TEXTS, "label": [0, 1] * 30})
    frame = frame.assign(session=frame.session // 2, username=frame.session // 10)
    assert reading("classify", frame).groups == "username"


def test_half_of_a_pair_of_texts_is_not_read_in_silence():
    frame = pd.DataFrame({"question": TEXTS[::-1], "sentence": TEXTS, "label": [0, 1] * 30})
    with pytest.raises(UserError, match="--input"):
        reading("classify", frame)
