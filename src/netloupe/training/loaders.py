"""How training examples reach the model: in shuffled batches, or as streams of running text."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from netloupe.data.batching import Batch, Ragged, by_length
from netloupe.models.base import Autoregressive
from netloupe.nn.recurrent import State
from netloupe.recipes.evaluation import EncodedDataset
from netloupe.recipes.pipeline import Pipeline
from netloupe.tasks.task import IGNORED
from netloupe.training.distributed import ProcessGroup

POOL = 8  # batches whose examples are sorted by length together
COLD_STARTS = 0.02  # the share of windows that begin from no state, as a prompt does


class MicroBatch(NamedTuple):
    """Rows that run together. A step has several if one example is far longer than the others."""

    inputs: Batch
    targets: Batch
    terms: int  # that its loss is the mean of


class ShuffledLoader:
    """Gives this process's rows of each batch."""

    def __init__(self, pipeline: Pipeline, data: EncodedDataset, group: ProcessGroup) -> None:
        self.task, self.data, self.group = pipeline.task, data, group
        self.drawn = math.ceil(pipeline.settings.sample * len(data.inputs))  # examples in an epoch
        self.steps = math.ceil(self.drawn / pipeline.settings.batch_size)

    def epoch(self, skipped: int = 0) -> Iterator[list[MicroBatch]]:
        """Draw an epoch's order, and yield each step's micro-batches after the first `skipped`."""
        data = self.data
        for batch in batches(len(data.inputs), data.lengths, self.steps, self.drawn)[skipped:]:
            rows = self.group.shard(batch)
            parts = by_length(data.lengths, rows, len(rows)) if len(rows) else ()
            yield [m for part in parts for m in self._scored(data.inputs[part], data.targets[part])]

    def _scored(self, inputs: Batch, targets: Batch) -> list[MicroBatch]:
        """Return the micro-batch in a list, or nothing if the loss ignores all of its targets."""
        terms = self.task.count(targets)
        return [MicroBatch(inputs, targets, terms)] if terms else []

    def run(self, model: nn.Module, arguments: Batch) -> Tensor:
        outputs: Tensor = model(*arguments)
        return outputs

    def state_dict(self) -> dict[str, Tensor]:
        """Return what passes from step to step. Every process must ask for it."""
        return {}

    def load_state_dict(self, tensors: Mapping[str, Tensor], device: torch.device) -> None: ...


class BPTTLoader(ShuffledLoader):
    """Truncated BPTT: a stream's state passes to its next window, and its gradient does not.

    The text is rotated by a random amount for each epoch, so the windows never fall alike.
    """

    def __init__(self, pipeline: Pipeline, data: EncodedDataset, group: ProcessGroup) -> None:
        super().__init__(pipeline, data, group)
        assert isinstance(data.inputs, Ragged)
        assert isinstance(data.targets, Ragged)
        scored = data.targets.flat != IGNORED
        self.text = torch.stack([data.inputs.flat[scored], data.targets.flat[scored]])
        self.streams = min(pipeline.settings.batch_size, self.text.shape[1])
        self.local = group.shard(torch.arange(self.streams))
        self.steps = math.ceil(self.text.shape[1] // self.streams / pipeline.settings.window)
        self.state: State | None = None

    def epoch(self, skipped: int = 0) -> Iterator[list[MicroBatch]]:
        length, self.state = self.text.shape[1], self.state if skipped else None
        rotated = self.text.roll(int(torch.randint(length, ())), 1)
        streams = rotated[:, : length - length % self.streams].view(2, self.streams, -1)
        for inputs, targets in streams[:, self.local].tensor_split(self.steps, 2)[skipped:]:
            yield self._scored((inputs,), (targets,))

    def run(self, model: nn.Module, arguments: Batch) -> Tensor:
        assert isinstance(model, Autoregressive)
        outputs, state = model.step(arguments[0], None, self.state)
        kept = (torch.rand(len(self.local), 1) >= COLD_STARTS).to(outputs.device)
        self.state = tree_map(lambda value: value.detach() * kept, state)
        return outputs

    def state_dict(self) -> dict[str, Tensor]:
        local = [] if self.state is None else [leaf.cpu() for leaf in tree_leaves(self.state)]
        shards = zip(*filter(None, self.group.all_gather(local)), strict=True)
        return {str(i): torch.cat(tensors, 1) for i, tensors in enumerate(shards)}

    def load_state_dict(self, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        local = (tensors[str(i)][:, self.local].to(device) for i in range(len(tensors)))
        self.state = tuple(local) or None


def batches(
    size: int, lengths: Tensor | None, count: int, drawn: int | None = None
) -> list[Tensor]:
    """Draw `count` batches that cover `size` rows once, or only `drawn` of them.

    Rows of similar lengths come together.
    """
    order = torch.randperm(size)[:drawn]
    if lengths is None:
        return list(order.tensor_split(count))
    batch = torch.arange(len(order)) * count // len(order)
    order = order[(batch // POOL * (int(lengths.max()) + 1) + lengths[order]).argsort(stable=True)]
    split = order.split(batch.bincount().tolist())
    return [split[i] for i in torch.randperm(count).tolist()]
