"""How a run's training went."""

from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.run import RunSession
from netloupe.explorer.view import TRAINING, View, always


def curves(session: RunSession, params: Params) -> Response:
    """Return the losses, scores, gradient norms and learning rate through training."""
    return {**session.run.history, "ending": session.ending, "settings": session.run.settings}


VIEW = View("Curves", TRAINING, lambda s: s.has_run, [curves], of_input=False, charts=always)
