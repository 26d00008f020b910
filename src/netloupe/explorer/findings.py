"""What looks wrong with a model or its data, and which checks could not run."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

from netloupe.errors import UserError
from netloupe.explorer.checks import Finding, NotRun, Results, forecast, network, run
from netloupe.explorer.failures import contained
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.sessions.forecast import ForecastSession
from netloupe.explorer.sessions.run import RunSession
from netloupe.tasks.task import DoubtsTargets


class Findings(list[Finding]):
    """The findings. `checked` names the checks that ran, and `not_run` says why others did not."""

    def __init__(self) -> None:
        self.checked: list[str] = []
        self.not_run: dict[str, str] = {}

    def __repr__(self) -> str:
        reasons = (f"\nNot checked for {name}: {reason}" for name, reason in self.not_run.items())
        return super().__repr__() + "".join(reasons)


def findings(session: Session) -> Findings:
    """Run the checks. A page that leaves the data out is checked on it, and names no example."""
    report, with_data = Findings(), session.with_data
    if session.is_lesson:
        return report
    for name, check, needs_numbers in _checks(with_data or session, may_name=with_data is None):
        results: list[Finding | NotRun] = [NotRun("The model gives NaN.")]
        try:
            if not (needs_numbers and any(finding.kind == "nan" for finding in report)):
                with contained(f"The check for {name}"):
                    results = list(check())
        except UserError as error:
            results = [NotRun(str(error))]
        report += [result for result in results if isinstance(result, Finding)]
        if reasons := [result.reason for result in results if isinstance(result, NotRun)]:
            report.not_run[name] = reasons[0]
        else:
            report.checked.append(name)
    return report


def _checks(session: Session, may_name: bool) -> Iterator[tuple[str, Callable[[], Results], bool]]:
    """Yield each check that applies: its name, itself, and whether NaN makes it meaningless."""
    yield "NaN", partial(network.not_numbers, session), False
    if units := network.feedforward_units(session):
        yield f"dead {units}", partial(network.dead_filters, session), True
    if session.recurrent_names:
        yield "dead recurrent units", partial(network.dead_recurrent_units, session), True
        yield "saturated gates", partial(network.saturated_gates, session), True
        yield "gradients that grow through time", partial(network.growing_gradients, session), True
    if session.has_run:
        session = cast(RunSession, session)
        yield "gradient spikes", partial(run.spikes, session), False
        yield "overfitting", partial(run.overfitting, session), False
        if session.classes:
            yield "wrong labels", partial(run.wrong_labels, session, may_name), True
        if isinstance(session.task, DoubtsTargets):
            yield "wrong targets", partial(run.wrong_targets, session, may_name), True
        if "per_class" in session.run.scores:
            yield "missed classes", partial(run.missed_classes, session), True
        yield "repeated examples", partial(run.repeats, session, may_name), False
    if isinstance(session, ForecastSession):
        yield "weak series", partial(forecast.weak_series, session, may_name), False
        if session.modality.known:
            yield "leaking columns", partial(forecast.leaking_columns, session), False
