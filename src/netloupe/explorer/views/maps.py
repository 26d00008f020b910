"""Every layer's feature maps, and what the other views of a convolutional network share."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from torch import Tensor, nn

from netloupe.errors import UserError
from netloupe.explorer.params import Params, Response, layer_param
from netloupe.explorer.sessions.base import Session, subsample
from netloupe.explorer.sessions.traced import TracedInput
from netloupe.explorer.view import INSIDE, Prefetch, Prefetcher, Prefetches, View
from netloupe.explorer.wire import MOST_NUMBERS, Quantised
from netloupe.probe.convolutional.arithmetic import CONVOLUTIONS
from netloupe.probe.fields.field import field_of, has_gradient, unknown_operation
from netloupe.probe.tracing.graph import Layer, ModelGraph
from netloupe.probe.tracing.running import first_tensor

LANDMARKS = 12
# By a part of an operation's name.
ROLES = dict(convolution="convolution", mm="dense", pool="pool", norm="norm", mean="pool")


def has_maps(session: Session) -> bool:
    """A run's maps are drawn over its input, so that must be planes. A module's may be any."""
    convolves = any(isinstance(module, CONVOLUTIONS) for module in session.model.modules())
    is_drawable = session.has_planes or not session.has_run
    return convolves and is_drawable and bool(convolution_layers(session.graph))


def reads_pictures(session: Session) -> bool:
    """Return whether the views of filters and the lessons on convolution suit a session."""
    if session.has_pictures:
        return not session.has_decoder
    return not session.has_run and has_maps(session)


def map_layers(graph: ModelGraph) -> dict[str, Layer]:
    return {layer.name: layer for layer in graph.steps if layer.map_dims}


def convolution_layers(graph: ModelGraph) -> dict[str, Layer]:
    layers = map_layers(graph).items()
    return {name: layer for name, layer in layers if isinstance(layer.module, CONVOLUTIONS)}


def landmarks(graph: ModelGraph) -> dict[str, Layer]:
    """Pick a few layers that stand for the network: the last maps at evenly spread depths."""
    maps = [layer for layer in map_layers(graph).values() if max(layer.map_shape[1:]) > 1]
    ends = {layer.depth: layer for layer in maps if layer.depth}
    joins = [layer for layer in maps if len(layer.sources) > 1]
    if len(joins) > 3:  # in a network of blocks, what lies inside one is only a correction
        depths = {layer.depth for layer in joins} | {min(ends), max(ends)}
        ends = {depth: layer for depth, layer in ends.items() if depth in depths}
    return {layer.name: layer for layer in subsample(list(ends.values()), LANDMARKS)}


def values_of(traced: TracedInput, layer: Layer) -> Tensor:
    """Return a layer's (channels, *positions) for the first item of the batch."""
    return layer.pick(traced.calls[layer.name].output)[0]


def as_planes(values: Tensor) -> Tensor:
    """Make planes of (channels, *positions): one row in 1-D, and the middle slice in 3-D."""
    if values.dim() == 2:
        return values[:, None]
    return values[:, values.shape[1] // 2] if values.dim() == 4 else values


def network(session: Session, params: Params) -> Response:
    """Describe each layer, with its shape, its sources and its receptive field."""
    traced = session.traced(params)
    graph = session.model_graph(traced)
    x = first_tensor(traced.inputs)
    is_signal = x is not None and x.dim() == 3 and x.shape[2:] == graph.input_shape
    return {
        "layers": [_describe(layer, graph.input_shape) for layer in graph.steps],
        "size": graph.input_shape,
        "signal": x[0] if x is not None and is_signal else None,
        "differentiable": len(traced.inputs) == 1 and x is not None and has_gradient(x),
        "glimpses": [_glimpse(traced, layer) for layer in landmarks(graph).values()],
    }


def _glimpse(traced: TracedInput, layer: Layer) -> dict[str, Any]:
    """Return the channel that varies most across its map."""
    values = as_planes(values_of(traced, layer))
    channel = int(values.flatten(1).float().var(1, correction=0).nan_to_num(0, 0, 0).argmax())
    return {"layer": layer.name, "channel": channel, "values": Quantised(values[channel, None])}


def _describe(layer: Layer, input_shape: tuple[int, ...]) -> dict[str, Any]:
    module, unknown = layer.module, unknown_operation(layer)
    if layer.map_dims and len(layer.map_dims) != len(layer.axes):
        unknown = unknown or "a change in the number of axes"
    is_plain = not isinstance(module, nn.Identity) and not any(module.children())
    is_convolution = isinstance(module, CONVOLUTIONS) and bool(layer.map_dims)
    done = " ".join(layer.operations)
    role = next((role for word, role in ROLES.items() if word in done), "other")
    title = type(module).__name__ if is_plain or is_convolution else ", ".join(layer.operations)
    return {
        "name": layer.name,
        "type": title,
        "role": role,
        "convolution": is_convolution,
        "maps": bool(layer.map_dims),
        "shape": layer.map_shape if layer.map_dims else layer.shape[1:],
        "sources": layer.sources,
        "field": None if unknown or not layer.map_dims else field_of(layer, input_shape),
        "unknown": unknown,
    }


def maps(session: Session, params: Params) -> Response:
    """Return a layer's feature maps."""
    traced = session.traced(params)
    layer = layer_param(params, map_layers(session.model_graph(traced)))
    values = as_planes(values_of(traced, layer))
    if values.numel() > MOST_NUMBERS:
        raise UserError(
            f"This layer has {values.numel():,} values, and the page takes {MOST_NUMBERS:,}. "
            "Use a smaller input, or netloupe.trace in Python."
        )
    return {"values": Quantised(values)}


def each_layer(request: Prefetch, layers: Callable[[ModelGraph], Iterable[str]]) -> Prefetcher:
    """Save a request for some layers: the landmarks first, then convolutions, then the rest."""

    def prefetcher(session: Session, traced: TracedInput) -> Prefetches:
        graph = session.model_graph(traced)
        convolutions = list(convolution_layers(graph))
        main = [*landmarks(graph), *convolutions[:1]]
        for name in sorted(layers(graph), key=lambda name: math.prod(graph.layers[name].shape)):
            later = 0 if name in main else 1 if name in convolutions else 2
            yield request._replace(params={"layer": name}, rank=request.rank + later)

    return prefetcher


SAVED_MAPS = Prefetch(network), each_layer(Prefetch(maps, rank=1), map_layers)
SAVED_CONVOLUTIONS = Prefetch(network), each_layer(Prefetch(maps, rank=1), convolution_layers)
VIEW = View("Feature maps", INSIDE, has_maps, [network, maps], SAVED_MAPS)
