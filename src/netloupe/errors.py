"""Mistakes of the user's, and warnings to them."""

import importlib
import logging
from collections.abc import Sequence
from typing import Any

log = logging.getLogger("netloupe")
"""Warnings go here. Unless logging is set up otherwise, Python prints them to standard error."""


class UserError(ValueError):
    """Bad input. The message names the file, the line or column, and the cure."""


class Echo(UserError):
    """Under torchrun, an error that the first process reports."""


class SaveError(UserError):
    """A run was trained, but its folder could not be written.

    `run` is the trained run, and `run.save(folder)` writes it once there is room.
    """

    run: Any


def listing(items: Sequence[object], most: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    shown = [str(item) for item in items[:most]]
    return separator.join([*shown, f"and {len(items) - most} more"] if len(items) > most else shown)


def extra(module: str, name: str) -> Any:
    """A library that comes with the extra of that name."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UserError(f"This needs {module}. Run: pip install 'netloupe[{name}]'") from None
