"""A job's scores on labelled examples, beside those of a trivial model."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from netloupe.data.batching import longest
from netloupe.data.examples import Example, decode_all, located
from netloupe.data.unreadable import UNKNOWN
from netloupe.errors import UserError, listing, log
from netloupe.recipes.pipeline import Job
from netloupe.tasks.task import Prediction, Task, Trial


class Encoded:
    """Decoded examples, with their inputs and targets as rows."""

    def __init__(self, job: Job, examples: Sequence[Example]) -> None:
        self.job, self.examples = job, examples
        self.values = [example.input for example in examples]
        self.inputs = job.kind.encode(self.values)
        self.targets = job.task.encode(job.kind, examples)
        self.lengths = longest(self.inputs, self.targets)

    def trials(self) -> Iterator[Trial]:
        return self.job.trials(self.values, self.inputs, self.targets) if self.values else iter(())


class Judgement(NamedTuple):
    loss: float
    predictions: list[Any]
    scores: dict[str, float]

    @property
    def is_finite(self) -> bool:
        return all(map(math.isfinite, [self.loss, *self.scores.values()]))


class Tally(NamedTuple):
    loss: float  # summed over its terms
    terms: int
    predictions: list[Any]


def attempts(data: Encoded, each: Callable[[Trial], None] = lambda _: None) -> list[Prediction]:
    """What is scored for each example. `each` is shown every batch on the way."""
    found: dict[int, Prediction] = {}
    for trial in data.trials():
        found.update(zip(trial.order, data.job.task.attempt(trial), strict=True))
        each(trial)
    return [found[i] for i in sorted(found)]


def tally(data: Encoded) -> Tally:
    task, total, terms = data.job.task, 0.0, 0

    def add_loss(trial: Trial) -> None:
        nonlocal total, terms
        if count := task.count(trial.targets):
            smoothing = trial.settings.label_smoothing
            total += count * float(task.loss(trial.outputs, trial.targets, smoothing))
            terms += count

    predictions = [attempt["prediction"] for attempt in attempts(data, add_loss)]
    return Tally(total, terms, predictions)


def verdict(data: Encoded, parts: Sequence[Tally]) -> Judgement:
    """From the tallies of the examples, dealt out in turn to as many parts."""
    predictions: list[Any] = [None] * len(data.examples)
    for first, part in enumerate(parts):
        predictions[first :: len(parts)] = part.predictions
    scores = data.job.task.score([example.target for example in data.examples], predictions)
    loss = sum(part.loss for part in parts) / max(1, sum(part.terms for part in parts))
    return Judgement(loss, predictions, scores)


def judge(data: Encoded) -> Judgement:
    return verdict(data, [tally(data)])


def warn_of_unseen(task: Task, truths: Sequence[Any]) -> None:
    if unseen := [label for label in task.unseen(truths) if label != UNKNOWN]:
        log.warning(f"Labels that training never saw count as errors: {listing(unseen)}")


def scorecard(job: Job, examples: Sequence[Example], predictions: Sequence[Any]) -> dict[str, Any]:
    """The scores, `n`, and the trivial model's under `baseline`."""
    guesses = [job.task.guess(job.kind, example) for example in examples]
    return _scorecard(job.task, [example.target for example in examples], predictions, guesses)


def _scorecard(task: Task, truths: list[Any], *answers: Sequence[Any]) -> dict[str, Any]:
    scores, baseline = (task.score(truths, given) for given in answers)
    return {**scores, "n": len(truths), **task.remarks(truths), "baseline": baseline}


def evaluate(job: Job, chunks: Iterable[Sequence[Example]], data: str) -> dict[str, Any]:
    """The scorecard of examples as a reader found them. One chunk at a time is decoded."""
    truths, predictions, guesses, problems = [], [], [], []
    for chunk in chunks:
        values = decode_all(job.kind, [example.input for example in chunk])
        examples = [e._replace(input=value) for e, value in zip(chunk, values, strict=True)]
        readable = [example for example in examples if not isinstance(example.input, UserError)]
        answers = iter(attempts(Encoded(job, readable)) if readable else ())
        for example in examples:
            if is_lost := isinstance(example.input, UserError):
                problems.append(located(example, example.input))
            truths.append(example.target)
            predictions.append(None if is_lost else next(answers)["prediction"])
            guesses.append(None if is_lost else job.task.guess(job.kind, example))
    if len(problems) == len(truths):
        raise UserError(f"Nothing in {data} can be read: {listing(problems, 3, ' ')}")
    for problem in problems:
        log.warning(
            f"{'Left out' if job.task.name == 'generate' else 'Counted as an error'}: {problem}"
        )
    warn_of_unseen(job.task, truths)
    return _scorecard(job.task, truths, predictions, guesses)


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
