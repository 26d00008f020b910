"""Mistakes of the user's, and warnings to them."""

import logging
from collections.abc import Sequence

log = logging.getLogger("netloupe")
"""Warnings go here. Unless logging is set up otherwise, Python prints them to standard error."""


class UserError(ValueError):
    """Bad input. The message names the file, the line or column, and the cure."""


def listing(items: Sequence[object], most: int = 5, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    shown = [str(item) for item in items[:most]]
    return separator.join(shown + [f"and {len(items) - most} more"] * (len(items) > most))
