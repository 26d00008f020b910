"""Any number of labels for each example: `classify`, where the targets are lists."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.data.batching import Batch, Gathered, Rows
from netloupe.data.examples import Example
from netloupe.data.modality import Modality
from netloupe.errors import UserError
from netloupe.models.heads import rescale
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.calibration import calibration_error, collect, fit_scaling
from netloupe.tasks.display import LABEL_MISTAKES, Wording
from netloupe.tasks.label_metrics import LabelCounts
from netloupe.tasks.labels import Labels
from netloupe.tasks.task import IGNORED, EvalBatch, Prediction, Task

FIRST_THRESHOLD = 0.25  # until calibration: the best one for a label whose F1 is a half
PRIOR_EXAMPLES = 10  # a label's best F1 counts as much as all labels' once it has this many
SURE = 0.95  # a probability that casts doubt on a label

Chosen = dict[str, float]
"""The labels that are predicted for an example, each with its probability."""


@dataclass(frozen=True)
class MultiLabel(Task[Modality, Any, list[str], Chosen]):
    """Each label has its own sigmoid, and is predicted from a threshold of its own."""

    name: ClassVar[str] = "classify"
    main_metric: ClassVar[str] = "macro_f1"
    metrics: ClassVar = "macro_f1", "micro_f1", "accuracy"
    baseline_name: ClassVar[str] = "always the commonest labels"
    decoding: ClassVar[tuple[str, ...]] = ("top",)
    wording = Wording("Classify it", "True labels", LABEL_MISTAKES)

    labels: list[str] = stored("labels")
    shares: list[float] = stored("shares")  # of the training examples that have each label
    may_be_empty: bool = stored("may_be_empty")  # whether a training example had no label
    metric: str = stored("metric")  # that the thresholds are chosen for
    variant: str = stored("variant", default="multilabel")

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self.labels)

    @property
    def outputs(self) -> int:
        return len(self.labels)

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Modality, settings: Settings
    ) -> Self:
        counts = Counter(label for example in examples for label in example.target)
        if all(count == len(examples) for count in counts.values()):
            raise UserError(f"Every example in {data} has the same labels, so none can be learned.")
        shares = [counts[label] / len(examples) for label in sorted(counts)]
        metric = cls.main_metric if settings.metric == "auto" else settings.metric
        return cls(sorted(counts), shares, not all(e.target for e in examples), metric)

    def describe(self) -> str:
        return f"any number of labels, with a mean of {sum(self.shares):.2f} for an example"

    def encode(self, modality: Modality, examples: Sequence[Example]) -> Rows:
        def flags(ids: list[int]) -> np.ndarray:
            row = np.zeros(self.outputs, np.float32)
            row[[i for i in ids if i != IGNORED]] = 1
            return row

        ids = [list(map(self._labels.number, self.normalise(e.target))) for e in examples]
        return Gathered(ids, flags)

    def loss(self, outputs: Tensor, targets: Batch, smoothing: float = 0) -> Tensor:
        """Smoothing moves each target toward its label's share, so that rare labels stay rare."""
        wanted = targets[0].lerp(targets[0].new_tensor(self.shares), smoothing)
        return _nll(outputs.float(), wanted) / len(wanted)

    def count(self, targets: Batch) -> int:
        return len(targets[0])

    def prepare_model(self, model: nn.Module) -> None:
        model.register_buffer("thresholds", torch.full((self.outputs,), FIRST_THRESHOLD))
        rescale(model, torch.ones(self.outputs), torch.tensor(self.shares).logit(1e-4))

    def decide(self, model: nn.Module, outputs: Tensor) -> dict[str, Tensor]:
        """A label is predicted if its margin is not negative."""
        margins = outputs - model.get_buffer("thresholds").to(outputs).logit()
        if not self.may_be_empty:
            margins = margins - margins.amax(1, keepdim=True).clamp(max=0)
        return {"margins": margins}

    def calibrate(self, model: nn.Module, batches: Iterable[EvalBatch]) -> None:
        """Calibrate the probabilities, and put each threshold at half the F1 that can be reached.

        That is where F1 is highest (Lipton, Elkan and Naryanaswamy, 2014), and it is less noisy
        than the threshold that happens to score best on the validation split.
        """
        logits, flags = collect(batches)
        softened = flags.lerp(torch.tensor(self.shares), 1 / (len(flags) + 2)).double()
        # Scaling is about each label's base rate, so that a label with no signal falls back on it.
        base = torch.tensor(self.shares).logit(1e-4)
        scale, shift = fit_scaling(
            logits - base, softened, lambda z, y: _nll(z + base, y), shifts=True, scales=True
        )
        shift += base * (1 - scale)
        if rescale(model, scale, shift):
            logits = logits * scale + shift
        reachable = _best_f1(logits.reshape(-1, 1), flags.reshape(-1, 1))
        if self.metric == "macro_f1":
            trust = flags.sum(0) / (flags.sum(0) + PRIOR_EXAMPLES)
            reachable = reachable.lerp(_best_f1(logits, flags), trust)
        thresholds = torch.tensor(0.5) if self.metric == "accuracy" else reachable / 2
        model.get_buffer("thresholds").copy_(thresholds.clamp(min=1e-3))

    def eval_outputs(self, batch: EvalBatch) -> list[Chosen]:
        probabilities, chosen = batch.outputs.sigmoid(), [Chosen() for _ in batch.order]
        is_chosen = self.decide(batch.model, batch.outputs)["margins"] >= 0
        places, probs = is_chosen.nonzero().tolist(), probabilities[is_chosen].tolist()
        for (row, label), prob in zip(places, probs, strict=True):
            chosen[row][self.labels[label]] = prob
        return chosen

    def predict(self, batch: EvalBatch) -> list[Prediction]:
        """The likeliest label comes first. `confidence` is that of the least sure yes or no."""
        probabilities = batch.outputs.sigmoid()
        is_chosen = self.decide(batch.model, batch.outputs)["margins"] >= 0
        confidences = probabilities.where(is_chosen, 1 - probabilities).amin(1).tolist()
        listed = self._labels.likeliest(probabilities, batch.settings.top)
        return [
            {
                "prediction": sorted(chosen, key=chosen.__getitem__, reverse=True),
                "confidence": confidence,
                "probabilities": probs | chosen,
            }
            for chosen, confidence, probs in zip(
                self.eval_outputs(batch), confidences, listed, strict=True
            )
        ]

    def baseline_predict(self, modality: Modality, example: Example) -> Chosen:
        return self._commonest

    @cached_property
    def _commonest(self) -> Chosen:
        least = min(0.5, max(self.shares))
        return {name: s for name, s in zip(self.labels, self.shares, strict=True) if s >= least}

    def normalise(self, truth: list[str] | str) -> list[str]:
        """A bare label, such as a folder's name, is a list of one."""
        return sorted(set(map(self._labels.spell, [truth] if isinstance(truth, str) else truth)))

    def labels_in(self, truth: list[str]) -> list[str]:
        return self.normalise(truth)

    def unseen(self, truths: Sequence[list[str]]) -> list[str]:
        return self._labels.unseen(label for truth in truths for label in self.normalise(truth))

    def _counts(self, truths: Sequence[list[str]], chosen: Sequence[Chosen | None]) -> LabelCounts:
        pairs = zip(truths, chosen, strict=True)
        return LabelCounts((self.normalise(truth), list(labels or ())) for truth, labels in pairs)

    def score(
        self, truths: Sequence[list[str]], predictions: Sequence[Chosen | None]
    ) -> dict[str, float]:
        """`accuracy` needs every label of an example right. `ece` is that of predicted labels."""
        counts = self._counts(truths, predictions)
        pairs = zip(map(self.normalise, truths), predictions, strict=True)
        read = [(truth, chosen) for truth, chosen in pairs if chosen is not None]
        probs = [prob for _, chosen in read for prob in chosen.values()]
        are_right = [label in truth for truth, chosen in read for label in chosen]
        return {
            "macro_f1": counts.macro_f1(),
            "micro_f1": counts.micro_f1(),
            "accuracy": sum(truth == sorted(chosen) for truth, chosen in read) / len(truths),
            "ece": calibration_error(probs, are_right),
        }

    def breakdown(
        self, truths: Sequence[list[str]], predictions: Sequence[Chosen | None]
    ) -> Mapping[str, Any]:
        return {"per_class": self._counts(truths, predictions).per_class()}

    def is_mistake(self, truth: list[str], output: Chosen) -> bool:
        return self.normalise(truth) != sorted(output)

    def label_pairs(self, truth: list[str], prediction: Chosen) -> list[tuple[str, str]]:
        """No label stands in the place of another, so there are no pairs to count."""
        return []

    def doubt(self, truth: list[str], output: Chosen) -> tuple[float, str] | None:
        absent = [(prob, label) for label, prob in output.items() if label not in truth]
        prob, label = max(absent, default=(0.0, ""))
        return (prob, f"lacks {label}, which gets {prob:.0%}") if prob >= SURE else None

    def summary(self, prediction: Prediction) -> str:
        labels, probs = prediction["prediction"], prediction["probabilities"]
        return ", ".join(f"{label} ({probs[label]:.0%})" for label in labels) or "no label"

    def table_rows(self, prediction: Prediction) -> list[dict[str, object]]:
        (row,) = super().table_rows(prediction)
        return [row | {"prediction": "; ".join(prediction["prediction"])}]


def _nll(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")


def _best_f1(scores: Tensor, flags: Tensor) -> Tensor:
    """Return the highest F1 that any threshold gives, for each column of (examples, labels)."""
    right = flags.gather(0, scores.argsort(0, descending=True)).cumsum(0)
    predicted = torch.arange(1, len(flags) + 1)[:, None]
    return (2 * right / (predicted + flags.sum(0))).amax(0)
