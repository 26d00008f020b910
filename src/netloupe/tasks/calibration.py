"""Making probabilities mean what they say, and measuring how well they do."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from netloupe.tasks.task import EvalBatch

BINS = 10
MOST_LOGITS = 500_000  # that a fit uses: more would cost time and memory, and change little
SHIFT_SPREAD, SCALE_SPREAD = 2.0, 1.0  # prior standard deviations, of a shift and a scale's log


def collect(batches: Iterable[EvalBatch]) -> tuple[Tensor, Tensor]:
    """Return the outputs and the targets of all batches, on the CPU."""
    outputs, targets = zip(*((batch.outputs, batch.targets[0]) for batch in batches), strict=True)
    return torch.cat(outputs), torch.cat(targets)


def fit_scaling(
    logits: Tensor,
    targets: Tensor,
    nll: Callable[[Tensor, Tensor], Tensor],
    shifts: bool = False,
    scales: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return the `scale` and `shift` for which `logits * scale + shift` have the least `nll`.

    This is temperature scaling (Guo et al., 2017). With `shifts` and `scales`, each output also
    has its own. `nll` is a sum over the rows. A prior keeps a small split from changing much.
    """
    from scipy.optimize import minimize

    step, width = 1 + logits.numel() // MOST_LOGITS, logits.shape[1]
    logits, targets = logits[::step].double(), targets[::step]
    spreads = torch.tensor([[SCALE_SPREAD if scales else 0], [SHIFT_SPREAD if shifts else 0]])

    def unpacked(values: Tensor) -> tuple[Tensor, Tensor]:
        """Each value counts standard deviations of its prior. The first is for all outputs."""
        log_scales, shift = values[1:].view(2, width) * spreads
        return (values[0] + log_scales).exp(), shift

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = torch.tensor(values, requires_grad=True)
        with torch.enable_grad():
            scale, shift = unpacked(fitted)
            loss = nll(logits * scale + shift, targets) + fitted.square().sum() / 2
        return loss.item(), torch.autograd.grad(loss, fitted)[0].numpy()

    start = np.zeros(1 + 2 * width)
    best = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 100}).x
    return unpacked(torch.tensor(best).float())


def calibration_error(confidences: Sequence[float], are_right: Sequence[bool]) -> float:
    """Return the expected calibration error (ECE), in bins of equal width.

    It is the mean gap between the confidence of predictions and the share of them that are right.
    """
    sure = np.nan_to_num(np.array(confidences, float))
    bins = (np.ceil(sure * BINS) - 1).clip(0, BINS - 1).astype(int)
    gaps = np.bincount(bins, sure - np.array(are_right), BINS)
    return float(np.abs(gaps).sum() / max(1, len(sure)))
