"""Writing a file so that a crash or a full disk never leaves half of it."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path, *, overwrite: bool = True) -> Iterator[BinaryIO]:
    """Open a file beside `path`, which takes that name only once the block has ended well.

    As with `open`, a symbolic link is followed, a file that is replaced keeps its permissions, and
    a read-only one is refused. Without `overwrite`, any file of that name raises `FileExistsError`,
    even one that appears during the block. A device or a pipe cannot be swapped, so it is written
    directly.
    """
    if path.exists() and not path.is_file():
        with path.open("wb") as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.partial")
    with making(target.parent):
        try:
            with partial.open("xb") as file:
                if overwrite and target.exists():
                    _copy_permissions(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            if overwrite:
                partial.replace(target)
            else:
                _name_new(partial, target)
        except OSError as error:
            if error.errno is None or error.filename not in (None, str(partial), str(target)):
                raise
            raise OSError(error.errno, error.strerror, str(path)) from None  # the name they know
        finally:
            with suppress(OSError):
                partial.unlink()


def _copy_permissions(old: Path, new: Path) -> None:
    if not os.access(old, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    with suppress(OSError):  # some file systems have no permissions
        shutil.copymode(old, new)


def _name_new(partial: Path, target: Path) -> None:
    """Give a file its name by a hard link, which fails in one step if the name is taken."""
    try:
        os.link(partial, target)
    except OSError:  # the name is taken, or the file system has no hard links
        target.touch(exist_ok=False)
        partial.replace(target)


@contextmanager
def making(folder: Path) -> Iterator[None]:
    """Make a folder and its missing parents, and afterwards remove those that stayed empty."""
    missing = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for path in missing:
            with suppress(OSError):
                path.rmdir()


def sync_folder(folder: Path) -> None:
    """Make the folder's new names outlast a power cut, on systems that can open a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
