"""A small convolutional stack, sized to its pictures, and a dense one to compare it with."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from netloupe.models.base import Encoder, Model, Parts

LARGEST_LAST_MAP = 4


class Standardise(nn.Module):
    """Turns pixels from 0 to 255, of any type, into floats of zero mean and unit variance."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        """Each has one value for all channels, or one for each."""
        super().__init__()
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std


class Cnn(nn.Sequential, Model):
    """The layers that an image goes through. A pretrained or classic network is its `backbone`."""

    def parts(self) -> Parts:
        return Parts(cnn=self, backbone=getattr(self, "backbone", None))


class ImageEncoder(Encoder):
    """Gives a step for each cell of the layers' last feature maps, row by row.

    Layers that pool their maps to one vector give one step, which is mapped to `width`.
    """

    def __init__(self, layers: dict[str, nn.Module], features: int, width: int | None) -> None:
        super().__init__()
        self.maps = Cnn(OrderedDict(layers))
        self.width = width or [m for m in self.maps if isinstance(m, nn.Conv2d)][-1].out_channels
        self.dense = nn.Linear(features, width) if width else None
        cells = 1 if width else features // self.width
        self.positions = nn.Parameter(torch.randn(cells, self.width) * 0.3)

    def parts(self) -> Parts:
        return self.maps.parts()._replace(vision=self)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        lengths = torch.full(pixels.shape[:1], len(self.positions), device=pixels.device)
        maps = self.maps(pixels)
        cells = maps.flatten(2).mT if self.dense is None else self.dense(maps)[:, None]
        return cells + self.positions, lengths


def convolutions(
    shape: tuple[int, int, int], filters: int, pooling: str = "max"
) -> tuple[dict[str, nn.Module], int]:
    """Named layers for pictures of `shape` (channels, height, width), and their outputs' count.

    Each stage halves the picture until it is at most four cells across: by "max" or "average"
    `pooling`, by the convolution's own "stride", or with "none" not at all. The last two stages
    have two convolutions each, where they are cheap. Pooling comes straight after the convolution,
    so that normalisation and the ReLU have a quarter of the work.
    """
    channels, height, width = shape
    pools = (max(height, width) // (LARGEST_LAST_MAP + 1)).bit_length()
    pools = max(pools, 2) if max(height, width) >= 8 else pools
    layers: dict[str, nn.Module] = {}
    number = 0
    for remaining in reversed(range(max(pools, 3))):
        out = max(4 * filters >> remaining, min(filters, 16))
        for last in (False, True) if remaining < 2 else (True,):
            number += 1
            halves = last and remaining < pools and pooling != "none"
            down, across = (2 if halves and side >= 4 else 1 for side in (height, width))
            stride = (down, across) if pooling == "stride" else (1, 1)
            layers[f"conv{number}"] = nn.Conv2d(channels, out, 3, stride, 1, bias=False)
            if pooling == "stride":
                height, width = -(-height // down), -(-width // across)
            elif halves:
                pool = nn.MaxPool2d if pooling == "max" else nn.AvgPool2d
                layers[f"pool{number}"] = pool((down, across))
                height, width = height // down, width // across
            layers[f"norm{number}"] = nn.BatchNorm2d(out)
            layers[f"relu{number}"] = nn.ReLU(inplace=True)
            channels = out
    return layers, channels * height * width


def dense_layers(inputs: int, units: int, count: int) -> dict[str, nn.Module]:
    """Every pixel to every unit: a network that knows nothing of which pixels are neighbours."""
    layers: dict[str, nn.Module] = {"pixels": nn.Flatten()}
    for number in range(1, count + 1):
        layers[f"dense{number}"] = nn.Linear(units if number > 1 else inputs, units, bias=False)
        layers[f"norm{number}"] = nn.BatchNorm1d(units)
        layers[f"relu{number}"] = nn.ReLU(inplace=True)
    return layers
