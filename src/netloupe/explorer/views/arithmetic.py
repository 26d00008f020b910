"""One value of a feature map, product by product."""

import torch

from netloupe import probe
from netloupe.errors import UserError
from netloupe.explorer.params import Params, Response, layer_param
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.sessions.traced import TracedInput
from netloupe.explorer.view import INSIDE, Prefetch, Prefetches, View
from netloupe.explorer.views.maps import (
    SAVED_CONVOLUTIONS,
    convolution_layers,
    has_maps,
    maps,
    network,
    values_of,
)
from netloupe.probe.tracing.graph import Layer

SAVED_UNITS = 3  # of each convolution


def strongest_units(traced: TracedInput, layer: Layer, count: int) -> list[list[int]]:
    """Return [channel, *position] of the peaks of the channels that respond most."""
    values = values_of(traced, layer).nan_to_num(0, 0, 0).cpu()
    peaks, places = values.flatten(1).max(1)
    channels = peaks.topk(min(count, len(peaks))).indices
    positions = torch.unravel_index(places[channels], values.shape[1:])
    return torch.stack([channels, *positions], 1).tolist()


def arithmetic(session: Session, params: Params) -> Response:
    """Return the products behind a `unit`, or the strongest. A unit is [channel, *position]."""
    traced = session.traced(params)
    layer = layer_param(params, convolution_layers(session.model_graph(traced)))
    unit = params.get("unit") or strongest_units(traced, layer, 1)[0]
    if not isinstance(unit, list) or not all(type(index) is int for index in unit):
        raise UserError(f"A unit is a channel and a position, not {unit!r}.")
    working = probe.arithmetic(session.model, traced.inputs, layer.name, unit[0], unit[1:])
    return {**vars(working), "unit": unit}


def saved_units(session: Session, traced: TracedInput) -> Prefetches:
    for name, layer in convolution_layers(session.model_graph(traced)).items():
        for place, unit in enumerate(strongest_units(traced, layer, SAVED_UNITS)):
            yield Prefetch(arithmetic, {"layer": name, "unit": unit}, 2 if place else 1)


SAVED = *SAVED_CONVOLUTIONS, saved_units
VIEW = View("Arithmetic", INSIDE, has_maps, [network, maps, arithmetic], SAVED)
