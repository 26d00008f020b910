"""Checks of any network: NaN, dead units, and the faults of recurrent layers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from netloupe import probe
from netloupe.errors import listing
from netloupe.explorer.checks import FEWEST_EXAMPLES, Finding, NotRun, Results, affordable
from netloupe.explorer.sessions.base import Session, subsample
from netloupe.nn.replica import recurrent_matrices
from netloupe.probe.convolutional.arithmetic import CONVOLUTIONS
from netloupe.probe.convolutional.filters import kernels_of
from netloupe.probe.health import STILL, ignores_input, is_dead
from netloupe.probe.recurrent.recurrence import Recurrence
from netloupe.probe.tracing.rows import batch_size
from netloupe.probe.tracing.running import first_tensor

MOST_PICTURES, MOST_SEQUENCES = 256, 64  # examples that a check takes
FEWEST_STEPS, MOST_GRADIENT_STEPS = 50, 2000
DEAD_SHARE = 0.25  # of a layer's channels
# One input leaves many healthy channels silent, so it takes more of them, on a map of some size.
SILENT_SHARE, FEWEST_POSITIONS = 2 / 3, 32
SATURATED_SHARE = 0.9  # of a gate's values
GROWTH = 100  # times the gradient's norm at the output's own step


def not_numbers(session: Session) -> Results:
    def has_nan(value: Any, test: Callable[[Tensor], Tensor] = torch.isnan) -> bool:
        return any(isinstance(t, Tensor) and test(t).any() for t in tree_leaves(value))

    traced = session.traced({})
    name = next((name for name, call in traced.calls.items() if has_nan(call.output)), None)
    if has_nan(traced.inputs):
        yield Finding("nan", "Not a number", "The input holds NaN.", "Fill or remove the gaps.", {})
    elif name is not None:
        evidence = f"The first output to hold NaN is that of {name or 'the model'}."
        advice = "Check its weights and what it is given. If it diverged, lower the learning rate."
        yield Finding("nan", "Not a number", evidence, advice, {"view": "", "layer": name})
    elif has_nan(traced.output, torch.isposinf):  # a mask may well be minus infinity
        advice = "Check its weights, and any division or exponential."
        yield Finding("nan", "Not a number", "The model's output holds infinity.", advice, {})


def feedforward_units(session: Session) -> str:
    """Name the units outside its recurrent layers that could be dead, if the model has any."""
    modules = list(session.model.modules())
    if any(isinstance(module, CONVOLUTIONS) for module in modules):
        return "filters"
    has_hidden = sum(isinstance(module, nn.Linear) for module in modules) > 1
    return "dense units" if has_hidden else ""


def _values(session: Session, most: int) -> list[Any]:
    """Return the examples to check on. Training examples make up for too few of the others."""

    def choose() -> list[Any]:
        picks = subsample(session.examples, affordable(session, most))
        more = session.training_sample(FEWEST_EXAMPLES) if 0 < len(picks) < FEWEST_EXAMPLES else []
        return [example.input for example in (*picks, *more)]

    return session.cached(("checked values", most), choose)


def dead_filters(session: Session) -> Results:
    most = MOST_PICTURES if session.has_planes else MOST_SEQUENCES
    values, traced = _values(session, most), session.traced({})
    steps = max((len(recurrence.inputs) for recurrence in traced.recurrences.values()), default=0)
    if steps > MOST_GRADIENT_STEPS and not values:
        yield NotRun(f"It needs an input of at most {MOST_GRADIENT_STEPS:,} steps.")
        return
    count = len(values) or traced.rows.batch
    batches = session.arguments(values) if values else [traced.inputs]
    dead = probe.dead_units(session.model, batches)
    how = f"give the same value everywhere, on all of {count} inputs"
    if count >= FEWEST_EXAMPLES:
        yield from _dead_filters(session, dead, DEAD_SHARE, how)
        return
    layers, x = session.graph.layers, first_tensor(traced.inputs)
    is_blank = not values and x is not None and bool(x.amin() == x.amax())
    positions = {n: math.prod(layers[n].shape) // len(mask) for n, mask in dead.items()}
    large = {name: mask for name, mask in dead.items() if positions[name] >= FEWEST_POSITIONS}
    inputs = "the only input" if count == 1 else f"all of only {count} inputs"
    yield from (
        _dead_filters(session, _weightless(session), DEAD_SHARE, "have no weights to speak of")
        or _dead_filters(
            session, {} if is_blank else large, SILENT_SHARE, f"are constant on {inputs}"
        )
    )
    yield NotRun(f"It needs {FEWEST_EXAMPLES} inputs, and has {count}. {_more(session)}")


def _more(session: Session) -> str:
    """Say how to give a check more to work on."""
    can_have_examples = session.has_run or session.has_pictures
    return (
        session.no_examples if can_have_examples and not session.examples else "Give more inputs."
    )


def _weightless(session: Session) -> dict[str, Tensor]:
    weightless = {}
    for name, layer in session.graph.layers.items():
        if isinstance(layer.module, CONVOLUTIONS):
            norms = kernels_of(layer.module).flatten(1).norm(dim=1)
            weightless[name] = norms <= STILL * norms.max()
    return weightless


def _dead_filters(
    session: Session, dead: dict[str, Tensor], least: float, how: str
) -> list[Finding]:
    shares = {name: float(mask.float().mean()) for name, mask in dead.items()}
    layers = sorted((name for name in dead if shares[name] >= least), key=lambda n: -shares[n])
    if not layers:
        return []
    name, mask = layers[0], dead[layers[0]]
    has_maps = isinstance(session.graph.layers[name].module, CONVOLUTIONS)
    noun = "filters" if has_maps else "units"
    more = f" Many are dead in {listing(layers[1:], 3)} too." if layers[1:] else ""
    view = "maps" if session.has_planes and not session.has_pictures else "filters"
    link = {"view": view, "layer": name, "channel": int(mask.int().argmax())}
    is_linked = has_maps and (session.has_planes or not session.has_run)
    evidence = f"{int(mask.sum())} of the {len(mask)} {noun} of {name} {how}.{more}"
    advice = "Lower the learning rate or the weight decay, or make the layer smaller."
    return [Finding("dead", f"Dead {noun}", evidence, advice, link if is_linked else {})]


def _sequences(session: Session, name: str) -> list[Recurrence]:
    """Return a layer's work on the examples, or else on each row of the opening input."""
    values = _values(session, MOST_SEQUENCES)
    if sample := session.cached("checked traces", lambda: session.recurrences_on(values)).get(name):
        return list(sample.values())
    calls = session.traced({}).calls
    rows = range(min(MOST_SEQUENCES, batch_size(calls[name])))
    sequences = (probe.recurrences(calls, row).get(name) for row in rows)
    return [sequence for sequence in sequences if sequence and len(sequence.inputs)]


