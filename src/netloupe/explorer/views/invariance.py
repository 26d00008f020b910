"""How a classifier's answer holds up as its picture is shifted, scaled or rotated."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from netloupe import probe
from netloupe.data.image.readers import data_url
from netloupe.explorer.cancelling import cancellable
from netloupe.explorer.params import Params, Response, choice_param
from netloupe.explorer.sessions.base import Session, subsample
from netloupe.explorer.sessions.module import is_picture
from netloupe.explorer.view import ANSWER, Prefetch, View, always
from netloupe.explorer.views.why import classifies_pictures, likeliest
from netloupe.probe.convolutional.invariance import CHANGES

TOGETHER = 32  # examples that are changed and scored at once
EACH_SIDE = 10  # amounts of a change on each side of none
SCORING_COST, FEWEST_SCORED = 1e11, 30  # in multiply-adds for one change; examples


def _amounts(change: str, width: int) -> list[float]:
    steps = range(-EACH_SIDE, EACH_SIDE + 1)
    if change == "shift":  # whole pixels, so that nothing is blurred
        apart = max(1, width // (4 * EACH_SIDE))
        return [step * apart for step in steps if abs(step * apart) <= width / 2]
    if change == "scale":
        return [2 ** (step / EACH_SIDE) for step in steps]
    return sorted({10 * step for step in range(-6, 7)} | {30 * step for step in range(-6, 7)})


def invariance(session: Session, params: Params) -> Response:
    """Change the picture step by step, and score it with this model and any second one."""
    traced, change = session.traced(params), choice_param(params, "change", CHANGES)
    x, target = traced.x, likeliest(session, traced)[0]
    if traced.facts.get("truth") in (session.classes or ()):
        target = list(session.classes or ()).index(traced.facts["truth"])
    amounts = _amounts(change, x.shape[-1])
    frames = (session.pixels(probe.transform(x, change, amount)[0]) for amount in amounts)
    models = []
    for rival in filter(None, (session, session.against)):
        picture = x if rival is session else _prepared_by(rival, session, traced.raw)
        probs = _probs(rival, picture, change, amounts, x.shape[-1])[:, 0]
        best, key = rival.choose(probs.log()), (change, id(rival), x.shape[-1])
        models.append(
            {
                "name": rival.name,
                "probabilities": probs[:, target],
                "predictions": [session.label(index) for index in best.tolist()],
                "confidences": probs.gather(1, best[:, None])[:, 0],
                **session.cached(key, partial(_accuracy, session, rival, change, x.shape[-1])),
            }
        )
    return {
        "label": session.label(target),
        "amounts": amounts,
        "frames": [data_url(frame, lossless=False) for frame in frames],
        "models": models,
    }


def _prepared_by(rival: Session, session: Session, raw: Any) -> Tensor:
    """Return a batch of one picture, as the second model's own preprocessing makes it.

    Only a tensor has no original. Another module gets that as it is, and a run gets its pixels.
    """
    if not is_picture(raw) and rival.has_run:
        raw = session.pixels(session.take(raw).value[0][0])
    x: Tensor = rival.batch([rival.take(raw).value])[0][:1]
    return x


def _probs(rival: Session, x: Tensor, change: str, amounts: list[float], width: int) -> Tensor:
    """Score a batch at each amount. A shift is in pixels of a picture that has this `width`."""
    if change == "shift":
        amounts = [amount * x.shape[-1] / width for amount in amounts]
    return probe.invariance(rival.model, x, change, amounts, rival.read_scores)


def _accuracy(session: Session, rival: Session, change: str, width: int) -> dict[str, Any]:
    """Measure the accuracy at each amount, if the models are small enough for that to be quick."""
    classes = list(session.classes or ())
    known = [i for i, example in enumerate(session.examples) if example.target in classes]
    cost = sum(s.graph.multiply_adds for s in (session, session.against) if s) * 2 * EACH_SIDE
    picks = subsample(known, min(300, int(SCORING_COST / max(1, cost))))
    if len(picks) < min(FEWEST_SCORED, len(known)) or not picks:
        return {}
    predictions = []
    for start in cancellable(range(0, len(picks), TOGETHER)):
        chosen = picks[start : start + TOGETHER]
        if rival is session:
            x = torch.cat(list(session.batches(chosen)))
        else:
            x = torch.cat([_prepared_by(rival, session, session.raw_example(i)) for i in chosen])
        probs = _probs(rival, x, change, _amounts(change, width), width)
        predictions.append(rival.choose(probs.log()))
    truths = torch.tensor([classes.index(session.examples[i].target) for i in picks])
    return {"accuracy": (torch.cat(predictions, 1) == truths).float().mean(1), "n": len(picks)}


SAVED = [Prefetch(invariance, {"change": change}, 1) for change in CHANGES]
VIEW = View("Shift, scale, rotate", ANSWER, classifies_pictures, [invariance], SAVED, charts=always)
