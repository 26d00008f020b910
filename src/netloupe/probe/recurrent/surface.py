"""A slice of a recurrent model's loss, and gradient descent across it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call

from netloupe.errors import UserError
from netloupe.nn.replica import RECURRENT, biases, recurrent_matrices, replica, stored_name
from netloupe.probe.tracing.running import as_inputs, evaluating

Slice = Callable[[Tensor], Tensor]
"""Takes (..., 2) points of a plane, and returns the (...) losses there, with gradients."""


def loss_slice(model: nn.Module, x: Any, loss: Callable[[Any], Tensor]) -> Slice:
    """Return `loss` of the model's output as a function of two changes to its recurrent layers.

    At (a, b), each matrix that multiplies an old state is `a` times as large, and `b` is added to
    each bias. The model as it is lies at (1, 0).
    """
    parameters, lines = dict(model.named_parameters()), {}
    for prefix, module in model.named_modules():
        if not isinstance(module, RECURRENT):
            continue
        scaled, shifted = replica(module, torch.zeros_like), replica(module, torch.zeros_like)
        for index in range(scaled.passes):
            matrices, vectors = recurrent_matrices(scaled, index), biases(shifted, index)
            for part in [*matrices.values(), *vectors.values()]:
                part.fill_(1)
        for name in scaled.weight_names:
            key = f"{prefix}.{stored_name(module, name)}".lstrip(".")
            if key in parameters:
                weight = parameters[key].detach()
                lines[key] = weight, weight * getattr(scaled, name), getattr(shifted, name)
    if not lines:
        raise UserError("This model has no recurrent layer.")

    like = next(iter(lines.values()))[0]

    def at(points: Tensor) -> Tensor:
        losses = []
        with evaluating(model, gradients=points.requires_grad):
            for a, b in points.reshape(-1, 2).to(like.dtype).to(like.device):
                moved = {key: w + (a - 1) * u + b * v for key, (w, u, v) in lines.items()}
                losses.append(loss(functional_call(model, moved, as_inputs(x))))
            return torch.stack(losses).view(points.shape[:-1])

    return at


class Descent(NamedTuple):
    points: Tensor  # (steps, 2)
    losses: Tensor
    norms: Tensor  # of the gradient, before clipping


def descend(
    surface: Slice, start: tuple[float, float], rate: float, clip: float = 0, steps: int = 60
) -> Descent:
    """Run plain gradient descent, which ends early where the gradient is not finite."""
    point = torch.tensor(start, dtype=torch.float64)
    rows: list[tuple[Tensor, ...]] = []
    for _ in range(steps):
        with torch.enable_grad():
            loss = surface(point.requires_grad_())
            (gradient,) = torch.autograd.grad(loss, point)
        norm = gradient.norm()
        if not norm.isfinite() and rows:
            break
        rows.append((point.detach(), loss.detach().cpu().double(), norm))
        point = point.detach() - rate * gradient * (clip / norm if 0 < clip < norm else 1)
    return Descent(*map(torch.stack, zip(*rows, strict=True)))
