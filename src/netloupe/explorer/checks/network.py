"""Checks of any network: NaN, dead units, and the faults of recurrent layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from netloupe import probe
from netloupe.errors import listing
from netloupe.explorer.checks import FEWEST_EXAMPLES, Finding, NotRun, Results, affordable
from netloupe.explorer.subjects import Session, spread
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


def not_numbers(subject: Session) -> Results:
    def has_nan(value: Any, test: Callable[[Tensor], Tensor] = torch.isnan) -> bool:
        return any(isinstance(t, Tensor) and test(t).any() for t in tree_leaves(value))

    specimen = subject.specimen({})
    name = next((name for name, call in specimen.seen.items() if has_nan(call.output)), None)
    if has_nan(specimen.inputs):
        yield Finding("nan", "Not a number", "The input holds NaN.", "Fill or remove the gaps.", {})
    elif name is not None:
        yield Finding(
            "nan",
            "Not a number",
            f"The first output to hold NaN is that of {name or 'the model'}.",
            "Check its weights and what it is given. If it diverged, lower the learning rate.",
            {"view": "", "layer": name},
        )
    elif has_nan(specimen.output, torch.isposinf):  # a mask may well be minus infinity
        advice = "Check its weights, and any division or exponential."
        yield Finding("nan", "Not a number", "The model's output holds infinity.", advice, {})


def feedforward_units(subject: Session) -> str:
    """Name the units outside its recurrent layers that could be dead, if the model has any."""
    modules = list(subject.model.modules())
    if any(isinstance(module, CONVOLUTIONS) for module in modules):
        return "filters"
    has_hidden = sum(isinstance(module, nn.Linear) for module in modules) > 1
    return "dense units" if has_hidden else ""


def _values(subject: Session, most: int) -> list[Any]:
    """Return the examples to check on. Training examples make up for too few of the others."""

    def choose() -> list[Any]:
        picks = spread(len(subject.examples), affordable(subject, most))
        more = subject.training_sample(FEWEST_EXAMPLES) if 0 < len(picks) < FEWEST_EXAMPLES else []
        return [example.input for example in (*(subject.examples[i] for i in picks), *more)]

    return subject.once(("checked values", most), choose)


def dead_filters(subject: Session) -> Results:
    most = MOST_PICTURES if subject.kind in ("image", "go") else MOST_SEQUENCES
    values, specimen = _values(subject, most), subject.specimen({})
    steps = max((len(found.inputs) for found in specimen.recurrences.values()), default=0)
    if steps > MOST_GRADIENT_STEPS and not values:
        yield NotRun(f"It needs an input of at most {MOST_GRADIENT_STEPS:,} steps.")
        return
    count = len(values) or specimen.place.batch
    batches = subject.arguments(values) if values else [specimen.inputs]
    dead = probe.dead_units(subject.model, batches)
    how = f"give the same value everywhere, on all of {count} inputs"
    if count >= FEWEST_EXAMPLES:
        yield from _dead_filters(subject, dead, DEAD_SHARE, how)
        return
    layers, x = subject.usual.layers, first_tensor(specimen.inputs)
    is_blank = not values and x is not None and bool(x.amin() == x.amax())
    positions = {n: math.prod(layers[n].shape) // len(mask) for n, mask in dead.items()}
    large = {name: mask for name, mask in dead.items() if positions[name] >= FEWEST_POSITIONS}
    inputs = "the only input" if count == 1 else f"all of only {count} inputs"
    yield from (
        _dead_filters(subject, _weightless(subject), DEAD_SHARE, "have no weights to speak of")
        or _dead_filters(
            subject, {} if is_blank else large, SILENT_SHARE, f"are constant on {inputs}"
        )
    )
    yield NotRun(f"It needs {FEWEST_EXAMPLES} inputs, and has {count}. {_more(subject)}")


def _more(subject: Session) -> str:
    """Say how to give a check more to work on."""
    return subject.no_examples if subject.kind and not subject.examples else "Give more inputs."


def _weightless(subject: Session) -> dict[str, Tensor]:
    weightless = {}
    for name, layer in subject.usual.layers.items():
        if isinstance(layer.module, CONVOLUTIONS):
            norms = kernels_of(layer.module).flatten(1).norm(dim=1)
            weightless[name] = norms <= STILL * norms.max()
    return weightless


def _dead_filters(
    subject: Session, dead: dict[str, Tensor], least: float, how: str
) -> list[Finding]:
    shares = {name: float(mask.float().mean()) for name, mask in dead.items()}
    layers = sorted((name for name in dead if shares[name] >= least), key=lambda n: -shares[n])
    if not layers:
        return []
    name, mask = layers[0], dead[layers[0]]
    has_maps = isinstance(subject.usual.layers[name].module, CONVOLUTIONS)
    noun = "filters" if has_maps else "units"
    more = f" Many are dead in {listing(layers[1:], 3)} too." if layers[1:] else ""
    view = "maps" if subject.kind == "go" else "filters"
    link = {"view": view, "layer": name, "channel": int(mask.int().argmax())}
    return [
        Finding(
            "dead",
            f"Dead {noun}",
            f"{int(mask.sum())} of the {len(mask)} {noun} of {name} {how}.{more}",
            "Lower the learning rate or the weight decay, or make the layer smaller.",
            link if has_maps and subject.kind in ("image", "go", None) else {},
        )
    ]


def _sequences(subject: Session, name: str) -> list[Recurrence]:
    """Return a layer's work on the examples, or else on each row of the opening input."""
    values = _values(subject, MOST_SEQUENCES)
    if sample := subject.once("checked traces", lambda: subject.recurrences_on(values)).get(name):
        return list(sample.values())
    seen = subject.specimen({}).seen
    rows = range(min(MOST_SEQUENCES, batch_size(seen[name])))
    found = (probe.recurrences(seen, row).get(name) for row in rows)
    return [sequence for sequence in found if sequence and len(sequence.inputs)]


