"""A recurrent layer along one sequence: its gates, its cell, and a second sequence beside it."""

from __future__ import annotations

from difflib import SequenceMatcher
from typing import Any

from torch import Tensor

from netloupe import probe
from netloupe.data.examples import Example
from netloupe.errors import UserError
from netloupe.explorer.subjects import Params, Specimen, Subject, whole
from netloupe.explorer.wire import MOST_NUMBERS, Coarse
from netloupe.nn import Cell, cells
from netloupe.nn.circuit import circuit, range_of, update_near_one
from netloupe.nn.printing import MATHML, equations
from netloupe.probe.pairs import Column
from netloupe.probe.running import first_tensor

WINDOW = 64  # steps of a cell's inner values in one answer
MOST_EXACT = 100_000  # values that a saved page keeps unrounded
BY_HAND = "gru_original", "gru", "lstm"
LISTED_TAGS = 3


def _kept(values: Tensor) -> Tensor | Coarse:
    if values.numel() > MOST_NUMBERS:
        raise UserError(
            f"That is {values.numel():,} values, and the page takes {MOST_NUMBERS:,}. Use a "
            "shorter input, or netloupe.trace in Python."
        )
    return values if values.numel() <= MOST_EXACT else Coarse(values)


def _definition(cell: Cell) -> dict[str, Any]:
    return {
        "cell": cell.name,
        "states": list(cell.states),
        "output": cell.output,
        "update": update_near_one(cell),
        "equations": list(equations(cell, MATHML).items()),
        "parts": [part._replace(value=None) for part in circuit(cell)],  # type: ignore[arg-type]
    }


def definitions(subject: Subject, params: Params) -> dict[str, Any]:
    """The cells that can be worked by hand."""
    return {name: _definition(cells.BY_NAME[name]) for name in BY_HAND}


def sequence(subject: Subject, params: Params) -> dict[str, Any]:
    """What a `layer` is, and the steps that it took."""
    along = subject.along(params)
    layer, gates = along.found.layer, along.found.gates
    ranges = {name: range_of(value) for name, value in layer.cell.values.items()}
    return {
        **_definition(layer.cell),
        "gates": [{"name": n, "range": ranges[n], "width": v.shape[2]} for n, v in gates.items()],
        "layers": layer.num_layers,
        "directions": layer.directions,
        "hidden_size": layer.hidden_size,
        "parameters": sum(getattr(layer, name).numel() for name in layer.weight_names),
        "steps": len(along.found.inputs),
        "tokens": along.tokens,
        "answers": along.answers and list(map(subject.label, along.answers)),
        "each_step": along.each_step,
    }


def _gate(gates: dict[str, Tensor], params: Params) -> Tensor:
    if str(params.get("gate")) not in gates:
        raise UserError(f"The gate must be one of {', '.join(gates)}.")
    values = gates[params["gate"]]
    return values[whole(params, "pass", len(values))]


def gate(subject: Subject, params: Params) -> dict[str, Any]:
    """One `gate` of one `pass`, as (units, time)."""
    return {"values": _kept(_gate(subject.along(params).found.gates, params).T)}


