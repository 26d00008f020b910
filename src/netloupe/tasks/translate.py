"""A text for each example, of any length: a translation, an answer or a caption."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from netloupe.data.batching import Batch, Ragged, Rows
from netloupe.data.examples import Example, Modality, Translatable
from netloupe.data.text import subwords
from netloupe.data.text.sources import Source, Sources, plain
from netloupe.data.text.subwords import END, Subwords
from netloupe.data.text.vocabulary import common, distinct
from netloupe.data.video.modality import Video
from netloupe.errors import UserError
from netloupe.models.decoding.beam import Branch, Hypothesis, beam_search
from netloupe.models.seq2seq import Seq2Seq
from netloupe.nn import Cell
from netloupe.settings import Settings, pretrained_name
from netloupe.storage import stored
from netloupe.tasks import text_metrics as overlap
from netloupe.tasks.task import (
    IGNORED,
    EvalBatch,
    Prediction,
    Task,
    encoder_of,
    recurrent_layer,
    starting_bias,
)

RECURRING = 5  # different inputs must have the commonest target, or it is not stored


@dataclass(frozen=True)
class Translate(Task):
    name: ClassVar[str] = "translate"
    decoding: ClassVar[tuple[str, ...]] = ("beam",)
    unanswered: ClassVar[str] = ""

    vocabulary: str = stored("vocabulary")
    counts: list[int] = stored("counts")  # of each token in the targets
    # an output may have these tokens for each character of its source,
    ratio: float = stored("ratio")
    slack: int = stored("slack")  # and these more
    tokenisation: str = stored("tokenisation")  # for BLEU
    # whether most targets are too short for BLEU's runs of four words
    is_short: bool = stored("is_short")
    # target, unless repeating the source is the better baseline
    commonest: str | None = stored("commonest")

    @cached_property
    def subwords(self) -> Subwords:
        return Subwords(self.vocabulary)

    @property
    def main_metric(self) -> str:
        return "exact" if self.is_short else "bleu"

    @property
    def baseline_name(self) -> str:
        names = {None: "repeating the source", "": "saying nothing"}
        return names.get(self.commonest, "always the commonest target")

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Modality, settings: Settings
    ) -> Translate:
        targets = [plain(example.target) for example in examples]
        by_input = [[plain(e.target) for e in group] for group in distinct(modality, examples)]
        if isinstance(modality, Sources) and settings.copy:
            vocabulary = modality.vocabulary
        else:
            counted = map(" ".join, by_input)
            vocabulary = subwords.learn(targets, counted, settings.vocabulary, exact=False)
        pieces = Subwords(vocabulary)
        rows = pieces.encode(targets)
        counts = np.bincount([t for row in rows for t in (*row, END)], minlength=len(pieces))
        read, lengths = np.array([_size(e.input) for e in examples]), np.array(list(map(len, rows)))
        ratio = round(1.5 * float(lengths.sum() / read.sum()), 4) if read.any() else 0.0
        sample = slice(0, None, 1 + len(targets) // 300)
        tokenisation = overlap.tokenisation_for(targets[sample])
        recurring = common(by_input, RECURRING)
        commonest = next((t for t, _ in Counter(targets).most_common() if t in recurring), "")
        task = cls(
            vocabulary,
            counts.tolist(),
            ratio,
            10 + max(0, int(np.quantile(lengths - ratio * read, 0.999, method="lower"))),
            tokenisation,
            statistics.median(overlap.lengths(targets[sample], tokenisation)) < 4,
            commonest,
        )

        def baseline(task: Translate) -> tuple[float, float]:
            scores = task.score(
                targets[sample], [task.baseline_predict(modality, e) for e in examples[sample]]
            )
            return scores[task.main_metric], scores["chrf"]

        return max(task, replace(task, commonest=None), key=baseline) if read.any() else task

    @staticmethod
    def defaults(
        modality: Modality, examples: Sequence[Example], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        count, targets = max(1, len(examples)), [example.target for example in examples]
        texts = [e.input.text for e in examples if isinstance(e.input, Source)]
        size = max(map(subwords.suitable_size, (targets, set(texts))))
        batch_size = max(4, min(count // 16, 32 if count < 15_000 else 96))
        chosen: dict[str, Any] = {
            "cell": "lstm", "layers": 2, "direction": "both", "forget_bias": 0.0,
            "attention": True, "beam": 5, **subwords.settings(given, "subwords", size),
            "precision": "auto", "muon": True, "dropout": 0.3, "weight_decay": 0.08,
            "learning_rate": 3e-3 if count >= 15_000 else 6e-3,
            "batch_size": batch_size, "epochs": max(3, min(60, 400_000 // count)),
        }  # fmt: skip
        if isinstance(modality, Sources):
            return chosen
        model, is_frozen = given.get("model", "cnn"), given.get("freeze", True)
        if (model != "cnn" and not pretrained_name(model)) or given.get("augment") == "auto":
            raise UserError("Captions take cnn or timm:NAME, and augmentations only by name.")
        unchanged = {"augment": "none"}  # a caption may say where things are
        if isinstance(modality, Video):  # each clip is many pictures
            chosen = {k: v for k, v in chosen.items() if k not in ("batch_size", "epochs")}
            chosen |= {"layers": 1, "dropout": 0.1, "learning_rate": 2e-3}
        if model == "cnn":
            return chosen | unchanged
        return chosen | {"size": 128, "freeze": True} | ({} if is_frozen else unchanged)

    def network(self, modality: Translatable, settings: Settings, cell: Cell | None) -> nn.Module:
        assert cell is not None
        steps: Any = modality.steps(settings)
        writing = replace(settings, size=steps.width, layers=1, direction="forward")
        model = Seq2Seq(
            encoder_of(steps, cell, settings),
            [recurrent_layer(cell, steps.width, writing) for _ in range(settings.layers)],
            len(self.counts),
            settings.dropout,
            settings.attention,
            settings.copy,
        )
        model.bias.data = starting_bias(self.counts, settings.label_smoothing)
        return model

    def encode(self, modality: Modality, examples: Sequence[Example]) -> Rows:
        rows = self.subwords.encode(plain(example.target) for example in examples)
        return Ragged([[*row, END] for row in rows], IGNORED)

    def arguments(self, inputs: Batch, targets: Batch) -> Batch:
        """The decoder is shown each right token after it has scored it."""
        tokens, lengths = targets
        said = nn.functional.pad(tokens[:, :-1], (1, 0), value=END).clamp(min=END)
        return *inputs, said, lengths

    def search(
        self, batch: EvalBatch, steps: list[list[Branch]] | None = None
    ) -> list[list[Hypothesis]]:
        model, settings = batch.model, batch.settings
        assert isinstance(model, Seq2Seq)
        limits = torch.tensor(list(map(self._limit, batch.values)), device=batch.device)
        allowed = (torch.tensor(self.counts) > 0).to(batch.device) | settings.copy
        with torch.no_grad():
            memory = model.encode(*(tensor.to(batch.device) for tensor in batch.inputs))
        return beam_search(model, memory, settings.beam, END, limits, allowed, steps)

    def _limit(self, value: Any) -> int:
        """Nothing is translated as nothing."""
        is_empty = isinstance(value, Source) and not any(value)
        return 0 if is_empty else round(self.ratio * _size(value)) + self.slack

    def predict(self, batch: EvalBatch) -> list[Prediction]:
        predictions = []
        for value, found in zip(batch.values, self.search(batch), strict=True):
            texts = [
                {"text": self.subwords.decode(h.tokens), "log_probability": h.log_probability}
                for h in found
            ]
            cut = {"cut": True} if found[0].is_cut and self._limit(value) else {}
            confidence = math.exp(found[0].log_probability / (len(found[0].tokens) + 1))
            best = {"prediction": texts[0]["text"], "confidence": confidence}
            predictions.append({**best, "hypotheses": texts, **cut})
        return predictions

    def baseline_predict(self, modality: Modality, example: Example) -> str:
        return str(example.input.text) if self.commonest is None else self.commonest

    def normalise(self, truth: str) -> str:
        return plain(truth)

    def score(self, truths: Sequence[str], predictions: Sequence[str | None]) -> dict[str, float]:
        truths, said = list(map(plain, truths)), [plain(text or "") for text in predictions]
        pairs = zip(truths, said, predictions, strict=True)
        right = sum(truth == text and given is not None for truth, text, given in pairs)
        return {**overlap.scores(truths, said, self.tokenisation), "exact": right / len(truths)}

    def remarks(self, truths: Sequence[str]) -> dict[str, Any]:
        return {"signature": overlap.signature(self.tokenisation)}


def _size(value: Any) -> int:
    return len(value.text) if isinstance(value, Source) else 0
