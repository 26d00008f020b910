"""Where a forecast errs: by step of the horizon, by series, and in its worst windows."""

from collections.abc import Sequence

import numpy as np

from netloupe.data.series.modality import Moment
from netloupe.data.table.numbers import Numbers
from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.forecast import ForecastSession
from netloupe.explorer.view import TRAINING, View, always

MOST_SERIES, MOST_WINDOWS = 50, 12


def errors(session: ForecastSession, params: Params) -> Response:
    """Return the MASE of each step, the scores of the worst series, and the worst windows."""
    if not session.examples:
        return {"note": session.no_examples}
    task, moments, outputs = session.task, [e.input for e in session.examples], session.outputs
    naive = [task.repeated(moment, task.season) for moment in moments]
    ours, theirs = (task.scaled_errors(moments, each) for each in (outputs, naive))
    by_window = ours.mean((1, 2)).filled(0)
    tables = task.breakdown(moments, outputs)
    examples = {moments[i].record.name: i for i in np.argsort(by_window).tolist()}
    return {
        "n": len(moments),
        "steps": [each.mean((0, 2)).filled(np.nan).tolist() for each in (ours, theirs)],
        "tables": {
            title: [
                {"name": name, "example": examples.get(name), **scores}
                for name, scores in list(rows.items())[:MOST_SERIES]
            ]
            for title, rows in tables.items()
        },
        "series": len(tables["per_series"]),
        "worst": [
            {"example": i, "mase": float(by_window[i]), **session.render(moments[i])}
            for i in _worst(moments, by_window, task.horizon)
        ],
    }


def _worst(moments: Sequence[Moment], errors: Numbers, horizon: int) -> list[int]:
    """Pick the worst windows, but no two that forecast the same rows."""
    worst: list[int] = []
    for i in np.argsort(-errors).tolist():
        record, now = moments[i]
        taken = (moments[j].now for j in worst if moments[j].record is record)
        if all(abs(other - now) >= horizon for other in taken):
            worst.append(i)
        if len(worst) == MOST_WINDOWS:
            break
    return worst


VIEW = View("Errors", TRAINING, lambda s: s.has_forecast, [errors], of_input=False, charts=always)
