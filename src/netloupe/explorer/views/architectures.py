"""Classic networks and the user's own, by depth, size, cost and receptive field."""

from netloupe import probe
from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.view import CONVOLUTIONAL, View, always
from netloupe.explorer.views.maps import reads_pictures
from netloupe.probe.lessons.architectures import summarise


def architectures(session: Session, params: Params) -> Response:
    """Return a row for each classic, and then one for the user's model."""
    rows = [
        dict(title=c.title, year=c.year, idea=c.idea, accuracy=c.accuracy, **c.measured._asdict())
        for c in probe.classics().values()
    ]
    if (graph := session.graph).steps:
        for_one = graph.multiply_adds // max(1, graph.steps[0].shape[0])
        measured = summarise(graph._replace(multiply_adds=for_one))
        rows.append(dict(title=session.name, own=True, **measured._asdict()))
    return {"rows": rows}


VIEW = View(
    "Architectures", CONVOLUTIONAL, reads_pictures, [architectures], of_input=False, charts=always
)
