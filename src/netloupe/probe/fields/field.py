"""Receptive fields: the part of the input that a unit can see, and the part that it does."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netloupe.errors import UserError
from netloupe.probe.fields.axes import Axis
from netloupe.probe.fields.reach import Window
from netloupe.probe.tracing.graph import Layer, model_graph
from netloupe.probe.tracing.running import StopForward, evaluating, hooked, no_layer, run


@dataclass(frozen=True)
class Field:
    """Each tuple has one entry for each spatial axis, in positions of the input.

    Unit i sees `size` positions from `i * stride - padding` on, counting padding. After a
    transposed convolution or resizing, sizes vary and `size` is the largest: `window` is exact.
    """

    size: tuple[int, ...]
    stride: tuple[float, ...]
    padding: tuple[int, ...]
    global_through: str | None
    """An operation that mixes in the whole input, such as squeeze-and-excitation's product. The
    numbers are then those of the convolutional path alone."""
    spans: tuple[list[tuple[int, int]], ...] = field(repr=False)

    def window(self, *position: int) -> tuple[slice, ...]:
        """Return the slices of the input under one unit, without padding."""
        return tuple(slice(*spans[i]) for spans, i in zip(self.spans, position, strict=True))


class Fields(dict[str, Field]):
    """Each layer's field. A layer behind an operation that cannot be followed is in `unknown`."""

    def __init__(self) -> None:
        self.unknown: dict[str, str] = {}

    def __missing__(self, name: str) -> Field:
        if name in self.unknown:
            raise UserError(
                f"The receptive field of {name!r} is unknown: netloupe cannot follow positions "
                f"through {self.unknown[name]}."
            )
        raise KeyError(name)


def receptive_field(model: nn.Module, *inputs: Any, **keywords: Any) -> Fields:
    """Return the field of each module's output in the first input, named as in `trace`."""
    graph, fields = model_graph(model, *inputs, **keywords), Fields()
    for name, layer in graph.layers.items():
        if reason := unknown_operation(layer):
            fields.unknown[name] = reason
        else:
            fields[name] = field_of(layer, graph.input_shape)
    return fields


def unknown_operation(layer: Layer) -> str:
    return next((axis.unknown for axis in layer.axes if axis.unknown), "")


def field_of(layer: Layer, input_shape: Sequence[int]) -> Field:
    reaches = [axis.reach for axis in layer.axes]
    firsts = [reach.low - np.arange(len(reach.low)) * float(reach.stride) for reach in reaches]
    return Field(
        tuple(reach.size for reach in reaches),
        tuple(int(r.stride) if r.stride.denominator == 1 else float(r.stride) for r in reaches),
        tuple(-int(np.floor(first[np.isfinite(first)][0])) for first in firsts),
        next((axis.global_through for axis in layer.axes if axis.global_through), None),
        tuple(map(_spans, layer.axes, input_shape)),
    )


def _spans(axis: Axis, limit: int) -> list[tuple[int, int]]:
    low, high = axis.reach.at(np.arange(axis.length, dtype=np.float64))
    starts, stops = (ends.clip(0, limit).astype(int).tolist() for ends in (low, high + 1))
    return [(start, max(start, stop)) for start, stop in zip(starts, stops, strict=True)]


def effective_field(
    model: nn.Module, x: Tensor, layer: str | Layer, position: Sequence[int] | None = None
) -> Tensor:
    """Return how much each input position moves the units at one place, by default the middle.

    It is the size of the gradient of their sum (Luo et al., 2016), averaged over the batch and the
    input's channels, and scaled to a peak of one.
    """
    layer = layer if isinstance(layer, Layer) else find_maps(model, x, layer)
    if not has_gradient(x):
        raise UserError(f"An input of {x.dtype} has no gradient to measure a field by.")
    x = x.detach().to(x.dtype if x.is_floating_point() else torch.float32, copy=True)
    totals = []

    def reached(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        if name == layer.name:
            maps = layer.pick(output)
            place = position or [length // 2 for length in maps.shape[2:]]
            totals.append(maps.sum((0, 1))[tuple(place)])
            raise StopForward

    with evaluating(model, gradients=True):
        with hooked(model, reached):
            run(model, [x.requires_grad_().clone()])
        if not totals[0].requires_grad:
            raise UserError(f"The model passes no gradient from {layer.name!r} to its input.")
        (gradient,) = torch.autograd.grad(totals[0], x, materialize_grads=True)
    strength = gradient.abs().mean((0, 1))
    return strength / strength.max().clamp(min=1e-30)


def has_gradient(x: Tensor) -> bool:
    """Return whether the input can have a gradient. Bytes are pixels; other integers are ids."""
    return x.is_floating_point() or x.dtype == torch.uint8


def find_maps(model: nn.Module, x: Tensor, name: str) -> Layer:
    """Return the layer of that name, which must give feature maps."""
    layers = {key: layer for key, layer in model_graph(model, x).layers.items() if layer.map_dims}
    if name not in layers:
        raise no_layer(name, list(layers))
    return layers[name]


def stack(windows: Sequence[Sequence[Any]]) -> nn.Sequential:
    """Build a one-channel network of (kind, kernel, stride, padding, dilation) layers.

    They are named from "1". Every weight is equal, and pooling averages, so the effective field
    counts the paths from each pixel to a unit.
    """
    network = nn.Sequential()
    for number, (_, kernel, *geometry) in enumerate((Window(*w) for w in windows), start=1):
        layer = nn.utils.skip_init(nn.Conv2d, 1, 1, kernel, *geometry, bias=False)
        nn.init.constant_(layer.weight, 1 / kernel**2)
        network.add_module(str(number), layer)
    return network
