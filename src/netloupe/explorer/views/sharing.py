"""A lesson on the weights that a convolution saves by sharing them."""

from typing import Any

import torch

from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.view import CONVOLUTIONAL, Prefetch, View, once
from netloupe.explorer.views.convolution import lesson
from netloupe.explorer.views.maps import convolution_layers, reads_pictures


def sharing(session: Session, params: Params) -> Response:
    """Count the weights of each convolution, and of a local or dense layer in its place."""
    graph, rows = session.graph, []
    for layer in convolution_layers(graph).values():
        below = graph.layers[layer.sources[0]] if layer.sources else None
        source = below.map_shape[1:] if below else graph.input_shape
        module: Any = layer.module
        positions, weights = torch.Size(layer.map_shape[1:]).numel(), module.weight.numel()
        dense = module.in_channels * torch.Size(source).numel() * module.out_channels * positions
        if not module.transposed:
            rows.append([layer.name, weights, weights * positions, dense])
    return {"layers": rows}


SAVED = Prefetch(lesson), once(sharing)
VIEW = View("Parameter sharing", CONVOLUTIONAL, reads_pictures, [lesson, sharing], SAVED)
