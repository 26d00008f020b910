"""One label for each example."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.data.batching import Batch, Rows, Stacked
from netloupe.data.examples import Example
from netloupe.data.modality import Modality
from netloupe.errors import UserError
from netloupe.models.heads import rescale
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.calibration import calibration_error, collect, fit_scaling
from netloupe.tasks.display import LABEL_MISTAKES, Wording
from netloupe.tasks.label_metrics import LabelCounts, roc_auc
from netloupe.tasks.labels import Labels
from netloupe.tasks.multilabel import MultiLabel
from netloupe.tasks.task import IGNORED, EvalBatch, Prediction, Task

IMBALANCE = 3  # classes are weighted if the largest has over this many times the smallest
FEWEST = 10  # a smaller class is weighted as if it had this many, or its noise would dominate
_BALANCING = {"accuracy": 0.0, "ece": 0.0, "macro_f1": 0.5}  # the weights' exponent; otherwise 1


class Choice(NamedTuple):
    label: str
    confidence: float = math.nan  # the label's probability, if that is known
    last: float = math.nan  # the probability of the last class, which ranks examples for the AUC


@dataclass(frozen=True)
class Classify(Task[Modality, Any, str, Choice]):
    """Where classes are imbalanced, their `weights` count in the loss and in the prediction.

    The probabilities are still those of the data, so a rare class can be predicted at under a half.
    """

    name: ClassVar[str] = "classify"
    baseline_name: ClassVar[str] = "always the commonest class"
    decoding: ClassVar[tuple[str, ...]] = ("top",)
    variants: ClassVar = {"multilabel": MultiLabel}
    wording = Wording("Classify it", "True class", LABEL_MISTAKES)

    labels: list[str] = stored("labels")
    commonest: str = stored("commonest")
    counts: list[int] = stored("counts", default_factory=list)  # which format 1 and 2 lack
    weights: list[float] = stored("weights", default_factory=list)  # none, if they are all equal

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self.labels)

    @property
    def main_metric(self) -> str:
        return "balanced_accuracy" if self.weights else "accuracy"

    @property
    def metrics(self) -> list[str]:
        names = ["accuracy", "balanced_accuracy", "macro_f1", "ece"]
        return [*names, "auc"] if len(self.labels) == 2 else names

    @property
    def classes(self) -> list[str]:
        return self.labels

    @property
    def outputs(self) -> int:
        return len(self.labels)

    def class_logits(self, outputs: Tensor) -> Tensor:
        return outputs.float()

    @staticmethod
    def stratum(example: Example) -> str | None:
        return None if isinstance(example.target, list) else str(example.target)

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Modality, settings: Settings
    ) -> Any:
        """Return a `MultiLabel` task instead, if the targets are lists."""
        if isinstance(examples[0].target, list):
            return MultiLabel.fit(examples, data, modality, settings)
        seen = Counter(example.target for example in examples)
        if len(seen) < 2:
            raise UserError(
                f"{data} has only one class, {next(iter(seen))!r}. Classifying needs two or more."
            )
        counts = [seen[label] for label in sorted(seen)]
        weights = _class_weights(counts, _BALANCING.get(settings.metric, 1.0))
        return cls(sorted(seen), seen.most_common(1)[0][0], counts, weights)

    def describe(self) -> str:
        if not self.weights:
            return ""
        most = max(self.weights) / min(self.weights)
        return f"the classes are imbalanced, so a rare one weighs up to {most:.3g} times as much"

    def encode(self, modality: Modality, examples: Sequence[Example]) -> Rows:
        return Stacked(torch.tensor([self._labels.number(e.target) for e in examples]))

    def loss(self, outputs: Tensor, targets: Batch, smoothing: float = 0) -> Tensor:
        if not self.weights:
            return super().loss(outputs, targets, smoothing)
        (labels,) = targets
        each = functional.cross_entropy(
            outputs.float(), labels, reduction="none", label_smoothing=smoothing
        )
        return each @ each.new_tensor(self.weights)[labels.clamp(min=0)] / self.count(targets)

    def prepare_model(self, model: nn.Module) -> None:
        if self.weights:
            model.register_buffer("class_offsets", torch.zeros(self.outputs))

    def decide(self, model: nn.Module, outputs: Tensor) -> dict[str, Tensor]:
        """The prediction is the class with the highest of these `scores`."""
        if not self.weights:
            return {}
        return {"scores": outputs + model.get_buffer("class_offsets").to(outputs)}

    def calibrate(self, model: nn.Module, batches: Iterable[EvalBatch]) -> None:
        """Fit a temperature. With weights, also move them out of the logits, into the offsets."""
        logits, labels = collect(batches)
        logits, labels = logits[labels != IGNORED], labels[labels != IGNORED]
        offsets = torch.zeros(self.outputs)
        if self.weights:
            counts = torch.tensor(self.counts)
            held = labels.bincount(minlength=self.outputs) + self.outputs * counts / counts.sum()
            offsets = (counts * torch.tensor(self.weights) / held).log()
            offsets -= offsets.mean()
        # As in Platt's scaling, no target is taken as more certain than the split can show.
        nll = partial(
            functional.cross_entropy, reduction="sum", label_smoothing=1 / (len(labels) + 2)
        )
        scale, shift = fit_scaling(
            logits, labels, lambda scaled, y: nll(scaled - offsets, y), bool(self.weights)
        )
        if rescale(model, scale, shift - offsets) and self.weights:
            model.get_buffer("class_offsets").copy_(offsets)

    def eval_outputs(self, batch: EvalBatch) -> list[Choice]:
        probabilities = batch.outputs.softmax(-1)
        best = self.decide(batch.model, batch.outputs).get("scores", batch.outputs)
        ids = best.argmax(-1, keepdim=True)
        labels = [self.labels[i] for i in ids[:, 0].tolist()]
        confidences = probabilities.gather(1, ids)[:, 0].tolist()
        last = batch.outputs.double().softmax(-1)[:, -1].tolist()
        return list(map(Choice, labels, confidences, last))

    def predict(self, batch: EvalBatch) -> list[Prediction]:
        listed = self._labels.likeliest(batch.outputs.softmax(-1), batch.settings.top)
        return [
            {"prediction": label, "confidence": sure, "probabilities": probs | {label: sure}}
            for (label, sure, _), probs in zip(self.eval_outputs(batch), listed, strict=True)
        ]

    def baseline_predict(self, modality: Modality, example: Example) -> Choice:
        return self._baseline

    @cached_property
    def _baseline(self) -> Choice:
        if not (total := sum(self.counts)):
            return Choice(self.commonest)
        return Choice(self.commonest, max(self.counts) / total, self.counts[-1] / total)

    def normalise(self, truth: str) -> str:
        if isinstance(truth, list):
            raise UserError("This data has several labels for an example, and the run gives one.")
        return self._labels.spell(truth)

    def labels_in(self, truth: str) -> list[str]:
        return [self.normalise(truth)]

    def unseen(self, truths: Sequence[str]) -> list[str]:
        return self._labels.unseen(truths)

    def _counts(self, truths: Sequence[str], choices: Sequence[Choice | None]) -> LabelCounts:
        pairs = zip(truths, choices, strict=True)
        return LabelCounts((self.labels_in(t), [c.label] if c else []) for t, c in pairs)

    def score(
        self, truths: Sequence[str], predictions: Sequence[Choice | None]
    ) -> dict[str, float]:
        """The scores of probabilities leave out the examples that have none."""
        counts = self._counts(truths, predictions)
        scores = {
            "accuracy": counts.right.total() / len(truths),
            "balanced_accuracy": counts.mean_recall(),
            "macro_f1": counts.macro_f1(),
        }
        pairs = zip(map(self.normalise, truths), predictions, strict=True)
        if known := [(t, c) for t, c in pairs if c and not math.isnan(c.confidence)]:
            are_right = [truth == choice.label for truth, choice in known]
            scores["ece"] = calibration_error([c.confidence for _, c in known], are_right)
            if len(self.labels) == 2:
                are_last = [truth == self.labels[-1] for truth, _ in known]
                scores["auc"] = roc_auc([c.last for _, c in known], are_last)
        return scores

    def breakdown(
        self, truths: Sequence[str], predictions: Sequence[Choice | None]
    ) -> Mapping[str, Any]:
        return {"per_class": self._counts(truths, predictions).per_class()}

    def is_mistake(self, truth: str, output: Choice) -> bool:
        return self.normalise(truth) != output.label

    def label_pairs(self, truth: str, prediction: Choice) -> list[tuple[str, str]]:
        return [(self.normalise(truth), prediction.label)]

    def summary(self, prediction: Prediction) -> str:
        return f"{prediction['prediction']} ({prediction['confidence']:.0%})"


def _class_weights(counts: Sequence[int], exponent: float) -> list[float]:
    """Return weights that make each class count alike, with a mean of 1 over the examples."""
    sizes = [max(FEWEST, count) for count in counts]
    if not exponent or max(sizes) <= IMBALANCE * min(sizes):
        return []
    weights = [size**-exponent for size in sizes]
    mean = math.fsum(w * count for w, count in zip(weights, counts, strict=True)) / sum(counts)
    return [weight / mean for weight in weights]
