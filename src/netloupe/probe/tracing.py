"""`trace`: what every module of a model produced in one forward pass."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from netloupe.nn import Recurrent
from netloupe.probe.copies import Copier
from netloupe.probe.running import own_copy, run, untouched, watching


@dataclass(frozen=True)
class Seen:
    """One call of one module."""

    module: nn.Module
    output: Any  # as the module returned it, copied before any in-place operation could change it
    gates: dict[str, Tensor] = field(default_factory=dict)
    """For netloupe's recurrent layers, each (layers * directions, batch, time, width)."""


def trace(model: nn.Module, *inputs: Any, **keywords: Any) -> dict[str, Seen]:
    """Run `model(*inputs, **keywords)` in evaluation mode, and record each module's call.

    The result is by module name, in the order in which calls finish. A second call of a module is
    "name:2", and the model itself is "". The model is left as it was found.
    """
    seen: dict[str, Seen] = {}
    copy = Copier()

    def record(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        gates = module.unroll(*args, **kwargs).gates if isinstance(module, Recurrent) else {}
        kept = copy(output) if isinstance(output, Tensor) else tree_map_only(Tensor, copy, output)
        seen[name] = Seen(module, kept, gates)

    with untouched(model), watching(model, record):
        run(model, *own_copy((inputs, keywords)))
    return seen
