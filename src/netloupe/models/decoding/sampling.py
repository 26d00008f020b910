"""Sampling tokens or chords from an autoregressive model."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from netloupe.models.base import Autoregressive
from netloupe.models.music import HELD, OFF

Scores = NDArray[np.float32]


def draw(scores: Scores, temperature: float, top_p: float, chance: float) -> int:
    """Draw the token at `chance`, from 0 to 1, among the likeliest that sum to `top_p`."""
    if not temperature:
        return int(scores.argmax())
    order = (-scores).argsort()
    totals = np.exp((scores[order] - scores[order[0]]).astype(float) / temperature).cumsum()
    kept = totals[totals.searchsorted(top_p * totals[-1])]
    return int(order[totals.searchsorted(chance * kept)])


def draw_chord(
    scores: Scores, temperature: float, generator: np.random.Generator
) -> NDArray[np.int64]:
    """Draw each key's state from (keys, states) logits.

    Keys drawn one by one would give a melody no note or two as often as one. So they are drawn
    together, by systematic sampling along the keyboard, which keeps each one's probability. The
    temperature changes which keys sound, and not how many.
    """
    from scipy.optimize import brentq
    from scipy.special import expit

    odds = np.logaddexp.reduce(scores[:, HELD:], 1).astype(float) - scores[:, OFF]
    expected, odds = expit(odds).sum(), odds / max(temperature, 1e-3)
    shift = brentq(
        lambda shift: expit(odds + shift).sum() - expected, -1e9, 1e9, xtol=1e-3, disp=False
    )
    offset = generator.random() if temperature else 0.5
    sounds = np.diff(np.floor(offset + expit(odds + shift).cumsum()), prepend=0) > 0
    noise = temperature * generator.gumbel(size=scores.shape[1] - 1)  # a chord is struck as one
    return np.where(sounds, HELD + (scores[:, HELD:] + noise).argmax(1), OFF)


@torch.inference_mode()
def generate(
    model: Autoregressive,
    prompts: Tensor,
    lengths: Tensor,
    choose: Callable[[Scores], NDArray[np.int64] | None],
) -> None:
    """Continue the prompts one step at a time, until `choose` returns None.

    `choose` is given the logits of every row's next step, and returns what each row goes on with.
    """
    logits, state = model.step(prompts, lengths, None)
    rows = logits[torch.arange(len(logits)), lengths - 1].cpu().numpy()
    while (chosen := choose(rows)) is not None:
        logits, state = model.step(
            torch.from_numpy(chosen[:, None]).to(prompts.device), None, state
        )
        rows = logits.cpu().numpy()[:, 0]
