"""One recurrent module's work on one sequence, on one time axis."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from netloupe.nn import Recurrent
from netloupe.nn.backends.eager import step_function
from netloupe.nn.graph.equations import Value
from netloupe.nn.stack import checked_call
from netloupe.probe.tracing.trace import ModuleTrace

MOST_STREAMS = 8  # sequences that may take turns through one module


@dataclass(frozen=True)
class Recurrence:
    """A recurrent module's inputs, gates and states along one sequence.

    A pass is one direction of one layer. Passes are counted as a state's first axis is.
    """

    layer: Recurrent
    calls: tuple[str, ...]  # as `trace` names them
    inputs: Tensor  # (time, features)
    gates: dict[str, Tensor]  # (passes, time, width)
    starts: dict[int, list[Tensor]]  # by the step at which a call began: its (passes, width) states
    resets: Tensor  # (time,)
    deviation: float
    row: int = 0  # of the module's batch

    def inside(self, index: int, start: int = 0, stop: int | None = None) -> dict[Value, Tensor]:
        """Return every value in the cell's graph, named or not, as (steps, width) for one pass."""
        directions, cell = self.layer.directions, self.layer.cell
        depth, is_backward = divmod(index, directions)
        steps = torch.arange(len(self.inputs))[start:stop]
        below = self.gates[cell.output][(depth - 1) * directions : depth * directions, steps]
        x = torch.cat(list(below), 1) if depth else self.inputs[steps]
        before = (steps + (1 if is_backward else -1)).clamp(0, len(self.inputs) - 1)
        states = {}
        for number, name in enumerate(cell.states):
            old = self.gates[name][index, before]
            for first, initial in self.starts.items():
                entry = len(self.inputs) - 1 if is_backward else first
                old[steps == entry] = initial[number][index]
            is_reset = self.resets[before] & (before > steps) if is_backward else self.resets[steps]
            states[name] = old.masked_fill(is_reset[:, None].to(old.device), 0)
        params, weights = self.layer.pass_weights(index)
        with torch.no_grad():
            known = step_function(params, weights, x[None].to(old))(0, states)
        # Equal cells share one layout, whose values may be another copy's.
        twins = zip(cell.graph, params.cell.graph, strict=True)
        return {value: known[twin].expand(len(steps), -1) for value, twin in twins}


def recurrences(seen: Mapping[str, ModuleTrace], row: int = 0) -> dict[str, Recurrence]:
    """Return each recurrent module's work on one row of a trace's batch, without padding.

    A module that is called a step at a time, as a `Cell` form is, gives one recurrence under the
    name of its first call. A call from zeros, or from the first one's state, begins another.
    """
    chains: dict[int, list[list[Recurrence]]] = defaultdict(list)  # of each module, latest last
    begun = []
    for name, call in seen.items():
        if call.replay is None or row >= next(iter(call.gates.values())).shape[1]:
            continue
        piece, open_chains = _of_call(name, call, row), chains[id(call.module)]
        if (place := _continued(open_chains, piece)) is None:
            begun.append(chain := [piece])
        else:
            (chain := open_chains.pop(place)).append(piece)
        open_chains.append(chain)
    return {chain[0].calls[0]: _joined(chain) for chain in begun}


def _continued(chains: list[list[Recurrence]], piece: Recurrence) -> int | None:
    """Find the chain that ended in this call's first state, or else assume the latest one."""
    start = piece.starts[0]

    def matches(states: Iterable[Tensor]) -> bool:
        return all(a.allclose(b, 1e-4, 1e-6) for a, b in zip(start, states, strict=True))

    if piece.layer.bidirectional or not chains or not any(state.any() for state in start):
        return None
    for place in range(len(chains))[: -MOST_STREAMS - 1 : -1]:
        last = chains[place][-1]
        if len(last.inputs) and matches(last.gates[s][:, -1] for s in last.layer.cell.states):
            return place
    return None if matches(chains[-1][0].starts[0]) else len(chains) - 1


def _of_call(name: str, call: ModuleTrace, row: int) -> Recurrence:
    assert call.replay is not None
    layer, arguments, deviation = call.replay
    x, layout, _, _, initial, resets, _ = checked_call(layer.as_stack(), arguments)
    by_time, lengths = layout.time_first(x)
    steps = len(by_time) if lengths is None else int(lengths[row])
    gates = {gate: values[:, row, :steps] for gate, values in call.gates.items()}
    states = [
        gates[name].new_zeros(gates[name].shape[::2]) if state is None else state[:, row]
        for name, state in zip(layer.cell.states, initial, strict=True)
    ]
    is_reset = torch.zeros(steps, dtype=torch.bool)
    if resets is not None:
        is_reset = layout.time_first(resets[0])[0][:steps, row, 0].bool().cpu()
    inputs = by_time[:steps, row]
    return Recurrence(layer, (name,), inputs, gates, {0: states}, is_reset, deviation, row)


def _joined(chain: list[Recurrence]) -> Recurrence:
    if len(chain) == 1:
        return chain[0]
    starts, step = {}, 0
    for piece in chain:
        starts[step], step = piece.starts[0], step + len(piece.inputs)
    gates = {name: torch.cat([piece.gates[name] for piece in chain], 1) for name in chain[0].gates}
    return replace(
        chain[0],
        calls=tuple(piece.calls[0] for piece in chain),
        inputs=torch.cat([piece.inputs for piece in chain]),
        gates=gates,
        starts=starts,
        resets=torch.cat([piece.resets for piece in chain]),
        deviation=max(piece.deviation for piece in chain),
    )


class TopSteps(NamedTuple):
    """Each field is (units, count, ...), strongest first, with one step at most per sequence."""

    sequences: Tensor
    steps: Tensor
    values: Tensor  # at that step and `around` on each side, with NaN past the ends


def top_steps(sequences: Sequence[Tensor], count: int = 5, around: int = 6) -> TopSteps:
    """Find where each unit is highest, in sequences of (time, units) values such as a gate's."""
    sequences = [values.cpu() for values in sequences]
    peaks = [values.nan_to_num(-torch.inf).max(0) for values in sequences]
    best = torch.stack([peak.values for peak in peaks], 1).topk(min(count, len(peaks))).indices
    steps = torch.stack([peak.indices for peak in peaks], 1).gather(1, best)
    padded = [functional.pad(v, (0, 0, around, around), value=torch.nan) for v in sequences]
    starts = torch.tensor([0, *map(len, padded)]).cumsum(0)
    places = (starts[best] + steps)[..., None] + torch.arange(2 * around + 1)
    return TopSteps(best, steps, torch.cat(padded)[places, torch.arange(len(best))[:, None, None]])
