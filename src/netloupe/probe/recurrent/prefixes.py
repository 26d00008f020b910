"""A sequence classifier's prediction after each prefix, and how much each step weighs in it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from netloupe.probe.tracing.running import evaluating, run

MOST_STEPS, STEPS_PER_PASS = 100_000, 8192  # the first counts all the passes of one measure
FEWEST_PIECES = 4


class PrefixScores(NamedTuple):
    """Scores by piece, where a piece is one step or, in a long sequence, a stretch of them."""

    ends: Tensor  # (pieces,) the step after each
    so_far: Tensor  # (pieces + 1, classes) probabilities, had the sequence ended before each
    weights: Tensor  # (pieces, classes) by how much the log-odds fall without that piece


def word_by_word(model: nn.Module, x: Tensor) -> PrefixScores:
    """Score the prefixes of a (time, ...) input. `model` takes a batch and its lengths."""
    steps = len(x)
    pieces = min(steps, max(FEWEST_PIECES, MOST_STEPS // max(1, steps)))
    edges = torch.linspace(0, steps, pieces + 1).round().long()
    times, padded = torch.arange(max(1, steps)), torch.cat([x, x.new_zeros(1, *x.shape[1:])])

    def scores(starts: Tensor, stops: Tensor) -> Tensor:
        """Score the sequence once for each start, without the steps from there to its stop."""
        kept = (times + (times >= starts[:, None]) * (stops - starts)[:, None]).clamp(max=steps)
        size = max(1, STEPS_PER_PASS // len(times))
        batches = zip(kept.split(size), (steps - stops + starts).split(size), strict=True)
        outputs = (run(model, [padded[rows], lengths.to(x.device)]) for rows, lengths in batches)
        return torch.cat([output.cpu() for output in outputs])

    with evaluating(model):
        so_far = scores(edges, torch.full_like(edges, steps)).double()
        without = scores(edges[:-1], edges[1:]).double() if pieces else so_far[:0]
    odds = [logits.softmax(1).logit(1e-15) for logits in (so_far[-1:], without)]
    return PrefixScores(edges[1:], so_far.softmax(1).float(), (odds[0] - odds[1]).float())
