"""Calibrating a trained network, by scaling and shifting what its last layer gives."""

import torch
from torch import Tensor, nn

from netloupe.models.base import parts_of


class Affine(nn.Module):
    """Scales and shifts each of (batch, `width`) outputs. Calibration sets it, and not training."""

    weight: Tensor
    bias: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.ones(width))
        self.register_buffer("bias", torch.zeros(width))

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs.float() * self.weight + self.bias


@torch.no_grad()
def rescale(model: nn.Module, scale: Tensor, shift: Tensor) -> bool:
    """Make a model give `outputs * scale + shift`. Return whether it has a head that allows it."""
    head = parts_of(model).head
    if not isinstance(head, nn.Linear | Affine) or head.bias is None:
        return False
    head.weight.movedim(0, -1).mul_(scale.to(head.weight))
    head.bias.mul_(scale.to(head.bias)).add_(shift.to(head.bias))
    return True
