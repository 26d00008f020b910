"""Random changes to piano rolls during training."""

import torch

from netloupe.data.batching import Batch
from netloupe.data.examples import Augmentation
from netloupe.data.music.midi import KEYS

WIDEST_SHIFT, MOVED = 6, 0.6  # semitones; the share of pieces, as the usual keys matter too


class Transposition(Augmentation):
    """Transposes pieces by a few semitones, as far as the keyboard allows."""

    def __call__(self, inputs: Batch) -> Batch:
        rolls, lengths = inputs
        is_used = (rolls > 0).any(1).int()
        down, up = is_used.argmax(1), is_used.flip(1).argmax(1)  # the keys left on each side
        shifts = torch.randint(-WIDEST_SHIFT, WIDEST_SHIFT + 1, down.shape).clamp(-down, up)
        shifts *= torch.rand(len(shifts)) < MOVED
        self.keys = (torch.arange(KEYS) - shifts[:, None, None]) % KEYS
        return self.follow((rolls, lengths))

    def follow(self, targets: Batch) -> Batch:
        return targets[0].gather(2, self.keys.expand_as(targets[0])), targets[1]
