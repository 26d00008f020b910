"""A convolution's learned filters, and the places in some data that excite each the most."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from netloupe.probe.convolutional.arithmetic import CONVOLUTIONS
from netloupe.probe.tracing.running import evaluating, run_hooked


class Filters(NamedTuple):
    kernels: Tensor  # (filters, input channels of a group, *kernel)
    norms: Tensor  # (filters,)
    order: Tensor  # from the largest filter on, each followed by the most alike of the rest
    nearest: Tensor  # each one's most alike other filter
    similarity: Tensor  # the cosine with that one


def kernels_of(layer: nn.Module) -> Tensor:
    assert isinstance(layer, CONVOLUTIONS)
    with evaluating(layer):  # reading a spectrally normalised weight would update its buffers
        kernels = layer.weight.detach().float().cpu()
    if layer.transposed:
        kernels = kernels.unflatten(0, (layer.groups, -1)).transpose(1, 2).flatten(0, 1)
    return kernels


def filters(layer: nn.Module) -> Filters:
    """Return a convolution's kernels, norms and likeness, in any number of dimensions."""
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
    """Each field is (filters, count, ...), strongest first, with one patch at most per example."""

    values: Tensor
    examples: Tensor  # counted through all the batches
    positions: Tensor  # of the unit in its map; `Field.window` gives the patch under it


def top_patches(model: nn.Module, batches: Iterable[Tensor], count: int = 9) -> dict[str, Patches]:
    """Return where each filter of each convolution responds most, from one pass over the data."""
    best: dict[str, Patches] = {}
    offset = 0

    def record(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        if not isinstance(module, CONVOLUTIONS):
            return
        pool = getattr(functional, f"max_pool{output.dim() - 2}d")  # faster than `max` with indices
        pooled = pool(output, output.shape[2:], return_indices=True)
        values, places = (tensor.flatten(1).T.cpu() for tensor in pooled)
        examples = torch.arange(offset, offset + len(output)).expand(values.shape)
        strides = torch.empty(output.shape[2:], device="meta").stride()
        positions = places[..., None] // torch.tensor(strides) % torch.tensor(output.shape[2:])
        patches = Patches(values.float(), examples, positions)
        if name in best:
            patches = Patches(*map(torch.hstack, zip(best[name], patches, strict=True)))
        order = patches.values.argsort(dim=1, descending=True, stable=True)[:, :count]
        best[name] = Patches(*(part[torch.arange(len(order))[:, None], order] for part in patches))

    with evaluating(model):
        for batch in batches:
            run_hooked(model, [batch], record)
            offset += len(batch)
    return best
