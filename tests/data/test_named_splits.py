import pytest

from netloupe import UserError
from netloupe.data.named_splits import choose_split, find_splits
from netloupe.data.readers.tag import SUFFIXES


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
        ("train/a/1.png train/b/1.png train.csv", dict(train="train")),
        ("train/1.png test/1.png train.csv test.csv", dict(train="train.csv", test="test.csv")),
        ("train.csv.gz test.csv.gz", dict(train="train.csv.gz", test="test.csv.gz")),
        ("train/a/1.png train/b/1.png", dict(train="train")),
        ("set/train/a/1.png set/test/a/1.png", dict(train="train", test="test")),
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
    assert {part: path.name for part, path in find_splits(tmp_path, SUFFIXES).items()} == parts


def test_list_files_are_not_parts_of_a_set_of_pictures(tmp_path):
    lay_out(tmp_path, "a/1.png b/1.png train.txt test.txt")
    assert find_splits(tmp_path) == {}


def test_a_folder_that_may_be_a_part_or_a_class_is_asked_about(tmp_path):
    lay_out(tmp_path, "bus/2019/1.png train/2019/1.png train/2020/1.png")
    with pytest.raises(UserError, match="or a class beside bus"):
        find_splits(tmp_path)


def test_without_a_test_part_the_user_is_asked(tmp_path):
    lay_out(tmp_path, "train.txt dev.txt")
    with pytest.raises(UserError, match=r"no test part.*dev.txt or .*train.txt"):
        choose_split(tmp_path, find_splits(tmp_path, SUFFIXES), "test")
