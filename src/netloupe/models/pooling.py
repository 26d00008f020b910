"""Networks that pool a sequence of vectors into one: a recurrent and a convolutional one."""

import torch
from torch import Tensor, nn

from netloupe.models.base import Parts, step_mask
from netloupe.nn.recurrent import Recurrent

KERNEL = 3


def pooled(states: Tensor, lengths: Tensor, last: bool = False) -> Tensor:
    """Return each feature's maximum and mean over the real steps of (batch, time, width).

    The last state alone would have to carry the first words' gradient all the way. With `last`, it
    is added as a third part, for a target that belongs to the last step.
    """
    mask = step_mask(states.shape[1], lengths)
    peaks = states.masked_fill(~mask, -torch.inf).max(1).values.where(mask.any(1), 0)
    parts = [peaks, (states * mask).sum(1) / lengths[:, None].clamp(min=1)]
    if last:
        ends = (lengths - 1).clamp(min=0)[:, None, None].expand(-1, 1, states.shape[2])
        parts.append(states.gather(1, ends)[:, 0])
    return torch.cat(parts, 1)


class RecurrentPooling(nn.Module):
    def __init__(self, rnn: Recurrent, last: bool = False) -> None:
        super().__init__()
        self.rnn, self.last, self.width = rnn, last, (3 if last else 2) * rnn.output_size

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        return pooled(self.rnn(vectors, lengths=lengths)[0], lengths, self.last)


class ConvolutionalPooling(nn.Module):
    """Each layer sees three steps of the one below, twice as far apart as that one does."""

    def __init__(self, inputs: int, filters: int, layers: int, last: bool = False) -> None:
        super().__init__()
        self.last, self.width, self.relu = last, (3 if last else 2) * filters, nn.ReLU()
        self.convolutions = nn.ModuleList(
            nn.Conv1d(filters if i else inputs, filters, KERNEL, padding=2**i, dilation=2**i)
            for i in range(layers)
        )

    def maps(self, vectors: Tensor, mask: Tensor | float = 1) -> Tensor:
        """Return the last layer's (batch, time, filters) feature maps."""
        for convolution in self.convolutions:
            vectors = self.relu(convolution((vectors * mask).mT)).mT
        return vectors

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        return pooled(self.maps(vectors, step_mask(vectors.shape[1], lengths)), lengths, self.last)


def with_feature_maps(parts: Parts, reader: nn.Module) -> Parts:
    """Declare the feature maps of the module that reads a network's steps, if it has any."""
    if isinstance(reader, ConvolutionalPooling):
        return parts._replace(activation=reader.relu, channels_first=True)
    return parts
