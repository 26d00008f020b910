"""Dropout that cuts each random number into four, as drawing them is most of its cost on a CPU."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and 0 < self.p < 1 and input.is_cpu):
            return super().forward(input)
        draws = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        levels = draws.view(torch.int16)[: input.numel()].view(input.shape)
        kept = levels >= int(self.p * 2**16) - 2**15
        return input * kept.view(torch.uint8).to(input.dtype).div_(1 - self.p)
