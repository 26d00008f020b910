"""Two sequences through one model: where their states part."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

import torch
from torch import Tensor

from netloupe.probe.recurrence import recurrences
from netloupe.probe.tracing import Seen

Column = tuple[int | None, int | None]  # a step of each sequence, or None in a gap


def align(first: Sequence[Hashable], second: Sequence[Hashable]) -> list[Column]:
    """Equal tokens share a column, and so, from their ends, do the tokens between those."""
    columns: list[Column] = []
    for _, *ends in SequenceMatcher(None, first, second).get_opcodes():
        backward = zip_longest(range(ends[0], ends[1])[::-1], range(ends[2], ends[3])[::-1])
        columns += list(backward)[::-1]
    return columns


def hidden_states(seen: Mapping[str, Seen]) -> dict[str, Tensor]:
    """(time, width) for each pass of each recurrent layer in a trace, in the batch's first row.

    A model without any gives the last hidden layer that has the shape (batch, time, width).
    """
    states = {}
    for name, found in recurrences(seen).items():
        for index, values in enumerate(found.gates[next(iter(found.layer.cell.states))]):
            depth, way = divmod(index, found.layer.directions)
            parts = [name, f"layer {depth + 1}" * (found.layer.num_layers > 1)]
            parts.append(("forward", "backward")[way] * found.layer.bidirectional)
            states[", ".join(filter(None, parts)) or "state"] = values
    if states:
        return states
    outputs = [(n, c.output) for n, c in seen.items() if getattr(c.output, "ndim", 0) == 3]
    return {name: output[0] for name, output in outputs[-2:-1]}


def differences(
    first: Mapping[str, Seen], second: Mapping[str, Seen], columns: Sequence[Column]
) -> dict[str, Tensor]:
    """Between two traces' hidden states, as (columns, width) with zeros in the gaps."""
    others, found = hidden_states(second), {}
    both = [(i, a, b) for i, (a, b) in enumerate(columns) if a is not None and b is not None]
    places, ours, theirs = torch.tensor(both, dtype=torch.long).view(-1, 3).T
    for name, values in hidden_states(first).items():
        if name in others:
            found[name] = values.new_zeros(len(columns), values.shape[1])
            found[name][places] = others[name][theirs] - values[ours]
    return found
