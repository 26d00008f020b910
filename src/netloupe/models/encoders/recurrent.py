"""Recurrent layers over the steps of any other encoder."""

from collections.abc import Sequence

from torch import Tensor, nn

from netloupe.models.base import Encoder, Parts
from netloupe.models.dropout import Dropout
from netloupe.nn.recurrent import Recurrent, State


class Residual(nn.Module):
    """Adds a recurrent layer's output to its input, so that a stack trains as fast as one layer."""

    def __init__(self, rnn: Recurrent, dropout: float) -> None:
        super().__init__()
        width = rnn.input_size
        self.norm, self.rnn, self.dropout = nn.LayerNorm(width), rnn, Dropout(dropout)
        self.dense = nn.Linear(rnn.output_size, width)

    def forward(
        self, x: Tensor, lengths: Tensor | None, state: State | None = None
    ) -> tuple[Tensor, State]:
        output, last = self.rnn(self.norm(x), state, lengths)
        return x + self.dropout(self.dense(output)), last


class RecurrentEncoder(Encoder):
    """Adds residual recurrent layers to another encoder, its `stem`."""

    def __init__(self, stem: Encoder, layers: Sequence[Recurrent], dropout: float) -> None:
        super().__init__()
        self.stem, self.width, self.dropout = stem, stem.width, Dropout(dropout)
        self.layers = nn.ModuleList(Residual(rnn, dropout) for rnn in layers)
        self.norm = nn.LayerNorm(self.width)

    def parts(self) -> Parts:
        return self.stem.parts()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        x, lengths = self.stem(*inputs)
        x = self.dropout(x.float())
        for layer in self.layers:
            x, _ = layer(x, lengths)
        return self.norm(x), lengths
