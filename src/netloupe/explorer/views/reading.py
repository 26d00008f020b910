"""A text classifier's verdict, word by word."""

from itertools import pairwise

from netloupe import probe
from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.view import ANSWER, View
from netloupe.explorer.views.why import likeliest


def classifies_texts(session: Session) -> bool:
    return "spans" in session.rendered_keys and session.traced({}).scores is not None


def reading(session: Session, params: Params) -> Response:
    """Return the likeliest classes' probabilities along a text, and each piece's weight."""
    traced = session.traced(params)
    rendering, top = session.render(traced.value), likeliest(session, traced)
    text, spans = rendering["text"], [rendering["spans"][i] for i in rendering["read"]]
    ends, so_far, weights = probe.word_by_word(session.model, traced.inputs[0][0, : len(spans)])
    return {
        "pieces": [text[spans[a][0] : spans[b - 1][1]] for a, b in pairwise([0, *ends.tolist()])],
        "steps": len(spans),
        "labels": list(map(session.label, top)),
        "so_far": so_far[:, top],
        "weights": weights[:, top],
    }


VIEW = View("Word by word", ANSWER, classifies_texts, [reading], preview_rank=1)
