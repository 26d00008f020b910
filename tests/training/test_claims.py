"""No two runs write to one folder, and a run that saves nothing leaves nothing."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import netloupe
from netloupe import UserError
from netloupe.runs import claims, folder
from netloupe.training import resume as resuming
from netloupe.training.loop import Trainer

SMALL = {"epochs": 1, "size": 4, "quiet": True}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def during_training(monkeypatch, act):
    """Act once, at the second step of the next run."""
    real = Trainer._train_step

    def stepping(trainer, *arguments):
        if trainer.step >= 1:
            monkeypatch.setattr(Trainer, "_train_step", real)
            act()
        return real(trainer, *arguments)

    monkeypatch.setattr(Trainer, "_train_step", stepping)


def interrupted(monkeypatch, data):
    during_training(monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    return netloupe.train("tag", data, **SMALL).path


def test_claims_made_together_get_different_folders():
    together = threading.Barrier(6, timeout=30)

    def claim(_):
        together.wait()
        with claims.new_folder(None, "a") as path:
            together.wait()
            return path.name

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(claim, range(6))) == ["a", *(f"a-{i}" for i in range(2, 7))]


def test_a_folder_never_has_two_holders_while_claims_come_and_go():
    Path("out").mkdir()
    holders, counts = [], []

    def claim(number):
        with suppress(claims.Taken), claims.new_folder(Path("out")):
            holders.append(number)
            time.sleep(0.001)
            counts.append(len(holders))
            holders.remove(number)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(claim, range(1000)))
    assert set(counts) == {1}


def test_a_run_that_has_saved_nothing_yet_keeps_others_out(bookings, monkeypatch):
    others = []

    def start_others():
        with pytest.raises(UserError, match=r"in use|already exists"):
            netloupe.train("tag", bookings, out="runs/bookings", **SMALL)
        with pytest.raises(UserError, match=r"in use|already exists"):
            netloupe.compare("tag", bookings, cells=["gru"], out="runs/bookings", **SMALL)
        others.append(netloupe.train("tag", bookings, seed=2, **SMALL).path)

    during_training(monkeypatch, start_others)
    first = netloupe.train("tag", bookings, seed=1, **SMALL).path
    assert [netloupe.load(path).settings["seed"] for path in (first, *others)] == [1, 2]


def test_of_two_resumes_the_second_is_refused(bookings, monkeypatch):
    path = interrupted(monkeypatch, bookings)
    stale, errors = folder.load(path, resuming=True), []

    def resume():
        with pytest.raises(UserError, match="in use") as refusal:
            netloupe.train("tag", bookings, resume=True, quiet=True)
        errors.append(refusal.value)

    during_training(monkeypatch, resume)
    run = netloupe.train("tag", bookings, resume=True, quiet=True)
    assert (len(errors), run.history["ending"]) == (1, "finished")
    with pytest.raises(UserError, match="went on"), resuming.claim(None, bookings, stale):
        pass


def test_resuming_looks_past_a_gap_in_the_numbers(bookings, monkeypatch):
    path = interrupted(monkeypatch, bookings).rename("runs/bookings-3")
    assert netloupe.train("tag", bookings, resume=True, quiet=True).path == path


def test_a_killed_process_gives_up_its_claim():
    Path("out").mkdir()
    Path("out/weights-0123456789ab.safetensors").touch()
    hold = f"import filelock\nwith filelock.FileLock('out/{claims.LOCK}'): print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", hold], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(UserError, match="in use"), claims.new_folder(Path("out")):
            pass
        holder.kill()
    with claims.new_folder(Path("out")):
        assert os.listdir("out") == [claims.LOCK]


@pytest.mark.parametrize("out", [None, "a/b/c"])
def test_a_run_that_fails_leaves_no_folder(bookings, monkeypatch, out):
    with pytest.raises(UserError, match="does not exist"):
        netloupe.train("tag", "missing.conll", out=out)
    during_training(monkeypatch, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        netloupe.train("tag", bookings, out=out, **SMALL)
    during_training(monkeypatch, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        netloupe.compare(out=out, **SMALL)
    assert os.listdir() == []


def test_nothing_of_the_users_is_overwritten():
    Path("runs/atis").mkdir(parents=True)
    Path("runs/atis/notes.txt").touch()
    with pytest.raises(UserError, match="already exists"):
        claims.check(Path("runs/atis"))
    with pytest.raises(UserError, match="cannot be made"):
        claims.check(Path("runs/atis/notes.txt/below"))
    with claims.new_folder(None, claims.default_name(Path("atis/train"))) as path:
        assert path == Path("runs/atis-2")
