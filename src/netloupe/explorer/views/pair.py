"""Two inputs through one model or two: where their states part, and how their answers differ."""

from difflib import SequenceMatcher
from typing import Any

from torch import Tensor

from netloupe import probe
from netloupe.explorer.inputs import Input
from netloupe.explorer.params import Params, Response
from netloupe.explorer.sessions.base import Session
from netloupe.explorer.sessions.traced import TracedInput
from netloupe.explorer.view import ANSWER, View
from netloupe.explorer.views.gates import limited, recurs
from netloupe.probe.recurrent.pairs import AlignedSteps, HiddenState, difference, hidden_states
from netloupe.probe.tracing.running import first_tensor
from netloupe.tasks.display import StepAnswers

LISTED_TAGS, LISTED_UNITS = 3, 8


def has_pairs(session: Session) -> bool:
    """A text can find its own second input. Any other needs one from the user."""
    if session.has_tokens and session.takes_typing:
        return not session.has_decoder and (recurs(session) or session.has_tags)
    return not session.has_decoder and session.beside is not None and recurs(session)


def pair(session: Session, params: Params) -> Response:
    """Put the input and an `other` through this model and any second one."""
    first = session.traced(params)
    if "other" in params and session.takes_typing:
        other = session.take(str(params["other"]))
    else:
        other = session.beside or _contrasting(session, first)
    models = [_compared(session, first, TracedInput(session, other))]
    if rival := session.against:
        both = (TracedInput(rival, rival.take(raw)) for raw in (first.raw, other.raw))
        models.append(_compared(rival, *both))
    return {"other": session.render(other.value).get("text"), "models": models}


def _contrasting(session: Session, first: TracedInput) -> Input:
    """Find the most alike example with another class, or another tag for a word of the first."""
    rendering = session.render(first.value)
    text, words = rendering["text"], rendering["words"]
    if not session.classes or not first.answer:
        # The same text without its start shows how long that is remembered.
        return session.take(text[len(text) // 4 :])
    answer = first.answer["prediction"]
    words_of = {i: session.render(session.examples[i].input)["words"] for i in session.sample}

    def contrasts(index: int) -> bool:
        target = session.examples[index].target
        if not session.has_tags:
            return bool(target != answer)
        tags = {word: tag for word, tag in zip(words, answer, strict=True) if tag != "O"}
        pairs = zip(words_of[index], target, strict=True)
        return any(tags.get(word, tag) != tag != "O" for word, tag in pairs)

    def likeness(index: int) -> float:
        return SequenceMatcher(None, words[:200], words_of[index][:200]).ratio()

    if others := list(filter(contrasts, session.sample)):
        return session.find({"example": max(others, key=likeness)})
    spans = rendering.get("spans", ())
    return session.take(text[spans[1][0] :] if len(spans) > 1 else text)


def _compared(session: Session, *both: TracedInput) -> dict[str, Any]:
    first, second = both
    tokens = [_tokens(session, traced) for traced in both]
    folded = [[token.casefold() for token in side] for side in tokens]
    columns = probe.align(*folded)
    ours, theirs = (hidden_states(traced.calls, traced.recurrences) for traced in both)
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
    answers = [a for traced in both if session.has_tokens and (a := session.step_answers(traced))]
    return {
        "name": session.name,
        "remembers": bool(first.recurrences),
        "tokens": tokens,
        "times": session.times(longer := max(both, key=_steps), _steps(longer)),
        "columns": columns,
        "states": [{"name": name, "values": limited(s.values.T)} for name, s in states.items()],
        "units": _most_different(states, shared or list(range(len(columns)))),
        "answers": [_by_step(session, side) for side in answers],
        "verdicts": [s.answer for s in both if isinstance((s.answer or {}).get("prediction"), str)],
        "apart": _distance(first, second),
        "shifts": _shifts(answers[0].probs, answers[1].probs, columns) if answers else [],
    }


def _steps(traced: TracedInput) -> int:
    return min((len(recurrence.inputs) for recurrence in traced.recurrences.values()), default=0)


def _tokens(session: Session, traced: TracedInput) -> list[str]:
    tokens = session.tokens(traced.value)
    return [str(step) for step in range(_steps(traced))] if tokens is None else tokens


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
    ours, theirs = (first_tensor(traced.output) for traced in both)
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return None
    return float((ours - theirs).float().norm())


def _shifts(first: Tensor, second: Tensor, columns: list[AlignedSteps]) -> list[float | None]:
    """Return, for each column, the probability that moves from some tags to others."""
    return [
        None if a is None or b is None else float((first[a] - second[b]).abs().sum() / 2)
        for a, b in columns
    ]


def _by_step(session: Session, answers: StepAnswers) -> list[list[tuple[str, float]]]:
    """List each step's prediction and then its likeliest other outputs, with probabilities."""
    likeliest = answers.probs.topk(min(LISTED_TAGS, answers.probs.shape[1])).indices.tolist()
    steps = []
    for label, chosen, probs, best in zip(*answers[:3], likeliest, strict=True):
        others = [(session.label(i), float(probs[i])) for i in best if i != chosen]
        steps.append([(label, float(probs[chosen])), *others][:LISTED_TAGS])
    return steps


VIEW = View("Two inputs", ANSWER, has_pairs, [pair], preview_rank=3)
