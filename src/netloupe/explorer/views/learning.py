"""Why a recurrent network is hard to train: gradients through time, and the error surface."""

from __future__ import annotations

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from netloupe import probe
from netloupe.errors import UserError
from netloupe.explorer.abandoning import while_wanted
from netloupe.explorer.params import Params, among, whole
from netloupe.explorer.run_subject import RunSession
from netloupe.explorer.subjects import Session, spread
from netloupe.models.encoders.images import ImageEncoder
from netloupe.models.encoders.video import VideoEncoder
from netloupe.probe.lessons.recurrent import RIVALS
from netloupe.probe.recurrent.surface import Slice
from netloupe.recipes.evaluation import EncodedDataset

# What the controls offer.
GAINS = 0.25, 0.5, 1, 2, 4, 8
RADII, KEEPS = (0.5, 0.8, 1, 1.3, 2, 4), (0, 2, 5)
RATES, CLIPS = (0.1, 0.3, 1, 3), (0.1, 0.3, 1)
START = 4.0, 1.0
PLANE = (0, 6), (-3, 3)  # of a run's slice: the recurrent gain, and the shift of the biases
TOY_PLANE = (3.6, 5.2), (-2.8, -1.3)
SLICE_TOKENS, SLICE_COST = 160, 1.5e11  # in the batch; in multiply-adds over the whole grid
MOST_STEPS = 20_000  # over all passes, for a gradient: each is a step of a Python loop


def gradients(subject: Session, params: Params) -> dict[str, Any]:
    """Of the `output` at a `step`: the prediction's "answer", all "units", or a `pass`'s `unit`."""
    along = subject.along(params)
    found, score = along.found, along.score
    if len(found.inputs) * found.layer.passes > MOST_STEPS:
        raise UserError(
            f"The page follows gradients through {MOST_STEPS:,} steps, over all passes. "
            "Use a shorter input, or netloupe.probe.through_time in Python."
        )
    step = whole(params, "step", len(found.inputs))
    options: dict[str, Any] = {"step": step, "gain": among(params, "gain", GAINS)}
    if params.get("output") == "answer" and score:
        options["output"] = lambda output: score(output, step)
    if "unit" in params:
        options["index"] = whole(params, "pass", found.layer.passes)
        options["unit"] = whole(params, "unit", found.gates[found.layer.cell.output].shape[2])
    norms = probe.through_time(along.model, along.inputs, found, **options)
    return {"states": [{"name": name, "powers": norm.log10()} for name, norm in norms.items()]}


def spectrum(subject: Session, params: Params) -> dict[str, Any]:
    layer = subject.along(params).found.layer
    index = whole(params, "pass", layer.passes)
    found = subject.once(("spectrum", params["layer"], index), lambda: probe.spectrum(layer, index))
    return {
        "gains": GAINS,
        "matrices": [
            {"name": name, "singular": not v.is_complex(), "points": torch.view_as_real(v + 0j)}
            for name, v in found.items()
        ],
    }


def fading(subject: Session, params: Params) -> dict[str, Any]:
    """The four new layers at one `radius`, and at each bias of the gate that keeps the state."""
    radius = among(params, "radius", RADII)
    curves = {
        title: [probe.fading(cell, radius, keep * ("Elman" not in title)).log10() for keep in KEEPS]
        for title, cell in RIVALS.items()
    }
    return {"radii": RADII, "keeps": KEEPS, "curves": curves}


def _grid(surface: Slice, plane: Any, side: int) -> dict[str, Any]:
    """Rows go down the second axis, from its high end."""
    (left, right), (bottom, top) = plane
    axes = torch.linspace(left, right, side).double(), torch.linspace(top, bottom, side).double()
    rows = torch.stack(torch.meshgrid(*axes, indexing="xy"), 2)
    return {"plane": plane, "losses": torch.stack([surface(row) for row in while_wanted(rows)])}


def cliff(subject: Session, params: Params) -> dict[str, Any]:
    """The loss of the lesson's single unit."""
    return subject.once("cliff", lambda: _grid(probe.one_unit_loss, TOY_PLANE, 161))


class _Constant(nn.Module):
    def __init__(self, outputs: Any) -> None:
        super().__init__()
        self.outputs = outputs

    def forward(self, *inputs: Tensor) -> Any:
        return self.outputs


@torch.no_grad()
def _with_pictures_seen(model: nn.Module, pixels: Tensor) -> nn.Module:
    """The convolutions give the same at every point of a slice, so they run once."""
    for module in model.modules():
        if isinstance(module, VideoEncoder | ImageEncoder):
            return copy.deepcopy(model, {id(module): _Constant(module(pixels))})
    return model


def _slice(subject: RunSession) -> tuple[Slice, int, int]:
    """On a few of the examples, with how many they are and their words."""
    if not subject.examples:
        raise UserError(subject.no_examples)
    pipeline = subject.pipeline
    data = EncodedDataset(
        pipeline, [subject.examples[i] for i in spread(len(subject.examples), 32)]
    )
    lengths = torch.full((len(data.inputs),), 10) if data.lengths is None else data.lengths
    order = lengths.argsort(descending=True, stable=True).flip(0)
    order = order[[bool(pipeline.task.count(data.targets[i[None]])) for i in order]]
    if not len(order):
        raise UserError("These examples have no label that the run knows.")
    chosen = order[: max(1, int((lengths[order].cumsum(0) <= SLICE_TOKENS).sum()))]
    targets = subject.on_device(data.targets[chosen])
    arguments = pipeline.task.arguments(subject.on_device(data.inputs[chosen]), targets)
    model = _with_pictures_seen(pipeline.model, arguments[0])
    surface = probe.loss_slice(model, arguments, lambda y: pipeline.task.loss(y, targets))
    return surface, len(chosen), int(lengths[chosen].sum())


def surface(subject: RunSession, params: Params) -> dict[str, Any]:
    """A slice of the run's own loss."""
    at, examples, words = subject.once("slice", lambda: _slice(subject))
    cost = words * sum(p.numel() for n, p in subject.model.named_parameters() if "words" not in n)
    side = max(13, min(37, 6 * (math.isqrt(int(SLICE_COST / cost)) // 6) + 1))
    grid = subject.once("surface", lambda: _grid(at, PLANE, side))
    return {**grid, "examples": examples, "rates": RATES, "clips": CLIPS, "start": START}


def descent(subject: RunSession, params: Params) -> dict[str, Any]:
    """Across that slice from a `start`, at a `rate`, with any `clip`."""
    start = params.get("start", START)
    try:
        a, b = (min(high, max(low, float(x))) for x, (low, high) in zip(start, PLANE, strict=True))
    except (TypeError, ValueError, OverflowError):
        raise UserError("A start is two numbers.") from None
    rate, clip = among(params, "rate", RATES), among(params, "clip", (0, *CLIPS))
    at = subject.once("slice", lambda: _slice(subject))[0]
    return probe.descend(at, (a, b), rate, clip, 40)._asdict()
