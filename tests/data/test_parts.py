import pytest
from hypothesis import given
from hypothesis import strategies as st

from netloupe import UserError
from netloupe.data.parts import choose_part, find_parts
from netloupe.data.splits import hold_out
from netloupe.data.text.conll import SUFFIXES


def lay_out(root, files):
    for name in files.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize(
    ("files", "parts"),
    [
        ("Train/a/1.png VAL/a/1.png test/a/1.png", dict(train="Train", valid="VAL", test="test")),
        ("train.txt dev.txt README.md", dict(train="train.txt", valid="dev.txt")),
        (
            "train.conll dev.txt test.tsv",
            dict(train="train.conll", valid="dev.txt", test="test.tsv"),
        ),
        (
            "eng.train eng.testa eng.testb",
            dict(train="eng.train", valid="eng.testa", test="eng.testb"),
        ),
        ("seg_train/a/1.png seg_test/a/1.png", dict(train="seg_train", test="seg_test")),
        ("train/a/1.png test/a/1.png train.csv test.csv", dict(train="train", test="test")),
        ("train/a/1.png train/b/1.png", dict(train="train")),
        ("train/seq.in train/seq.out", dict(train="train")),
        ("engtrain.bio engtest.bio", dict(train="engtrain.bio", test="engtest.bio")),
        ("trainset/a/1.png testset/a/1.png", dict(train="trainset", test="testset")),
        ("a/1.png b/1.png test.jpg train.py", {}),
        ("bus/1.png train/1.png", {}),
        ("valid/1.png invalid/1.png", {}),
        ("train_station/1.png test_tube/1.png", {}),
    ],
)
def test_parts_are_told_from_classes(tmp_path, files, parts):
    lay_out(tmp_path, files)
    assert {part: path.name for part, path in find_parts(tmp_path, SUFFIXES).items()} == parts


def test_list_files_are_not_parts_of_a_set_of_pictures(tmp_path):
    lay_out(tmp_path, "a/1.png b/1.png train.txt test.txt")
    assert find_parts(tmp_path) == {}


def test_a_folder_that_may_be_a_part_or_a_class_is_asked_about(tmp_path):
    lay_out(tmp_path, "bus/2019/1.png train/2019/1.png train/2020/1.png")
    with pytest.raises(UserError, match="or a class beside bus"):
        find_parts(tmp_path)


def test_without_a_test_part_the_user_is_asked(tmp_path):
    lay_out(tmp_path, "train.txt dev.txt")
    with pytest.raises(UserError, match=r"no test part.*dev.txt or .*train.txt"):
        choose_part(tmp_path, find_parts(tmp_path, SUFFIXES), "test")


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 3)), min_size=1), st.integers(0, 9))
def test_duplicates_stay_on_one_side_and_a_class_is_never_all_held_out(rows, seed):
    contents, strata = rows, [stratum for _, stratum in rows]
    held = set(hold_out(contents, [None] * len(rows), strata, 0.3, seed))
    kept = set(range(len(rows))) - held
    assert not {contents[i] for i in held} & {contents[i] for i in kept}
    assert {strata[i] for i in kept} == set(strata)


def test_each_class_gives_its_share_and_documents_stay_whole():
    strata = ["a"] * 900 + ["b"] * 100
    groups = [i // 5 for i in range(1000)]
    held = hold_out(range(1000), groups, strata, 0.1, 0)
    assert [sum(strata[i] == label for i in held) for label in "ab"] == [90, 10]
    assert len({groups[i] for i in held}) == 20


def test_a_file_that_holds_every_story_twice_still_has_a_validation_part():
    contents, stories = list(range(60)) * 2, [i // 3 for i in range(120)]
    held = hold_out(contents, stories, [None] * 120, 0.1, 0)
    assert len(held) == 12
    assert {contents[i] for i in held}.isdisjoint(contents[i] for i in set(range(120)) - set(held))
