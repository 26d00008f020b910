"""A sequence classifier's verdict as it reads, and how much each step weighs in it."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from netloupe.probe.tracing.running import run, untouched

MOST_STEPS, TOGETHER = 100_000, 8192  # read in all for each measure, and in one pass
FEWEST_PIECES = 4


class Reading(NamedTuple):
    """A piece is one step or, in a long sequence, a stretch of them."""

    ends: Tensor  # (pieces,) the step after each
    so_far: Tensor  # (pieces + 1, classes) probabilities, had the sequence ended before each
    weights: Tensor  # (pieces, classes) by how much the log-odds fall without that piece


def word_by_word(model: nn.Module, x: Tensor) -> Reading:
    """`model` takes (batch, time, ...) and lengths, and gives scores. `x` is (time, ...)."""
    steps = len(x)
    pieces = min(steps, max(FEWEST_PIECES, MOST_STEPS // max(1, steps)))
    edges = torch.linspace(0, steps, pieces + 1).round().long()
    times, padded = torch.arange(max(1, steps)), torch.cat([x, x.new_zeros(1, *x.shape[1:])])

    def scores(starts: Tensor, stops: Tensor) -> Tensor:
        """Without the steps from each start to its stop."""
        kept = (times + (times >= starts[:, None]) * (stops - starts)[:, None]).clamp(max=steps)
        size = max(1, TOGETHER // len(times))
        batches = zip(kept.split(size), (steps - stops + starts).split(size), strict=True)
        outputs = (run(model, [padded[rows], lengths.to(x.device)]) for rows, lengths in batches)
        return torch.cat([output.cpu() for output in outputs])

    with untouched(model):
        so_far = scores(edges, torch.full_like(edges, steps)).double()
        without = scores(edges[:-1], edges[1:]).double() if pieces else so_far[:0]
    odds = [found.softmax(1).logit(1e-15) for found in (so_far[-1:], without)]
    return Reading(edges[1:], so_far.softmax(1).float(), (odds[0] - odds[1]).float())
