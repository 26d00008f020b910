"""The encoder of text, from the ids of tokens to their vectors."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.models.base import Encoder, Parts, step_mask


class WordVectors(nn.Module):
    """Turns (batch, time, features) ids into (batch, time, `width`) vectors, zero on padding.

    Feature 0 is the word. It becomes a one-hot vector if `embedding` is None, and otherwise the
    embeddings of all features are summed. `context` joins that many neighbours on each side.
    """

    def __init__(self, entries: int, embedding: int | None, context: int, std: float) -> None:
        super().__init__()
        self.entries, self.context = entries, context
        self.width = (embedding or entries) * (2 * context + 1)
        self.table = None
        if embedding is not None:
            self.table = nn.Parameter(torch.randn(entries, embedding) * std)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        if self.table is None:
            vectors = functional.one_hot(ids[..., 0], self.entries).float()
        elif torch.compiler.is_exporting():  # ONNX would get a loop over the bags
            vectors = functional.embedding(ids, self.table).sum(2)
        else:
            bags = functional.embedding_bag(ids.flatten(0, 1), self.table, mode="sum")
            vectors = bags.unflatten(0, ids.shape[:2])
        steps = ids.shape[1]
        vectors = vectors * step_mask(steps, lengths)
        if not self.context:
            return vectors
        padded = functional.pad(vectors, (0, 0, self.context, self.context))
        return torch.cat([padded[:, i : i + steps] for i in range(2 * self.context + 1)], dim=-1)


class WordEncoder(Encoder):
    """Gives each token its vector. The arguments are those of `WordVectors`."""

    def __init__(
        self, entries: int, embedding: int | None, context: int = 0, std: float = 0.3
    ) -> None:
        super().__init__()
        self.words = WordVectors(entries, embedding, context, std)
        self.width = self.words.width

    def parts(self) -> Parts:
        return Parts(embedding=self.words)

    def forward(self, ids: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return self.words(ids, lengths), lengths