def _too_few_steps(session: Session, sequences: Sequence[Recurrence]) -> NotRun | None:
    steps = sum(len(sequence.inputs) for sequence in sequences)
    if not session.examples and session.traced({}).facts.get("generated"):
        return NotRun(f"It has only a generated input. {_more(session)}")
    if steps < FEWEST_STEPS:
        return NotRun(f"It needs {FEWEST_STEPS} steps, and has {steps}. {_more(session)}")
    return None


def dead_recurrent_units(session: Session) -> Results:
    for name, recurrence in session.traced({}).recurrences.items():
        sequences = _sequences(session, name)
        if problem := _too_few_steps(session, sequences):
            yield problem
        yield from (not problem and _dead_units(name, sequences)) or _without_memory(
            name, recurrence
        )


def _dead_units(name: str, sequences: Sequence[Recurrence]) -> list[Finding]:
    cell = sequences[0].layer.cell
    outputs = torch.cat([sequence.gates[cell.output] for sequence in sequences], 1)
    dead = torch.stack([is_dead(*values.aminmax(dim=0)) for values in outputs])
    how = f"never change over {outputs.shape[1]:,} steps"
    if dead.float().mean(1).max() < DEAD_SHARE and _are_varied(sequences):
        dead, how = ignores_input(sequences), f"do the same on all of {len(sequences)} sequences"
    index = int(dead.sum(1).argmax())
    if dead[index].float().mean() < DEAD_SHARE:
        return []
    unit, count = int(dead[index].int().argmax()), int(dead[index].sum())
    evidence = f"{count} of the {dead.shape[1]} units of {name or 'the layer'} {how}."
    advice = "Lower the learning rate, or make the layer smaller."
    link = {"view": "gates", "layer": name, "pass": index, "gate": cell.output, "unit": unit}
    return [Finding("dead", "Dead units", evidence, advice, link)]


