"""Choosing a run's folder, and holding it so that no other process writes there.

A claim is the operating system's lock on a file in the folder, so it ends with its process.
"""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from netloupe.data.files import halves, is_run_folder
from netloupe.data.request import Frame, Source, is_frame
from netloupe.errors import UserError
from netloupe.outputs import making
from netloupe.runs.folder import is_run_file, remove_unused

LOCK = ".netloupe.lock"
RUNS = Path("runs")


class Taken(UserError):
    """The folder holds something already, or another process has claimed it."""


def default_name(data: Source) -> str:
    """Name a run after its data, or after the folder above a file such as train.csv."""
    if isinstance(data, Frame):
        return "frame" if is_frame(data.data) else "data"
    full = halves(data)[0].resolve()
    is_part = full.name.lower().partition(".")[0] in ("train", "seq", "input")
    return full.parent.name if is_part else full.stem


def default_folders(name: str) -> list[Path]:
    """List what runs/ holds under this name and its numbered forms, lowest number first."""
    pattern = re.compile(rf"{re.escape(name)}(?:-(\d+))?")
    matches = filter(None, (pattern.fullmatch(path.name) for path in RUNS.glob("*")))
    return [RUNS / match[0] for match in sorted(matches, key=lambda match: int(match[1] or 1))]


def check(out: Path | None) -> None:
    """Refuse a folder that cannot take a new run, before any time is spent on the data."""
    if out is not None:
        _require_free(out)
    folder = out or RUNS
    above = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not above.is_dir() or not os.access(above, os.W_OK):
        raise UserError(
            f"{folder} cannot be made, as {above} is not a writable folder. Choose another --out."
        )


@contextmanager
def new_folder(out: Path | None, name: str = "run") -> Iterator[Path]:
    """Claim `out`, or else the first free one of runs/NAME, runs/NAME-2 and so on.

    A folder that is made here is removed again if nothing is saved in it.
    """
    check(out)
    numbered = (RUNS / (name if number == 1 else f"{name}-{number}") for number in count(1))
    for folder in numbered if out is None else [out]:
        with ExitStack() as claim:
            try:
                _require_free(folder)
                claim.enter_context(holding(folder))
                _require_free(folder)  # another run may have ended between the look and the lock
            except Taken:
                if out is None:
                    continue
                raise
            remove_unused(folder)
            yield folder
            return


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Lock a folder, whatever it holds. This raises `Taken` if another process has the lock."""
    with ExitStack() as claim:
        try:
            while not _lock(folder, claim):
                pass
        except Timeout:
            raise Taken(
                f"{folder} is in use by a run that is still going. Wait for that to end, or choose "
                "another --out."
            ) from None
        except OSError as error:
            is_theirs = isinstance(error, PermissionError) and folder.exists()
            raise (Taken if is_theirs else UserError)(
                f"{folder} cannot be written: {error.strerror}. Choose another --out."
            ) from None
        yield


def is_held(folder: Path) -> bool:
    """Return whether a process is writing to the folder now."""
    try:
        if (folder / LOCK).exists():
            with FileLock(folder / LOCK, timeout=0):
                pass
    except OSError as error:  # a folder that cannot be written cannot be asked
        return isinstance(error, Timeout)
    return False


def _lock(folder: Path, claim: ExitStack) -> bool:
    """Try once to lock the folder until `claim` closes, and return whether that worked.

    A holder removes the lock file as it leaves. A lock on a removed file keeps nobody out, so the
    attempt counts only if the name leads to the same file before and after it.
    """
    file = folder / LOCK
    claim.enter_context(making(folder))
    with suppress(FileNotFoundError), ExitStack() as attempt, file.open("ab") as before:
        attempt.enter_context(FileLock(file, timeout=0, thread_local=False))
        if os.path.samestat(os.fstat(before.fileno()), file.stat()):
            attempt.callback(_remove, file)
            claim.enter_context(attempt.pop_all())
            return True
    return False


def _remove(file: Path) -> None:
    with suppress(OSError):  # Windows refuses while it is open, and there filelock removes it
        file.unlink()


def _require_free(folder: Path) -> None:
    """Raise `Taken` unless the folder is new, is empty, or has only a killed run's leftovers."""
    try:
        names = set(os.listdir(folder))
    except OSError:
        is_free = not os.path.lexists(folder)
    else:
        is_free = not names or (LOCK in names and all(map(is_run_file, names - {LOCK})))
    if not is_free:
        resume = " To go on with its run, add --resume." if is_run_folder(folder) else ""
        raise Taken(f"{folder} already exists. Choose another --out, or delete it first.{resume}")
