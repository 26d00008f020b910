"""Finds where the first sequence of a batch goes in a model that may reorder its batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from netloupe.probe.tracing.running import first_tensor
from netloupe.probe.tracing.trace import ModuleTrace, trace


def batch_size(call: ModuleTrace) -> int:
    """Return the number of sequences in one call of a recurrent layer."""
    return next(iter(call.gates.values())).shape[1]


def differing_rows(first: Tensor, second: Tensor, dim: int = 0) -> list[int]:
    if first.shape != second.shape:
        return list(range(first.shape[dim]))
    differs = ~torch.isclose(first, second, 1e-5, 1e-8, equal_nan=True)
    return differs.movedim(dim, 0).reshape(first.shape[dim], -1).any(1).nonzero()[:, 0].tolist()


def follow_first_row(
    model: nn.Module, inputs: Sequence[Any], traces: Mapping[str, ModuleTrace]
) -> tuple[dict[str, int], Any] | None:
    """Change the input's first sequence, and see which row of each recurrent call changes.

    Return those rows by the calls' names, and the model's output for the changed input. Return
    None if the rows cannot be told apart. The batch may lie on the input's first or second axis.
    """
    calls = {name: call for name, call in traces.items() if call.gates}
    x = first_tensor(inputs)
    if x is None:
        return None
    for axis in range(min(2, x.dim())):
        changed = _with_first_changed(x, axis)
        other = trace(model, *tree_map_only(Tensor, lambda t: changed if t is x else t, inputs))  # noqa: B023
        if not calls.keys() <= other.keys():
            continue
        rows = {name: _changed_rows(call, other[name]) for name, call in calls.items()}
        if any(0 < len(moved) < batch_size(calls[name]) for name, moved in rows.items()):
            return {name: moved[0] for name, moved in rows.items() if moved}, other[""].output
    return None


def _changed_rows(call: ModuleTrace, other: ModuleTrace) -> list[int]:
    rows = (differing_rows(values, other.gates[name], 1) for name, values in call.gates.items())
    return sorted(set().union(*rows))


def _with_first_changed(x: Tensor, axis: int) -> Tensor:
    """Change the first sequence, but not zeros or the commonest token, which may be padding."""
    changed = x.detach().cpu().clone()
    row = changed.select(axis, 0)
    if x.is_floating_point():
        row *= 1.5 + torch.rand(row.shape, generator=torch.Generator().manual_seed(0))
    else:
        tokens, counts = changed.unique(return_counts=True)
        is_padding = (tokens == 0) | (counts == counts.max()) & (counts > 2 * counts.median())
        tokens = tokens[~is_padding]
        is_token = torch.isin(row, tokens)
        row[is_token] = tokens.roll(1)[torch.searchsorted(tokens, row[is_token])]
    return changed.to(x.device)
