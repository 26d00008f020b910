"""Compares the hidden states of two sequences in one model."""

from collections.abc import Hashable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

import torch
from torch import Tensor

from netloupe.probe.recurrent.recurrence import Recurrence, recurrences
from netloupe.probe.tracing.trace import ModuleTrace

AlignedSteps = tuple[int | None, int | None]  # a step of each sequence, or None in a gap


def align(first: Sequence[Hashable], second: Sequence[Hashable]) -> list[AlignedSteps]:
    """Align two sequences. Equal tokens share a column, and the rest pair up from their ends."""
    columns: list[AlignedSteps] = []
    for _, *ends in SequenceMatcher(None, first, second).get_opcodes():
        backward = zip_longest(range(ends[0], ends[1])[::-1], range(ends[2], ends[3])[::-1])
        columns += list(backward)[::-1]
    return columns


class HiddenState(NamedTuple):
    """The (time, width) values of a recurrent layer's first state, in one pass."""

    values: Tensor
    layer: str | None = None  # None in a model without a recurrent layer
    number: int = 0  # of the pass
    state: str = ""


def hidden_states(
    traces: Mapping[str, ModuleTrace], by_name: Mapping[str, Recurrence]
) -> dict[str, HiddenState]:
    """Return each pass of the recurrences that were found in a trace, under a name for people.

    A model without any gives the last hidden layer that has the shape (batch, time, width).
    """
    states = {}
    for name, recurrence in by_name.items():
        layer = recurrence.layer
        state = next(iter(layer.cell.states))
        for number, values in enumerate(recurrence.gates[state]):
            depth, direction = divmod(number, layer.directions)
            parts = [
                name,
                f"layer {depth + 1}" if layer.num_layers > 1 else "",
                ("forward", "backward")[direction] if layer.bidirectional else "",
            ]
            title = ", ".join(filter(None, parts)) or "state"
            states[title] = HiddenState(values.cpu(), name, number, state)
    if states:
        return states
    outputs = [(n, c.output) for n, c in traces.items() if getattr(c.output, "ndim", 0) == 3]
    return {name: HiddenState(output[0].cpu()) for name, output in outputs[-2:-1]}


def difference(first: Tensor, second: Tensor, columns: Sequence[AlignedSteps]) -> Tensor:
    """Return the second (time, width) values minus the first, by column, with zeros in the gaps."""
    both = [(i, a, b) for i, (a, b) in enumerate(columns) if a is not None and b is not None]
    places, ours, theirs = torch.tensor(both, dtype=torch.long).view(-1, 3).T
    result = first.new_zeros(len(columns), first.shape[1])
    result[places] = second[theirs] - first[ours]
    return result


def differences(
    first: Mapping[str, ModuleTrace],
    second: Mapping[str, ModuleTrace],
    columns: Sequence[AlignedSteps],
) -> dict[str, Tensor]:
    """Return the `difference` between two traces' hidden states, in each batch's first row."""
    ours, theirs = (hidden_states(traces, recurrences(traces)) for traces in (first, second))
    shared = (name for name in ours if name in theirs)
    return {name: difference(ours[name].values, theirs[name].values, columns) for name in shared}
