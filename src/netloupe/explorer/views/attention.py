"""What each token of a decoder's output looked at."""

from netloupe.errors import UserError
from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.sessions.text import TranslatorSession
from netloupe.explorer.view import ANSWER, View
from netloupe.explorer.wire import MOST_NUMBERS
from netloupe.models.attention import Attention, Pointer
from netloupe.probe.recurrent.attention import attended


def attends(session: Session) -> bool:
    layers = session.model.modules()
    return session.has_decoder and any(isinstance(layer, Attention | Pointer) for layer in layers)


def attention(session: TranslatorSession, params: Params) -> Response:
    """Return each layer's (heads, output, source) weights. A picture's source is a `grid`."""
    traced = session.traced(params)
    ids, layers = session.output_ids([traced.value])[0], attended(session.model, *traced.inputs)
    if sum(weights.numel() for weights in layers.values()) > MOST_NUMBERS:
        raise UserError("That is too long for the page. Use netloupe.probe.attended in Python.")
    pointers = {name for name in layers if isinstance(traced.calls[name].module, Pointer)}
    features = traced.output_of(session.parts.cnn) if session.has_planes else None
    return {
        "source": session.tokens(traced.value),
        "grid": None if features is None else list(features.shape[2:]) or [1, 1],
        "output": list(map(session.label, ids)),
        "probabilities": traced.output[0].softmax(-1)[range(len(ids)), ids].tolist(),
        "layers": [
            {"name": n, "copies": n in pointers, "weights": w[0]} for n, w in layers.items()
        ],
    }


VIEW = View("Attention", ANSWER, attends, [attention], preview_rank=1)
