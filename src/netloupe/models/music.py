"""A model of piano rolls."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.models.base import Autoregressive, Parts
from netloupe.models.dropout import Dropout
from netloupe.nn.recurrent import Recurrent, State

OFF, HELD, STRUCK = range(3)  # the states of a key. A roll with only two has no STRUCK


class MusicModel(Autoregressive):
    """Takes the keys' (batch, steps, keys) states, and gives the logits of their next states.

    `sustain` says of all sounding keys at once whether they go on, which is most of rhythm.
    `intervals` says what each of them adds to the keys at each distance, wherever it lies.
    """

    def __init__(self, rnn: Recurrent, keys: int, states: int, dropout: float) -> None:
        super().__init__()
        self.states, self.keys = states, nn.Linear(keys * (states - 1), rnn.input_size)
        self.rnn, self.dropout = rnn, Dropout(dropout)
        self.dense = nn.Linear(rnn.output_size, keys * (states - 1))
        self.intervals = nn.Parameter(torch.zeros(2 * keys - 1, (states - 1) ** 2))
        self.sustain = nn.Linear(rnn.output_size, states - 1)

    def parts(self) -> Parts:
        return Parts(head=self.dense)

    def _leading(self) -> Tensor:
        """Expand the intervals to a matrix from key to key. The scale makes it learn sooner."""
        count = self.dense.out_features // (self.states - 1)
        keys, sounds = torch.arange(count, device=self.intervals.device), self.states - 1
        weights = functional.embedding(keys[:, None] - keys + count - 1, 3 * self.intervals)
        return (
            weights.view(count, count, sounds, sounds).transpose(1, 2).reshape(count * sounds, -1)
        )

    def step(
        self, rolls: Tensor, lengths: Tensor | None, state: State | None
    ) -> tuple[Tensor, State]:
        played = (rolls[..., None] >= torch.arange(1, self.states, device=rolls.device)).float()
        outputs, state = self.rnn(self.dropout(self.keys(played.flatten(2))), state, lengths)
        outputs, sounding = self.dropout(outputs), played[..., :1]
        scores = self.dense(outputs).view_as(played) + sounding * self.sustain(outputs)[:, :, None]
        scores = scores + (played.flatten(2) @ self._leading()).view_as(played)
        scores = functional.pad(scores.float(), (1, 0))
        if self.states > STRUCK:
            scores[..., HELD] -= 1e4 * (rolls == OFF)  # only a key that sounds can be held
        return scores, state
