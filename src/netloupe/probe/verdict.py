"""Why a classifier chose a class: where it looked, and the way from its features to the softmax."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from netloupe.errors import UserError
from netloupe.probe.field import find_maps
from netloupe.probe.layers import Layer
from netloupe.probe.running import first_tensor, own_copy, run, untouched, watching


def class_scores(output: Any) -> Tensor | None:
    """A model's output as (batch, classes) scores before the softmax, if it has that form.

    Rows that are already probabilities give their logarithms.
    """
    scores = first_tensor(output)
    if scores is None or scores.dim() < 2 or scores.shape[2:].numel() != 1:
        return None
    scores = scores.flatten(1).float()
    if scores.shape[1] == 1:
        return None
    if (scores >= 0).all() and ((scores.sum(1) - 1).abs() < 1e-3).all():
        return scores.clamp(min=1e-38).log()
    return scores


def classify(model: nn.Module, x: Tensor) -> Tensor:
    scores = class_scores(run(model, [own_copy(x)]))
    if scores is None:
        raise UserError("This needs a classifier: a model whose output is (batch, classes).")
    return scores


def grad_cam(
    model: nn.Module, x: Tensor, layers: Sequence[str | Layer], target: int | None = None
) -> dict[str, Tensor]:
    """For each layer, a map of the evidence for a class in the batch's first item.

    Each channel is weighted by the mean gradient of the class's score, and what is positive of
    their sum is kept (Selvaraju et al., 2017). The class is the predicted one unless given.
    """
    found = [find_maps(model, x, layer) if isinstance(layer, str) else layer for layer in layers]
    wanted, kept = {layer.name: layer for layer in found}, {}

    def tap(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> Any:
        if name not in wanted or not isinstance(output, Tensor):
            return None
        kept[name] = output if output.requires_grad else output.detach().requires_grad_()
        return kept[name].clone()  # which a ReLU may then overwrite

    with untouched(model, gradients=True):
        with watching(model, tap):
            scores = classify(model, x[:1])[0]
        score = scores[int(scores.argmax()) if target is None else target]
        if not score.requires_grad or not kept:
            raise UserError("The model passes no gradient from its output to its feature maps.")
        gradients = torch.autograd.grad(score, list(kept.values()), materialize_grads=True)
    cams = {}
    for (name, output), gradient in zip(kept.items(), gradients, strict=True):
        maps, slopes = (wanted[name].pick(t.detach())[0].float() for t in (output, gradient))
        cams[name] = torch.tensordot(slopes.flatten(1).mean(1), maps, 1).relu().cpu()
    return cams


class Evidence(NamedTuple):
    """`(features * weights).sum() + bias` is the class's score."""

    layer: str
    features: Tensor
    weights: Tensor
    bias: float


def evidence(model: nn.Module, x: Tensor, target: int) -> Evidence | None:
    """What the last dense layer reads, and how it weighs that for a class.

    None if the scores, or the probabilities, do not come straight from such a layer.
    """
    calls = []

    def record(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        if isinstance(module, nn.Linear) and output.dim() == 2 and args:
            calls.append((name, module, args[0][0].clone(), output[0].clone()))

    with untouched(model), watching(model, record):
        shares = classify(model, x[:1])[0].softmax(0)
        for name, dense, features, scores in reversed(calls):
            if scores.shape == shares.shape and scores.float().softmax(0).allclose(
                shares, 1e-3, 1e-6
            ):
                bias = 0.0 if dense.bias is None else float(dense.bias[target])
                return Evidence(name, features.cpu(), dense.weight[target].detach().cpu(), bias)
    return None
