"""A recurrent language model."""

import torch
from torch import Tensor, nn

from netloupe.models.base import Autoregressive, Parts
from netloupe.models.dropout import Dropout
from netloupe.nn.recurrent import Recurrent, State


class LanguageModel(Autoregressive):
    """Takes (batch, time) ids and lengths, and gives (batch, time, tokens) logits of each next.

    The state is forgotten at each `end` token, so that documents are independent. In an exported
    graph that is left to the caller.
    """

    def __init__(self, tokens: int, rnn: Recurrent, dropout: float, end: int) -> None:
        super().__init__()
        self.end, self.words, self.rnn = end, nn.Embedding(tokens, rnn.input_size), rnn
        self.dropout, self.dense = Dropout(dropout), nn.Linear(rnn.output_size, tokens)

    def parts(self) -> Parts:
        return Parts(embedding=self.words, head=self.dense)

    def step(
        self, tokens: Tensor, lengths: Tensor | None, state: State | None
    ) -> tuple[Tensor, State]:
        ends = tokens == self.end
        inside = ends[:, 1:] if state is None else ends
        reset = ends if not torch.compiler.is_exporting() and inside.any() else None
        outputs, state = self.rnn(self.words(tokens), state, lengths, reset=reset)
        return self.dense(self.dropout(outputs)), state
