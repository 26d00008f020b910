"""Mistakes of the user's, and warnings to them."""

import importlib
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")

log = logging.getLogger("netloupe")
"""Warnings go here. Unless logging is set up otherwise, Python prints them to standard error."""


class UserError(ValueError):
    """Bad input. The message names the file, the line or column, and the cure."""


class TooLittleTime(UserError):
    """The minutes that were given leave no time to train."""


class ReportedElsewhere(UserError):
    """Under torchrun, an error that the first process reports."""


class SaveError(UserError):
    """A run was trained, but its folder could not be written.

    `run` is the trained run, and `run.save(folder)` writes it once there is room.
    """

    run: Any


@contextmanager
def collected_warnings(shown: bool) -> Iterator[list[str]]:
    """Gather the warnings of a block, which go on to the user only if they are to be `shown`."""
    warnings: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        if (message := record.getMessage()) not in warnings:
            warnings.append(message)
        return shown

    log.addFilter(collect)
    try:
        yield warnings
    finally:
        log.removeFilter(collect)


def printable(text: str) -> str:
    """Spell out the control characters in a user's text, which a terminal would obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def listing(items: Sequence[object], most: int = 5, separator: str = ", ") -> str:
    """Write the first few items, and how many more there are."""
    shown = [str(item) for item in items[:most]]
    return separator.join([*shown, f"and {len(items) - most} more"] if len(items) > most else shown)


def extra(module: str, name: str) -> Any:
    """Import an optional library, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UserError(f"This needs {module}. Run: pip install 'netloupe[{name}]'") from None
