"""Two inputs through one model or two: where their states part, and how their answers differ."""

from __future__ import annotations

from difflib import SequenceMatcher
from typing import Any

from torch import Tensor

from netloupe import probe
from netloupe.data.examples import Example
from netloupe.explorer.inputs import Input
from netloupe.explorer.params import Params
from netloupe.explorer.specimens import StepAnswers, TracedInput
from netloupe.explorer.subjects import Session
from netloupe.explorer.views.sequences import kept
from netloupe.probe.recurrent.pairs import AlignedSteps, HiddenState, difference, hidden_states
from netloupe.probe.tracing.running import first_tensor

LISTED_TAGS, LISTED_UNITS = 3, 8


def pair(subject: Session, params: Params) -> dict[str, Any]:
    """The input beside an `other`, through this model and any second one."""
    first = subject.specimen(params)
    if "other" in params and subject.kind == "text":
        other = subject.take(str(params["other"]))
    else:
        other = subject.beside or _contrasting(subject, first)
    models = [_compared(subject, first, TracedInput(subject, other))]
    if rival := subject.against:
        both = (TracedInput(rival, rival.take(raw)) for raw in (first.raw, other.raw))
        models.append(_compared(rival, *both))
    return {"other": subject.show(other.value).get("text"), "models": models}


def _contrasting(subject: Session, first: TracedInput) -> Input:
    """The most alike example with another class, or with another tag for a word of the first."""
    if not subject.classes or not first.answer:
        # The same text without its start shows how long that is remembered.
        text = subject.show(first.value)["text"]
        return subject.take(text[len(text) // 4 :])
    words, answer = first.value.words, first.answer["prediction"]

    def contrasts(other: Example) -> bool:
        if isinstance(answer, str):
            return bool(other.target != answer)
        tags = {word: tag for word, tag in zip(words, answer, strict=True) if tag != "O"}
        pairs = zip(other.input.words, other.target, strict=True)
        return any(tags.get(word, tag) != tag != "O" for word, tag in pairs)

    def likeness(index: int) -> float:
        return SequenceMatcher(None, words[:200], subject.examples[index].input.words[:200]).ratio()

    if others := [index for index in subject.sample if contrasts(subject.examples[index])]:
        return subject.find({"example": max(others, key=likeness)})
    return subject.take(words[1:] or words)


def _compared(subject: Session, *both: TracedInput) -> dict[str, Any]:
    first, second = both
    tokens = [_tokens(subject, specimen) for specimen in both]
    folded = [[token.casefold() for token in side] for side in tokens]
    columns = probe.align(*folded)
    ours, theirs = (hidden_states(specimen.seen, specimen.recurrences) for specimen in both)
    states = {
        name: state._replace(values=difference(state.values, theirs[name].values, columns))
        for name, state in ours.items()
        if name in theirs
    }
    shared = [
        place
        for place, (a, b) in enumerate(columns)
        if a is not None and b is not None and folded[0][a] == folded[1][b]
    ]
    answers = [own for specimen in both if (own := subject.step_answers(specimen))]
    answers = answers if subject.kind == "text" else []
    return {
        "name": subject.name,
        "remembers": bool(first.recurrences),
        "tokens": tokens,
        "times": subject.times(longer := max(both, key=_steps), _steps(longer)),
        "columns": columns,
        "states": [{"name": name, "values": kept(own.values.T)} for name, own in states.items()],
        "units": _most_different(states, shared or list(range(len(columns)))),
        "answers": [_by_step(subject, own) for own in answers],
        "verdicts": [s.answer for s in both if isinstance((s.answer or {}).get("prediction"), str)],
        "apart": _distance(first, second),
        "shifts": _shifts(answers[0].shares, answers[1].shares, columns) if answers else [],
    }


def _steps(specimen: TracedInput) -> int:
    return min((len(found.inputs) for found in specimen.recurrences.values()), default=0)


def _tokens(subject: Session, specimen: TracedInput) -> list[str]:
    tokens = subject.tokens(specimen.value)
    return [str(step) for step in range(_steps(specimen))] if tokens is None else tokens


def _most_different(states: dict[str, HiddenState], places: list[int]) -> list[dict[str, Any]]:
    """Rank the units by their largest difference at these places, where both inputs agree."""
    units: list[dict[str, Any]] = []
    for title, (values, layer, number, state) in states.items():
        if layer is None or not places:
            continue
        peaks, steps = values[places].nan_to_num(0, 0, 0).abs().max(0)
        for unit in peaks.argsort(descending=True, stable=True)[:LISTED_UNITS].tolist():
            column = places[steps[unit]]
            where = {"layer": layer, "pass": number, "gate": state, "unit": unit}
            change = float(values[column, unit])
            units.append({"title": title, "link": where, "column": column, "difference": change})
    differing = [unit for unit in units if abs(unit["difference"]) > 0]
    return sorted(differing, key=lambda unit: -abs(unit["difference"]))[:LISTED_UNITS]


def _distance(*both: TracedInput) -> float | None:
    ours, theirs = (first_tensor(specimen.output) for specimen in both)
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return None
    return float((ours - theirs).float().norm())


def _shifts(first: Tensor, second: Tensor, columns: list[AlignedSteps]) -> list[float | None]:
    """In each column, the probability that moves from some tags to others."""
    return [
        None if a is None or b is None else float((first[a] - second[b]).abs().sum() / 2)
        for a, b in columns
    ]


def _by_step(subject: Session, answers: StepAnswers) -> list[list[tuple[str, float]]]:
    """At each step, the prediction and then the likeliest other outputs, with probabilities."""
    likeliest = answers.shares.topk(min(LISTED_TAGS, answers.shares.shape[1])).indices.tolist()
    steps = []
    for label, chosen, shares, best in zip(*answers, likeliest, strict=True):
        others = [(subject.label(i), float(shares[i])) for i in best if i != chosen]
        steps.append([(label, float(shares[chosen])), *others][:LISTED_TAGS])
    return steps
