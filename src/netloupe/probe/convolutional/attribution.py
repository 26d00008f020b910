"""Why a classifier chose a class: where it looked, and the way from its features to the softmax."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from netloupe.errors import UserError
from netloupe.probe.fields.field import find_maps
from netloupe.probe.tracing.graph import Layer
from netloupe.probe.tracing.running import clone_inputs, evaluating, first_tensor, hooked, run

ScoreReader = Callable[[Any, int], Tensor | None]
"""Takes a model's output and the batch size, and returns (batch, classes) scores if it has any."""

_KEEPING_THE_CLASSES = tuple(
    f"{name}Backward"
    for name in ("Select", "Log", "Exp", "Clamp", "ToCopy", "Clone", "View", "Squeeze", "Alias")
)


def as_rows(output: Any, batch: int) -> Tensor | None:
    """Return the output as (batch, width), if it is a vector for each example, squeezed or not."""
    rows = first_tensor(output)
    if rows is not None and rows.dim() < 2 and (batch == 1 or rows.shape == (batch,)):
        return rows.reshape(batch, -1)
    is_flat = rows is not None and rows.dim() > 1 and rows.shape[2:].numel() == 1
    return rows.flatten(1) if rows is not None and is_flat and len(rows) == batch else None


def class_scores(output: Any, batch: int) -> Tensor | None:
    """Return the logits. Rows that are already probabilities give their logarithms."""
    rows = as_rows(output, batch)
    if rows is None or rows.shape[1] < 2 or not rows.is_floating_point():
        return None
    scores, margin = rows.float(), max(1e-3, 2 * torch.finfo(rows.dtype).eps)
    if (scores >= 0).all() and ((scores.sum(1) - 1).abs() < margin).all():
        return scores.clamp(min=1e-38).log()
    return scores


def binary_scores(output: Any, batch: int, squashed: bool) -> Tensor | None:
    """Turn a single logit, or if `squashed` its sigmoid, into the scores of "no" and "yes"."""
    rows = as_rows(output, batch)
    if rows is None or rows.shape[1] != 1:
        return None
    logits = rows.float().logit(1e-7) if squashed else rows.float()
    return torch.cat([-logits, logits], 1) / 2


def classify(model: nn.Module, x: Tensor, read: ScoreReader) -> Tensor:
    scores = read(run(model, [clone_inputs(x)]), len(x))
    if scores is None:
        raise UserError("This needs a classifier: a model whose output is (batch, classes).")
    return scores


def grad_cam(
    model: nn.Module,
    x: Tensor,
    layers: Sequence[str | Layer],
    target: int | None = None,
    read: ScoreReader = class_scores,
) -> dict[str, Tensor]:
    """Return each layer's map of the evidence for a class, in the batch's first example.

    Each channel is weighted by the mean gradient of the class's score, and what is positive of
    their sum is kept (Selvaraju et al., 2017). The class is the predicted one unless given. Its
    score is the logit, even where the model ends in a softmax.
    """
    resolved = [find_maps(model, x, layer) if isinstance(layer, str) else layer for layer in layers]
    wanted, kept = {layer.name: layer for layer in resolved}, {}

    def keep(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> Any:
        if name not in wanted or not isinstance(output, Tensor):
            return None
        kept[name] = output if output.requires_grad else output.detach().requires_grad_()
        return kept[name].clone()  # which a ReLU may then overwrite

    with evaluating(model, gradients=True):
        with hooked(model, keep):
            scores = classify(model, x[:1], read)[0]
        target = range(len(scores))[int(scores.argmax()) if target is None else target]
        score = scores[target]
        if not score.requires_grad or not kept:
            raise UserError("The model passes no gradient from its output to its feature maps.")
        _start_at_logit(score, target, len(scores))
        gradients = torch.autograd.grad(score, list(kept.values()), materialize_grads=True)
    cams = {}
    for (name, output), gradient in zip(kept.items(), gradients, strict=True):
        maps, grads = (wanted[name].pick(t.detach())[0].float() for t in (output, gradient))
        cams[name] = torch.tensordot(grads.flatten(1).mean(1), maps, 1).relu().cpu()
    return cams


def _start_at_logit(score: Tensor, target: int, classes: int) -> None:
    """Make a backward pass from `score` start at the class's logit, before any final softmax."""

    def at_logit(gradients: tuple[Tensor, ...], _: Any) -> tuple[Tensor] | None:
        (like,) = gradients
        if like.numel() == classes:
            return ((torch.arange(classes) == target).to(like).view_as(like),)
        return None

    node = score.grad_fn
    while node and node.name().startswith(_KEEPING_THE_CLASSES):
        node = node.next_functions[0][0]
    if node and node.name().startswith(("SoftmaxBackward", "LogSoftmaxBackward")):
        node.register_hook(at_logit)


class Evidence(NamedTuple):
    """`(features * weights).sum() + bias` is the class's score."""

    layer: str
    features: Tensor
    weights: Tensor
    bias: float


def evidence(
    model: nn.Module, x: Tensor, target: int, read: ScoreReader = class_scores
) -> Evidence | None:
    """Return the last dense layer's input, and its weights for a class.

    Return None if the scores, or the probabilities, do not come straight from such a layer.
    """
    calls = []

    def record(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        if isinstance(module, nn.Linear) and output.dim() == 2 and args:
            calls.append((name, module, args[0][0].clone(), output[0].clone()))

    with evaluating(model), hooked(model, record):
        probs = classify(model, x[:1], read)[0].softmax(0)
        for name, dense, features, scores in reversed(calls):
            its_probs = scores.float().softmax(0)
            if scores.shape == probs.shape and its_probs.allclose(probs, 1e-3, 1e-6):
                bias = 0.0 if dense.bias is None else float(dense.bias[target])
                return Evidence(name, features.cpu(), dense.weight[target].detach().cpu(), bias)
    return None
