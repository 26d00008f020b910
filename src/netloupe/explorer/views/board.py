"""What a Go network is shown of a position."""

from __future__ import annotations

from typing import Any

from netloupe.data.go.positions import PLANES
from netloupe.explorer.params import Params
from netloupe.explorer.subjects import Session


def planes(subject: Session, params: Params) -> dict[str, Any]:
    """The (48, rows, columns) planes, and each one's feature and value."""
    return {"planes": subject.specimen(params).x[0], "names": PLANES}