def _are_varied(sequences: Sequence[Recurrence]) -> bool:
    """Return whether the sequences differ both near their starts and near their ends."""
    steps, first = min(len(sequence.inputs) for sequence in sequences), sequences[0].inputs
    return all(
        any(not sequence.inputs[part].allclose(first[part], 1e-3, 1e-3) for sequence in sequences)
        for part in (slice(steps), slice(-steps, None))
    )


def _without_memory(name: str, recurrence: Recurrence) -> list[Finding]:
    for index in range(recurrence.layer.passes):
        matrices = recurrent_matrices(recurrence.layer, index).values()
        if matrices and not any(matrix.any() for matrix in matrices):
            evidence = (
                f"Every weight that multiplies the old state of {name or 'the layer'} is zero."
            )
            advice = "Check how its weights are made or loaded, and lower the weight decay."
            link = {"view": "gradients", "layer": name, "pass": index}
            return [Finding("dead", "No recurrent weights", evidence, advice, link)]
    return []


def saturated_gates(session: Session) -> Results:
    for name in session.recurrent_names:
        sequences = _sequences(session, name)
        if problem := _too_few_steps(session, sequences):
            yield problem
            continue
        shares = {gate: share.mean(1) for gate, share in probe.saturation(sequences).items()}
        worst = max(shares, key=lambda gate: float(shares[gate].max()), default="")
        if worst and shares[worst].max() >= SATURATED_SHARE:
            steps, index = sum(len(s.inputs) for s in sequences), int(shares[worst].argmax())
            yield Finding(
                "saturated",
                "Saturated gates",
                f"{shares[worst].max():.0%} of the values of {worst} in {name or 'the layer'} lie "
                f"within 1% of an end of its range over {steps:,} steps, where almost no gradient "
                "passes.",
                "Scale the inputs down, lower the learning rate or raise the weight decay.",
                {"view": "gates", "layer": name, "pass": index, "gate": worst},
            )


def growing_gradients(session: Session) -> Results:
    traced = session.traced({})
    for name, recurrence in traced.recurrences.items():
        steps = len(recurrence.inputs)
        if steps < 2 or steps * recurrence.layer.passes > MOST_GRADIENT_STEPS:
            most = MOST_GRADIENT_STEPS // recurrence.layer.passes
            yield NotRun(f"It needs an input of 2 to {most:,} steps, and has one of {steps:,}.")
            continue
        norms = probe.through_time(session.model, traced.inputs, recurrence)
        norm = torch.stack(list(norms.values())).amax((0, 1))
        if not norm.max() <= GROWTH * norm[-1]:
            yield Finding(
                "exploding",
                "Exploding gradients",
                f"The last output of {name or 'the layer'} moves {norm.max() / norm[-1]:.3g} times "
                f"as much with the state of step {int(norm.argmax())} as with its own.",
                "Clip the gradient, start from smaller recurrent weights, or use a gated cell.",
                {"view": "gradients", "layer": name, "output": "units"},
            )
