"""Random changes to sentences during training."""

from collections.abc import Sequence

import torch

from netloupe.data.batching import Batch
from netloupe.data.examples import Augmentation

OTHER = 0  # the entry of every word that training never saw


class WordDropout(Augmentation):
    """Replaces words by the "other" entry to train it. The rarest words are replaced most often."""

    def __init__(self, counts: Sequence[int]) -> None:
        self.chances = 0.05 + 0.5 / (1 + torch.tensor([0, *counts]))

    def __call__(self, inputs: Batch) -> Batch:
        ids, lengths = inputs
        words = ids[..., 0]
        words.masked_fill_(torch.rand(words.shape) < self.chances[words], OTHER)
        return ids, lengths
