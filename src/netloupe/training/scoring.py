"""A job's scores on labelled examples, beside those of a trivial model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from netloupe.data.examples import Batch, Example
from netloupe.errors import listing, log
from netloupe.tasks.jobs import Job
from netloupe.tasks.task import Prediction


class Encoded:
    """Decoded examples, with their inputs and targets as rows."""

    def __init__(self, job: Job, examples: Sequence[Example]) -> None:
        self.examples = examples
        self.inputs = job.kind.encode([example.input for example in examples])
        self.targets = job.task.encode(job.kind, examples)


class Judgement(NamedTuple):
    loss: float
    predictions: list[Any]
    scores: dict[str, float]


def judged(job: Job, data: Encoded) -> Iterator[tuple[list[int], Tensor, Batch, list[Prediction]]]:
    """For each batch: which examples it holds, and their outputs, targets and predictions."""
    for indices, outputs in job.outputs(data.inputs):
        order = indices.tolist()
        answers = job.task.decode(job.kind, outputs, [data.examples[i].input for i in order])
        yield order, outputs, data.targets[indices], answers


def judge(job: Job, data: Encoded) -> Judgement:
    predictions: list[Any] = [None] * len(data.examples)
    total, terms = 0.0, 0
    for order, outputs, targets, decoded in judged(job, data):
        if count := job.task.count(targets):
            total += count * float(job.task.loss(outputs, targets, job.settings.label_smoothing))
            terms += count
        for i, prediction in zip(order, decoded, strict=True):
            predictions[i] = prediction["prediction"]
    scores = job.task.score([example.target for example in data.examples], predictions)
    return Judgement(total / max(terms, 1), predictions, scores)


def scorecard(job: Job, examples: Sequence[Example], predictions: Sequence[Any]) -> dict[str, Any]:
    """The scores, `n`, and the trivial model's under `baseline`. None marks an unreadable input."""
    truths = [example.target for example in examples]
    if unseen := job.task.unseen(truths):
        log.warning(f"Labels that training never saw count as errors: {listing(unseen)}")
    guesses = [
        None if prediction is None else job.task.guess(example.input)
        for example, prediction in zip(examples, predictions, strict=True)
    ]
    baseline = job.task.score(truths, guesses)
    return {**job.task.score(truths, predictions), "n": len(truths), "baseline": baseline}


def confusions(
    job: Job, examples: Sequence[Example], predictions: Sequence[Any]
) -> list[list[Any]]:
    """[true label, predicted label, count] for each pair that occurs, commonest first."""
    counts = Counter(
        pair
        for example, prediction in zip(examples, predictions, strict=True)
        for pair in job.task.pairs(example.target, prediction)
    )
    return [[*pair, count] for pair, count in counts.most_common()]
