"""The predictions for every row of a long recording, beside its targets and measurements."""

from collections.abc import Sequence
from typing import Any

import torch

from netloupe.data.readers.recordings import RecordedRow
from netloupe.explorer.cancelling import cancellable
from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import subsample
from netloupe.explorer.sessions.run import RunSession
from netloupe.explorer.view import ANSWER, View, always
from netloupe.explorer.views.mistakes import as_numbers
from netloupe.recipes.pipeline import Pipeline

MOST_ROWS, MOST_COLUMNS = 1000, 24  # that are drawn


def recording(session: RunSession, params: Params) -> Response:
    """Return the rows of the input's recording: those among the examples, or else all of them."""
    here: RecordedRow = session.traced(params).value.original
    whole = here.recording
    examples = {
        example.input.original.index: i
        for i, example in enumerate(session.examples)
        if example.input.original.recording is whole
    }
    offered = sorted(examples) or range(len(whole.frames))
    indices = sorted({here.index, *subsample(offered, MOST_ROWS)})
    values = [session.modality.decode(RecordedRow(whole, index, "")) for index in indices]
    truths = [session.examples[examples[index]].target for index in indices] if examples else []
    answers: Response
    if session.has_numbers:
        answers = {"targets": as_numbers(session, truths, _outputs(session.pipeline, values))}
    else:
        answers = {"classes": _classes(session, truths, values)}
    return {
        **answers,
        "name": whole.name,
        "rows": [index + 1 for index in indices],
        "times": [whole.times[index] for index in indices] if whole.times else None,
        "examples": [examples[index] for index in indices] if examples else None,
        "is_sample": len(indices) < len(offered),
        "here": here.index + 1,
        "window": session.modality.window,
        "columns": whole.names[:MOST_COLUMNS],
        "measured": torch.from_numpy(whole.frames[indices, :MOST_COLUMNS].T.copy()),
    }


def _outputs(pipeline: Pipeline, values: Sequence[Any]) -> list[Any]:
    outputs: dict[int, Any] = {}
    for batch in cancellable(pipeline.eval_batches(values, pipeline.modality.encode(values))):
        outputs.update(zip(batch.order, pipeline.task.eval_outputs(batch), strict=True))
    return [outputs[i] for i in range(len(values))]


def _classes(session: RunSession, truths: list[Any], values: Sequence[Any]) -> dict[str, Any]:
    """Return each row's labels as a list, whether the run gives one label or several."""
    answers, labels_in = session.pipeline.predict(values), session.task.labels_in
    return {
        "truth": list(map(labels_in, truths)),
        "prediction": [labels_in(answer["prediction"]) for answer in answers],
        "confidence": [answer["confidence"] for answer in answers],
    }


VIEW = View(
    "Along the recording", ANSWER, lambda s: s.has_rows, [recording], charts=always, preview_rank=1
)
