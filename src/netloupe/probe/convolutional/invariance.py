"""How a classifier's answer changes as a picture is shifted, scaled or rotated."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.errors import UserError
from netloupe.probe.convolutional.attribution import ScoreReader, class_scores, classify
from netloupe.probe.tracing.running import evaluating

CHANGES = ("shift", "scale", "rotate")


def transform(pictures: Tensor, change: str, amount: float) -> Tensor:
    """Move (batch, channels, height, width) images right, zoom them, or turn them clockwise.

    `amount` is in pixels, a factor, or degrees. The edge is repeated into what comes into view.
    """
    if change not in CHANGES:
        raise UserError(f"The change must be one of {', '.join(CHANGES)}, not {change!r}.")
    height, width = pictures.shape[-2:]
    shift = amount if change == "shift" else 0
    zoom = amount if change == "scale" else 1
    angle = math.radians(amount) if change == "rotate" else 0
    cos, sin, aspect = math.cos(angle) / zoom, math.sin(angle) / zoom, height / width
    matrix = torch.tensor([[cos, sin * aspect, -2 * shift / width], [-sin / aspect, cos, 0]])
    grid = functional.affine_grid(matrix[None], [1, 1, height, width], align_corners=False)
    grid = grid.to(pictures.device).expand(len(pictures), -1, -1, -1)
    moved = functional.grid_sample(pictures.float(), grid, "bilinear", "border", False)
    return (moved if pictures.is_floating_point() else moved.round()).to(pictures.dtype)


def invariance(
    model: nn.Module,
    x: Tensor,
    change: str,
    amounts: Sequence[float],
    read: ScoreReader = class_scores,
) -> Tensor:
    """Return (amounts, batch, classes) probabilities, for `x` changed by each amount."""
    per_pass = max(1, 2**19 // x.numel())  # small pictures share a pass
    rows = []
    with evaluating(model):
        for start in range(0, len(amounts), per_pass):
            batch = torch.cat([transform(x, change, a) for a in amounts[start : start + per_pass]])
            rows.append(classify(model, batch, read).softmax(1).cpu())
    return torch.cat(rows).view(len(amounts), len(x), -1)
