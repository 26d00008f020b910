"""Random changes to video clips during training."""

from collections.abc import Collection

import torch

from netloupe.data.batching import Batch
from netloupe.data.examples import Augmentation
from netloupe.data.image.augment import scale_and_rotate, shift_and_flip

LEAST_KEPT = 0.6  # of a clip's length, by `warp`


class ClipAugmentation(Augmentation):
    """Changes all of a clip's frames alike. `warp` stretches a part of the clip to its length."""

    def __init__(self, names: Collection[str], shift: float) -> None:
        self.names, self.shift = set(names), shift if "crop" in names else 0.0

    def __call__(self, inputs: Batch) -> Batch:
        frames = inputs[0].permute(0, 1, 3, 4, 2)
        rows, time = frames.shape[:2]
        if "warp" in self.names:
            kept = torch.empty(rows, 1).uniform_(LEAST_KEPT, 1)
            picks = time * torch.rand(rows, 1) * (1 - kept) + kept * (torch.arange(time) + 0.5)
            frames = frames[torch.arange(rows)[:, None], picks.long().clamp(max=time - 1)]
        if self.names & {"crop", "flip", "scale", "rotate"}:
            stack = frames.permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)  # time as channels
            stack = shift_and_flip(stack, self.shift, "flip" in self.names)
            if self.names & {"scale", "rotate"}:
                stack = scale_and_rotate(stack, "scale" in self.names, "rotate" in self.names)
            frames = stack.unflatten(1, (time, -1)).permute(0, 1, 3, 4, 2).contiguous()
        return (frames.permute(0, 1, 4, 2, 3),)
