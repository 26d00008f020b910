"""The checks behind the findings. Each yields what it found, and says so if it could not run."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from netloupe.explorer.sessions.base import Session

COST = 1e11  # multiply-adds that one check may spend on examples
FEWEST_EXAMPLES = 16


class Finding(NamedTuple):
    kind: str
    title: str
    evidence: str
    advice: str
    link: dict[str, Any]  # the view and its settings, as in the page's address


class NotRun(NamedTuple):
    reason: str


Results = Iterator[Finding | NotRun]


def affordable(session: Session, most: int) -> int:
    """Return how many examples a check may take."""
    return max(FEWEST_EXAMPLES, min(most, int(COST / max(1, session.cost))))
