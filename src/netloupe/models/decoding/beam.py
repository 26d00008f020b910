"""Beam search for a batch of sources at once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from netloupe.models.seq2seq import EncoderCache, Seq2Seq
from netloupe.nn.recurrent import State


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the end
    log_probability: float
    is_cut: bool  # by the limit on its length

    @property
    def merit(self) -> float:
        """For each token, or the search would favour short outputs."""
        return self.log_probability / (len(self.tokens) + 1)


class Branch(NamedTuple):
    """One hypothesis of the first source, after one more token."""

    parent: int  # among those that were open one step before
    token: int
    log_probability: float


@torch.no_grad()
def beam_search(
    model: Seq2Seq,
    memory: EncoderCache,
    width: int,
    end: int,
    limits: Tensor,
    allowed: Tensor,
    steps: list[list[Branch]] | None = None,
) -> list[list[Hypothesis]]:
    """Each source's finished hypotheses, best first.

    A source is done once `width` have ended, and none that is open is doing better so far.

    `limits` is each one's most tokens, and `allowed` says which tokens may be written. `steps` is
    filled with the first source's branches: at each step the open ones, then those that end.
    """
    device = limits.device
    found: list[list[Hypothesis]] = [[] for _ in limits]
    sources = torch.arange(len(limits), device=device)  # those that are not done
    said = torch.full((len(limits), 1, 1), end, device=device)  # (sources, beam, time)
    totals = torch.zeros(len(limits), 1, device=device)
    states: Sequence[State | None] = [None] * len(model.decoder)
    while len(sources):
        scores, states = model.step(memory, said[..., -1].reshape(-1, 1), None, states)
        scores = scores.float().log_softmax(-1).view(*totals.shape, -1).nan_to_num_(-1e9)
        is_cut = limits[sources] < said.shape[2]
        scores.masked_fill_(~allowed, -torch.inf)
        if is_cut.any():
            scores[is_cut, :, :end] = scores[is_cut, :, end + 1 :] = -torch.inf
        # A hypothesis can end in only one way, so `width` others are left among twice as many.
        own, tokens = scores.topk(min(width + 1, scores.shape[2]))
        best, picks = (totals[..., None] + own).flatten(1).topk(min(2 * width, own[0].numel()))
        parents, tokens = picks // own.shape[2], tokens.flatten(1).gather(1, picks)
        ends = ((tokens == end) & best.isfinite())[:, :width]
        for row, rank in ends.nonzero().tolist():
            text = said[row, parents[row, rank], 1:].tolist()
            found[sources[row]].append(Hypothesis(text, float(best[row, rank]), bool(is_cut[row])))
        totals, kept = best.masked_fill(tokens == end, -torch.inf).topk(min(width, best.shape[1]))
        if steps is not None and sources[0] == 0:
            ranks = [*kept[0, totals[0].isfinite()].tolist(), *ends[0].nonzero()[:, 0].tolist()]
            steps.append(
                [Branch(int(parents[0, r]), int(tokens[0, r]), float(best[0, r])) for r in ranks]
            )
        ended = [found[source] for source in sources.tolist()]
        bars = [max(h.merit for h in own) if len(own) >= width else -math.inf for own in ended]
        rows = (totals[:, 0] / said.shape[2] > torch.tensor(bars, device=device)).nonzero()[:, 0]
        parents, tokens = parents.gather(1, kept)[rows], tokens.gather(1, kept)[rows]
        origins = (rows[:, None] * said.shape[1] + parents).flatten()
        states = tree_map(lambda state: state.index_select(1, origins), states)  # noqa: B023
        said = torch.cat([said[rows[:, None], parents], tokens[..., None]], 2)
        if len(rows) < len(sources):
            memory = {name: value[rows] for name, value in memory.items()}
        sources, totals = sources[rows], totals[rows]
    return [sorted(own, key=lambda hypothesis: -hypothesis.merit)[:width] for own in found]
