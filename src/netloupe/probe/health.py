"""Measures of units that have stopped working: dead ones, and saturated gates."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from netloupe.nn.graph.diagram import range_of
from netloupe.probe.convolutional.arithmetic import CONVOLUTIONS
from netloupe.probe.recurrent.recurrence import Recurrence
from netloupe.probe.tracing.graph import Layer, ModelGraph, model_graph
from netloupe.probe.tracing.running import as_inputs, evaluating, run_hooked

STILL = 1e-5  # a dead unit's range of values, as a share of the layer's median range
NEAR_AN_END = 0.01  # of a gate's range


def is_dead(lowest: Tensor, highest: Tensor) -> Tensor:
    """Return which units are constant, from their extremes over many inputs."""
    ranges = highest - lowest
    return ranges <= STILL * ranges.median()


def dead_units(model: nn.Module, batches: Iterable[Any]) -> dict[str, Tensor]:
    """Return which channels of each convolution and dense layer are constant over the batches.

    A batch is a tensor or a tuple of arguments. A channel is judged after the ReLU that follows
    it, if one does.
    """
    extremes: dict[tuple[str, str], tuple[Tensor, Tensor]] = {}
    graph: ModelGraph | None = None

    def record(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        assert graph is not None
        layer, observed = graph.layers.get(name), []
        if layer is None or not layer.operations:
            return
        if layer.operations[-1] == "relu" or isinstance(module, CONVOLUTIONS):
            observed.append((layer, layer.pick(output)))
        if layer.operations[0] == "relu" and _learns(layer) and _sources(layer, graph) and args:
            source = _sources(layer, graph)[0]  # then a functional ReLU came between
            if args[0].shape[1:] == source.shape[1:]:
                observed.append((source, source.pick(args[0])))
        for place, values in observed:
            owner = _owner(place, graph)
            if owner is not None and not place.map_dims and values.dim() > 2:
                is_dense = isinstance(graph.layers[owner].module, nn.Linear)
                owner, values = owner if is_dense else None, values.flatten(0, -2)
            if owner is None:
                continue
            others = [dim for dim in range(values.dim()) if dim != 1]
            low, high = values.amin(others), values.amax(others)
            before = extremes.get((owner, name), (low, high))
            extremes[owner, name] = low.minimum(before[0]), high.maximum(before[1])

    for batch in batches:
        graph = graph or model_graph(model, *(batch[:1],) if isinstance(batch, Tensor) else batch)
        with evaluating(model):
            run_hooked(model, as_inputs(batch), record)
    dead: dict[str, Tensor] = {}
    for (owner, _), ends in extremes.items():
        dead[owner] = is_dead(*ends).cpu() | dead.get(owner, False)
    return dead


def _learns(layer: Layer) -> bool:
    return isinstance(layer.module, CONVOLUTIONS | nn.Linear)


def _channels(layer: Layer) -> tuple[int, ...]:
    return layer.map_shape[:1] if layer.map_dims else layer.shape[-1:]


def _sources(layer: Layer, graph: ModelGraph) -> list[Layer]:
    """The graph follows the first input, so it lacks the layers that read only the others."""
    return [graph.layers[name] for name in layer.sources if name in graph.layers]


def _owner(layer: Layer, graph: ModelGraph) -> str | None:
    """Return the name of the layer whose weights made this layer's channels."""
    channels = _channels(layer)
    while not _learns(layer) and (sources := _sources(layer, graph)):
        layer = max(sources, key=lambda source: source.depth)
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
    """Return the (passes, width) fraction of steps that each sigmoid and tanh is saturated."""
    fractions = {}
    for name, value in sequences[0].layer.cell.values.items():
        if range_of(value) != "open" and value.op != "softmax":
            values = torch.cat([sequence.gates[name] for sequence in sequences], 1)
            outward = (2 * values - 1 if range_of(value) == "gate" else values).abs()
            fractions[name] = (outward > 1 - 2 * NEAR_AN_END).float().mean(1)
    return fractions
