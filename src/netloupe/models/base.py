"""What every network declares about itself, and the contract that all encoders follow."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from netloupe.nn.recurrent import Recurrent, State


class Parts(NamedTuple):
    """The modules that training and the explorer treat specially. Any of them may be absent."""

    embedding: nn.Module | None = None  # gives the (batch, time, width) vectors of input tokens
    cnn: nn.Sequential | None = None  # takes each image, or each frame of a clip
    backbone: nn.Module | None = None  # the pretrained or classic network among the `cnn` layers
    head: nn.Module | None = None  # the last layer, which gives the logits
    decoder: nn.Module | None = None  # runs along the output, and not along the input
    vision: nn.Module | None = None  # turns an image or a clip into steps, with the `cnn`
    pooling: nn.Module | None = None  # makes one vector of all the steps
    activation: nn.Module | None = None  # whose last call gives the last 1-D feature maps
    channels_first: bool = False  # whether those are (batch, channels, time), or have time first


class Model(nn.Module):
    """A network whose `forward` takes the tensors of one batch and returns one tensor."""

    def parts(self) -> Parts:
        return Parts()


def parts_of(model: nn.Module) -> Parts:
    """Return the parts that a network declares. A plain module declares none."""
    return model.parts() if isinstance(model, Model) else Parts()


class Encoder(Model):
    """Turns a batch of one modality into (batch, steps, `width`) vectors and (batch,) lengths.

    Any encoder can stand before any network that reads a sequence.
    """

    width: int


class Autoregressive(Model):
    """Scores what comes next at each step, and can go on from the state that it left."""

    rnn: Recurrent

    def step(self, x: Tensor, lengths: Tensor | None, state: State | None) -> tuple[Tensor, State]:
        raise NotImplementedError

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self.step(x, lengths, None)[0]


def step_mask(steps: int, lengths: Tensor) -> Tensor:
    """Return a (batch, steps, 1) mask that is false on padding."""
    return (torch.arange(steps, device=lengths.device) < lengths[:, None])[..., None]
