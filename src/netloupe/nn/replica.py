"""Any recurrent module, torch's or ours, as a `Recurrent` that can be examined and altered."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from netloupe.nn.graph.diagram import keeping_gates
from netloupe.nn.graph.equations import Value, ordered
from netloupe.nn.parameters import ParamLayout
from netloupe.nn.recurrent import Recurrent
from netloupe.nn.torch_layout import torch_layouts

RECURRENT: tuple[type[nn.Module], ...] = (
    Recurrent, nn.RNN, nn.LSTM, nn.GRU, nn.RNNCell, nn.LSTMCell, nn.GRUCell,
)  # fmt: skip


@lru_cache(maxsize=256)
def _template(*layouts: ParamLayout, **options: Any) -> Recurrent:
    """Return a layer that looks for its weights under torch's names."""
    sizes = layouts[0].widths.of("input"), layouts[0].widths.of("hidden"), len(layouts)
    layer = Recurrent(layouts[0].cell, *sizes, device="meta", **options)
    layer._use_layouts(layouts)
    return layer


def stored_name(module: nn.Module, name: str) -> str:
    """Return the module's own name for one of its replica's weights."""
    return name.removesuffix("_l0") if isinstance(module, nn.RNNCellBase) else name


def replica(module: Any, change: Callable[[Tensor], Tensor] = lambda weight: weight) -> Recurrent:
    """Return a layer in evaluation mode with the module's current weights, each after `change`.

    One of torch's `Cell` forms becomes a layer of one direction. Use `unroll`: a call would run the
    module's hooks.
    """
    template = module
    if not isinstance(module, Recurrent):
        options = {name: getattr(module, name, False) for name in ("batch_first", "bidirectional")}
        template = _template(*torch_layouts(module), **options)
    weights = {n: change(getattr(module, stored_name(module, n))) for n in template.weight_names}
    layer: Recurrent = object.__new__(type(template))
    layer.__dict__.update(template.__dict__, _parameters=weights, training=False)
    return layer


def recurrent_matrices(layer: Recurrent, index: int) -> dict[str, Tensor]:
    """Return a view of each matrix that multiplies an old state, by the name of its `linear`.

    `index` counts layers and directions, as the first axis of a state does.
    """
    params, weights = layer.pass_weights(index)
    new = [params.cell.values[name] for name in params.cell.states]

    @cache
    def is_old(value: Value) -> bool:
        is_elementwise = value.op != "linear" and value not in new
        return value.op == "state" or (is_elementwise and any(map(is_old, value.args)))

    blocks: dict[str, Tensor] = {}
    for linear in params.cell.linears:
        for position, arg in enumerate(linear.args):
            if is_old(arg):
                name = linear.name if linear.name not in blocks else f"{linear.name}:{position}"
                blocks[name] = params.matrix(weights, linear, position)
    return blocks


def biases(layer: Recurrent, index: int) -> dict[str, Tensor]:
    """Return a view of each `linear`'s bias by its name. Of torch's two biases, it is the first."""
    params, weights = layer.pass_weights(index)
    return {
        linear.name: weights[parameter][row : row + params.widths[linear]]
        for linear in params.cell.linears
        for parameter, row, _ in params.vectors.get(linear.name, ())[:1]
    }


@torch.no_grad()
def favour_keeping(layer: Recurrent, amount: float) -> None:
    """Move the bias of each forget or update gate by `amount`, toward keeping the old state."""
    for gate, keeps in keeping_gates(layer.cell).items():
        linear = next((v.name for v in reversed(ordered([gate])) if v.bias), "")
        for index in range(layer.passes):
            if (bias := biases(layer, index).get(linear)) is not None:
                bias += amount if keeps else -amount
