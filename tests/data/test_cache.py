import os
import shutil

import numpy as np
import pytest

import netloupe
from netloupe import UserError
from netloupe.data import cache
from netloupe.data.image.modality import Images


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NETLOUPE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("name", ["shapes", "tones", "slides", "windows"])
def test_a_run_from_the_cache_is_the_run_from_memory(request, name, folder, tmp_path, monkeypatch):
    def train(out):
        data = request.getfixturevalue(name)
        run = netloupe.train("classify", data, out=tmp_path / out, epochs=1, size=4, quiet=True)
        return next(run.path.glob("weights*")).name

    usual = train("usual")
    assert not folder.exists()
    monkeypatch.setattr(cache, "IN_MEMORY", 1000)
    assert train("written") == train("read") == usual
    assert len(list(folder.glob("*.decoded"))) == 1


def test_only_changed_files_are_decoded_again(shapes, folder, tmp_path, monkeypatch):
    data, kind, done = shutil.copytree(shapes / "train/bar", tmp_path / "bar"), Images(1, 8, 8), []
    monkeypatch.setattr(cache, "IN_MEMORY", 0)

    def read():
        paths = sorted(map(str, data.iterdir()))
        done.clear()
        for path, value in zip(
            paths, cache.decoded(kind, paths, data, lambda *_: done.append(1)), strict=True
        ):
            assert "broken" in str(value) or np.array_equal(value, kind.decode(path))
        return len(done) - 1  # the first showed that memory is too small

    assert [read(), read()] == [40, 0]
    before = (data / "3.png").stat()
    (data / "3.png").write_bytes((shapes / "train/post/0.png").read_bytes())
    os.utime(data / "3.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    (data / "4.png").unlink()
    assert read() == 1
    for pattern in ("*.decoded", "*.json"):
        os.truncate(next(folder.glob(pattern)), 100)
        assert read() == 39
    (data / "broken.png").touch()
    assert [read(), read()] == [1, 1]


def test_a_cache_that_cannot_be_written_says_where_to_put_it(shapes, folder, monkeypatch):
    monkeypatch.setattr(cache, "IN_MEMORY", 0)
    folder.touch()
    with pytest.raises(UserError, match="NETLOUPE_CACHE"):
        netloupe.train("classify", shapes, out=folder.with_name("run"))
