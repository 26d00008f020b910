"""Each filter's response along a text."""

from torch import Tensor, nn

from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.view import INSIDE, View
from netloupe.explorer.views.reading import classifies_texts
from netloupe.explorer.wire import Quantised


def convolves_texts(session: Session) -> bool:
    return classifies_texts(session) and session.parts.activation is not None


def responses(session: Session, params: Params) -> Response:
    """Return each convolution's (filters, words) response, and the words it sees on each side."""
    traced, layers, reach = session.traced(params), [], 0
    tokens = session.tokens(traced.value) or []
    for name, call in traced.calls.items():
        if isinstance(call.module, nn.Conv1d):
            reach += call.module.dilation[0] * (call.module.kernel_size[0] // 2)
            values: Tensor = call.output[0, :, : len(tokens)].relu()
            layers.append({"name": name, "reach": reach, "values": Quantised(values)})
    return {"tokens": tokens, "layers": layers}


VIEW = View("Feature maps", INSIDE, convolves_texts, [responses])
