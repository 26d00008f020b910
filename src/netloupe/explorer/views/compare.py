"""The runs of a folder, side by side."""

from collections.abc import Hashable
from typing import Any

from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.run import RunSession, validation_of
from netloupe.explorer.view import View, always
from netloupe.training.compare import standing


def peers(session: RunSession, params: Params) -> Response:
    """Return the runs in groups that have the same measure on the same examples."""
    groups: dict[Hashable, dict[str, Any]] = {}
    for index, run in enumerate(session.peers):
        task = run.pipeline.task
        about = {
            "task": task.name,
            "noun": run.pipeline.modality.noun,
            "n": run.scores["n"],
            "baseline_name": task.baseline_name,
            "is_error": not run.pipeline.greater_is_better,
        }
        group = groups.setdefault(validation_of(run), {**about, "runs": []})
        group["runs"].append({"index": index, **standing(run)})
    return {"groups": list(groups.values())}


VIEW = View(
    "Runs compared", "Comparison", lambda s: s.peers, [peers], of_input=False, charts=always
)
