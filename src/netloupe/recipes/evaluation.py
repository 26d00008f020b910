"""A pipeline's scores on labelled examples, beside those of a trivial model."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from netloupe.data.batching import longest
from netloupe.data.examples import Example, located
from netloupe.data.modality import decode_all
from netloupe.data.unreadable import UNKNOWN
from netloupe.errors import UserError, listing, log
from netloupe.recipes.pipeline import Pipeline
from netloupe.tasks.task import EvalBatch, HasLabels, Task


class EncodedDataset:
    """Decoded examples, with their inputs and targets as rows."""

    def __init__(self, pipeline: Pipeline, examples: Sequence[Example]) -> None:
        self.pipeline, self.examples = pipeline, examples
        self.values = [example.input for example in examples]
        self.inputs = pipeline.modality.encode(self.values)
        self.targets = pipeline.task.encode(pipeline.modality, examples)
        self.lengths = longest(self.inputs, self.targets)

    def eval_batches(self) -> Iterator[EvalBatch]:
        if self.values:
            yield from self.pipeline.eval_batches(self.values, self.inputs, self.targets)


class EvalResult(NamedTuple):
    loss: float
    predictions: list[Any]
    scores: dict[str, float]

    @property
    def is_finite(self) -> bool:
        return all(map(math.isfinite, [self.loss, *self.scores.values()]))


class ShardResult(NamedTuple):
    loss: float  # summed over its terms
    terms: int
    predictions: list[Any]


def eval_outputs(
    data: EncodedDataset, each: Callable[[EvalBatch], None] = lambda _: None
) -> list[Any]:
    """Return what is scored for each example, and call `each` with every batch on the way."""
    outputs: dict[int, Any] = {}
    for batch in data.eval_batches():
        outputs.update(zip(batch.order, data.pipeline.task.eval_outputs(batch), strict=True))
        each(batch)
    return [outputs[i] for i in sorted(outputs)]


def evaluate_shard(data: EncodedDataset) -> ShardResult:
    task, total, terms = data.pipeline.task, 0.0, 0

    def add_loss(batch: EvalBatch) -> None:
        nonlocal total, terms
        if count := task.count(batch.targets):
            smoothing = batch.settings.label_smoothing
            total += count * float(task.loss(batch.outputs, batch.targets, smoothing))
            terms += count

    predictions = eval_outputs(data, add_loss)
    return ShardResult(total, terms, predictions)


def combine(data: EncodedDataset, shards: Sequence[ShardResult]) -> EvalResult:
    """Score the examples from the results of shards, to which they were dealt out in turn."""
    predictions: list[Any] = [None] * len(data.examples)
    for first, shard in enumerate(shards):
        predictions[first :: len(shards)] = shard.predictions
    scores = data.pipeline.task.score([example.target for example in data.examples], predictions)
    loss = sum(shard.loss for shard in shards) / max(1, sum(shard.terms for shard in shards))
    return EvalResult(loss, predictions, scores)


def evaluate(data: EncodedDataset) -> EvalResult:
    return combine(data, [evaluate_shard(data)])


def warn_of_unseen(task: Task, truths: Sequence[Any]) -> None:
    labels = task.unseen(truths) if isinstance(task, HasLabels) else []
    if unseen := [label for label in labels if label != UNKNOWN]:
        log.warning(f"Labels that training never saw count as errors: {listing(unseen)}")


def scorecard(
    pipeline: Pipeline, examples: Sequence[Example], predictions: Sequence[Any]
) -> dict[str, Any]:
    """Return the scores with `n`, and the baseline's scores under `baseline`."""
    baseline = [pipeline.task.baseline_predict(pipeline.modality, e) for e in examples]
    return _scorecard(pipeline.task, [e.target for e in examples], predictions, baseline)


def _scorecard(
    task: Task, truths: list[Any], predictions: Sequence[Any], baseline: Sequence[Any]
) -> dict[str, Any]:
    notes = {**task.score_notes(truths), **task.breakdown(truths, predictions)}
    scores = task.score(truths, predictions)
    return {**scores, "n": len(truths), **notes, "baseline": task.score(truths, baseline)}


def evaluate_chunks(
    pipeline: Pipeline, chunks: Iterable[Sequence[Example]], data: str
) -> dict[str, Any]:
    """Return the scorecard of raw examples, decoding one chunk at a time."""
    task = pipeline.task
    truths, predictions, baseline, problems = [], [], [], []
    for chunk in chunks:
        values = decode_all(pipeline.modality, [example.input for example in chunk])
        examples = [e._replace(input=value) for e, value in zip(chunk, values, strict=True)]
        readable = [example for example in examples if not isinstance(example.input, UserError)]
        answers = iter(eval_outputs(EncodedDataset(pipeline, readable)) if readable else ())
        for example in examples:
            if is_lost := isinstance(example.input, UserError):
                problems.append(located(example, example.input))
            truths.append(example.target)
            predictions.append(None if is_lost else next(answers))
            baseline.append(None if is_lost else task.baseline_predict(pipeline.modality, example))
    if len(problems) == len(truths):
        raise UserError(f"Nothing in {data} can be read: {listing(problems, 3, ' ')}")
    outcome = "Counted as an error" if task.counts_unreadable else "Left out"
    for problem in problems:
        log.warning(f"{outcome}: {problem}")
    warn_of_unseen(task, truths)
    return _scorecard(task, truths, predictions, baseline)


def confusions(
    pipeline: Pipeline, examples: Sequence[Example], predictions: Sequence[Any]
) -> list[list[Any]]:
    """Return [true label, predicted label, count] for each pair that occurs, commonest first."""
    task, counts = pipeline.task, Counter[tuple[str, str]]()
    if isinstance(task, HasLabels):
        for example, prediction in zip(examples, predictions, strict=True):
            counts.update(task.label_pairs(example.target, prediction))
    return [[*pair, count] for pair, count in counts.most_common()]
