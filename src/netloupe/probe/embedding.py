"""A layer's embeddings of many examples, their projection onto a plane, and their separation."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.probe.tracing.graph import model_graph
from netloupe.probe.tracing.running import evaluating, no_layer, run_hooked

NEIGHBOURS = 5


def embeddings(
    model: nn.Module, batches: Iterable[Tensor], layers: Sequence[str]
) -> dict[str, Tensor]:
    """Return (examples, channels) for each layer. Feature maps are averaged over positions."""
    rest = iter(batches)
    first = next(rest)
    known = model_graph(model, first[:1]).layers
    if missing := [name for name in layers if name not in known]:
        raise no_layer(missing[0], list(known))
    rows: dict[str, list[Tensor]] = {name: [] for name in layers}

    def record(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        if name in rows:
            values, dims = known[name].pick(output).float(), known[name].map_dims
            values = values.mean(tuple(range(2, values.dim()))) if dims else values.flatten(1)
            rows[name].append(values.to("cpu", copy=True))

    with evaluating(model):
        for batch in chain([first], rest):
            run_hooked(model, [batch], record)
    return {name: torch.cat(parts) for name, parts in rows.items()}


def project(vectors: Tensor, like: Tensor | None = None) -> Tensor:
    """Return the first two principal components, scaled to a mean square radius of one.

    Given the same examples' points in another projection, it is turned or mirrored to lie as near
    them as it can (Procrustes), so that what moves between the two is a real change.
    """
    centred = _centred(vectors)
    strengths, directions = torch.linalg.eigh(centred @ centred.T)
    points = (directions * strengths.clamp(min=0).sqrt()).flip(1)[:, :2]
    points = points / points.square().sum(1).mean().sqrt().clamp(min=1e-30)
    if like is not None:
        left, _, right = torch.linalg.svd(points.T @ like.to(points))
        points = points @ left @ right
    result: Tensor = points.float()
    return result


def separation(vectors: Tensor, labels: Tensor) -> float:
    """Return the fraction of examples whose five nearest others by cosine vote for their label.

    It uses every dimension, and not only the two that are drawn.
    """
    units = functional.normalize(_centred(vectors))
    cosines = (units @ units.T).fill_diagonal_(-2)
    nearest = cosines.topk(min(NEIGHBOURS, len(labels) - 1)).indices
    weights = 1 - 1e-3 * torch.arange(nearest.shape[1])  # the nearer neighbours win a tie
    votes = (functional.one_hot(labels[nearest]) * weights[:, None]).sum(1)
    return float((votes.argmax(1) == labels).float().mean())


def _centred(vectors: Tensor) -> Tensor:
    finite = vectors.double().nan_to_num(0, 0, 0)
    return finite - finite.mean(0)
