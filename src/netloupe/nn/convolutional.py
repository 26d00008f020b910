"""A small convolutional stack, sized to its pictures."""

from __future__ import annotations

from torch import Tensor, nn

LARGEST_LAST_MAP = 4


class Standardise(nn.Module):
    """Turns pixels from 0 to 255, of any type, into floats of zero mean and unit variance."""

    def __init__(self, mean: float, deviation: float) -> None:
        super().__init__()
        self.mean, self.deviation = mean, deviation

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.deviation


def convolutions(shape: tuple[int, int, int], filters: int) -> tuple[dict[str, nn.Module], int]:
    """Named layers for pictures of `shape` (channels, height, width), and their outputs' count.

    Each stage halves the picture until it is at most four cells across. The last two stages have
    two convolutions each, where they are cheap. Pooling comes straight after the convolution, so
    that normalisation and the ReLU have a quarter of the work.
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
            layers[f"conv{number}"] = nn.Conv2d(channels, out, 3, padding=1, bias=False)
            if last and remaining < pools:
                down, across = (2 if side >= 4 else 1 for side in (height, width))
                layers[f"pool{number}"] = nn.MaxPool2d((down, across))
                height, width = height // down, width // across
            layers[f"norm{number}"] = nn.BatchNorm2d(out)
            layers[f"relu{number}"] = nn.ReLU(inplace=True)
            channels = out
    return layers, channels * height * width
