"""The numbers of the lessons that need no model: convolution, pooling and parameter sharing."""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional


def convolve(
    x: Tensor, kernel: Tensor, stride: int = 1, padding: int = 0, dilation: int = 1
) -> Tensor:
    """Apply one filter to one input. Both are (channels, length) or (channels, height, width)."""
    convolution = functional.conv1d if x.dim() == 2 else functional.conv2d
    return convolution(x, kernel[None], None, stride, padding, dilation)[0]


def pool(map: Tensor, window: int, stride: int, size: int) -> dict[str, Tensor]:
    """Shrink a (height, width) map in four ways. `size` is the side of the adaptive result."""
    maximum = functional.max_pool2d(map[None], window, stride)[0]
    return {
        "max": maximum,
        "average": functional.avg_pool2d(map[None], window, stride)[0],
        "adaptive": functional.adaptive_avg_pool2d(map[None], size)[0],
        "subsample": map[::stride, ::stride][: len(maximum), : maximum.shape[1]],
    }


class Counts(NamedTuple):
    connections: int
    weights: int  # without biases


def sharing(side: int, kernel: int, channels: int = 1, filters: int = 1) -> dict[str, Counts]:
    """Count the connections of three kinds of layer between the same input and output."""
    outputs, patch = filters * (side - kernel + 1) ** 2, channels * kernel**2
    dense = outputs * channels * side**2
    return {
        "dense": Counts(dense, dense),
        "local": Counts(outputs * patch, outputs * patch),
        "convolutional": Counts(outputs * patch, filters * patch),
    }