def parts(subject: Subject, params: Params) -> dict[str, Any]:
    """Each part of the cell's diagram as (steps, width), in one `window` of steps."""
    found = subject.along(params).found
    start = WINDOW * whole(params, "window", -(-len(found.inputs) // WINDOW))
    inside = found.inside(whole(params, "pass", found.layer.passes), start, start + WINDOW)
    values = [(part.kind, inside[part.value]) for part in circuit(found.layer.cell)]
    # The diagram has room for only a few of the input's features.
    return {
        "values": [_kept(v[:, :0] if k == "input" and v.shape[1] > 3 else v) for k, v in values]
    }


def firing(subject: Subject, params: Params) -> dict[str, Any]:
    """For each unit of a gate, the places in the examples where it is highest."""
    sample = subject.recurrent_sample().get(str(params.get("layer")))
    if not sample:
        raise UserError(subject.no_examples)
    numbers = list(sample)
    found = probe.top_steps([_gate(one.gates, params) for one in sample.values()])
    values = [subject.examples[number].input for number in numbers]
    shown = {
        i: {"example": numbers[i], "tokens": subject.tokens(values[i], params["layer"])}
        for i in found.sequences.unique().tolist()
    }
    return {**found._asdict(), "values": Coarse(found.values), "shown": shown, "of": len(sample)}


def _contrasting(subject: Subject, first: Specimen) -> Any:
    """The most alike example with another class, or with another tag for a word of the first."""
    if not subject.classes:  # the same text without its start shows how long that is remembered
        text = subject.show(first.value)["text"]
        return subject.decode(text[len(text) // 4 :])
    words, answer = first.value.words, (subject.answer(first) or {})["prediction"]

    def contrasts(other: Example) -> bool:
        if isinstance(answer, str):
            return bool(other.target != answer)
        tags = {word: tag for word, tag in zip(words, answer, strict=True) if tag != "O"}
        pairs = zip(other.input.words, other.target, strict=True)
        return any(tags.get(word, tag) != tag != "O" for word, tag in pairs)

    others = [e.input for e in (subject.examples[i] for i in subject.sample) if contrasts(e)]
    if not others:
        return subject.decode(words[1:] or words)
    return max(
        others, key=lambda other: SequenceMatcher(None, words[:200], other.words[:200]).ratio()
    )


def pair(subject: Subject, params: Params) -> dict[str, Any]:
    """The input beside an `other`, through this model and any second one."""
    first = subject.specimen(params)
    if "other" in params and subject.kind == "text":
        other = subject.decode(str(params["other"]))
    else:
        other = _contrasting(subject, first) if subject.beside is None else subject.beside
    models = [_compared(subject, first, Specimen(subject, other, {}))]
    if rival := subject.against:
        models.append(_compared(rival, *(Specimen(rival, v, {}) for v in (first.value, other))))
    return {"other": subject.show(other).get("text"), "models": models}


def _compared(subject: Subject, *both: Specimen) -> dict[str, Any]:
    first, second = both
    tokens = [
        subject.tokens(s.value) or [str(t) for t in range(_steps(s))] * (subject.kind != "text")
        for s in both
    ]
    columns = probe.align(*([token.casefold() for token in side] for side in tokens))
    states = probe.differences(first.seen, second.seen, columns)
    shares = [subject.step_shares(specimen) for specimen in both]
    ours, theirs = (first_tensor(specimen.seen[""].output) for specimen in both)
    is_alike = ours is not None and theirs is not None and ours.shape == theirs.shape
    return {
        "name": subject.name,
        "remembers": bool(first.recurrences),
        "tokens": tokens,
        "columns": columns,
        "states": [{"name": name, "values": _kept(values.T)} for name, values in states.items()],
        "answers": [_likeliest(subject, found) for found in shares if found is not None],
        "verdicts": [subject.answer(s) for s in both if subject.kind and s.scores is not None],
        "apart": float((ours - theirs).float().norm()) if is_alike else None,  # type: ignore[operator]
        "shifts": _shifts(shares[0], shares[1], columns),
    }


def _shifts(
    first: Tensor | None, second: Tensor | None, columns: list[Column]
) -> list[float | None]:
    """In each column, the probability that moves from some tags to others."""
    if first is None or second is None:
        return []
    return [
        None if a is None or b is None else float((first[a] - second[b]).abs().sum() / 2)
        for a, b in columns
    ]


def _steps(specimen: Specimen) -> int:
    return min((len(found.inputs) for found in specimen.recurrences.values()), default=0)


def _likeliest(subject: Subject, shares: Tensor) -> list[list[tuple[str, float]]]:
    best = shares.topk(min(LISTED_TAGS, shares.shape[1]))
    steps = zip(best.indices.tolist(), best.values.tolist(), strict=True)
    return [list(zip(map(subject.label, tags), values, strict=True)) for tags, values in steps]
