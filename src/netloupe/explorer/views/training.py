"""How a run's training went, and what it still gets wrong."""

from __future__ import annotations

from typing import Any

from netloupe.explorer.run_subject import RunSubject
from netloupe.explorer.subjects import Params
from netloupe.tasks.task import Trial
from netloupe.training.compare import standing
from netloupe.training.scoring import Encoded, attempts, confusions

MOST_MISTAKES = 24


def curves(subject: RunSubject, params: Params) -> dict[str, Any]:
    """The losses, scores, gradient norms and learning rate through training."""
    return {**subject.run.history, "settings": subject.run.settings}


def mistakes(subject: RunSubject, params: Params) -> dict[str, Any]:
    """The confusions, and the mistakes with the highest loss: of one pair, if one is given."""
    if not subject.examples:
        return {
            "confusions": subject.run.confusions,
            "n": subject.run.scores["n"],
            "note": subject.no_examples,
        }
    counts, wrong = subject.once("mistakes", lambda: _judge(subject))
    if "truth" in params:
        wrong = [w for w in wrong if (params["truth"], params.get("predicted")) in w["pairs"]]
    worst = []
    for mistake in wrong[:MOST_MISTAKES]:
        value, truth, source, _ = subject.examples[mistake["example"]]
        worst.append({**mistake, "input": subject.show(value), "truth": truth, "source": source})
    part = "validation" if subject.has_own_data else getattr(subject.part, "name", "given")
    return {
        "confusions": counts,
        "n": len(subject.examples),
        "part": part,
        "wrong": len(wrong),
        "worst": worst,
    }


def _judge(subject: RunSubject) -> tuple[list[list[Any]], list[dict[str, Any]]]:
    job, examples, task = subject.job, subject.examples, subject.job.task
    losses = [0.0] * len(examples)  # which stays if training never saw the label

    def note_losses(trial: Trial) -> None:
        for row, i in enumerate(trial.order):
            own = tuple(tensor[row, None] for tensor in trial.targets)
            if count := task.count(own):
                losses[i] = count * float(task.loss(trial.outputs[row, None], own))

    answers = attempts(Encoded(job, examples), note_losses)
    predictions = [answer["prediction"] for answer in answers]
    wrong: list[dict[str, Any]] = [
        {"example": i, "loss": losses[i], "pairs": task.pairs(e.target, p), "answer": answers[i]}
        for i, (e, p) in enumerate(zip(examples, predictions, strict=True))
        if e.target != p
    ]
    wrong.sort(key=lambda mistake: (-mistake["loss"], mistake["example"]))
    return confusions(job, examples, predictions), wrong


def peers(subject: RunSubject, params: Params) -> dict[str, Any]:
    """The runs of a comparison."""
    return {"runs": [standing(run) for run in subject.peers]}
