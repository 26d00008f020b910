"""One label for each example."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from netloupe.data.batching import Rows, Stacked
from netloupe.data.examples import Example
from netloupe.data.modality import Modality
from netloupe.errors import UserError
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.display import LABEL_MISTAKES, Wording
from netloupe.tasks.labels import Labels
from netloupe.tasks.task import EvalBatch, Prediction, Task


@dataclass(frozen=True)
class Classify(Task[Modality, Any, str]):
    name: ClassVar[str] = "classify"
    main_metric: ClassVar[str] = "accuracy"
    baseline_name: ClassVar[str] = "always the commonest class"
    decoding: ClassVar[tuple[str, ...]] = ("top",)
    wording = Wording("Classify it", "True class", LABEL_MISTAKES)

    labels: list[str] = stored("labels")
    commonest: str = stored("commonest")

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self.labels)

    @property
    def classes(self) -> list[str]:
        return self.labels

    @property
    def outputs(self) -> int:
        return len(self.labels)

    def class_logits(self, outputs: Tensor) -> Tensor:
        return outputs.float()

    @staticmethod
    def stratum(example: Example) -> str:
        return str(example.target)

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Modality, settings: Settings
    ) -> Self:
        counts = Counter(example.target for example in examples)
        if len(counts) < 2:
            raise UserError(
                f"{data} has only one class, {next(iter(counts))!r}. Classifying needs two or more."
            )
        return cls(sorted(counts), counts.most_common(1)[0][0])

    def encode(self, modality: Modality, examples: Sequence[Example]) -> Rows:
        return Stacked(torch.tensor([self._labels.number(e.target) for e in examples]))

    def eval_outputs(self, batch: EvalBatch) -> list[str]:
        return [self.labels[best] for best in batch.outputs.argmax(-1).tolist()]

    def predict(self, batch: EvalBatch) -> list[Prediction]:
        """The probabilities are those of the `top` likeliest labels, in the order of the labels."""
        probabilities = batch.outputs.softmax(-1)
        kept = probabilities.topk(min(batch.settings.top, len(self.labels))).indices.sort().values
        predictions = []
        rows = self.eval_outputs(batch), kept.tolist(), probabilities.gather(1, kept).tolist()
        for best, ids, probs in zip(*rows, strict=True):
            listed = {self.labels[i]: prob for i, prob in zip(ids, probs, strict=True)}
            predictions.append(
                {"prediction": best, "confidence": max(probs), "probabilities": listed}
            )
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

    def label_pairs(self, truth: str, prediction: str) -> list[tuple[str, str]]:
        return [(self.normalise(truth), prediction)]

    def summary(self, prediction: Prediction) -> str:
        return f"{prediction['prediction']} ({prediction['confidence']:.0%})"
