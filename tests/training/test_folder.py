import json
import shutil
from pathlib import Path

import pytest

import netloupe
from netloupe import UserError
from netloupe.runs import folder


@pytest.fixture
def copied(tag_run, tmp_path):
    return Path(shutil.copytree(tag_run.path, tmp_path / "run"))


def test_a_run_is_json_and_safetensors_and_copies_no_example(tag_run):
    assert sorted(path.suffix for path in tag_run.path.iterdir()) == [".json", ".safetensors"]
    assert "would like" not in (tag_run.path / "run.json").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: record.update(format=99), "format 99.*Upgrade"),
        (lambda record: record.pop("input"), "damaged"),
        (lambda record: record.update(weights="../elsewhere.safetensors"), "damaged"),
        (lambda record: record["settings"].update(size=33), "damaged"),
        (lambda record: record["cell"]["operations"][2].__setitem__(0, "eval"), "damaged"),
    ],
)
def test_a_damaged_or_newer_run_gets_a_message(copied, change, message):
    record = json.loads((copied / "run.json").read_text())
    change(record)
    (copied / "run.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match=message):
        netloupe.load(copied)


@pytest.mark.parametrize("pattern", ["*.json", "*.safetensors"])
def test_a_file_cut_short_gets_a_message(copied, pattern):
    file = next(copied.glob(pattern))
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(UserError, match="damaged"):
        netloupe.load(copied)


def test_one_changed_byte_of_the_weights_is_noticed(copied):
    file = next(copied.glob("*.safetensors"))
    file.write_bytes(file.read_bytes()[:-1] + b"\1")
    with pytest.raises(UserError, match=r"damaged.*has changed"):
        netloupe.load(copied)


def test_a_run_opens_though_a_new_checkpoint_removes_its_weights_meanwhile(copied, monkeypatch):
    newer, read = folder.load(copied), folder._read_tensors
    newer.pipeline.model.dense.bias.data += 1

    def overtaken(*arguments):
        monkeypatch.setattr(folder, "_read_tensors", read)
        folder.save(newer)
        return read(*arguments)

    monkeypatch.setattr(folder, "_read_tensors", overtaken)
    assert netloupe.load(copied).model.dense.bias.equal(newer.pipeline.model.dense.bias)


def test_a_saved_copy_finds_its_data_and_overwrites_nothing(tag_run, tmp_path):
    copy = netloupe.load(tag_run.save(tmp_path / "a/b").path)
    assert (
        copy.explore().request("mistakes")["worst"]
        == tag_run.explore().request("mistakes")["worst"]
    )
    with pytest.raises(UserError, match="already exists"):
        tag_run.save(copy.path)
