"""Ctrl-C, kill -9, a full disk, and several processes."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
from samples import reviews, write_shapes, write_table

import netloupe
from netloupe import UserError
from netloupe.data.text.augment import WordDropout
from netloupe.errors import SaveError
from netloupe.runs import folder
from netloupe.training import adversarial
from netloupe.training.callbacks.checkpoints import Checkpointer
from netloupe.training.loop import Trainer

SMALL = {"epochs": 3, "size": 8, "quiet": True}


class Killed(BaseException):
    """Nothing catches it, so it leaves what kill -9 would."""


def weights(path):
    return json.loads((path / "run.json").read_text())["weights"]  # named by their hash


def at_step(monkeypatch, step, act):
    real = Trainer._train_step

    def stepping(trainer, *arguments):
        if trainer.step == step(trainer):
            act()
        return real(trainer, *arguments)

    monkeypatch.setattr(Trainer, "_train_step", stepping)


def kill():
    raise Killed


@pytest.fixture
def often(monkeypatch):
    """A checkpoint before every step."""
    monkeypatch.setattr(Checkpointer, "is_due", lambda _: True)


def test_after_ctrl_c_the_run_is_usable_and_resumes_to_the_same_weights(
    pair_name, job_data, job_options, tmp_path, monkeypatch
):
    task, whole, cut = pair_name.partition("-")[0], tmp_path / "whole", tmp_path / "cut"
    small = SMALL | job_options | {"epochs": 2} | ({"frames": 2} if "video" in pair_name else {})
    unbroken = netloupe.train(task, job_data, out=whole, **small)
    with monkeypatch.context() as patch:
        at_step(
            patch, lambda trainer: trainer.loader.steps, lambda: signal.raise_signal(signal.SIGINT)
        )
        netloupe.train(task, job_data, out=cut, **small)
    assert netloupe.load(cut).history["ending"] == "interrupted"
    resumed = netloupe.train(task, job_data, out=cut, resume=True, quiet=True)
    assert (weights(cut), resumed.scores) == (weights(whole), unbroken.scores)
    assert resumed.history["steps"] == unbroken.history["steps"]
    assert sorted(os.listdir(cut)) == sorted(os.listdir(whole))


@pytest.mark.parametrize("write", range(7))
def test_a_kill_during_any_write_leaves_the_last_checkpoint(
    often, tones, tmp_path, monkeypatch, write
):
    small, writes = SMALL | {"epochs": 1, "batch_size": 10}, iter(range(100))
    netloupe.train("classify", tones, out=tmp_path / "whole", **small)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: next(writes) == write and kill())
        with pytest.raises(Killed):
            netloupe.train("classify", tones, out=tmp_path / "cut", **small)
    if write > 2:
        run = netloupe.load(tmp_path / "cut")
        assert run.history["ending"] == "unfinished"
        assert run.explore().request("curves")["epochs"]
    netloupe.train("classify", tones, out=tmp_path / "cut", resume=True, **small)
    assert sorted(os.listdir(tmp_path / "cut")) == sorted(os.listdir(tmp_path / "whole"))


def test_a_full_disk_keeps_the_checkpoint_and_says_what_to_do(
    often, tones, tmp_path, monkeypatch, caplog
):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    netloupe.train("classify", tones, out=tmp_path / "whole", **SMALL)
    with monkeypatch.context() as patch:
        at_step(patch, lambda _: 5, lambda: patch.setattr(os, "fsync", full))
        with pytest.raises(UserError, match=r"No space left.*--resume") as failure:
            netloupe.train("classify", tones, out=tmp_path / "cut", **SMALL)
    assert weights(failure.value.run.save(tmp_path / "later").path) == weights(tmp_path / "whole")
    assert caplog.text.count("Training goes on") == 1
    assert folder.load(tmp_path / "cut", resuming=True).checkpoint.facts["step"] == 5
    assert len(os.listdir(tmp_path / "cut")) == 3
    netloupe.train("classify", tones, out=tmp_path / "cut", resume=True, **SMALL)
    assert weights(tmp_path / "cut") == weights(tmp_path / "whole")


def no_room(monkeypatch, is_refused):
    write = folder._write

    def cramped(path, content):
        if is_refused(path):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, content)

    monkeypatch.setattr(folder, "_write", cramped)


@pytest.fixture
def spares(tmp_path, monkeypatch):
    """The cache and the temporary folder are `cache` and `temporary` in this one."""
    (tmp_path / "spares/temporary").mkdir(parents=True)
    monkeypatch.setenv("NETLOUPE_CACHE", str(tmp_path / "spares/cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "spares/temporary"))
    return tmp_path / "spares"


@pytest.mark.parametrize(("full", "used"), [({"cut"}, "cache"), ({"cut", "cache"}, "temporary")])
def test_a_run_with_no_room_is_saved_elsewhere(
    often, tones, spares, tmp_path, monkeypatch, full, used
):
    netloupe.train("classify", tones, out=tmp_path / "whole", **SMALL)
    no_room(monkeypatch, lambda path: full & set(path.parts))
    with pytest.raises(SaveError, match="No space left") as failure:
        netloupe.train("classify", tones, out=tmp_path / "cut", **SMALL)
    (spare,) = spares.glob("*/netloupe-*")
    assert (spare.parent.name, failure.value.run.path) == (used, spare)
    assert f"saved in {spare}" in str(failure.value)
    assert weights(spare) == weights(tmp_path / "whole")
    assert not (tmp_path / "cut").exists()


def test_checkpoints_go_elsewhere_only_while_there_is_no_room(
    often, tones, spares, tmp_path, monkeypatch, caplog
):
    steps = []

    def make_room():
        (spare,) = spares.glob("*/netloupe-*")
        assert caplog.text.count(f"Checkpoints go to {spare}") == 1
        steps.append(folder.load(spare, resuming=True).checkpoint.facts["step"])

    no_room(monkeypatch, lambda path: "cut" in path.parts and not steps)
    at_step(monkeypatch, lambda _: 3, make_room)
    run = netloupe.train("classify", tones, out=tmp_path / "cut", **SMALL)
    assert (steps, run.path, list(spares.glob("*/netloupe-*"))) == ([3], tmp_path / "cut", [])


def test_a_comparison_that_cannot_be_saved_keeps_the_run(bookings, spares, tmp_path, monkeypatch):
    no_room(monkeypatch, lambda _: True)
    with pytest.raises(SaveError, match=r"^gru: .*No space") as failure:
        netloupe.compare("tag", bookings, cells=["gru"], out=tmp_path / "all", **SMALL)
    assert failure.value.run.evaluate(bookings)["n"] == 600
    assert (list(spares.glob("*/netloupe-*")), (tmp_path / "all").exists()) == ([], False)


def test_ctrl_c_during_the_last_save_lets_it_end(tones, tmp_path, monkeypatch):
    save = folder.save

    def interrupted(run, weights):
        if run.history["ending"] == "finished":
            signal.raise_signal(signal.SIGINT)
        save(run, weights)

    monkeypatch.setattr(folder, "save", interrupted)
    netloupe.train("classify", tones, out=tmp_path, **SMALL)
    assert netloupe.load(tmp_path).history["ending"] == "finished"


def test_ctrl_c_without_room_for_a_checkpoint_still_saves_the_weights(tones, tmp_path, monkeypatch):
    no_room(monkeypatch, lambda path: path.name.startswith("checkpoint"))
    at_step(monkeypatch, lambda _: 5, lambda: signal.raise_signal(signal.SIGINT))
    netloupe.train("classify", tones, out=tmp_path, **SMALL)
    assert netloupe.load(tmp_path).history["ending"] == "interrupted"
    with pytest.raises(UserError, match="no checkpoint"):
        netloupe.train("classify", tones, out=tmp_path, resume=True)


def test_resuming_refuses_other_data_and_settings(often, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = write_shapes(Path("shapes"), 6)
    with monkeypatch.context() as patch:
        at_step(patch, lambda _: 2, kill)
        with pytest.raises(Killed):
            netloupe.train("classify", data, **SMALL)
    with pytest.raises(UserError, match="size was 8 and is now 16"):
        netloupe.train("classify", data, resume=True, size=16)
    with pytest.raises(UserError, match="already exists"):
        netloupe.train("classify", data, out="runs/shapes")
    shutil.move(data / "bar/0.png", data / "post/moved.png")
    with pytest.raises(UserError, match="not those that it began with"):
        netloupe.train("classify", data, resume=True)
    shutil.move(data / "post/moved.png", data / "bar/0.png")
    for _ in range(2):
        run = netloupe.train("classify", data, resume=True, quiet=True)
        assert (run.path, run.history["ending"]) == (Path("runs/shapes"), "finished")


def test_two_processes_train_as_one(bookings, shapes, sums_file, sales, tmp_path, monkeypatch):
    shutil.copy(sales, tmp_path)
    texts = write_table(tmp_path / "texts.csv", [("text", "label"), *reviews(60)])
    of_texts = {"epochs": 1, "dropout": 0, "adversarial": 0.1}
    script = Path(__file__).with_name("under_torchrun.py")
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    command += ["--local-addr=127.0.0.1", script, tmp_path, bookings, shapes, sums_file]
    command.append(json.dumps(of_texts))
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    main, other = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert (main.pop("saves") >= 5, other.pop("saves")) == (True, 0)
    assert main == other  # the weights, the scores and the last step of each run
    assert done.stderr.count("in 2 processes") == done.stdout.count("Saved in") == 1
    assert "missing.conll does not exist" in main["refused"]  # though only the other lacks it
    assert main["compared"] == [f"runs/bookings-compared/{cell}" for cell in ("gru", "elman")]
    assert main["resumed"] == main["unbroken"]
    assert "Warning" not in done.stderr
    alone = netloupe.load(tmp_path / "tagger").evaluate(bookings)
    assert main["tagger"][2] | {"trained_on": alone["n"]} == alone
    settings = {"epochs": 1, "size": 8, "dropout": 0, "quiet": True}
    one = netloupe.train("forecast", tmp_path / "sales.csv", out=tmp_path / "one", **settings)
    both = netloupe.load(tmp_path / "forecaster").model.state_dict()
    torch.testing.assert_close(both, one.model.state_dict(), atol=1e-4, rtol=1e-3)
    assert main["running_mean"] == (0.5 * 1 + 1.5 * 2) / 2
    monkeypatch.setattr(adversarial, "STARTS_BELOW", torch.inf)
    monkeypatch.setattr(WordDropout, "__call__", lambda _, inputs: inputs)
    for rows in (3, 16):
        settings = of_texts | {"batch_size": rows, "size": 8, "quiet": True}
        one = netloupe.train("classify", texts, out=tmp_path / f"one-{rows}", **settings)
        both = netloupe.load(tmp_path / f"texts-{rows}").history["steps"]
        for name in ("loss", "gradient_norm"):
            assert both[name] == pytest.approx(one.history["steps"][name], 1e-3)


def test_resuming_finds_its_validation_file_and_notices_one_capital(
    often, bookings, tmp_path, monkeypatch
):
    data, valid = (Path(shutil.copy(bookings, tmp_path / name)) for name in ("a.conll", "b.conll"))
    with monkeypatch.context() as patch:
        at_step(patch, lambda _: 1, lambda: signal.raise_signal(signal.SIGINT))
        netloupe.train("tag", data, valid=valid, out=tmp_path / "run", **SMALL | {"epochs": 1})
    for file in (data, valid):
        file.write_text(bookings.read_text().replace("Oslo", "oslo", 1))
        with pytest.raises(UserError, match=f"examples in {file} are not"):
            netloupe.train("tag", data, out=tmp_path / "run", resume=True)
        shutil.copy(bookings, file)
    run = netloupe.train("tag", data, out=tmp_path / "run", resume=True, quiet=True)
    assert (run.history["ending"], run.scores["n"]) == ("finished", 600)
