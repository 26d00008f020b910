"""Checks of a run's training and of its data."""

from __future__ import annotations

import statistics
from collections import Counter
from typing import NamedTuple

from netloupe.data.examples import Example
from netloupe.errors import listing
from netloupe.explorer.abandoning import while_wanted
from netloupe.explorer.checks import Finding, NotRun, Results, affordable
from netloupe.explorer.inputs import Input
from netloupe.explorer.run_subject import RunSession
from netloupe.explorer.specimens import TracedInput
from netloupe.explorer.subjects import spread
from netloupe.recipes.evaluation import EncodedDataset
from netloupe.tasks.task import IGNORED

MOST_CHECKED, NAMED = 2000, 3  # examples
SPIKE, CLIPPED_SPIKES = 20, 0.05  # times the usual norm; the share of them that clipping excuses
SURE, DOUBTED = 0.8, 0.1  # probabilities of an answer, and of a label
TRUSTED, KNOWN = 0.85, 3  # a run's validation score; its sure, right answers for a label


class Doubt(NamedTuple):
    share: float  # the given label's probability
    example: int
    step: int
    label: int


def spikes(subject: RunSession) -> Results:
    history, clip = subject.run.history, subject.pipeline.settings.clip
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


def overfitting(subject: RunSession) -> Results:
    history = subject.run.history
    losses = history["steps"]["loss"]
    trained = statistics.fmean(losses[-max(1, len(losses) // 10) :])
    best, last = min(history["epochs"], key=lambda e: e["valid_loss"]), history["epochs"][-1]
    held, rise = last["valid_loss"], last["valid_loss"] / max(best["valid_loss"], 1e-9)
    if held - trained > 0.25 and held > (1.25 if rise > 1.1 else 1.75) * trained:
        earlier = f" That was {best['valid_loss']:.2f} at epoch {best['epoch']:.3g}."
        yield Finding(
            "overfitting",
            "Overfitting",
            f"Training ends with a loss of {trained:.2f} on its own data and {held:.2f} on the "
            f"validation part.{earlier if rise > 1.1 else ''}",
            "Add data, raise dropout or weight_decay, or "
            + ("start from a timm model." if subject.kind == "image" else "lower size."),
            {"view": "curves"},
        )


def wrong_labels(subject: RunSession, may_name: bool) -> Results:
    """Sure answers that contradict their labels, from a model that is good enough to believe."""
    main_metric = subject.pipeline.task.main_metric
    if (score := subject.run.scores[main_metric]) < TRUSTED:
        yield NotRun(
            f"It needs a validation {main_metric} of {TRUSTED}, and this run has {score:.3f}."
        )
        return
    if not subject.examples:
        yield NotRun(subject.no_examples)
        return
    most = affordable(subject, MOST_CHECKED)
    picks = spread(len(subject.examples), most)
    examples = [subject.examples[i] for i in picks] + subject.training_sample(most)
    if not (doubts := _doubts(subject, examples)):
        return
    evidence = (
        f"The model is sure of another label for {len(doubts)} of {len(examples):,} "
        f"{subject.pipeline.modality.noun}"
    )
    advice = "Look at them, correct those that are wrong, and train again."
    if may_name:
        cases = [_described(subject, examples[doubt.example], doubt) for doubt in doubts[:NAMED]]
        evidence += f": {listing([*cases, *doubts[NAMED:]], NAMED, '; ')}."
    else:
        evidence += ". This page names none of them, as it was saved without --data."
    is_shown = may_name and any(doubt.example < len(picks) for doubt in doubts)
    link = {"view": "mistakes"} if is_shown else {}
    yield Finding("labels", "Probable wrong labels", evidence, advice, link)


def _doubts(subject: RunSession, examples: list[Example]) -> list[Doubt]:
    """Return each example's worst doubt, worst first. A label that was never learned has none."""
    doubts: list[Doubt] = []
    learned: Counter[int] = Counter()
    for batch in while_wanted(EncodedDataset(subject.pipeline, examples).eval_batches()):
        labels = batch.targets[0].view(len(batch.order), -1)
        shares = subject.shares(batch.outputs).view(*labels.shape, -1)
        given = shares.gather(2, labels.clamp(min=0)[..., None])[..., 0]
        is_sure = (shares.amax(2) >= SURE) & (labels != IGNORED)
        learned.update(labels[is_sure & (given >= SURE)].tolist())
        for row, step in (is_sure & (given <= DOUBTED)).nonzero().tolist():
            share, label = float(given[row, step]), int(labels[row, step])
            doubts.append(Doubt(share, batch.order[row], step, label))
    known = [doubt for doubt in sorted(doubts, reverse=True) if learned[doubt.label] >= KNOWN]
    return sorted({doubt.example: doubt for doubt in known}.values())


def _described(subject: RunSession, example: Example, doubt: Doubt) -> str:
    specimen = TracedInput(subject, Input(example.input, None))
    word, answer = "", (specimen.answer or {})["prediction"]
    if steps := subject.step_answers(specimen):
        word = f"“{(subject.tokens(example.input) or [])[doubt.step]}” "
        answer = steps.labels[doubt.step]
    return f"{example.source} ({word}labelled {subject.label(doubt.label)}, taken for {answer})"


def repeats(subject: RunSession, may_name: bool) -> Results:
    repeated, noun = subject.run.origin.repeated, subject.pipeline.modality.noun
    held = len(subject.run.origin.held_out)
    if repeated:
        is_shown = may_name and subject.has_own_data and len(subject.examples) == held
        sources = [subject.examples[i].source for i in repeated] if is_shown else []
        names = f": {listing(sources, NAMED, '; ')}" if sources else ""
        yield Finding(
            "repeats",
            "Training examples in the validation part",
            f"{len(repeated):,} of the {held:,} validation {noun} are in the "
            f"training data too, or nearly so{names}.",
            "They flatter the score. Remove them from one of the two parts.",
            {"view": "", "example": repeated[0]} if is_shown else {},
        )
