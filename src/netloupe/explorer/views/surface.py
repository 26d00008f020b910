"""A slice of a run's loss and the cliff of a single unit, with gradient descent on them."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from netloupe import probe
from netloupe.errors import UserError
from netloupe.explorer.cancelling import cancellable
from netloupe.explorer.params import Params, Response, choice_param
from netloupe.explorer.sessions.base import Session, subsample
from netloupe.explorer.sessions.run import RunSession
from netloupe.explorer.sessions.traced import TracedInput
from netloupe.explorer.view import TRAINING, Prefetches, View, always, once
from netloupe.explorer.views.curves import curves
from netloupe.explorer.views.gates import recurs
from netloupe.probe.recurrent.surface import Slice
from netloupe.probe.tracing.running import count_parameters
from netloupe.recipes.evaluation import EncodedDataset

RATES, CLIPS = (0.1, 0.3, 1, 3), (0.1, 0.3, 1)  # that the controls offer
START = 4.0, 1.0
PLANE = (0, 6), (-3, 3)  # of a run's slice: the recurrent gain, and the shift of the biases
TOY_PLANE = (3.6, 5.2), (-2.8, -1.3)
SLICE_TOKENS, SLICE_COST = 160, 1.5e11  # in the batch; in multiply-adds over the whole grid


def _grid(surface: Slice, plane: Any, side: int) -> dict[str, Any]:
    """Evaluate a slice on a square grid. Rows go down the second axis, from its high end."""
    (left, right), (bottom, top) = plane
    axes = torch.linspace(left, right, side).double(), torch.linspace(top, bottom, side).double()
    rows = torch.stack(torch.meshgrid(*axes, indexing="xy"), 2)
    return {"plane": plane, "losses": torch.stack([surface(row) for row in cancellable(rows)])}


def cliff(session: Session, params: Params) -> Response:
    """Return the loss of the lesson's single unit."""
    return session.cached("cliff", lambda: _grid(probe.one_unit_loss, TOY_PLANE, 161))


class _Constant(nn.Module):
    def __init__(self, outputs: Any) -> None:
        super().__init__()
        self.outputs = outputs

    def forward(self, *inputs: Tensor) -> Any:
        return self.outputs


def _slice(session: RunSession) -> tuple[Slice, int, int]:
    """Return the loss's slice on a few short examples, and count them and their words."""
    if not session.examples:
        raise UserError(session.no_examples)
    pipeline = session.pipeline
    data = EncodedDataset(pipeline, subsample(session.examples, 32))
    lengths = torch.full((len(data.inputs),), 10) if data.lengths is None else data.lengths
    order = lengths.argsort(descending=True, stable=True).flip(0)
    order = order[[bool(pipeline.task.count(data.targets[i[None]])) for i in order]]
    if not len(order):
        raise UserError("These examples have no label that the run knows.")
    chosen = order[: max(1, int((lengths[order].cumsum(0) <= SLICE_TOKENS).sum()))]
    targets = session.on_device(data.targets[chosen])
    arguments = pipeline.task.arguments(session.on_device(data.inputs[chosen]), targets)
    model, vision = session.model, session.parts.vision
    if vision is not None:  # which gives the same at every point of the slice, so it runs once
        with torch.no_grad():
            model = copy.deepcopy(model, {id(vision): _Constant(vision(arguments[0]))})
    surface = probe.loss_slice(model, arguments, lambda y: pipeline.task.loss(y, targets))
    return surface, len(chosen), int(lengths[chosen].sum())


def surface(session: RunSession, params: Params) -> Response:
    """Return a slice of the run's own loss."""
    at, examples, words = session.cached("slice", lambda: _slice(session))
    looked_up = count_parameters(session.parts.embedding or nn.Identity())
    cost = words * (count_parameters(session.model) - looked_up)
    side = max(13, min(37, 6 * (math.isqrt(int(SLICE_COST / cost)) // 6) + 1))
    grid = session.cached("surface", lambda: _grid(at, PLANE, side))
    return {**grid, "examples": examples, "rates": RATES, "clips": CLIPS, "start": START}


def descent(session: RunSession, params: Params) -> Response:
    """Descend that slice from a `start`, at a `rate`, with any `clip`."""
    start = params.get("start", START)
    try:
        a, b = (min(high, max(low, float(x))) for x, (low, high) in zip(start, PLANE, strict=True))
    except (TypeError, ValueError, OverflowError):
        raise UserError("A start is two numbers.") from None
    rate, clip = choice_param(params, "rate", RATES), choice_param(params, "clip", (0, *CLIPS))
    at = session.cached("slice", lambda: _slice(session))[0]
    path = probe.descend(at, (a, b), rate, clip, 40)
    return {name: values.tolist() for name, values in path._asdict().items()}


def saved(session: Session, traced: TracedInput) -> Prefetches:
    yield once(cliff)
    if session.has_run:
        yield from (once(curves), once(surface))
        for rate in RATES if session.examples else ():
            yield from (once(descent, rate=rate, clip=clip) for clip in (0, CLIPS[1]))


VIEW = View(
    "Error surface",
    TRAINING,
    recurs,
    [cliff],
    [saved],
    of_input=False,
    charts=always,
    run_requests=[curves, surface, descent],
)
