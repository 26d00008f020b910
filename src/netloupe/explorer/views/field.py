"""A receptive-field calculator, and the field that a model's gradient measures."""

from netloupe import probe
from netloupe.explorer.params import Params, Response, layer_param
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.view import CONVOLUTIONAL, Prefetch, View, once
from netloupe.explorer.views.architectures import architectures
from netloupe.explorer.views.maps import (
    as_planes,
    each_layer,
    landmarks,
    map_layers,
    network,
    reads_pictures,
)
from netloupe.explorer.wire import Quantised


def effective(session: Session, params: Params) -> Response:
    """Measure the field of the units in the middle of a layer."""
    traced = session.traced(params)
    layer = layer_param(params, map_layers(session.model_graph(traced)))
    strength = probe.effective_field(session.model, traced.x, layer)
    return {"strength": Quantised(as_planes(strength[None]))}


SAVED = Prefetch(network), once(architectures), each_layer(Prefetch(effective, rank=1), landmarks)
REQUESTS = network, architectures, effective
VIEW = View("Receptive field", CONVOLUTIONAL, reads_pictures, REQUESTS, SAVED)
