"""How a run's training went, and what it still gets wrong."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from netloupe.data.examples import located
from netloupe.explorer.abandoning import stop_if_abandoned
from netloupe.explorer.params import Params
from netloupe.explorer.run_subject import RunSubject, validation_of
from netloupe.tasks.task import Trial
from netloupe.training.compare import standing
from netloupe.recipes.evaluation import Encoded, attempts, confusions

MOST_MISTAKES = 24


def curves(subject: RunSubject, params: Params) -> dict[str, Any]:
    """The losses, scores, gradient norms and learning rate through training."""
    return {**subject.run.history, "ending": subject.ending, "settings": subject.run.settings}


def mistakes(subject: RunSubject, params: Params) -> dict[str, Any]:
    """The confusions, and the mistakes with the highest loss: of one pair, if one is given."""
    if not subject.examples:
        return {
            "confusions": subject.run.confusions,
            "n": subject.run.scores["n"],
            "note": subject.no_examples,
        }
    predictions, wrong = subject.once("mistakes", lambda: _judge(subject))
    job, examples, unreadable = subject.job, subject.examples, subject.data.unreadable
    truths = [example.target for example in (*examples, *unreadable)]
    scores = job.task.score(truths, [*predictions, *(None for _ in unreadable)])
    if "truth" in params:
        wrong = [w for w in wrong if (params["truth"], params.get("predicted")) in w["pairs"]]
    shown = wrong[:MOST_MISTAKES]
    answers = job.predict([examples[mistake["example"]].input for mistake in shown])
    worst = []
    for mistake, answer in zip(shown, answers, strict=True):
        value, truth, source, _ = examples[mistake["example"]]
        input = {key: item for key, item in subject.show(value).items() if key != "sound"}
        worst.append(mistake | {"input": input, "answer": answer, "truth": truth, "source": source})
    return {
        "confusions": subject.once("confusions", lambda: confusions(job, examples, predictions)),
        "n": len(truths),
        "sampled_from": subject.data.sampled_from,
        "score": scores[job.task.headline],
        "part": "validation" if subject.has_own_data else getattr(subject.part, "name", "given"),
        "wrong": len(wrong) + (0 if "truth" in params else len(unreadable)),
        "worst": worst,
        "unreadable": len(unreadable),
        "problems": [located(e, e.input) for e in unreadable[:MOST_MISTAKES]],
    }


def _judge(subject: RunSubject) -> tuple[list[Any], list[dict[str, Any]]]:
    """Return the prediction for each example, and the wrong ones from the highest loss down."""
    job, examples, task = subject.job, subject.examples, subject.job.task
    losses = [0.0] * len(examples)  # which stays if training never saw the label

    def note_losses(trial: Trial) -> None:
        stop_if_abandoned()
        for row, i in enumerate(trial.order):
            own = tuple(tensor[row, None] for tensor in trial.targets)
            if count := task.count(own):
                losses[i] = count * float(task.loss(trial.outputs[row, None], own))

    answers = attempts(Encoded(job, examples), note_losses)
    predictions = [answer["prediction"] for answer in answers]
    wrong: list[dict[str, Any]] = [
        {"example": i, "loss": losses[i], "pairs": task.pairs(e.target, p)}
        for i, (e, p) in enumerate(zip(examples, predictions, strict=True))
        if e.target != p
    ]
    wrong.sort(key=lambda mistake: (-mistake["loss"], mistake["example"]))
    return predictions, wrong


def peers(subject: RunSubject, params: Params) -> dict[str, Any]:
    """The runs of a folder, in groups that have the same measure on the same examples."""
    groups: dict[Hashable, dict[str, Any]] = {}
    for index, run in enumerate(subject.peers):
        task = run.job.task
        about = {
            "task": task.name,
            "noun": run.job.kind.noun,
            "n": run.scores["n"],
            "trivial": task.trivial,
            "is_error": task.merit({task.headline: 1}) < 0,
        }
        group = groups.setdefault(validation_of(run), {**about, "runs": []})
        group["runs"].append({"index": index, **standing(run)})
    return {"groups": list(groups.values())}
