"""A series or an image on each row of a table."""

import json

import numpy as np
import pandas as pd
import pytest
from readings import pairs, reading, unlabelled
from samples import reviews, write_table

from netloupe import UserError

TEXTS = [text for text, _ in reviews(60)]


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
    with pytest.raises(UserError, match="add --window N"):
        reading("classify", frame)
    assert np.allclose(pairs("classify", frame, "s*")[0][0][:, 0], values[0])


def test_separate_measurements_are_refused():
    frame = pd.DataFrame(WAVES[:, :4], columns=list("abcd")).assign(name=TEXTS[:12], label=CLASSES)
    frame["name"] = [f"Mr {'abcdefghijkl'[i]}son" for i in range(12)]
    with pytest.raises(UserError, match="add --window N"):
        reading("classify", frame)
