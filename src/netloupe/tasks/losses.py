"""Losses and baselines that several tasks share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

CACHED = 2**18  # scores that stay in the processor's cache


def cross_entropy(scores: Tensor, wanted: Tensor, smoothing: float) -> Tensor:
    """Return torch's cross-entropy of (rows, choices) logits, and ignore negative targets.

    Torch's goes over all the scores ten times, which took two thirds of a translator's step.
    """
    if scores.is_cpu and scores.numel() > 4 * CACHED:
        loss: Tensor = _InPieces.apply(scores, wanted, smoothing)
        return loss
    return functional.cross_entropy(scores.float(), wanted, label_smoothing=smoothing)


class _InPieces(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, wanted: Tensor, smoothing: float) -> Tensor:
        real, choices = (wanted >= 0).nonzero()[:, 0], scores.shape[1]
        gradient = torch.zeros_like(scores) if ctx.needs_input_grad[0] else None
        total = torch.zeros(())
        for rows in real.split(max(1, CACHED // choices)):
            logs = scores.index_select(0, rows).float().log_softmax(1)
            right = wanted[rows, None]
            total -= (1 - smoothing) * logs.gather(
                1, right
            ).sum() + smoothing / choices * logs.sum()
            if gradient is not None:
                errors = logs.exp_().sub_(smoothing / choices)
                errors.scatter_add_(1, right, errors.new_full(right.shape, smoothing - 1))
                gradient.index_copy_(0, rows, errors.to(scores.dtype))
        ctx.save_for_backward(gradient)
        ctx.count = len(real)
        return total / len(real)

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor, None, None]:
        return ctx.saved_tensors[0] * (float(outer[0]) / ctx.count), None, None


def smoothed_nll(counts: Sequence[int] | Sequence[Sequence[int]]) -> NDArray[np.float64]:
    """Return each choice's negative log-frequency along the last axis, with half a count added."""
    smoothed = np.array(counts) + 0.5
    return np.asarray(-np.log(smoothed / smoothed.sum(-1, keepdims=True)))
