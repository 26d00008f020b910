"""A text for each example, of any length: a translation, an answer or a caption."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import nn

from netloupe.data.batching import Batch, Ragged, Rows
from netloupe.data.examples import Example
from netloupe.data.modality import Modality
from netloupe.data.text import subwords
from netloupe.data.text.sources import Sources, SourceText, plain
from netloupe.data.text.subwords import END, Subwords
from netloupe.data.text.vocabulary import common, distinct
from netloupe.models.decoding.beam import Branch, Hypothesis, beam_search
from netloupe.models.seq2seq import Seq2Seq
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks import text_metrics
from netloupe.tasks.display import REFERENCE_MISTAKES, Wording
from netloupe.tasks.task import IGNORED, EvalBatch, Prediction, Task

RECURRING = 5  # different inputs must have the commonest target, or it is not stored


@dataclass(frozen=True)
class Translate(Task[Modality, Any, str]):
    name: ClassVar[str] = "translate"
    metrics: ClassVar = "bleu", "chrf", "exact"
    decoding: ClassVar[tuple[str, ...]] = ("beam",)
    unanswered: ClassVar[str] = ""
    wording = Wording("Translate it", "Reference", REFERENCE_MISTAKES)

    vocabulary: str = stored("vocabulary")
    counts: list[int] = stored("counts")  # of each token in the targets
    ratio: float = stored("ratio")  # the most tokens of output for each character of the source
    slack: int = stored("slack")  # tokens that an output may have beyond that
    tokenisation: str = stored("tokenisation")  # for BLEU
    is_short: bool = stored("is_short")  # whether most targets are too short for BLEU's 4-grams
    commonest: str | None = stored("commonest")  # the baseline's text; None repeats the source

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
    ) -> Self:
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
        tokenisation = text_metrics.tokenisation_for(targets[sample])
        recurring = common(by_input, RECURRING)
        commonest = next((t for t, _ in Counter(targets).most_common() if t in recurring), "")
        task = cls(
            vocabulary,
            counts.tolist(),
            ratio,
            10 + max(0, int(np.quantile(lengths - ratio * read, 0.999, method="lower"))),
            tokenisation,
            statistics.median(text_metrics.lengths(targets[sample], tokenisation)) < 4,
            commonest,
        )

        def baseline(task: Translate) -> tuple[float, float]:
            scores = task.score(
                targets[sample], [task.baseline_predict(modality, e) for e in examples[sample]]
            )
            return scores[task.main_metric], scores["chrf"]

        return max(task, replace(task, commonest=None), key=baseline) if read.any() else task

    def encode(self, modality: Modality, examples: Sequence[Example]) -> Rows:
        rows = self.subwords.encode(plain(example.target) for example in examples)
        return Ragged([[*row, END] for row in rows], IGNORED)

    def arguments(self, inputs: Batch, targets: Batch) -> Batch:
        """Add the targets, shifted by one step, as the decoder's inputs (teacher forcing)."""
        tokens, lengths = targets
        decoder_ids = nn.functional.pad(tokens[:, :-1], (1, 0), value=END).clamp(min=END)
        return *inputs, decoder_ids, lengths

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
        """Return the most tokens that an output may have. An empty source gets none."""
        is_empty = isinstance(value, SourceText) and not any(value)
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
        truths, texts = list(map(plain, truths)), [plain(text or "") for text in predictions]
        pairs = zip(truths, texts, predictions, strict=True)
        right = sum(truth == text and given is not None for truth, text, given in pairs)
        overlaps = text_metrics.scores(truths, texts, self.tokenisation)
        return overlaps | {"exact": right / len(truths)}

    def score_notes(self, truths: Sequence[str]) -> dict[str, Any]:
        return {"signature": text_metrics.signature(self.tokenisation)}


def _size(value: Any) -> int:
    return len(value.text) if isinstance(value, SourceText) else 0
