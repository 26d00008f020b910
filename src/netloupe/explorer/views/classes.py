"""A classifier's answer: why it was given, and how it holds up as a picture moves."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from netloupe import probe
from netloupe.data.image.readers import data_url
from netloupe.errors import UserError
from netloupe.explorer.abandoning import while_wanted
from netloupe.explorer.module_subject import is_picture
from netloupe.explorer.params import Params, whole
from netloupe.explorer.run_subject import RunSession
from netloupe.explorer.specimens import TracedInput
from netloupe.explorer.subjects import Session, spread
from netloupe.explorer.views.maps import as_planes, landmarks
from netloupe.explorer.wire import Coarse
from netloupe.probe.convolutional.invariance import CHANGES

RIVALS = 5  # the likeliest classes, which are shown beside the chosen one
TOGETHER = 32  # examples that are changed and scored at once
EACH_SIDE = 10  # amounts of a change on each side of none
SCORING_COST, FEWEST_SCORED = 1e11, 30  # in multiply-adds for one change; examples


def _scores(specimen: TracedInput) -> Tensor:
    if specimen.scores is None:
        raise UserError("This needs a classifier: a model whose output is (batch, classes).")
    return specimen.scores


def likeliest(specimen: TracedInput) -> list[int]:
    return _scores(specimen).argsort(descending=True, stable=True)[:RIVALS].tolist()


def why(subject: Session, params: Params) -> dict[str, Any]:
    """Grad-CAM for a `target` class at several depths, and the last steps to its probability."""
    specimen = subject.specimen(params)
    scores, found, top = _scores(specimen), subject.model_graph(specimen), likeliest(specimen)
    target = whole(params, "target", len(scores), top[0])
    layers = landmarks(found)
    cams = (
        probe.grad_cam(subject.model, specimen.x, layers, target, subject.read_scores)
        if layers
        else {}
    )
    shares, listed = scores.softmax(0), list(dict.fromkeys([*top, target]))
    return {
        "target": target,
        "cams": [
            {"layer": name, "values": Coarse(as_planes(cam[None]))} for name, cam in cams.items()
        ],
        "last": layers[-1].map_shape if layers else None,
        "evidence": probe.evidence(subject.model, specimen.x, target, subject.read_scores),
        "scores": scores,
        "listed": [
            {"index": i, "label": subject.label(i), "probability": float(shares[i])} for i in listed
        ],
    }


def reading(subject: Session, params: Params) -> dict[str, Any]:
    """The likeliest classes' probabilities along a text, and each piece's weight for them."""
    if subject.kind != "text":
        raise UserError("This needs a run that classifies texts.")
    specimen = subject.specimen(params)
    tokens, top = subject.tokens(specimen.value) or [], likeliest(specimen)
    found = probe.word_by_word(subject.model, specimen.inputs[0][0, : len(tokens)])
    ends, read = found.ends.tolist(), subject.show(specimen.value)["read"]
    spans, text = [specimen.value.spans[i] for i in read], specimen.value.text
    return {
        "pieces": [text[spans[a][0] : spans[b - 1][1]] for a, b in pairwise([0, *ends])],
        "steps": len(tokens),
        "labels": list(map(subject.label, top)),
        "so_far": found.so_far[:, top],
        "weights": found.weights[:, top],
    }


def _amounts(change: str, width: int) -> list[float]:
    steps = range(-EACH_SIDE, EACH_SIDE + 1)
    if change == "shift":  # whole pixels, so that nothing is blurred
        apart = max(1, width // (4 * EACH_SIDE))
        return [step * apart for step in steps if abs(step * apart) <= width / 2]
    if change == "scale":
        return [2 ** (step / EACH_SIDE) for step in steps]
    return sorted({10 * step for step in range(-6, 7)} | {30 * step for step in range(-6, 7)})


def invariance(subject: Session, params: Params) -> dict[str, Any]:
    """The answer as the picture is changed step by step, from this model and any second one."""
    specimen, change = subject.specimen(params), str(params.get("change"))
    if change not in CHANGES:
        raise UserError(f"The change must be one of {', '.join(CHANGES)}.")
    x, target = specimen.x, likeliest(specimen)[0]
    if specimen.facts.get("truth") in (subject.classes or ()):
        target = list(subject.classes or ()).index(specimen.facts["truth"])
    amounts = _amounts(change, x.shape[-1])
    frames = (subject.pixels(probe.transform(x, change, amount)[0]) for amount in amounts)
    models = []
    for rival in filter(None, (subject, subject.against)):
        own = x if rival is subject else _given_to(rival, subject, specimen.raw)
        shares = _shares(rival, own, change, amounts, x.shape[-1])[:, 0]
        best, key = shares.max(1), (change, id(rival), x.shape[-1])
        models.append(
            {
                "name": rival.name,
                "probabilities": shares[:, target],
                "predictions": [subject.label(index) for index in best.indices.tolist()],
                "confidences": best.values,
                **subject.once(key, partial(_accuracy, subject, rival, change, x.shape[-1])),
            }
        )
    return {
        "label": subject.label(target),
        "amounts": amounts,
        "frames": [data_url(frame, lossless=False) for frame in frames],
        "models": models,
    }


def _given_to(rival: Session, subject: Session, raw: Any) -> Tensor:
    """Return a batch of one picture, as the second model's own preprocessing makes it.

    Only a tensor has no original. Another module gets that as it is, and a run gets its pixels.
    """
    if not is_picture(raw) and isinstance(rival, RunSession):
        raw = subject.pixels(subject.take(raw).value[0][0])
    x: Tensor = rival.batch([rival.take(raw).value])[0][:1]
    return x


def _shares(rival: Session, x: Tensor, change: str, amounts: list[float], width: int) -> Tensor:
    """A shift is in pixels of a picture that has this `width`."""
    if change == "shift":
        amounts = [amount * x.shape[-1] / width for amount in amounts]
    return probe.invariance(rival.model, x, change, amounts, rival.read_scores)


def _accuracy(subject: Session, rival: Session, change: str, width: int) -> dict[str, Any]:
    """Over the examples too, where the models are small enough for that to be quick."""
    classes = list(subject.classes or ())
    known = [i for i, example in enumerate(subject.examples) if example.target in classes]
    cost = sum(s.usual.multiply_adds for s in (subject, subject.against) if s) * 2 * EACH_SIDE
    picks = [known[i] for i in spread(len(known), min(300, int(SCORING_COST / max(1, cost))))]
    if len(picks) < min(FEWEST_SCORED, len(known)) or not picks:
        return {}
    guesses = []
    for start in while_wanted(range(0, len(picks), TOGETHER)):
        chosen = picks[start : start + TOGETHER]
        if rival is subject:
            x = torch.cat(list(subject.batches(chosen)))
        else:
            x = torch.cat([_given_to(rival, subject, subject.raw_example(i)) for i in chosen])
        guesses.append(_shares(rival, x, change, _amounts(change, width), width).argmax(2))
    truths = torch.tensor([classes.index(subject.examples[i].target) for i in picks])
    return {"accuracy": (torch.cat(guesses, 1) == truths).float().mean(1), "n": len(picks)}
