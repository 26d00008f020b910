"""Checks of a run's training and of its data."""

import statistics
from collections import Counter
from typing import NamedTuple

from netloupe.data.examples import Example
from netloupe.errors import listing
from netloupe.explorer.cancelling import cancellable, stop_if_cancelled
from netloupe.explorer.checks import Finding, NotRun, Results, affordable
from netloupe.explorer.inputs import Input
from netloupe.explorer.sessions.base import subsample
from netloupe.explorer.sessions.run import RunSession
from netloupe.explorer.sessions.traced import TracedInput
from netloupe.recipes.evaluation import EncodedDataset, eval_outputs
from netloupe.tasks.task import IGNORED

MOST_CHECKED, NAMED = 2000, 3  # examples
SPIKE, CLIPPED_SPIKES = 20, 0.05  # times the usual norm; the share of them that clipping excuses
SURE, DOUBTED = 0.8, 0.1  # probabilities of an answer, and of a label
TRUSTED, KNOWN = 0.85, 3  # a run's validation score; its sure, right answers for a label
MISSED, FEWEST_MISSED = 0.1, 5  # a class's recall; its validation examples
NOT_NAMED = "This page names none of them, as it was saved without --data."
CORRECT_THEM = "Look at them, correct those that are wrong, and train again."


class Doubt(NamedTuple):
    prob: float  # the given label's probability
    example: int
    step: int
    label: int


def spikes(session: RunSession) -> Results:
    history, clip = session.run.history, session.pipeline.settings.clip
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


def overfitting(session: RunSession) -> Results:
    history = session.run.history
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
            + ("start from a timm model." if session.has_pictures else "lower size."),
            {"view": "curves"},
        )


def wrong_labels(session: RunSession, may_name: bool) -> Results:
    """Report sure predictions that contradict their labels, if the model can be trusted."""
    main_metric = session.pipeline.task.main_metric
    if (score := session.run.scores[main_metric]) < TRUSTED:
        needed = f"a validation {main_metric} of {TRUSTED}"
        yield NotRun(f"It needs {needed}, and this run has {score:.3f}.")
        return
    if not session.examples:
        yield NotRun(session.no_examples)
        return
    most = affordable(session, MOST_CHECKED)
    picks = subsample(session.examples, most)
    examples = picks + session.training_sample(most)
    if not (doubts := _doubts(session, examples)):
        return
    noun = session.modality.noun
    evidence = f"The model is sure of another label for {len(doubts)} of {len(examples):,} {noun}"
    if may_name:
        cases = [_described(session, examples[doubt.example], doubt) for doubt in doubts[:NAMED]]
        evidence += f": {listing([*cases, *doubts[NAMED:]], NAMED, '; ')}."
    else:
        evidence += f". {NOT_NAMED}"
    is_shown = may_name and any(doubt.example < len(picks) for doubt in doubts)
    link = {"view": "mistakes"} if is_shown else {}
    yield Finding("labels", "Probable wrong labels", evidence, CORRECT_THEM, link)


def _doubts(session: RunSession, examples: list[Example]) -> list[Doubt]:
    """Return each example's worst doubt, worst first. A label that was never learned has none."""
    doubts: list[Doubt] = []
    learned: Counter[int] = Counter()
    for batch in cancellable(EncodedDataset(session.pipeline, examples).eval_batches()):
        labels = batch.targets[0].view(len(batch.order), -1)
        probs = session.task.class_logits(batch.outputs).softmax(-1).view(*labels.shape, -1)
        label_probs = probs.gather(2, labels.clamp(min=0)[..., None])[..., 0]
        is_sure = (probs.amax(2) >= SURE) & (labels != IGNORED)
        learned.update(labels[is_sure & (label_probs >= SURE)].tolist())
        for row, step in (is_sure & (label_probs <= DOUBTED)).nonzero().tolist():
            prob, label = float(label_probs[row, step]), int(labels[row, step])
            doubts.append(Doubt(prob, batch.order[row], step, label))
    known = [doubt for doubt in sorted(doubts, reverse=True) if learned[doubt.label] >= KNOWN]
    return sorted({doubt.example: doubt for doubt in known}.values())


def _described(session: RunSession, example: Example, doubt: Doubt) -> str:
    traced = TracedInput(session, Input(example.input, None))
    word, answer = "", (traced.answer or {})["prediction"]
    if steps := session.step_answers(traced):
        word = f"“{(session.tokens(example.input) or [])[doubt.step]}” "
        answer = steps.labels[doubt.step]
    return f"{example.source} ({word}labelled {session.label(doubt.label)}, taken for {answer})"


def wrong_targets(session: RunSession, may_name: bool) -> Results:
    """Report the targets that the task itself doubts, given the model's predictions."""
    if not session.examples:
        yield NotRun(session.no_examples)
        return
    most = affordable(session, MOST_CHECKED)
    examples = subsample(session.examples, most) + session.training_sample(most)
    outputs = eval_outputs(
        EncodedDataset(session.pipeline, examples), lambda _: stop_if_cancelled()
    )
    doubts = [
        (doubt[0], f"{example.source} ({doubt[1]})")
        for example, output in zip(examples, outputs, strict=True)
        if (doubt := session.task.doubt(example.target, output))
    ]
    if not doubts:
        return
    noun, cases = session.modality.noun, [case for _, case in sorted(doubts, reverse=True)]
    named = f": {listing(cases, NAMED, '; ')}." if may_name else f". {NOT_NAMED}"
    evidence = (
        f"The model contradicts the target of {len(doubts)} of {len(examples):,} {noun}{named}"
    )
    link = {"view": "mistakes"} if may_name else {}
    yield Finding("labels", "Probable wrong targets", evidence, CORRECT_THEM, link)


def missed_classes(session: RunSession) -> Results:
    """Report the classes of which validation has several examples, and finds almost none."""
    scores = session.run.scores["per_class"]
    missed = {
        label: f"{label!r} ({round(row['recall'] * row['n'])} of {row['n']:,})"
        for label, row in scores.items()
        if row["n"] >= FEWEST_MISSED and row["recall"] < MISSED
    }
    if missed:
        evidence = f"The model finds almost no example of {listing(list(missed.values()))}."
        advice = "Add examples of those classes, or merge them with ones that they resemble."
        if session.pipeline.settings.metric == "accuracy":
            advice += " Without metric=accuracy, imbalanced classes are weighted."
        yield Finding("missed", "Classes that are missed", evidence, advice, {"view": "mistakes"})


def repeats(session: RunSession, may_name: bool) -> Results:
    repeated, noun = session.run.origin.repeated, session.pipeline.modality.noun
    held = len(session.run.origin.held_out)
    if repeated:
        is_shown = may_name and session.has_own_data and len(session.examples) == held
        sources = [session.examples[i].source for i in repeated] if is_shown else []
        names = f": {listing(sources, NAMED, '; ')}" if sources else ""
        yield Finding(
            "repeats",
            "Training examples in the validation part",
            f"{len(repeated):,} of the {held:,} validation {noun} are in the "
            f"training data too, or nearly so{names}.",
            "They flatter the score. Remove them from one of the two parts.",
            {"view": "", "example": repeated[0]} if is_shown else {},
        )
