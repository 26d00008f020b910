"""What looks wrong with a model or its data: each with its evidence, a view, and what to try."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from netloupe import probe
from netloupe.data.examples import Example
from netloupe.errors import listing
from netloupe.explorer.run_subject import RunSubject
from netloupe.explorer.subjects import Subject, spread
from netloupe.probe.health import STILL, is_dead
from netloupe.probe.kernels import kernels_of
from netloupe.probe.products import CONVOLUTIONS
from netloupe.probe.recurrence import Recurrence
from netloupe.tasks.task import IGNORED
from netloupe.training.scoring import Encoded

COST = 1e11  # multiply-adds that one check may spend on examples
FEWEST_EXAMPLES, FEWEST_STEPS, MOST_CHECKED = 16, 50, 2000
DEAD_SHARE = 0.25  # of a layer's channels
SATURATED_SHARE = 0.9  # of a gate's values
GROWTH = 100  # times the gradient's norm at the output's own step
SPIKE, CLIPPED_SPIKES = 20, 0.05  # times the usual norm; the share of them that clipping excuses
SURE, DOUBTED = 0.8, 0.1  # probabilities of an answer, and of a label
TRUSTED, KNOWN = 0.85, 3  # a run's validation score; its sure, right answers for a label


class Finding(NamedTuple):
    kind: str
    title: str
    evidence: str
    advice: str
    link: dict[str, Any]  # the view and its settings, as in the page's address


def findings(subject: Subject) -> list[Finding]:
    found = list(_not_numbers(subject)) or [*_dead_filters(subject), *_recurrent_faults(subject)]
    if isinstance(subject, RunSubject):
        found += [*_spikes(subject), *_overfitting(subject), *_wrong_labels(subject)]
        found += _repeats(subject)
    return found


def _not_numbers(subject: Subject) -> Iterator[Finding]:
    """The other measures of a model mean nothing after this."""

    def has_nan(value: Any) -> bool:
        return any(isinstance(t, torch.Tensor) and t.isnan().any() for t in tree_leaves(value))

    specimen = subject.specimen({})
    if has_nan(specimen.inputs):
        yield Finding("nan", "Not a number", "The input holds NaN.", "Fill or remove the gaps.", {})
    elif (
        name := next((n for n, c in specimen.seen.items() if has_nan(c.output)), None)
    ) is not None:
        yield Finding(
            "nan",
            "Not a number",
            f"The first output to hold NaN is that of {name or 'the model'}.",
            "Check its weights and what it is given. If it diverged, lower the learning rate.",
            {"view": "", "layer": name},
        )


def _affordable(subject: Subject, most: int) -> int:
    return max(FEWEST_EXAMPLES, min(most, int(COST / max(1, subject.cost))))


def _dead_filters(subject: Subject) -> Iterator[Finding]:
    if subject.kind not in ("image", "go", None) or subject.recurrent_names:
        return
    picks = spread(len(subject.examples), _affordable(subject, 256))
    own = subject.specimen({}).inputs
    batches, count = subject.batches(picks), len(picks)
    if not picks and len(own) == 1 and isinstance(own[0], torch.Tensor):
        batches, count = iter(own), len(own[0])
    if count >= FEWEST_EXAMPLES:
        dead = probe.dead_units(subject.model, batches)
        how = f"give the same value everywhere, on all of {count} inputs"
    else:
        dead, how = {}, "have no weights to speak of"
        for name, module in subject.model.named_modules():
            if isinstance(module, CONVOLUTIONS) and name in subject.usual.layers:
                norms = kernels_of(module).flatten(1).norm(dim=1)
                dead[name] = norms <= STILL * norms.max()
    shares = {name: float(mask.float().mean()) for name, mask in dead.items()}
    if layers := sorted((n for n in dead if shares[n] >= DEAD_SHARE), key=lambda n: -shares[n]):
        name, mask = layers[0], dead[layers[0]]
        has_maps = isinstance(subject.usual.layers[name].module, CONVOLUTIONS)
        noun, more = "filters" if has_maps else "units", listing(layers[1:], 3)
        yield Finding(
            "dead",
            f"Dead {noun}",
            f"{int(mask.sum())} of the {len(mask)} {noun} of {name} {how}."
            + f" Many are dead in {more} too." * bool(more),
            "Lower the learning rate or the weight decay, or make the layer smaller.",
            {
                "view": "maps" if subject.kind == "go" else "filters",
                "layer": name,
                "channel": int(mask.int().argmax()),
            }
            if has_maps
            else {},
        )


def _recurrent_faults(subject: Subject) -> Iterator[Finding]:
    specimen = subject.specimen({})
    for name, own in specimen.recurrences.items():
        sequences = list(subject.recurrent_sample().get(name, {}).values())
        if not sequences and subject.kind != "text":
            rows = range(min(64, next(iter(specimen.seen[name].gates.values())).shape[1]))
            sequences = [probe.recurrences(specimen.seen, row)[name] for row in rows]
        if sum(len(sequence.inputs) for sequence in sequences) >= FEWEST_STEPS:
            yield from _stuck(name, sequences)
        if len(own.inputs) > 1 and len(own.inputs) * own.layer.passes <= 2000:
            yield from _growth(subject, name, own)


def _stuck(name: str, sequences: Sequence[Recurrence]) -> Iterator[Finding]:
    cell, title = sequences[0].layer.cell, name or "the layer"
    outputs = torch.cat([sequence.gates[cell.output] for sequence in sequences], 1)
    where = f"over {outputs.shape[1]:,} steps"
    dead = torch.stack([is_dead(*values.aminmax(dim=0)) for values in outputs])
    index = int(dead.sum(1).argmax())
    if dead[index].float().mean() >= DEAD_SHARE:
        unit = int(dead[index].int().argmax())
        yield Finding(
            "dead",
            "Dead units",
            f"{int(dead[index].sum())} of the {dead.shape[1]} units of {title} never change "
            f"{where}.",
            "Lower the learning rate, or make the layer smaller.",
            {"view": "gates", "layer": name, "pass": index, "gate": cell.output, "unit": unit},
        )
    shares = {gate: share.mean(1) for gate, share in probe.saturation(sequences).items()}
    worst = max(shares, key=lambda gate: float(shares[gate].max()), default="")
    if worst and shares[worst].max() >= SATURATED_SHARE:
        yield Finding(
            "saturated",
            "Saturated gates",
            f"{shares[worst].max():.0%} of the values of {worst} in {title} lie within 1% of an "
            f"end of its range {where}, where almost no gradient passes.",
            "Scale the inputs down, lower the learning rate or raise the weight decay.",
            {"view": "gates", "layer": name, "pass": int(shares[worst].argmax()), "gate": worst},
        )


def _growth(subject: Subject, name: str, found: Recurrence) -> Iterator[Finding]:
    norms = probe.through_time(subject.model, subject.specimen({}).inputs, found)
    norm = torch.stack(list(norms.values())).amax((0, 1))
    if not norm.max() <= GROWTH * norm[-1]:
        yield Finding(
            "exploding",
            "Exploding gradients",
            f"The last output of {name or 'the layer'} moves {norm.max() / norm[-1]:.3g} times as "
            f"much with the state of step {int(norm.argmax())} as with its own.",
            "Clip the gradient, start from smaller recurrent weights, or use a gated cell.",
            {"view": "gradients", "layer": name, "output": "units"},
        )


def _spikes(subject: RunSubject) -> Iterator[Finding]:
    history, clip = subject.run.history, subject.job.settings.clip
    norms, diverged = history["steps"]["gradient_norm"], history["ending"] == "diverged"
    # The first norm counts too, as the median falls far once a task is learned.
    usual = [max(norms[0], statistics.median(norms[: i + 1])) for i in range(len(norms))]
    spikes = [i for i, norm in enumerate(norms) if norm > SPIKE * usual[i]]
    if diverged:
        evidence = "The loss or its gradient stopped being finite."
    elif len(spikes) > (CLIPPED_SPIKES * len(norms) if clip else 0):
        peak = max(spikes, key=norms.__getitem__)
        evidence = (
            f"The gradient's norm leapt from about {usual[peak]:.3g} to {norms[peak]:.3g} in epoch "
            f"{history['steps']['epoch'][peak]:.3g}."
        )
    else:
        return
    advice = "Lower learning_rate" + (", or clip." if clip else ", and set clip=1.")
    yield Finding("exploding", "Exploding gradients", evidence, advice, {"view": "curves"})


def _overfitting(subject: RunSubject) -> Iterator[Finding]:
    history = subject.run.history
    losses = history["steps"]["loss"]
    trained = statistics.fmean(losses[-max(1, len(losses) // 10) :])
    best, last = min(history["epochs"], key=lambda e: e["valid_loss"]), history["epochs"][-1]
    held, rise = last["valid_loss"], last["valid_loss"] / max(best["valid_loss"], 1e-9)
    if held - trained > 0.25 and held > (1.25 if rise > 1.1 else 1.75) * trained:
        yield Finding(
            "overfitting",
            "Overfitting",
            f"Training ends with a loss of {trained:.2f} on its own data and {held:.2f} on the "
            "validation part."
            + f" That was {best['valid_loss']:.2f} at epoch {best['epoch']:.3g}."
            * (rise > 1.1),
            "Add data, raise dropout or weight_decay, or "
            + ("start from a timm model." if subject.kind == "image" else "lower size."),
            {"view": "curves"},
        )


def _wrong_labels(subject: RunSubject) -> Iterator[Finding]:
    """Sure answers that contradict their labels, from a model that is good enough to believe."""
    is_trusted = subject.classes and subject.run.scores[subject.job.task.headline] >= TRUSTED
    if not subject.examples or not is_trusted:
        return
    most = _affordable(subject, MOST_CHECKED)
    picks = spread(len(subject.examples), most)
    examples = [subject.examples[i] for i in picks] + subject.training_sample(most)
    if doubts := _doubts(subject, examples):
        worst = sorted(doubts, key=lambda i: doubts[i][0])
        cases = listing([f"{examples[i].source} ({doubts[i][1]})" for i in worst], 3, "; ")
        yield Finding(
            "labels",
            "Probable wrong labels",
            f"The model is sure of another label for {len(doubts)} of {len(examples):,} "
            f"{subject.job.kind.noun}: {cases}.",
            "Look at them, correct those that are wrong, and train again.",
            {"view": "mistakes"} if min(doubts) < len(picks) else {},
        )


def _doubts(subject: RunSubject, examples: list[Example]) -> dict[int, tuple[float, str]]:
    """Each doubted label's probability and description. One that the model never learned is not."""
    data, found = Encoded(subject.job, examples), []
    learned: Counter[int] = Counter()
    for trial in data.trials():
        labels = trial.targets[0].view(len(trial.order), -1)
        shares = subject.shares(trial.outputs).view(*labels.shape, -1)
        own, best = shares.gather(2, labels.clamp(min=0)[..., None])[..., 0], shares.max(2)
        sure = (best.values >= SURE) & (labels != IGNORED)
        learned.update(labels[sure & (own >= SURE)].tolist())
        for row, step in (sure & (own <= DOUBTED)).nonzero().tolist():
            pair = int(labels[row, step]), int(best.indices[row, step])
            found.append((float(own[row, step]), trial.order[row], step, pair))
    doubts = {}
    for share, i, step, pair in sorted(found, reverse=True):
        if learned[pair[0]] >= KNOWN:
            tokens, (label, answer) = subject.tokens(examples[i].input), map(subject.label, pair)
            word = f"“{tokens[step]}” " if tokens and subject.specimen({}).scores is None else ""
            doubts[i] = share, f"{word}labelled {label}, taken for {answer}"
    return doubts


def _repeats(subject: RunSubject) -> Iterator[Finding]:
    repeated, noun = subject.run.origin.repeated, subject.job.kind.noun
    held = len(subject.run.origin.held_out)
    if repeated:
        is_shown = subject.has_own_data and len(subject.examples) == held
        names = listing([subject.examples[i].source for i in repeated], 3, "; ") if is_shown else ""
        yield Finding(
            "repeats",
            "Training examples in the validation part",
            f"{len(repeated):,} of the {held:,} validation {noun} are in the "
            f"training data too, or nearly so{': ' * bool(names)}{names}.",
            "They flatter the score. Remove them from one of the two parts.",
            {"view": "", "example": repeated[0]} if is_shown else {},
        )
