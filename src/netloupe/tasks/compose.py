"""`generate` for music: what each key does next, given all that was played before."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.data.batching import Batch, Padded, Rows
from netloupe.data.examples import Example
from netloupe.data.music.midi import HELD, KEYS, OFF, STRUCK
from netloupe.data.music.modality import Music
from netloupe.models.dropout import Dropout
from netloupe.nn import Cell, Recurrent
from netloupe.nn.recurrent import State
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.task import IGNORED, EvalBatch, Prediction, Task, recurrent_layer


class MusicModel(nn.Module):
    """(batch, steps, keys) states and lengths in; (batch, steps, keys, states) scores of the next.

    `sustain` says of all sounding keys at once whether they go on, which is most of rhythm.
    `intervals` says what each of them adds to the keys at each distance, wherever it lies.
    """

    def __init__(self, rnn: Recurrent, states: int, dropout: float) -> None:
        super().__init__()
        self.states, self.keys = states, nn.Linear(KEYS * (states - 1), rnn.input_size)
        self.rnn, self.dropout = rnn, Dropout(dropout)
        self.dense = nn.Linear(rnn.output_size, KEYS * (states - 1))
        self.intervals = nn.Parameter(torch.zeros(2 * KEYS - 1, (states - 1) ** 2))
        self.sustain = nn.Linear(rnn.output_size, states - 1)

    def _leading(self) -> Tensor:
        """The intervals as a matrix from key to key. It is scaled so as to be learned sooner."""
        keys, sounds = torch.arange(KEYS, device=self.intervals.device), self.states - 1
        weights = functional.embedding(keys[:, None] - keys + KEYS - 1, 3 * self.intervals)
        return weights.view(KEYS, KEYS, sounds, sounds).transpose(1, 2).reshape(KEYS * sounds, -1)

    def step(
        self, rolls: Tensor, lengths: Tensor | None, state: State | None
    ) -> tuple[Tensor, State]:
        played = (rolls[..., None] >= torch.arange(1, self.states, device=rolls.device)).float()
        outputs, state = self.rnn(self.dropout(self.keys(played.flatten(2))), state, lengths)
        outputs, sounding = self.dropout(outputs), played[..., :1]
        scores = self.dense(outputs).view_as(played) + sounding * self.sustain(outputs)[:, :, None]
        scores = scores + (played.flatten(2) @ self._leading()).view_as(played)
        scores = functional.pad(scores.float(), (1, 0))
        if self.states > STRUCK:
            scores[..., HELD] -= 1e4 * (rolls == OFF)  # only a key that sounds can be held
        return scores, state

    def forward(self, rolls: Tensor, lengths: Tensor) -> Tensor:
        return self.step(rolls, lengths, None)[0]


def chord(scores: Any, temperature: float, generator: np.random.Generator) -> Any:
    """Each key's state, from (keys, states) scores.

    Keys drawn one by one would give a melody no note or two as often as one. So they are drawn
    together, by systematic sampling along the keyboard, which keeps each one's probability. The
    temperature changes which keys sound, and not how many.
    """
    from scipy.optimize import brentq
    from scipy.special import expit

    odds = np.logaddexp.reduce(scores[:, HELD:], 1).astype(float) - scores[:, OFF]
    expected, odds = expit(odds).sum(), odds / max(temperature, 1e-3)
    shift = brentq(
        lambda shift: expit(odds + shift).sum() - expected, -1e9, 1e9, xtol=1e-3, disp=False
    )
    offset = generator.random() if temperature else 0.5
    sounds = np.diff(np.floor(offset + expit(odds + shift).cumsum()), prepend=0) > 0
    noise = temperature * generator.gumbel(size=scores.shape[1] - 1)  # a chord is struck as one
    return sounds * (HELD + (scores[:, HELD:] + noise).argmax(1))


@dataclass(frozen=True)
class Compose(Task):
    """An attempt is the nats that a piece costs the model, and its steps."""

    name: ClassVar[str] = "generate"
    takes_blank: ClassVar[bool] = True
    main_metric: ClassVar[str] = "nll"
    baseline_name: ClassVar[str] = "each key's frequency alone"
    has_labels: ClassVar[bool] = False
    decoding: ClassVar[tuple[str, ...]] = "temperature", "length", "seed"

    counts: list[list[int]] = stored("counts")  # of each key's states

    def merit(self, scores: Mapping[str, float]) -> float:
        return -scores["nll"]

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Music, settings: Settings
    ) -> Compose:
        rolls = np.concatenate([example.input.roll for example in examples])
        return cls([np.bincount(key, minlength=modality.states).tolist() for key in rolls.T])

    @staticmethod
    def defaults(
        modality: Music, examples: Sequence[Example], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        steps = max(1, sum(len(example.input.roll) for example in examples))
        is_small = steps < 50_000
        return {
            "cell": "lstm" if is_small else "gru", "size": 256, "layers": 1,
            "embedding": 128, "forget_bias": 0.0,
            "dropout": 0.35 if is_small else 0.1, "learning_rate": 6e-3,
            "weight_decay": 0.05,
            "precision": "auto", "batch_size": 8, "epochs": max(3, min(40, 5_000_000 // steps)),
            "temperature": 0.8, "length": 64 * modality.beat,
        }  # fmt: skip

    def _surprises(self) -> Any:
        counts = np.array(self.counts) + 0.5
        return -np.log(counts / counts.sum(1, keepdims=True))

    def network(self, modality: Music, settings: Settings, cell: Cell | None) -> nn.Module:
        assert cell is not None
        rnn = recurrent_layer(cell, settings.embedding, replace(settings, direction="forward"))
        model, surprises = MusicModel(rnn, modality.states, settings.dropout), self._surprises()
        model.dense.bias.data = torch.tensor(surprises[:, :1] - surprises[:, 1:]).float().flatten()
        return model

    def encode(self, modality: Music, examples: Sequence[Example]) -> Rows:
        unknown = np.full(KEYS, IGNORED, np.int8)
        return Padded([np.vstack([example.input.roll, unknown]) for example in examples], unknown)

    def _nats(self, outputs: Tensor, states: Tensor) -> Tensor:
        """For each row. With so few states, this is quicker than torch's cross-entropy."""
        scores = outputs.movedim(3, 0).contiguous()
        chosen = scores.gather(0, states.clamp(min=0).long()[None])[0]
        return ((scores.logsumexp(0) - chosen) * (states != IGNORED)).sum((1, 2))

    def loss(self, outputs: Tensor, targets: Batch, smoothing: float = 0) -> Tensor:
        return self._nats(outputs, targets[0]).sum() / self.count(targets)

    def count(self, targets: Batch) -> int:
        return int((targets[1] - 1).sum())

    def eval_outputs(self, batch: EvalBatch) -> list[Prediction]:
        nats, steps = self._nats(batch.outputs, batch.targets[0]), batch.targets[1] - 1
        return [{"prediction": pair} for pair in zip(nats.tolist(), steps.tolist(), strict=True)]

    @torch.inference_mode()
    def predict(self, batch: EvalBatch) -> list[Prediction]:
        model, settings, (rolls, lengths) = batch.model, batch.settings, batch.inputs
        assert isinstance(model, MusicModel)
        generators = [np.random.default_rng([settings.seed, place]) for place in batch.order]
        scores, state = model.step(rolls.to(batch.device), lengths.to(batch.device), None)
        rows, steps = scores[torch.arange(len(scores)), lengths - 1].cpu().numpy(), []
        for _ in range(settings.length):
            draws = zip(rows, generators, strict=True)
            steps.append(np.stack([chord(row, settings.temperature, own) for row, own in draws]))
            played = torch.from_numpy(steps[-1][:, None]).to(batch.device)
            scores, state = model.step(played, None, state)
            rows = scores[:, 0].cpu().numpy()
        return [
            {**batch.modality.written(roll), "seed": settings.seed} for roll in np.stack(steps, 1)
        ]

    def baseline_predict(self, modality: Music, example: Example) -> tuple[float, int]:
        roll = example.input.roll
        return float(self._surprises()[np.arange(KEYS), roll].sum()), len(roll)

    def score(self, truths: Sequence[None], predictions: Sequence[Any]) -> dict[str, float]:
        nats, steps = zip(*filter(None, predictions), strict=True)
        return {"nll": math.fsum(nats) / max(1, sum(steps))}

    def summary(self, prediction: Prediction) -> str:
        return " ".join("+".join(map(str, step)) or "." for step in prediction["prediction"])
