import errno
import os
import stat

import pytest
import torch

import netloupe
from netloupe.outputs import replacing

posix = pytest.mark.skipif(os.name != "posix", reason="it needs links, modes and pipes")


def fail(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("name", ["old.txt", "new/below/new.txt"])
def test_a_failed_write_changes_nothing_and_names_its_file(tmp_path, name):
    (tmp_path / "old.txt").write_text("old")
    with pytest.raises(OSError, match="No space") as failure, replacing(tmp_path / name) as file:
        fail(file.write(b"new"))
    assert failure.value.filename == str(tmp_path / name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.txt": "old"}


@posix
def test_a_link_is_followed_and_permissions_are_kept(tmp_path):
    (real := tmp_path / ("long" * 60)).touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), real.read_text()) == (True, "new")
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


@posix
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with replacing(pipe) as file:
            file.write(b"new")
        assert reader.read() == b"new"


@pytest.mark.parametrize("link", [os.link, fail])
def test_a_file_that_appears_meanwhile_is_not_overwritten(tmp_path, monkeypatch, link):
    monkeypatch.setattr(os, "link", link)
    path = tmp_path / "a"
    with (
        pytest.raises(FileExistsError),
        replacing(path, overwrite=False),
        replacing(path, overwrite=False) as faster,
    ):
        faster.write(b"first")
    assert (os.listdir(tmp_path), path.read_text()) == (["a"], "first")


def test_a_full_disk_leaves_the_older_page(tmp_path, monkeypatch):
    explorer = netloupe.explore(torch.nn.GRU(2, 2), torch.randn(3, 1, 2))
    before = explorer.view("gates").save(tmp_path / "page.html").read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        explorer.view("cell").save(tmp_path / "page.html")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_translator_is_exported_whole_or_not_at_all(translate_run, tmp_path, monkeypatch):
    monkeypatch.setattr("netloupe.runs.export.converted", lambda *_: b"graph")
    monkeypatch.setattr(os, "fsync", lambda _: (tmp_path / "m.onnx").exists() and fail())
    with pytest.raises(OSError, match="No space"):
        translate_run.export(tmp_path / "m.onnx")
    assert os.listdir(tmp_path) == []
