"""What the convolutional lessons and calculators start from."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from netloupe import probe
from netloupe.explorer.params import Params
from netloupe.explorer.sources import Lessons
from netloupe.explorer.subjects import Session
from netloupe.explorer.views.maps import convolution_layers
from netloupe.probe.lessons.architectures import Architecture, summarise

SIDES = 6, 8, 12, 16, 24, 32, 48
MOST_LEARNED, LARGEST_KERNEL = 64, 11


def lesson(subject: Session, params: Params) -> dict[str, Any]:
    """The picture at small sizes, stretched to span 0 to 1, and the first layer's kernels."""
    pictured = subject if subject.kind == "image" else Lessons()
    x = pictured.specimen(params if pictured is subject else {}).x[0]
    colour = torch.from_numpy(pictured.pixels(x)).permute(2, 0, 1).expand(3, -1, -1) / 255
    pictures = [functional.adaptive_avg_pool2d(colour, side) for side in SIDES]
    first = next(iter(convolution_layers(subject.usual).values()), None)
    kernels = None if first is None else probe.filters(first.module).kernels[:MOST_LEARNED]
    fits = (
        kernels is not None
        and kernels.shape[1] in (1, 3)
        and kernels.dim() <= 4
        and kernels.shape[2] == kernels.shape[-1] <= LARGEST_KERNEL
    )
    return {
        "colour": [_stretched(picture) for picture in pictures],
        "grey": [_stretched(picture.mean(0, keepdim=True)) for picture in pictures],
        "learned": {"layer": first.name, "kernels": kernels} if first and fits else None,
    }


def _stretched(picture: Tensor) -> Tensor:
    """To two decimals, so that the numbers on the page are the whole of what is multiplied."""
    low, high = picture.aminmax()
    return ((picture - low) / (high - low) if high > low else picture).round(decimals=2)


def _row(title: str, measured: Architecture, **facts: Any) -> dict[str, Any]:
    return {"title": title, **facts, **measured._asdict()}


def architectures(subject: Session, params: Params) -> dict[str, Any]:
    """The classics, and then the user's own."""
    rows = [
        _row(row.title, row.measured, year=row.year, idea=row.idea, accuracy=row.accuracy)
        for row in probe.classics().values()
    ]
    if subject.usual.steps:
        found = subject.usual
        batch = found.steps[0].shape[0]
        one = found._replace(multiply_adds=found.multiply_adds // max(1, batch))
        rows.append(_row(subject.name, summarise(one), own=True))
    return {"rows": rows}


def sharing(subject: Session, params: Params) -> dict[str, Any]:
    """The weights of each convolution in the model, and of a local or dense layer in its place."""
    found, rows = subject.usual, []
    for layer in convolution_layers(found).values():
        source = (
            found.layers[layer.sources[0]].map_shape[1:] if layer.sources else found.input_shape
        )
        module: Any = layer.module
        positions, weights = torch.Size(layer.map_shape[1:]).numel(), module.weight.numel()
        dense = module.in_channels * torch.Size(source).numel() * module.out_channels * positions
        if not module.transposed:
            rows.append([layer.name, weights, weights * positions, dense])
    return {"layers": rows}
