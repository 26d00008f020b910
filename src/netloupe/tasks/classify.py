"""One label for each example."""

from __future__ import annotations

from collections import Counter, OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from netloupe.data.batching import Rows, Stacked
from netloupe.data.examples import Classifiable, Example, Modality
from netloupe.errors import UserError
from netloupe.models.dropout import Dropout
from netloupe.models.pooling import ConvolutionalReader, RecurrentReader
from netloupe.nn import Cell
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.labels import Labels
from netloupe.tasks.task import EvalBatch, Prediction, Task, recurrent_layer


class SequenceClassifier(nn.Module):
    """Word numbers or frames with their lengths, or clips, in. (batch, classes) scores out."""

    def __init__(self, modality: Any, classes: int, settings: Settings, cell: Cell | None) -> None:
        super().__init__()
        self.words: nn.Module | None = None
        self.front_end: nn.Module | None = None
        if hasattr(modality, "steps"):
            self.front_end, width = modality.steps(settings), settings.size
        else:
            layers, width = modality.encoder(settings)
            self.words = layers["words"]
        self.dropout = nn.Identity() if settings.one_hot else Dropout(settings.dropout)
        self.reader = (
            ConvolutionalReader(width, settings.size, settings.layers)
            if cell is None
            else RecurrentReader(recurrent_layer(cell, width, settings))
        )
        self.dropout_out = Dropout(settings.dropout)
        self.dense = nn.Linear(self.reader.width, classes)

    def forward(self, x: Tensor, *given: Tensor) -> Tensor:
        if self.front_end is not None:
            x, lengths = self.front_end(x, *given)
        elif self.words is not None:
            x, lengths = self.words(x, *given), given[0]
        return self.scores(x, lengths)

    def scores(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        scores: Tensor = self.dense(self.dropout_out(self.reader(self.dropout(vectors), lengths)))
        return scores


@dataclass(frozen=True)
class Classify(Task):
    name: ClassVar[str] = "classify"
    main_metric: ClassVar[str] = "accuracy"
    baseline_name: ClassVar[str] = "always the commonest class"
    decoding: ClassVar[tuple[str, ...]] = ("top",)

    labels: list[str] = stored("labels")
    commonest: str = stored("commonest")

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self.labels)

    @staticmethod
    def stratum(example: Example) -> str:
        return str(example.target)

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Modality, settings: Settings
    ) -> Classify:
        counts = Counter(example.target for example in examples)
        if len(counts) < 2:
            raise UserError(
                f"{data} has only one class, {next(iter(counts))!r}. Classifying needs two or more."
            )
        return cls(sorted(counts), counts.most_common(1)[0][0])

    @staticmethod
    def defaults(
        modality: Modality, examples: Sequence[Example], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        return {"clip": 5.0}

    def network(self, modality: Classifiable, settings: Settings, cell: Cell | None) -> nn.Module:
        """Its output is (batch, classes) scores, whose softmax is the probabilities."""
        if modality.name != "image":
            return SequenceClassifier(modality, len(self.labels), settings, cell)
        layers, width = modality.encoder(settings)
        layers["flatten"], layers["dropout"] = nn.Flatten(), Dropout(settings.dropout)
        layers["dense"] = nn.Linear(width, len(self.labels))
        return nn.Sequential(OrderedDict(layers))

    def encode(self, modality: Modality, examples: Sequence[Example]) -> Rows:
        return Stacked(torch.tensor([self._labels.number(e.target) for e in examples]))

    def eval_outputs(self, batch: EvalBatch) -> list[Prediction]:
        return [{"prediction": self.labels[best]} for best in batch.outputs.argmax(-1).tolist()]

    def predict(self, batch: EvalBatch) -> list[Prediction]:
        """The probabilities are those of the `top` likeliest labels, in the order of the labels."""
        probabilities = batch.outputs.softmax(-1)
        kept = probabilities.topk(min(batch.settings.top, len(self.labels))).indices.sort().values
        predictions = []
        for best, numbers, own in zip(
            self.eval_outputs(batch),
            kept.tolist(),
            probabilities.gather(1, kept).tolist(),
            strict=True,
        ):
            by_label = {
                self.labels[i]: probability for i, probability in zip(numbers, own, strict=True)
            }
            predictions.append({**best, "confidence": max(own), "probabilities": by_label})
        return predictions

    def baseline_predict(self, modality: Modality, example: Example) -> str:
        return self.commonest

    def normalise(self, truth: str) -> str:
        return self._labels.spell(truth)

    def labels_in(self, truth: str) -> list[str]:
        return [self.normalise(truth)]

    def unseen(self, truths: Sequence[str]) -> list[str]:
        return self._labels.unseen(truths)

    def score(self, truths: Sequence[str], predictions: Sequence[str | None]) -> dict[str, float]:
        truths = [self.normalise(truth) for truth in truths]
        right = Counter(t for t, p in zip(truths, predictions, strict=True) if t == p)
        either = Counter([*truths, *(p for p in predictions if p is not None)])
        f1 = [2 * right[label] / count for label, count in sorted(either.items())]
        return {"accuracy": right.total() / len(truths), "macro_f1": sum(f1) / len(f1)}

    def pairs(self, truth: str, prediction: str) -> list[tuple[str, str]]:
        return [(self.normalise(truth), prediction)]

    def summary(self, prediction: Prediction) -> str:
        return f"{prediction['prediction']} ({prediction['confidence']:.0%})"