def _too_few_steps(subject: Session, sequences: Sequence[Recurrence]) -> NotRun | None:
    steps = sum(len(sequence.inputs) for sequence in sequences)
    if not subject.examples and subject.specimen({}).facts.get("generated"):
        return NotRun(f"It has only a generated input. {_more(subject)}")
    if steps < FEWEST_STEPS:
        return NotRun(f"It needs {FEWEST_STEPS} steps, and has {steps}. {_more(subject)}")
    return None


def dead_recurrent_units(subject: Session) -> Results:
    for name, own in subject.specimen({}).recurrences.items():
        sequences = _sequences(subject, name)
        problem = _too_few_steps(subject, sequences)
        yield from [problem] if problem else []
        yield from (not problem and _dead_units(name, sequences)) or _without_memory(name, own)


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
    return [
        Finding(
            "dead",
            "Dead units",
            f"{count} of the {dead.shape[1]} units of {name or 'the layer'} {how}.",
            "Lower the learning rate, or make the layer smaller.",
            {"view": "gates", "layer": name, "pass": index, "gate": cell.output, "unit": unit},
        )
    ]


def _are_varied(sequences: Sequence[Recurrence]) -> bool:
    """Return whether the sequences differ both near their starts and near their ends."""
    steps, first = min(len(sequence.inputs) for sequence in sequences), sequences[0].inputs
    return all(
        any(not sequence.inputs[part].allclose(first[part], 1e-3, 1e-3) for sequence in sequences)
        for part in (slice(steps), slice(-steps, None))
    )


def _without_memory(name: str, found: Recurrence) -> list[Finding]:
    for index in range(found.layer.passes):
        matrices = recurrent_matrices(found.layer, index).values()
        if matrices and not any(matrix.any() for matrix in matrices):
            return [
                Finding(
                    "dead",
                    "No recurrent weights",
                    f"Every weight that multiplies the old state of {name or 'the layer'} is zero.",
                    "Check how its weights are made or loaded, and lower the weight decay.",
                    {"view": "gradients", "layer": name, "pass": index},
                )
            ]
    return []


def saturated_gates(subject: Session) -> Results:
    for name in subject.recurrent_names:
        sequences = _sequences(subject, name)
        if problem := _too_few_steps(subject, sequences):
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


def growing_gradients(subject: Session) -> Results:
    specimen = subject.specimen({})
    for name, found in specimen.recurrences.items():
        steps = len(found.inputs)
        if steps < 2 or steps * found.layer.passes > MOST_GRADIENT_STEPS:
            most = MOST_GRADIENT_STEPS // found.layer.passes
            yield NotRun(f"It needs an input of 2 to {most:,} steps, and has one of {steps:,}.")
            continue
        norms = probe.through_time(subject.model, specimen.inputs, found)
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
