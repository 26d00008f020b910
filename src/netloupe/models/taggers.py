"""Networks that give (batch, time, heads, tags) logits: one set or two for each word."""

import torch
from torch import Tensor, nn

from netloupe.models.base import Encoder, Model, Parts
from netloupe.models.dropout import Dropout
from netloupe.nn.recurrent import Recurrent


class Tagger(Model):
    """A recurrent layer with a linear head. With `rnn_is_head`, the layer's output is the logits.

    That suits a cell like Jordan's. Each of its directions is then a head that is trained alone.
    """

    def __init__(
        self,
        encoder: Encoder,
        rnn: Recurrent,
        tags: int,
        dropout: float,
        drops_inputs: bool,
        rnn_is_head: bool,
    ) -> None:
        super().__init__()
        self.encoder, self.tags = encoder, tags
        self.dropout_in, self.rnn = Dropout(dropout) if drops_inputs else nn.Identity(), rnn
        self.dropout_out = nn.Identity() if rnn_is_head else Dropout(dropout)
        self.dense = nn.Identity() if rnn_is_head else nn.Linear(rnn.output_size, tags)

    def parts(self) -> Parts:
        return self.encoder.parts()._replace(head=self.dense)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        vectors, lengths = self.encoder(ids, lengths)
        states, _ = self.rnn(self.dropout_in(vectors), lengths=lengths)
        return torch.unflatten(self.dense(self.dropout_out(states)), -1, (-1, self.tags))


class FeedforwardTagger(Model):
    """A tagger with no memory, which scores each word by that word alone."""

    def __init__(self, encoder: Encoder, units: int, layers: int, tags: int, dropout: float):
        super().__init__()
        self.encoder, self.hidden = encoder, nn.Sequential()
        for depth in range(layers):
            dense = nn.Linear(units if depth else encoder.width, units)
            self.hidden.extend([dense, nn.Tanh(), Dropout(dropout)])
        self.dense = nn.Linear(units, tags)

    def parts(self) -> Parts:
        return self.encoder.parts()._replace(head=self.dense)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        logits: Tensor = self.dense(self.hidden(self.encoder(ids, lengths)[0]))
        return logits[:, :, None]
