"""Drawing tokens from a language model, one step at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from netloupe.models.language import LanguageModel

Scores = NDArray[np.float32]


def draw(scores: Scores, temperature: float, top_p: float, chance: float) -> int:
    """The token at `chance`, from 0 to 1, among the fewest whose probabilities reach `top_p`."""
    if not temperature:
        return int(scores.argmax())
    order = (-scores).argsort()
    totals = np.exp((scores[order] - scores[order[0]]).astype(float) / temperature).cumsum()
    kept = totals[totals.searchsorted(top_p * totals[-1])]
    return int(order[totals.searchsorted(chance * kept)])


@torch.inference_mode()
def write(
    model: LanguageModel,
    prompts: Tensor,
    lengths: Tensor,
    writers: Sequence[Callable[[Scores], int | None]],
) -> None:
    """Gives each row's writer the scores of its next token, until all have answered None."""
    scores, state = model.step(prompts, lengths, None)
    rows = scores[torch.arange(len(scores)), lengths - 1].cpu().numpy()
    while True:
        tokens = [writer(row) for writer, row in zip(writers, rows, strict=True)]
        if all(token is None for token in tokens):
            return
        said = torch.from_numpy(np.array([[token or 0] for token in tokens])).to(prompts.device)
        scores, state = model.step(said, None, state)
        rows = scores.cpu().numpy()[:, 0]
