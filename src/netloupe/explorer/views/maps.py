"""One input's way through a convolutional network: its layers, their maps, and single values."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from netloupe import probe
from netloupe.errors import UserError
from netloupe.explorer.params import Params, named
from netloupe.explorer.specimens import TracedInput
from netloupe.explorer.subjects import Session, spread
from netloupe.explorer.wire import MOST_NUMBERS, Coarse
from netloupe.probe.convolutional.arithmetic import CONVOLUTIONS
from netloupe.probe.fields.field import field_of, has_gradient, unknown_operation
from netloupe.probe.tracing.graph import Layer, ModelGraph
from netloupe.probe.tracing.running import first_tensor

LANDMARKS = 12
# By a part of an operation's name.
ROLES = dict(convolution="convolution", mm="dense", pool="pool", norm="norm", mean="pool")


def map_layers(found: ModelGraph) -> dict[str, Layer]:
    return {layer.name: layer for layer in found.steps if layer.map_dims}


def convolution_layers(found: ModelGraph) -> dict[str, Layer]:
    layers = map_layers(found).items()
    return {name: layer for name, layer in layers if isinstance(layer.module, CONVOLUTIONS)}


def landmarks(found: ModelGraph) -> list[Layer]:
    """A few layers that stand for the network: the last maps at evenly spread depths."""
    maps = [layer for layer in map_layers(found).values() if max(layer.map_shape[1:]) > 1]
    ends = {layer.depth: layer for layer in maps if layer.depth}
    joins = [layer for layer in maps if len(layer.sources) > 1]
    if len(joins) > 3:  # in a network of blocks, what lies inside one is only a correction
        depths = {layer.depth for layer in joins} | {min(ends), max(ends)}
        ends = {depth: layer for depth, layer in ends.items() if depth in depths}
    listed = list(ends.values())
    return [listed[i] for i in spread(len(listed), LANDMARKS)]


def network(subject: Session, params: Params) -> dict[str, Any]:
    """Each layer with its shape, its sources and its receptive field."""
    specimen = subject.specimen(params)
    found = subject.model_graph(specimen)
    x = first_tensor(specimen.inputs)
    is_signal = x is not None and x.dim() == 3 and x.shape[2:] == found.input_shape
    return {
        "layers": [_describe(layer, found.input_shape) for layer in found.steps],
        "size": found.input_shape,
        "signal": x[0] if x is not None and is_signal else None,
        "differentiable": len(specimen.inputs) == 1 and x is not None and has_gradient(x),
        "glimpses": [_glimpse(specimen, layer) for layer in landmarks(found)],
    }


def _glimpse(specimen: TracedInput, layer: Layer) -> dict[str, Any]:
    """The channel that varies most across its map."""
    values = as_planes(values_of(specimen, layer))
    channel = int(values.flatten(1).float().var(1, correction=0).nan_to_num(0, 0, 0).argmax())
    return {"layer": layer.name, "channel": channel, "values": Coarse(values[channel, None])}


def _describe(layer: Layer, input_shape: tuple[int, ...]) -> dict[str, Any]:
    module, unknown = layer.module, unknown_operation(layer)
    if layer.map_dims and len(layer.map_dims) != len(layer.axes):
        unknown = unknown or "a change in the number of axes"
    is_plain = not isinstance(module, nn.Identity) and not any(module.children())
    is_convolution = isinstance(module, CONVOLUTIONS) and bool(layer.map_dims)
    done = " ".join(layer.operations)
    role = next((role for word, role in ROLES.items() if word in done), "other")
    return {
        "name": layer.name,
        "type": type(module).__name__
        if is_plain or is_convolution
        else ", ".join(layer.operations),
        "role": role,
        "convolution": is_convolution,
        "maps": bool(layer.map_dims),
        "shape": layer.map_shape if layer.map_dims else layer.shape[1:],
        "sources": layer.sources,
        "depth": layer.depth,
        "field": None if unknown or not layer.map_dims else field_of(layer, input_shape),
        "unknown": unknown,
    }


def values_of(specimen: TracedInput, layer: Layer) -> Tensor:
    """(channels, *positions) for the first item of the batch."""
    return layer.pick(specimen.seen[layer.name].output)[0]


def as_planes(values: Tensor) -> Tensor:
    """(..., rows, columns) from (channels, *positions): one row in 1-D, the middle slice in 3-D."""
    if values.dim() == 2:
        return values[:, None]
    return values[:, values.shape[1] // 2] if values.dim() == 4 else values


def maps(subject: Session, params: Params) -> dict[str, Any]:
    """A layer's feature maps."""
    specimen = subject.specimen(params)
    values = as_planes(
        values_of(specimen, named(params, map_layers(subject.model_graph(specimen))))
    )
    if values.numel() > MOST_NUMBERS:
        raise UserError(
            f"This layer has {values.numel():,} values, and the page takes {MOST_NUMBERS:,}. "
            "Use a smaller input, or netloupe.trace in Python."
        )
    return {"values": Coarse(values)}


def strongest_units(specimen: TracedInput, layer: Layer, count: int) -> list[list[int]]:
    """[channel, *position] of the peaks of the channels that respond most."""
    values = values_of(specimen, layer).nan_to_num(0, 0, 0).cpu()
    peaks, places = values.flatten(1).max(1)
    channels = peaks.topk(min(count, len(peaks))).indices
    positions = torch.unravel_index(places[channels], values.shape[1:])
    return torch.stack([channels, *positions], 1).tolist()


def arithmetic(subject: Session, params: Params) -> dict[str, Any]:
    """The products behind a `unit`, which is [channel, *position]: by default the strongest."""
    specimen = subject.specimen(params)
    layer = named(params, convolution_layers(subject.model_graph(specimen)))
    unit = params.get("unit") or strongest_units(specimen, layer, 1)[0]
    if not isinstance(unit, list) or not all(type(index) is int for index in unit):
        raise UserError(f"A unit is a channel and a position, not {unit!r}.")
    found = probe.arithmetic(subject.model, specimen.inputs, layer.name, unit[0], unit[1:])
    return {**vars(found), "unit": unit}


def effective(subject: Session, params: Params) -> dict[str, Any]:
    """The measured field of the units in the middle of a layer."""
    specimen = subject.specimen(params)
    layer = named(params, map_layers(subject.model_graph(specimen)))
    strength = probe.effective_field(subject.model, specimen.x, layer)
    return {"strength": Coarse(as_planes(strength[None]))}
