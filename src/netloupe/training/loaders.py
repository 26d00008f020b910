"""How training examples reach the model: in shuffled batches, or as running text in lanes.

`epoch(skipped)` draws the whole epoch's order at once, and leaves out its first steps.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from netloupe.data.batching import Batch, Ragged, by_length
from netloupe.models.language import LanguageModel
from netloupe.nn.recurrent import State
from netloupe.recipes.evaluation import EncodedDataset
from netloupe.recipes.pipeline import Pipeline
from netloupe.tasks.task import IGNORED
from netloupe.training.distributed import ProcessGroup

POOL = 8  # batches whose examples are sorted by length together
COLD_STARTS = 0.02  # the share of windows that begin from no state, as a prompt does

Pieces = list[tuple[Batch, Batch]]
"""One step's inputs and targets. A batch with a very long example is not all padded to it."""


class Shuffled:
    def __init__(self, pipeline: Pipeline, data: EncodedDataset, group: ProcessGroup) -> None:
        self.data, self.group = data, group
        self.steps = math.ceil(len(data.inputs) / pipeline.settings.batch_size)

    def epoch(self, skipped: int = 0) -> Iterator[Pieces]:
        drawn = batches(len(self.data.inputs), self.data.lengths, self.steps)
        return map(self._pieces, map(self.group.share, drawn[skipped:]))

    def _pieces(self, indices: Tensor) -> Pieces:
        pieces = by_length(self.data.lengths, indices, len(indices)) if len(indices) else ()
        return [(self.data.inputs[piece], self.data.targets[piece]) for piece in pieces]

    def run(self, model: nn.Module, arguments: Batch) -> Tensor:
        outputs: Tensor = model(*arguments)
        return outputs

    def carried(self) -> list[Tensor]:
        """What passes from step to step, for a checkpoint."""
        return []

    def carry(self, tensors: Sequence[Tensor]) -> None:
        return


class Streamed:
    """Truncated backpropagation: a lane's state passes to its next window, and its gradient not.

    The text is turned by a random amount for each epoch, so the windows never fall alike.
    """

    def __init__(self, pipeline: Pipeline, data: EncodedDataset, group: ProcessGroup) -> None:
        assert isinstance(data.inputs, Ragged)
        assert isinstance(data.targets, Ragged)
        scored = data.targets.flat != IGNORED
        self.text = torch.stack([data.inputs.flat[scored], data.targets.flat[scored]])
        self.lanes = min(pipeline.settings.batch_size, self.text.shape[1])
        self.group, self.own = group, group.share(torch.arange(self.lanes))
        self.steps = math.ceil(self.text.shape[1] // self.lanes / pipeline.settings.window)
        self.state: State | None = None

    def epoch(self, skipped: int = 0) -> Iterator[Pieces]:
        length, self.state = self.text.shape[1], self.state if skipped else None
        turned = self.text.roll(int(torch.randint(length, ())), 1)
        lanes = turned[:, : length - length % self.lanes].view(2, self.lanes, -1)[:, self.own]
        windows = lanes.tensor_split(self.steps, 2)[skipped:]
        return ([((inputs,), (targets,))] * bool(len(inputs)) for inputs, targets in windows)

    def run(self, model: nn.Module, arguments: Batch) -> Tensor:
        assert isinstance(model, LanguageModel)
        outputs, state = model.step(arguments[0], None, self.state)
        kept = (torch.rand(len(self.own), 1) >= COLD_STARTS).to(outputs.device)
        self.state = tree_map(lambda value: value.detach() * kept, state)
        return outputs

    def carried(self) -> list[Tensor]:
        own = [] if self.state is None else [leaf.cpu() for leaf in tree_leaves(self.state)]
        parts = filter(None, self.group.gather(own))
        return [torch.cat(lanes, 1) for lanes in zip(*parts, strict=True)]

    def carry(self, tensors: Sequence[Tensor]) -> None:
        self.state = tuple(tensor[:, self.own] for tensor in tensors) or None


def batches(size: int, lengths: Tensor | None, count: int) -> list[Tensor]:
    """`count` batches that cover `size` rows once, at random, with similar lengths together."""
    order = torch.randperm(size)
    if lengths is None:
        return list(order.tensor_split(count))
    batch = torch.arange(size) * count // size
    order = order[(batch // POOL * (int(lengths.max()) + 1) + lengths[order]).argsort(stable=True)]
    split = order.split(batch.bincount().tolist())
    return [split[i] for i in torch.randperm(count).tolist()]
