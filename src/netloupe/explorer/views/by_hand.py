"""A lesson on one unit of an LSTM or GRU, whose input and gates the user sets."""

from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.view import RECURRENT, View
from netloupe.explorer.views.gates import definition, recurs
from netloupe.nn import cells


def definitions(session: Session, params: Params) -> Response:
    return {name: definition(cells.BY_NAME[name]) for name in ("gru_original", "gru", "lstm")}


VIEW = View("A cell by hand", RECURRENT, recurs, [definitions], of_input=False)
