"""What comes next: a model of running text, which carries a prompt on."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from netloupe.data.batching import Ragged, Rows
from netloupe.data.examples import Example
from netloupe.data.text.prose import Prose
from netloupe.data.text.subwords import END
from netloupe.models.decoding.sampling import write
from netloupe.models.language import LanguageModel
from netloupe.nn import Cell
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.task import IGNORED, EvalBatch, Prediction, Task, recurrent_layer, starting_bias
from netloupe.tasks.token_healing import NEVER, Draft


@dataclass(frozen=True)
class Generate(Task):
    """An attempt is the nats that an example's text costs the model."""

    name: ClassVar[str] = "generate"
    takes_blank: ClassVar[bool] = True
    main_metric: ClassVar[str] = "nll"
    baseline_name: ClassVar[str] = "each token's frequency alone"
    decoding: ClassVar[tuple[str, ...]] = "temperature", "top_p", "length", "seed"
    stateful: ClassVar[bool] = True

    counts: list[int] = stored("counts")  # of each token

    def merit(self, scores: Mapping[str, float]) -> float:
        return -scores["nll"]

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Prose, settings: Settings
    ) -> Generate:
        tokens = np.concatenate(modality.subwords.encode(example.target for example in examples))
        return cls(np.bincount(tokens, minlength=len(modality.subwords)).tolist())

    @staticmethod
    def defaults(
        modality: Prose, examples: Sequence[Example], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        characters = max(1, sum(len(example.target) for example in examples))
        size = 128 if characters < 100_000 else 256 if characters < 500_000 else 384
        return {
            "cell": "lstm", "size": size, "layers": 2, "embedding": 64, "forget_bias": 0.0,
            "window": 64, "batch_size": max(2, min(32, characters // 4000)),
            "epochs": max(2, min(30, 7_000_000 // characters)), "precision": "auto",
            "dropout": 0.15, "learning_rate": 5e-3, "weight_decay": 0.05, "label_smoothing": 0.0,
            "temperature": 0.8, "top_p": 0.95, "length": 500,
        }  # fmt: skip

    def network(self, modality: Prose, settings: Settings, cell: Cell | None) -> nn.Module:
        assert cell is not None
        rnn = recurrent_layer(cell, settings.embedding, replace(settings, direction="forward"))
        model = LanguageModel(len(self.counts), rnn, settings.dropout, END)
        model.dense.bias.data = starting_bias(self.counts, settings.label_smoothing)
        return model

    def encode(self, modality: Prose, examples: Sequence[Example]) -> Rows:
        """At each step the next token, where that is one of the example's own."""
        parts = (modality.tokens(example.input) for example in examples)
        return Ragged([[IGNORED] * (len(a) - 1) + b + [IGNORED] for a, b in parts], IGNORED)

    def eval_outputs(self, batch: EvalBatch) -> list[Prediction]:
        wanted = batch.targets[0]
        nats = functional.cross_entropy(
            batch.outputs.flatten(0, 1), wanted.flatten(), reduction="none"
        )
        return [{"prediction": total} for total in nats.view_as(wanted).sum(1).tolist()]

    def predict(self, batch: EvalBatch) -> list[Prediction]:
        model, settings, (prompts, lengths) = batch.model, batch.settings, batch.inputs
        assert isinstance(model, LanguageModel)
        bans = np.where(np.array(self.counts) > 0, 0, NEVER).astype(np.float32)
        drafts = [
            Draft(batch.modality.subwords, settings, bans, prompt[1:length].tolist(), place)
            for prompt, length, place in zip(prompts, lengths, batch.order, strict=True)
        ]
        read = lengths - torch.tensor([len(draft.held) for draft in drafts])
        write(model, prompts.to(batch.device), read.to(batch.device), drafts)
        return [{"prediction": draft.text(), "seed": settings.seed} for draft in drafts]

    def baseline_predict(self, modality: Prose, example: Example) -> float:
        return float(self._surprises[modality.tokens(example.input)[1]].sum())

    @cached_property
    def _surprises(self) -> Any:
        counts = np.array(self.counts) + 0.5
        return -np.log(counts / counts.sum())

    def score(self, truths: Sequence[str], predictions: Sequence[float]) -> dict[str, float]:
        return {"nll": math.fsum(predictions) / sum(map(len, truths))}

    def remarks(self, truths: Sequence[str]) -> dict[str, Any]:
        return {"characters": sum(map(len, truths))}
