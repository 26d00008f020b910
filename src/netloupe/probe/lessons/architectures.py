"""The size and reach of whole networks, measured on their real modules."""

from functools import cache
from typing import Any, NamedTuple

import torch
from torch import nn

from netloupe.models.classics import CLASSICS, LENET_SIDE, classic
from netloupe.probe.fields.field import Field, field_of, unknown_operation
from netloupe.probe.fields.reach import Window
from netloupe.probe.tracing.graph import Layer, ModelGraph, model_graph
from netloupe.probe.tracing.running import as_inputs


class Architecture(NamedTuple):
    depth: int  # convolutions and dense layers on the longest way through
    parameters: int
    multiply_adds: int  # of convolutions and dense layers, for one example
    input: tuple[int, ...]
    field: Field | None  # of the last feature maps
    windows: tuple[Window, ...] | None  # on the widest way to them, down the first axis
    stages: list[tuple[int, ...]]  # the (channels, *size) of the last maps of each size


class Published(NamedTuple):
    title: str
    year: int
    idea: str
    accuracy: float | None  # top-1 on ImageNet, of torchvision's first weights
    measured: Architecture


def architecture(model: nn.Module, x: Any) -> Architecture:
    """Measure a model. `x` is a batch of one, or a tuple of the model's arguments."""
    return summarise(model_graph(model, *as_inputs(x)))


def summarise(graph: ModelGraph) -> Architecture:
    maps = [layer for layer in graph.steps if layer.map_dims and not _is_summary(layer)]
    last = maps[-1] if maps and maps[-1].axes and not unknown_operation(maps[-1]) else None
    stages = {layer.map_shape[1:]: layer.map_shape for layer in maps}
    return Architecture(
        max((layer.depth for layer in graph.layers.values()), default=0),
        graph.parameters,
        graph.multiply_adds,
        graph.input_shape,
        field_of(last, graph.input_shape) if last else None,
        last.axes[0].reach.path if last else None,
        list(stages.values()),
    )


def _is_summary(layer: Layer) -> bool:
    """Return whether its maps have a single position, as after global pooling."""
    return max(layer.map_shape[1:]) == 1


@cache
def classics() -> dict[str, Published]:
    """Measure the classic networks. They are built without weights, and nothing is downloaded."""
    from torchvision.models import get_model_weights

    table = {}
    for name, facts in CLASSICS.items():
        channels, side, classes = (1, LENET_SIDE, 10) if name == "lenet5" else (3, 224, 1000)
        with torch.device("meta"):
            model, x = classic(name, classes, channels), torch.empty(1, channels, side, side)
        accuracy = None
        if name != "lenet5":
            scores = get_model_weights(name)["IMAGENET1K_V1"].meta["_metrics"]
            accuracy = scores["ImageNet-1K"]["acc@1"] / 100
        table[name] = Published(*facts, accuracy, architecture(model, x))
    return table
