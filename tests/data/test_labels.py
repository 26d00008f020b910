"""What counts as a class."""

import re

import pytest
from readings import pairs
from samples import reviews, write_table

from netloupe import UserError

TEXTS = [text for text, _ in reviews(60)]


def labelled(tmp_path, cells, title="label", **options):
    rows = [(f"{TEXTS[i % 60]} {i}", label) for i, label in enumerate(cells)]
    data = write_table(tmp_path / "a.csv", [("text", title), *rows])
    return [label for _, label in pairs("classify", data, **options)]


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
        ["a,b", "a,c", "b,d", "c,d", "a,b,c"],
        ["['a']", "['a', 'b']"],
        ["x", "y", "z", "x y", "y z", "x z"],
    ],
)
def test_several_labels_are_recognised(tmp_path, labels):
    assert labelled(tmp_path, labels * 9) == [re.findall(r"\w+", label) for label in labels] * 9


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
