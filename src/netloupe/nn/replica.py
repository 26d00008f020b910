"""Any recurrent module, torch's or ours, as a `Recurrent` that can be examined and altered."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from netloupe.nn.graph.diagram import keeping_gates
from netloupe.nn.graph.equations import Value, ordered
from netloupe.nn.like_torch import LikeTorch, TorchLayout
from netloupe.nn.recurrent import Recurrent

RECURRENT: tuple[type[nn.Module], ...] = (
    Recurrent, nn.RNN, nn.LSTM, nn.GRU, nn.RNNCell, nn.LSTMCell, nn.GRUCell,
)  # fmt: skip
_blank = lru_cache(maxsize=256)(LikeTorch)


def stored_name(module: nn.Module, name: str) -> str:
    """What the module calls one of its replica's weights."""
    return name.removesuffix("_l0") if isinstance(module, nn.RNNCellBase) else name


def replica(module: Any, change: Callable[[Tensor], Tensor] = lambda weight: weight) -> Recurrent:
    """A layer in evaluation mode with the module's weights as they are now, each after `change`.

    One of torch's `Cell` forms becomes a layer of one direction. Use `unroll`: a call would run the
    module's hooks.
    """
    like = module
    if not isinstance(module, Recurrent):
        like = _blank(TorchLayout.of(module), getattr(module, "batch_first", False))
    weights = {n: change(getattr(module, stored_name(module, n))) for n in like.weight_names}
    layer: Recurrent = object.__new__(type(like))
    layer.__dict__.update(like.__dict__, _parameters=weights, training=False)
    return layer


def recurrent_matrices(layer: Recurrent, index: int) -> dict[str, Tensor]:
    """By the name of each `linear`, a view of the block that multiplies an old state.

    `index` counts layers and directions, as the first axis of a state does.
    """
    wiring, weights = layer.wired(index)
    new = [wiring.cell.values[name] for name in wiring.cell.states]

    @cache
    def is_old(value: Value) -> bool:
        is_elementwise = value.op != "linear" and value not in new
        return value.op == "state" or (is_elementwise and any(map(is_old, value.args)))

    blocks: dict[str, Tensor] = {}
    for linear in (value for value in wiring.cell.graph if value.op == "linear"):
        for position, arg in enumerate(linear.args):
            if is_old(arg):
                parameter, row, column = wiring.matrices[linear.name, position]
                rows, columns = wiring.widths[linear], wiring.widths[arg]
                name = linear.name if linear.name not in blocks else f"{linear.name}:{position}"
                blocks[name] = weights[parameter][row : row + rows, column : column + columns]
    return blocks


def biases(layer: Recurrent, index: int) -> dict[str, Tensor]:
    """By the name of each `linear`, a view of its bias, or of the first of torch's two."""
    wiring, weights = layer.wired(index)
    linears = [v for v in wiring.cell.graph if v.op == "linear" and wiring.vectors.get(v.name)]
    pieces = [wiring.vectors[linear.name][0] for linear in linears]
    return {
        linear.name: weights[parameter][row : row + wiring.widths[linear]]
        for linear, (parameter, row, _) in zip(linears, pieces, strict=True)
    }


@torch.no_grad()
def favour_keeping(layer: Recurrent, amount: float) -> None:
    """Moves the bias of each forget or update gate by `amount`, toward keeping the old state."""
    for gate, keeps in keeping_gates(layer.cell).items():
        linear = next((v.name for v in reversed(ordered([gate])) if v.bias), "")
        for index in range(layer.passes):
            if (bias := biases(layer, index).get(linear)) is not None:
                bias += amount if keeps else -amount
