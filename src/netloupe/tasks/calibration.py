"""Making probabilities mean what they say, and measuring how well they do."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from netloupe.tasks.task import EvalBatch

BINS = 10
MOST_LOGITS = 3_000_000  # that a fit uses: more would cost time and change nothing
SHIFT_SPREAD = 2.0  # the prior standard deviation of each logit's shift. The log of the scale has 1


def collect(batches: Iterable[EvalBatch]) -> tuple[Tensor, Tensor]:
    """Return the outputs and the targets of all batches, on the CPU."""
    outputs, targets = zip(*((batch.outputs, batch.targets[0]) for batch in batches), strict=True)
    return torch.cat(outputs), torch.cat(targets)


def fit_scaling(
    logits: Tensor, targets: Tensor, nll: Callable[[Tensor, Tensor], Tensor], shifts: bool
) -> tuple[Tensor, Tensor]:
    """Return the `scale` and `shift` for which `logits * scale + shift` have the least `nll`.

    This is temperature scaling (Guo et al., 2017), with a shift for each output if `shifts` is
    true. `nll` is a sum over the rows. A prior keeps a small split from changing much.
    """
    from scipy.optimize import minimize

    step, width = 1 + logits.numel() // MOST_LOGITS, logits.shape[1]
    logits, targets = logits[::step].double(), targets[::step]

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = torch.tensor(values, requires_grad=True)
        log_scale, shift = fitted[0], fitted[1:] if shifts else torch.zeros(width)
        with torch.enable_grad():
            loss = nll(logits * log_scale.exp() + shift, targets)
            loss = loss + (log_scale**2 + (shift / SHIFT_SPREAD).square().sum()) / 2
        return loss.item(), torch.autograd.grad(loss, fitted)[0].numpy()

    start = np.zeros(1 + width if shifts else 1)
    best = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 50}).x
    shift = torch.tensor(best[1:]) if shifts else torch.zeros(width)
    return torch.full((width,), float(np.exp(best[0]))), shift.float()


def calibration_error(confidences: Sequence[float], are_right: Sequence[bool]) -> float:
    """Return the expected calibration error (ECE), in bins of equal width.

    It is the mean gap between the confidence of predictions and the share of them that are right.
    """
    sure = np.nan_to_num(np.array(confidences, float))
    bins = (np.ceil(sure * BINS) - 1).clip(0, BINS - 1).astype(int)
    gaps = np.bincount(bins, sure - np.array(are_right), BINS)
    return float(np.abs(gaps).sum() / max(1, len(sure)))
