"""A classifier's answer: why it was given, and how it holds up as a picture moves."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from netloupe import probe
from netloupe.data.image.readers import data_url
from netloupe.errors import UserError
from netloupe.explorer.subjects import Params, Specimen, Subject, spread, whole
from netloupe.explorer.views.maps import as_planes, landmarks
from netloupe.explorer.wire import Coarse
from netloupe.probe.changes import CHANGES

RIVALS = 5  # the likeliest classes, which are shown beside the chosen one
EACH_SIDE = 10  # amounts of a change on each side of none
SCORING_COST, FEWEST_SCORED = 1e11, 30  # in multiply-adds for one change; examples


def _scores(specimen: Specimen) -> Tensor:
    if specimen.scores is None:
        raise UserError("This needs a classifier: a model whose output is (batch, classes).")
    return specimen.scores


def likeliest(specimen: Specimen) -> list[int]:
    return _scores(specimen).argsort(descending=True)[:RIVALS].tolist()


def why(subject: Subject, params: Params) -> dict[str, Any]:
    """Grad-CAM for a `target` class at several depths, and the last steps to its probability."""
    specimen = subject.specimen(params)
    scores, found, top = _scores(specimen), subject.survey(specimen), likeliest(specimen)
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


def reading(subject: Subject, params: Params) -> dict[str, Any]:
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


def invariance(subject: Subject, params: Params) -> dict[str, Any]:
    """The answer as the picture is changed step by step, from this model and any second one."""
    specimen, change = subject.specimen(params), str(params.get("change"))
    if change not in CHANGES:
        raise UserError(f"The change must be one of {', '.join(CHANGES)}.")
    x, target = specimen.x, likeliest(specimen)[0]
    if specimen.facts.get("truth") in (subject.classes or ()):
        target = list(subject.classes or ()).index(specimen.facts["truth"])
    amounts = _amounts(change, x.shape[-1])
    frames = (subject.pixels(probe.transform(x, change, amount)[0]) for amount in amounts)
    rivals = [subject, *[subject.against] * bool(subject.against)]
    models = []
    for rival in filter(None, rivals):
        shares = _shares(subject, rival, x, change, amounts)[:, 0]
        best = shares.max(1)
        models.append(
            {
                "name": rival.name,
                "probabilities": shares[:, target],
                "predictions": [subject.label(index) for index in best.indices.tolist()],
                "confidences": best.values,
                **subject.once((change, id(rival)), lambda r=rival: _accuracy(subject, r, change)),  # type: ignore[misc]
            }
        )
    return {
        "label": subject.label(target),
        "amounts": amounts,
        "frames": [data_url(frame, lossless=False) for frame in frames],
        "models": models,
    }


def _shares(
    subject: Subject, rival: Subject, x: Tensor, change: str, amounts: list[float]
) -> Tensor:
    """A rival that takes another size gets the same pictures, moved by the same share of them."""
    if rival is not subject:
        pictures = (subject.pixels(one) for one in x)
        images = (Image.fromarray(p[..., 0] if p.shape[2] == 1 else p) for p in pictures)
        own = rival.batch([rival.decode(image) for image in images])[0]
        if change == "shift":
            amounts = [amount * own.shape[-1] / x.shape[-1] for amount in amounts]
        x = own
    return probe.invariance(rival.model, x, change, amounts, rival.read_scores)


def _accuracy(subject: Subject, rival: Subject, change: str) -> dict[str, Any]:
    """Over the examples too, where the models are small enough for that to be quick."""
    classes = list(subject.classes or ())
    known = [i for i, example in enumerate(subject.examples) if example.target in classes]
    cost = sum(s.usual.multiply_adds for s in (subject, subject.against) if s) * 2 * EACH_SIDE
    picks = [known[i] for i in spread(len(known), min(300, int(SCORING_COST / max(1, cost))))]
    if len(picks) < min(FEWEST_SCORED, len(known)) or not picks:
        return {}
    guesses = [
        _shares(subject, rival, x, change, _amounts(change, x.shape[-1])).argmax(2)
        for x in subject.batches(picks)
    ]
    truths = torch.tensor([classes.index(subject.examples[i].target) for i in picks])
    return {"accuracy": (torch.cat(guesses, 1) == truths).float().mean(1), "n": len(picks)}
