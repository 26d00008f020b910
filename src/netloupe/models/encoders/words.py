"""Word numbers in, vectors out."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.models.encoders.signals import step_mask


class WordVectors(nn.Module):
    """(batch, time, features) numbers to (batch, time, `width`) vectors, zero on padding.

    Feature 0 is the word. It becomes a one-hot vector if `embedding` is None, and otherwise the
    embeddings of all features are summed. `context` joins that many neighbours on each side.
    """

    def __init__(
        self, entries: int, embedding: int | None, context: int, spread: float = 0.3
    ) -> None:
        super().__init__()
        self.entries, self.context = entries, context
        self.width = (embedding or entries) * (2 * context + 1)
        self.table = None
        if embedding is not None:
            self.table = nn.Parameter(torch.randn(entries, embedding) * spread)

    def forward(self, numbers: Tensor, lengths: Tensor) -> Tensor:
        if self.table is None:
            vectors = functional.one_hot(numbers[..., 0], self.entries).float()
        elif torch.compiler.is_exporting():  # ONNX would get a loop over the bags
            vectors = functional.embedding(numbers, self.table).sum(2)
        else:
            bags = functional.embedding_bag(numbers.flatten(0, 1), self.table, mode="sum")
            vectors = bags.unflatten(0, numbers.shape[:2])
        steps = numbers.shape[1]
        vectors = vectors * step_mask(steps, lengths)
        if not self.context:
            return vectors
        padded = functional.pad(vectors, (0, 0, self.context, self.context))
        return torch.cat([padded[:, i : i + steps] for i in range(2 * self.context + 1)], dim=-1)


class WordSteps(nn.Module):
    """A text as an encoder takes it: its words' vectors, and its lengths."""

    def __init__(self, entries: int, width: int) -> None:
        super().__init__()
        self.words, self.width = WordVectors(entries, width, 0), width

    def forward(self, numbers: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return self.words(numbers, lengths), lengths
