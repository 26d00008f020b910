"""How training examples reach the model: in shuffled batches, or as running text in lanes."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from netloupe.data.examples import Batch, Ragged, by_length
from netloupe.nn.language import LanguageModel
from netloupe.nn.recurrent import State
from netloupe.tasks.jobs import Job
from netloupe.tasks.task import IGNORED
from netloupe.training.scoring import Encoded

POOL = 8  # batches whose examples are sorted by length together
COLD_STARTS = 0.02  # the share of windows that begin from no state, as a prompt does

Pieces = list[tuple[Batch, Batch]]
"""One step's inputs and targets. A batch with a very long example is not all padded to it."""


class Shuffled:
    def __init__(self, job: Job, data: Encoded) -> None:
        self.data = data
        self.steps = math.ceil(len(data.inputs) / job.settings.batch_size)

    def epoch(self) -> Iterator[Pieces]:
        data = self.data
        for indices in batches(len(data.inputs), data.lengths, self.steps):
            pieces = by_length(data.lengths, indices, len(indices))
            yield [(data.inputs[piece], data.targets[piece]) for piece in pieces]

    def run(self, model: nn.Module, arguments: Batch) -> Tensor:
        outputs: Tensor = model(*arguments)
        return outputs


class Streamed:
    """Truncated backpropagation: a lane's state passes to its next window, and its gradient not.

    The text is turned by a random amount for each epoch, so the windows never fall alike.
    """

    def __init__(self, job: Job, data: Encoded) -> None:
        assert isinstance(data.inputs, Ragged)
        assert isinstance(data.targets, Ragged)
        scored = data.targets.flat != IGNORED
        self.text = torch.stack([data.inputs.flat[scored], data.targets.flat[scored]])
        self.lanes = min(job.settings.batch_size, self.text.shape[1])
        self.steps = math.ceil(self.text.shape[1] // self.lanes / job.settings.window)
        self.state: State | None = None

    def epoch(self) -> Iterator[Pieces]:
        length, self.state = self.text.shape[1], None
        turned = self.text.roll(int(torch.randint(length, ())), 1)
        lanes = turned[:, : length - length % self.lanes].view(2, self.lanes, -1)
        for inputs, targets in lanes.tensor_split(self.steps, 2):
            yield [((inputs,), (targets,))]

    def run(self, model: nn.Module, arguments: Batch) -> Tensor:
        assert isinstance(model, LanguageModel)
        outputs, state = model.continue_from(arguments[0], None, self.state)
        kept = (torch.rand(self.lanes, 1) >= COLD_STARTS).to(outputs.device)
        self.state = tree_map(lambda value: value.detach() * kept, state)
        return outputs


def batches(size: int, lengths: Tensor | None, count: int) -> list[Tensor]:
    """`count` batches that cover `size` rows once, at random, with similar lengths together."""
    order = torch.randperm(size)
    if lengths is None:
        return list(order.tensor_split(count))
    batch = torch.arange(size) * count // size
    order = order[(batch // POOL * (int(lengths.max()) + 1) + lengths[order]).argsort(stable=True)]
    split = order.split(batch.bincount().tolist())
    return [split[i] for i in torch.randperm(count).tolist()]
