"""How a run's training went, and what it still gets wrong."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from netloupe.data.examples import located
from netloupe.explorer.abandoning import stop_if_abandoned
from netloupe.explorer.params import Params
from netloupe.explorer.run_subject import RunSession, validation_of
from netloupe.recipes.evaluation import EncodedDataset, confusions, eval_outputs
from netloupe.tasks.task import EvalBatch, HasLabels
from netloupe.training.compare import standing

MOST_MISTAKES = 24


def curves(subject: RunSession, params: Params) -> dict[str, Any]:
    """The losses, scores, gradient norms and learning rate through training."""
    return {**subject.run.history, "ending": subject.ending, "settings": subject.run.settings}


def mistakes(subject: RunSession, params: Params) -> dict[str, Any]:
    """The confusions, and the mistakes with the highest loss: of one pair, if one is given."""
    if not subject.examples:
        return {
            "confusions": subject.run.confusions,
            "n": subject.run.scores["n"],
            "note": subject.no_examples,
        }
    predictions, wrong = subject.once("mistakes", lambda: _judge(subject))
    pipeline, examples, unreadable = subject.pipeline, subject.examples, subject.data.unreadable
    truths = [example.target for example in (*examples, *unreadable)]
    scores = pipeline.task.score(truths, [*predictions, *(None for _ in unreadable)])
    if "truth" in params:
        wrong = [w for w in wrong if (params["truth"], params.get("predicted")) in w["pairs"]]
    shown = wrong[:MOST_MISTAKES]
    answers = pipeline.predict([examples[mistake["example"]].input for mistake in shown])
    worst = []
    for mistake, answer in zip(shown, answers, strict=True):
        value, truth, source, _ = examples[mistake["example"]]
        input = {key: item for key, item in subject.show(value).items() if key != "sound"}
        worst.append(mistake | {"input": input, "answer": answer, "truth": truth, "source": source})
    return {
        "confusions": subject.once(
            "confusions", lambda: confusions(pipeline, examples, predictions)
        ),
        "n": len(truths),
        "sampled_from": subject.data.sampled_from,
        "score": scores[pipeline.task.main_metric],
        "part": "validation" if subject.has_own_data else getattr(subject.part, "name", "given"),
        "wrong": len(wrong) + (0 if "truth" in params else len(unreadable)),
        "worst": worst,
        "unreadable": len(unreadable),
        "problems": [located(e, e.input) for e in unreadable[:MOST_MISTAKES]],
    }


def _judge(subject: RunSession) -> tuple[list[Any], list[dict[str, Any]]]:
    """Return the prediction for each example, and the wrong ones from the highest loss down."""
    pipeline, examples, task = subject.pipeline, subject.examples, subject.pipeline.task
    losses = [0.0] * len(examples)  # which stays if training never saw the label

    def note_losses(batch: EvalBatch) -> None:
        stop_if_abandoned()
        for row, i in enumerate(batch.order):
            own = tuple(tensor[row, None] for tensor in batch.targets)
            if count := task.count(own):
                losses[i] = count * float(task.loss(batch.outputs[row, None], own))

    predictions = eval_outputs(EncodedDataset(pipeline, examples), note_losses)
    pairs = task.label_pairs if isinstance(task, HasLabels) else lambda *_: []
    wrong: list[dict[str, Any]] = [
        {"example": i, "loss": losses[i], "pairs": pairs(e.target, p)}
        for i, (e, p) in enumerate(zip(examples, predictions, strict=True))
        if e.target != p
    ]
    wrong.sort(key=lambda mistake: (-mistake["loss"], mistake["example"]))
    return predictions, wrong


def peers(subject: RunSession, params: Params) -> dict[str, Any]:
    """The runs of a folder, in groups that have the same measure on the same examples."""
    groups: dict[Hashable, dict[str, Any]] = {}
    for index, run in enumerate(subject.peers):
        task = run.pipeline.task
        about = {
            "task": task.name,
            "noun": run.pipeline.modality.noun,
            "n": run.scores["n"],
            "trivial": task.baseline_name,
            "is_error": not task.greater_is_better,
        }
        group = groups.setdefault(validation_of(run), {**about, "runs": []})
        group["runs"].append({"index": index, **standing(run)})
    return {"groups": list(groups.values())}
