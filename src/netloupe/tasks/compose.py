"""`generate` for music: what each key does next, given all that was played before."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from netloupe.data.batching import Batch, Padded, Rows
from netloupe.data.examples import Example
from netloupe.data.music.midi import KEYS
from netloupe.data.music.modality import Music, Piece
from netloupe.models.decoding.sampling import Scores, draw_chord, generate
from netloupe.models.music import MusicModel
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.losses import smoothed_nll
from netloupe.tasks.task import IGNORED, EvalBatch, Prediction, Task


@dataclass(frozen=True)
class Compose(Task[Music, Piece, None, tuple[float, int]]):
    """What is scored is each piece's negative log-likelihood in nats, with its number of steps."""

    name: ClassVar[str] = "generate"
    greater_is_better: ClassVar[bool] = False
    counts_unreadable: ClassVar[bool] = False
    takes_blank: ClassVar[bool] = True
    main_metric: ClassVar[str] = "nll"
    baseline_name: ClassVar[str] = "each key's frequency alone"
    decoding: ClassVar[tuple[str, ...]] = "temperature", "length", "seed"

    counts: list[list[int]] = stored("counts")  # of each key's states

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Music, settings: Settings
    ) -> Self:
        rolls = np.concatenate([example.input.roll for example in examples])
        return cls([np.bincount(key, minlength=modality.states).tolist() for key in rolls.T])

    def encode(self, modality: Music, examples: Sequence[Example]) -> Rows:
        unknown = np.full(KEYS, IGNORED, np.int8)
        return Padded([np.vstack([example.input.roll, unknown]) for example in examples], unknown)

    def _nats(self, outputs: Tensor, states: Tensor) -> Tensor:
        """Return each row's loss. With so few states, this is quicker than torch's."""
        scores = outputs.movedim(3, 0).contiguous()
        chosen = scores.gather(0, states.clamp(min=0).long()[None])[0]
        return ((scores.logsumexp(0) - chosen) * (states != IGNORED)).sum((1, 2))

    def loss(self, outputs: Tensor, targets: Batch, smoothing: float = 0) -> Tensor:
        return self._nats(outputs, targets[0]).sum() / self.count(targets)

    def count(self, targets: Batch) -> int:
        return int((targets[1] - 1).sum())

    def eval_outputs(self, batch: EvalBatch[Music, Piece]) -> list[tuple[float, int]]:
        nats, steps = self._nats(batch.outputs, batch.targets[0]), batch.targets[1] - 1
        return list(zip(nats.tolist(), steps.tolist(), strict=True))

    def predict(self, batch: EvalBatch[Music, Piece]) -> list[Prediction]:
        model, settings, (rolls, lengths) = batch.model, batch.settings, batch.inputs
        assert isinstance(model, MusicModel)
        generators = [np.random.default_rng([settings.seed, place]) for place in batch.order]
        steps: list[NDArray[np.int64]] = []

        def choose(rows: Scores) -> NDArray[np.int64] | None:
            draws = zip(rows, generators, strict=True)
            steps.append(np.stack([draw_chord(row, settings.temperature, g) for row, g in draws]))
            return steps[-1] if len(steps) < settings.length else None

        generate(model, rolls.to(batch.device), lengths.to(batch.device), choose)
        return [
            {**batch.modality.written(roll), "seed": settings.seed} for roll in np.stack(steps, 1)
        ]

    def baseline_predict(self, modality: Music, example: Example) -> tuple[float, int]:
        roll = example.input.roll
        return float(smoothed_nll(self.counts)[np.arange(KEYS), roll].sum()), len(roll)

    def score(self, truths: Sequence[None], predictions: Sequence[Any]) -> dict[str, float]:
        nats, steps = zip(*filter(None, predictions), strict=True)
        return {"nll": math.fsum(nats) / max(1, sum(steps))}

    def summary(self, prediction: Prediction) -> str:
        return " ".join("+".join(map(str, step)) or "." for step in prediction["prediction"])
