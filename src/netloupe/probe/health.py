"""Measures of units that have stopped working: dead ones, and saturated gates."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from netloupe.nn.graph.diagram import range_of
from netloupe.probe.convolutional.arithmetic import CONVOLUTIONS
from netloupe.probe.recurrent.recurrence import Recurrence
from netloupe.probe.tracing.graph import Layer, ModelGraph, model_graph
from netloupe.probe.tracing.running import as_inputs, own_copy, run, untouched, watching

STILL = 1e-5  # a dead unit's range of values, as a share of the layer's median range
NEAR_AN_END = 0.01  # of a gate's range


def is_dead(lowest: Tensor, highest: Tensor) -> Tensor:
    """From each unit's extremes over many inputs."""
    ranges = highest - lowest
    return ranges <= STILL * ranges.median()


def dead_units(model: nn.Module, batches: Iterable[Any]) -> dict[str, Tensor]:
    """For each convolution and dense layer, which channels are constant over all the batches.

    A batch is a tensor or a tuple of arguments. A channel is judged after the ReLU that follows
    it, if one does.
    """
    extremes: dict[tuple[str, str], tuple[Tensor, Tensor]] = {}
    found: ModelGraph | None = None

    def record(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        assert found is not None
        layer, watched = found.layers.get(name), []
        if layer is None or not layer.operations:
            return
        if layer.operations[-1] == "relu" or isinstance(module, CONVOLUTIONS):
            watched.append((layer, layer.pick(output)))
        if layer.operations[0] == "relu" and _learns(layer) and layer.sources and args:
            source = found.layers[layer.sources[0]]  # then a functional ReLU came between
            watched += [(source, source.pick(args[0]))] * (args[0].shape[1:] == source.shape[1:])
        for place, values in watched:
            owner = _owner(place, found)
            if owner is not None and not place.map_dims and values.dim() > 2:
                is_dense = isinstance(found.layers[owner].module, nn.Linear)
                owner, values = owner if is_dense else None, values.flatten(0, -2)
            if owner is None:
                continue
            others = [dim for dim in range(values.dim()) if dim != 1]
            low, high = values.amin(others), values.amax(others)
            before = extremes.get((owner, name), (low, high))
            extremes[owner, name] = low.minimum(before[0]), high.maximum(before[1])

    for batch in batches:
        found = found or model_graph(model, *(batch[:1],) if isinstance(batch, Tensor) else batch)
        with untouched(model), watching(model, record):
            run(model, own_copy(as_inputs(batch)))
    dead: dict[str, Tensor] = {}
    for (owner, _), ends in extremes.items():
        dead[owner] = is_dead(*ends).cpu() | dead.get(owner, False)
    return dead


def _learns(layer: Layer) -> bool:
    return isinstance(layer.module, CONVOLUTIONS | nn.Linear)


def _channels(layer: Layer) -> tuple[int, ...]:
    return layer.map_shape[:1] if layer.map_dims else layer.shape[-1:]


def _owner(layer: Layer, found: ModelGraph) -> str | None:
    """The layer whose weights made these channels."""
    channels = _channels(layer)
    while not _learns(layer) and layer.sources:
        layer = max((found.layers[name] for name in layer.sources), key=lambda s: s.depth)
    return layer.name if _learns(layer) and _channels(layer) == channels else None


def ignores_input(sequences: Sequence[Recurrence]) -> Tensor:
    """Return for each (pass, unit) of a layer's output whether it is the same on every sequence.

    Such a unit may still drift from its first state, so sequences are compared step by step.
    """
    layer, steps = sequences[0].layer, min(len(sequence.inputs) for sequence in sequences)
    masks = []
    for index in range(layer.passes):
        read = slice(-steps, None) if index % layer.directions else slice(steps)
        values = torch.stack([s.gates[layer.cell.output][index, read] for s in sequences])
        spread = (values.amax(0) - values.amin(0)).amax(0)
        masks.append(spread <= STILL * spread.median().maximum(values.abs().amax() / 10))
    return torch.stack(masks)


def saturation(sequences: Sequence[Recurrence]) -> dict[str, Tensor]:
    """For each sigmoid and tanh in a layer, the (passes, width) share of steps spent at an end."""
    shares = {}
    for name, value in sequences[0].layer.cell.values.items():
        if range_of(value) != "open" and value.op != "softmax":
            values = torch.cat([sequence.gates[name] for sequence in sequences], 1)
            outward = (2 * values - 1 if range_of(value) == "gate" else values).abs()
            shares[name] = (outward > 1 - 2 * NEAR_AN_END).float().mean(1)
    return shares
