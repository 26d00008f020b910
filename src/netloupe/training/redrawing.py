"""Training on a data set whose transforms are random, which is read anew for each batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from netloupe.data.batching import Batch
from netloupe.data.memory.datasets import seeded
from netloupe.data.memory.store import as_stored
from netloupe.data.modality import decode_all
from netloupe.errors import UserError
from netloupe.training.loop import Trainer


@dataclass
class RedrawnRows:
    """Stands in for a trainer's inputs. The step seeds each batch, so that a run can resume."""

    trainer: Trainer
    redraw: Callable[[str], Any]
    lengths: Tensor | None

    def __len__(self) -> int:
        return len(self.trainer.loader.data.examples)

    def __getitem__(self, indices: Tensor) -> Batch:
        pipeline, rows = self.trainer.pipeline, indices.tolist()
        examples = [self.trainer.loader.data.examples[row] for row in rows]
        with seeded(hash((pipeline.settings.seed, self.trainer.step, rows[0])) % 2**32):
            inputs = [as_stored(self.redraw(example.source)) for example in examples]
        values = zip(decode_all(pipeline.modality, inputs), examples, strict=True)
        readable = [e.input if isinstance(value, UserError) else value for value, e in values]
        return pipeline.modality.encode(readable)[torch.arange(len(rows))]
