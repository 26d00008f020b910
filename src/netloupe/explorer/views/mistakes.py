"""What a run still gets wrong."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from netloupe.data.examples import located
from netloupe.explorer.cancelling import stop_if_cancelled
from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import subsample
from netloupe.explorer.sessions.run import RunSession
from netloupe.explorer.view import TRAINING, View
from netloupe.recipes.evaluation import EncodedDataset, confusions, eval_outputs
from netloupe.tasks.task import EvalBatch, HasLabels

MOST_MISTAKES, MOST_POINTS = 24, 2000


def mistakes(session: RunSession, params: Params) -> Response:
    """Return the confusions, and the mistakes with the highest loss: of any pair that is named."""
    if not session.examples:
        run = session.run
        saved = {"confusions": run.confusions, "per_class": run.scores.get("per_class")}
        return {**saved, "n": run.scores["n"], "note": session.no_examples}
    pipeline, examples, unreadable = session.pipeline, session.examples, session.data.unreadable
    predictions, wrong = session.cached("mistakes", lambda: _evaluate(session))
    counts = session.cached("confusions", lambda: confusions(pipeline, examples, predictions))
    truths = [example.target for example in (*examples, *unreadable)]
    outputs = [*predictions, *(None for _ in unreadable)]
    scores = pipeline.task.score(truths, outputs)
    if "truth" in params:
        wrong = [w for w in wrong if (params["truth"], params.get("predicted")) in w["pairs"]]
    are_mistakes = pipeline.task.counts_unreadable and "truth" not in params
    shown, worst = list(islice(_distinct(session, wrong), MOST_MISTAKES)), []
    answers = pipeline.predict([examples[mistake["example"]].input for mistake in shown])
    for mistake, answer in zip(shown, answers, strict=True):
        value, truth, source, _ = examples[mistake["example"]]
        input = {key: item for key, item in session.render(value).items() if key != "sound"}
        outcome = {"answer": answer, "summary": session.summarise(answer), "truth": truth}
        worst.append({**mistake, **outcome, "input": input, "source": source})
    return {
        "confusions": counts,
        "per_class": pipeline.task.breakdown(truths, outputs).get("per_class"),
        "numbers": session.has_numbers and _plotted(session, predictions),
        "counts_unreadable": pipeline.task.counts_unreadable,
        "n": len(truths),
        "sampled_from": session.data.sampled_from,
        "score": scores[pipeline.metric],
        "part": "validation" if session.has_own_data else getattr(session.split, "name", "given"),
        "wrong": len(wrong) + (len(unreadable) if are_mistakes else 0),
        "worst": worst,
        "unreadable": len(unreadable),
        "problems": [located(e, e.input) for e in unreadable[:MOST_MISTAKES]],
    }


def _distinct(session: RunSession, wrong: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield the mistakes, but of a recording's neighbouring rows only the worst."""
    seen = set()
    for mistake in wrong:
        place = mistake["example"]
        if session.has_rows:
            row = session.examples[place].input.original
            place = row.recording, row.index // session.modality.window
        if place not in seen:
            seen.add(place)
            yield mistake


def _plotted(session: RunSession, predictions: list[Any]) -> dict[str, Any]:
    """Return some of the examples' numbers, to plot the predicted against the true."""
    picks = subsample(range(len(predictions)), MOST_POINTS)
    truths, outputs = [session.examples[i].target for i in picks], [predictions[i] for i in picks]
    return {"examples": picks, "targets": as_numbers(session, truths, outputs)}


def as_numbers(session: RunSession, truths: list[Any], outputs: list[Any]) -> list[dict[str, Any]]:
    """Return each target's true values, if they are known, and its predictions with intervals."""
    names, ends = session.task.names or [""], np.array(outputs).transpose(1, 2, 0)
    true = session.task.numbers(truths).T if truths else [None] * len(names)
    return [
        {"name": name, "truth": values, "prediction": prediction, "lower": lower, "upper": upper}
        for name, values, (prediction, lower, upper) in zip(names, true, ends, strict=True)
    ]


def _evaluate(session: RunSession) -> tuple[list[Any], list[dict[str, Any]]]:
    """Return the prediction for each example, and the wrong ones from the highest loss down."""
    pipeline, examples, task = session.pipeline, session.examples, session.pipeline.task
    losses = [0.0] * len(examples)  # which stays if training never saw the label

    def note_losses(batch: EvalBatch) -> None:
        stop_if_cancelled()
        for row, i in enumerate(batch.order):
            targets = tuple(tensor[row, None] for tensor in batch.targets)
            if count := task.count(targets):
                losses[i] = count * float(task.loss(batch.outputs[row, None], targets))

    predictions = eval_outputs(EncodedDataset(pipeline, examples), note_losses)
    pairs = task.label_pairs if isinstance(task, HasLabels) else lambda *_: []
    wrong: list[dict[str, Any]] = [
        {"example": i, "loss": losses[i], "pairs": pairs(e.target, p)}
        for i, (e, p) in enumerate(zip(examples, predictions, strict=True))
        if task.is_mistake(e.target, p)
    ]
    wrong.sort(key=lambda mistake: (-mistake["loss"], mistake["example"]))
    return predictions, wrong


VIEW = View(
    "Mistakes",
    TRAINING,
    lambda s: s.has_mistakes,
    [mistakes],
    of_input=False,
    charts=lambda s: s.has_numbers,
)
