"""What looks wrong with a model or its data, and which checks could not run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from netloupe.errors import UserError
from netloupe.explorer.checks import Finding, NotRun, Results, network, run
from netloupe.explorer.failures import contained
from netloupe.explorer.run_subject import RunSession
from netloupe.explorer.sources import Lessons
from netloupe.explorer.subjects import Session


class Findings(list[Finding]):
    """The findings. `checked` names the checks that ran, and `not_run` says why others did not."""

    def __init__(self) -> None:
        self.checked: list[str] = []
        self.not_run: dict[str, str] = {}

    def __repr__(self) -> str:
        reasons = (f"\nNot checked for {name}: {reason}" for name, reason in self.not_run.items())
        return super().__repr__() + "".join(reasons)


def findings(subject: Session) -> Findings:
    """A page that withholds the data is still checked on it, and then names no example."""
    withheld = subject.withholds if isinstance(subject, RunSession) else None
    report = Findings()
    if isinstance(subject, Lessons):
        return report
    for name, check, needs_numbers in _checks(withheld or subject, may_name=withheld is None):
        results: list[Finding | NotRun]
        try:
            has_nan = any(finding.kind == "nan" for finding in report)
            with contained(f"The check for {name}"):
                results = (
                    [NotRun("The model gives NaN.")] if needs_numbers and has_nan else [*check()]
                )
        except UserError as error:
            results = [NotRun(str(error))]
        report += [result for result in results if isinstance(result, Finding)]
        if reasons := [result.reason for result in results if isinstance(result, NotRun)]:
            report.not_run[name] = reasons[0]
        else:
            report.checked.append(name)
    return report


def _checks(subject: Session, may_name: bool) -> Iterator[tuple[str, Callable[[], Results], bool]]:
    """Yield each check that applies: its name, itself, and whether NaN makes it meaningless."""
    yield "NaN", partial(network.not_numbers, subject), False
    if units := network.feedforward_units(subject):
        yield f"dead {units}", partial(network.dead_filters, subject), True
    if subject.recurrent_names:
        yield "dead recurrent units", partial(network.dead_recurrent_units, subject), True
        yield "saturated gates", partial(network.saturated_gates, subject), True
        yield "gradients that grow through time", partial(network.growing_gradients, subject), True
    if isinstance(subject, RunSession):
        yield "gradient spikes", partial(run.spikes, subject), False
        yield "overfitting", partial(run.overfitting, subject), False
        if subject.classes:
            yield "wrong labels", partial(run.wrong_labels, subject, may_name), True
        yield "repeated examples", partial(run.repeats, subject, may_name), False
