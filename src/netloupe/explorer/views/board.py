"""A Go board to play on, and what the network is shown of a position."""

from netloupe.data.go.positions import PLANES
from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.view import ANSWER, View


def planes(session: Session, params: Params) -> Response:
    """Return the (48, rows, columns) planes, and each one's feature and value."""
    return {"planes": session.traced(params).x[0], "names": PLANES}


VIEW = View("The board", ANSWER, lambda session: session.has_board, [planes], preview_rank=1)
