"""A convolutional network on each frame of a clip, for a recurrent one to read."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from netloupe.models.base import Encoder, Parts
from netloupe.models.encoders.images import Cnn, Standardise


class Motion(nn.Module):
    """Gives each frame a fourth channel: how its brightness changed since the frame before.

    From a few clips, a network would otherwise learn the scenery and the clothes.
    """

    channels = 4

    def __init__(self, standardise: Standardise) -> None:
        super().__init__()
        self.standardise = standardise

    def forward(self, clips: Tensor) -> Tensor:
        pixels = self.standardise(clips).permute(0, 1, 3, 4, 2)
        brightness = pixels[..., :1] + pixels[..., 1:2] + pixels[..., 2:]
        change = brightness - torch.cat([brightness[:, :1], brightness[:, :-1]], 1)
        return torch.cat([pixels, change], 4).permute(0, 1, 4, 2, 3)


class VideoEncoder(Encoder):
    """Gives a step for each frame of (batch, time, 3, height, width) pixels."""

    def __init__(
        self, motion: Motion | None, layers: dict[str, nn.Module], features: int, width: int
    ) -> None:
        super().__init__()
        self.motion, self.width = motion, width
        self.frames = Cnn(OrderedDict(layers))
        self.dense, self.norm = nn.Linear(features, width), nn.LayerNorm(width)

    def parts(self) -> Parts:
        return self.frames.parts()._replace(vision=self)

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        batch, time = clips.shape[:2]
        pictures = (clips if self.motion is None else self.motion(clips)).flatten(0, 1)
        vectors = self.norm(self.dense(self.frames(pictures).flatten(1)).float())
        return vectors.view(batch, time, -1), torch.full((batch,), time, device=clips.device)
