"""A policy network for a square board: convolutions alone, so every layer keeps the whole board.

Its weights are tied over the board's eight symmetries (Cohen and Welling, 2016). A turned or
mirrored position gets exactly the turned answer, and one example teaches what eight would.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

RULED_OUT = -1e4  # the score of a point that may not be played
SYMMETRIES = 8
GAIN = 6  # on the few weights that AdamW trains, which would lag behind the kernels


def symmetries(size: int) -> Tensor:
    """(8, points): for each way to turn or mirror a square, where each point's value comes from."""
    points = torch.arange(size * size).view(size, size)
    return torch.stack([p.rot90(turns).flatten() for p in (points, points.T) for turns in range(4)])


class TiedConv2d(nn.Conv2d):
    """Each of `kernels` makes eight of the 3×3 filters, one for each symmetry.

    The input's channels come in such eights too, unless they are `plain` planes.
    """

    picks: Tensor

    def __init__(self, inputs: int, outputs: int, plain: bool = False) -> None:
        super().__init__(inputs, outputs, 3, padding=1)
        start, count = self._parameters.pop("weight"), outputs // SYMMETRIES
        del self._parameters["bias"]
        assert start is not None
        self.kernels = nn.Parameter(start.detach()[:count].clone())
        self.offsets = nn.Parameter(torch.zeros(count))
        turns, places = symmetries(3), torch.arange(self.kernels.numel()).view(count, 9, inputs)
        turned = []
        for turn in turns:
            own = places[:, turn]
            if not plain:  # which way each of the input's becomes, when this one follows it
                becomes = (turns[:, None, turn] == turns).all(2).nonzero()[:, 1]
                own = own.view(count, 9, -1, SYMMETRIES)[..., becomes.argsort()].flatten(2)
            turned.append(own)
        self.register_buffer("picks", torch.stack(turned, 1).flatten(), persistent=False)

    def __getattr__(self, name: str) -> Tensor | nn.Module:
        """`weight` and `bias` are what an untied layer would hold, with channels last."""
        if name not in ("weight", "bias") or name in self._parameters:
            return super().__getattr__(name)
        if name == "bias":
            return self.offsets.repeat_interleave(SYMMETRIES)
        weights = self.kernels.permute(0, 2, 3, 1).flatten().index_select(0, self.picks)
        return weights.view(self.out_channels, 3, 3, -1).permute(0, 3, 1, 2)


class ResidualBlock(nn.Module):
    """Two convolutions, added to their input (He et al., 2016)."""

    def __init__(self, filters: int) -> None:
        super().__init__()
        self.silu1, self.conv1 = nn.SiLU(), TiedConv2d(filters, filters)
        self.silu2, self.conv2 = nn.SiLU(), TiedConv2d(filters, filters)
        nn.init.zeros_(self.conv2.kernels)  # so that a deep stack starts as a shallow one

    def forward(self, x: Tensor) -> Tensor:
        added: Tensor = self.conv2(self.silu2(self.conv1(self.silu1(x))))
        return x + added


class Policy(nn.Module):
    """(batch, planes, rows, columns) of 0 and 1 in; (batch, points) scores out, row by row.

    A point that is 0 on the plane `allowed` is ruled out. Each is told its lines, and how far it is
    from the one point on each of the planes `marks`, which many layers would otherwise pass along.
    """

    lines: Tensor
    apart: Tensor

    def __init__(
        self,
        shape: tuple[int, int],
        filters: int,
        blocks: int,
        allowed: int,
        marks: Sequence[int],
    ) -> None:
        super().__init__()
        (planes, size), features = shape, filters // SYMMETRIES
        self.allowed, self.marks = allowed, list(marks)
        self.conv = TiedConv2d(planes, filters, plain=True)
        self.blocks = nn.Sequential(*(ResidualBlock(filters) for _ in range(blocks)))
        self.silu, self.score = nn.SiLU(), nn.Parameter(0.01 * torch.randn(features))
        self.places = nn.Parameter(torch.zeros(1 + len(marks), size * size, features))
        points = torch.cartesian_prod(torch.arange(size), torch.arange(size))
        for name, steps in (
            ("lines", points.minimum(size - 1 - points)),
            ("apart", (points[:, None] - points).abs()),
        ):
            self.register_buffer(name, steps.amax(-1) * size + steps.amin(-1), persistent=False)

    def _whereabouts(self, planes: Tensor) -> Tensor:
        """Return (batch, points, features)"""
        found = functional.embedding(self.lines, self.places[0])
        for i, mark in enumerate(self.marks, start=1):
            is_there, point = planes[:, mark].flatten(1).max(1)
            distances = functional.embedding(self.apart[point], self.places[i])
            found = found + distances * is_there[:, None, None]
        return GAIN * found

    def forward(self, planes: Tensor) -> Tensor:
        planes, size = planes.float(), planes.shape[2]
        maps = self.conv(planes)
        hints = self._whereabouts(planes).to(maps.dtype).repeat_interleave(SYMMETRIES, 2)
        maps = self.silu(
            self.blocks(maps + hints.view(-1, size, size, maps.shape[1]).movedim(3, 1))
        )
        weights = (GAIN / 3 * self.score).repeat_interleave(SYMMETRIES)
        scores: Tensor = (maps.movedim(1, 3) @ weights).float().flatten(1)
        return scores.where(planes[:, self.allowed].flatten(1) > 0, RULED_OUT)
