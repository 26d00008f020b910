"""A network that is trained by connectionist temporal classification (CTC)."""

import torch
from torch import Tensor, nn

from netloupe.models.base import Encoder, Model, Parts, step_mask
from netloupe.models.decoding.ctc import BLANK, SURE


class Transcriber(Model):
    """Takes frames and lengths, and gives (batch, steps, 1 + characters) log-probabilities.

    Padding is surely blank, so that it changes no text's probability. The decoder's `threshold` is
    a buffer, so that it stays with the weights that it was chosen for.
    """

    threshold: Tensor

    def __init__(self, encoder: Encoder, characters: int) -> None:
        super().__init__()
        self.encoder, self.dense = encoder, nn.Linear(encoder.width, 1 + characters)
        self.register_buffer("threshold", torch.tensor(SURE))

    def parts(self) -> Parts:
        return self.encoder.parts()._replace(head=self.dense)

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        states, steps = self.encoder(frames, lengths)
        log_probs: Tensor = self.dense(states).float().log_softmax(-1)
        blank = -1e4 * (torch.arange(log_probs.shape[2], device=log_probs.device) != BLANK)
        return log_probs.where(step_mask(log_probs.shape[1], steps), blank)
