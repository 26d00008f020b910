"""How a decoder looks back at what the encoder read."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.models.dropout import Dropout

HEADS = 4  # or fewer, if the width does not divide


class Attention(nn.Module):
    """Adds to each step of `x` a weighted mean of the source's steps, one for each head.

    `x` is (batch, time, width), `keys` and `values` come from `project`, and `mask`, which is
    (batch, source), is false on padding.
    """

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.heads = math.gcd(width, HEADS)
        self.norm, self.query = nn.LayerNorm(width), nn.Linear(width, width)
        self.keys_and_values = nn.Linear(width, 2 * width)
        self.output, self.dropout = nn.Linear(width, width), Dropout(dropout)

    def _by_head(self, x: Tensor) -> Tensor:
        return torch.unflatten(x, -1, (self.heads, -1)).transpose(1, 2)

    def project(self, source: Tensor) -> list[Tensor]:
        """The keys and the values, each (batch, heads, source, width / heads)."""
        return [self._by_head(half) for half in self.keys_and_values(source).float().chunk(2, -1)]

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        queries, mask = self._by_head(self.query(self.norm(x)).float()), mask[:, None, None]
        with torch.autocast("cpu", enabled=False):  # where bfloat16 is four times slower
            found = functional.scaled_dot_product_attention(queries, keys, values, mask)
        added: Tensor = self.dropout(self.output(found.transpose(1, 2).flatten(2)))
        return x + added

    def weights(self, x: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        """(batch, heads, time, source): the weights that `forward` uses without ever storing."""
        return _weights(self._by_head(self.query(self.norm(x))), keys, mask[:, None, None])


class Pointer(nn.Module):
    """Lets a decoder copy a token of the source (See, Liu and Manning, 2017)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.keys = nn.Linear(width, width), nn.Linear(width, width)
        self.gate = nn.Linear(width, 1)

    def weights(self, x: Tensor, scores: Tensor, keys: Tensor, mask: Tensor, _: Tensor) -> Tensor:
        """(batch, 1, time, source): the probability that each step copies each source token."""
        where = _weights(self.query(x), keys, mask[:, None]).float()
        gate: Tensor = self.gate(x)
        return (gate.float().sigmoid() * where)[:, None]

    def forward(
        self, x: Tensor, scores: Tensor, keys: Tensor, mask: Tensor, tokens: Tensor
    ) -> Tensor:
        """Log-probabilities that mix the softmax of `scores` with copies of `tokens`."""
        copied = self.weights(x, scores, keys, mask, tokens)[:, 0]
        written = (-self.gate(x).float()).sigmoid() * scores.float().softmax(-1)
        mixed: Tensor = written.scatter_add(2, tokens[:, None].expand_as(copied), copied)
        return mixed.add(1e-20).log()


def _weights(queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
    scores = queries @ keys.mT / math.sqrt(keys.shape[-1])
    return scores.masked_fill(~mask, -torch.inf).softmax(-1)
