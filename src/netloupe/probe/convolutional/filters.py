"""A convolution's learned filters, and the places in some data that excite each the most."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.probe.convolutional.arithmetic import CONVOLUTIONS
from netloupe.probe.tracing.running import own_copy, run, untouched, watching


class Filters(NamedTuple):
    kernels: Tensor  # (filters, input channels of a group, *kernel)
    norms: Tensor  # (filters,)
    order: Tensor  # from the largest filter on, each followed by the most alike of the rest
    nearest: Tensor  # each one's most alike other filter
    similarity: Tensor  # the cosine with that one


def kernels_of(layer: nn.Module) -> Tensor:
    assert isinstance(layer, CONVOLUTIONS)
    with untouched(layer):  # reading a spectrally normalised weight would update its buffers
        kernels = layer.weight.detach().float().cpu()
    if layer.transposed:
        kernels = kernels.unflatten(0, (layer.groups, -1)).transpose(1, 2).flatten(0, 1)
    return kernels


def filters(layer: nn.Module) -> Filters:
    """Of a convolution of any number of dimensions."""
    kernels = kernels_of(layer)
    flat = kernels.flatten(1)
    norms, units = flat.norm(dim=1), functional.normalize(flat.nan_to_num(0, 0, 0))
    cosines = (units @ units.T).fill_diagonal_(-2)
    similarity, nearest = cosines.max(1)
    left, order = cosines.numpy(), [int(norms.argmax())]
    while len(order) < len(flat):
        left[:, order[-1]] = -3
        order.append(int(left[order[-1]].argmax()))
    return Filters(kernels, norms, torch.tensor(order), nearest, similarity.clamp(-1, 1))


class Patches(NamedTuple):
    """Each is (filters, count, ...), strongest first, with at most one patch from an example."""

    values: Tensor
    examples: Tensor  # counted through all the batches
    positions: Tensor  # of the unit in its map; `Field.window` gives the patch under it


def top_patches(model: nn.Module, batches: Iterable[Tensor], count: int = 9) -> dict[str, Patches]:
    """For every convolution in the model, from one pass over the batches."""
    best: dict[str, Patches] = {}
    seen = 0

    def record(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        if not isinstance(module, CONVOLUTIONS):
            return
        pool = getattr(functional, f"max_pool{output.dim() - 2}d")  # faster than `max` with indices
        values, places = (
            t.flatten(1).T.cpu() for t in pool(output, output.shape[2:], return_indices=True)
        )
        examples = torch.arange(seen, seen + len(output)).expand(values.shape)
        strides = torch.empty(output.shape[2:], device="meta").stride()
        positions = places[..., None] // torch.tensor(strides) % torch.tensor(output.shape[2:])
        found = Patches(values.float(), examples, positions)
        if name in best:
            found = Patches(*(torch.cat(both, 1) for both in zip(best[name], found, strict=True)))
        order = found.values.argsort(dim=1, descending=True, stable=True)[:, :count]
        best[name] = Patches(*(part[torch.arange(len(order))[:, None], order] for part in found))

    with untouched(model):
        for batch in batches:
            with watching(model, record):
                run(model, [own_copy(batch)])
            seen += len(batch)
    return best
