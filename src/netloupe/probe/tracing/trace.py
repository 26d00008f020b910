"""`trace`: what every module of a model produced in one forward pass."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from netloupe.nn.graph.diagram import update_near_one
from netloupe.nn.memory import allocating_from
from netloupe.nn.replica import RECURRENT
from netloupe.probe.tracing.copies import Copier
from netloupe.probe.tracing.replay import Replay, replay
from netloupe.probe.tracing.running import own_copy, run, untouched, watching


@dataclass(frozen=True)
class ModuleTrace:
    """One call of one module."""

    module: nn.Module
    output: Any  # as the module returned it, copied before any in-place operation could change it
    gates: dict[str, Tensor] = field(default_factory=dict)
    """Of a recurrent module: each (layers * directions, batch, time, width), zero on padding."""
    replay: Replay | None = field(default=None, repr=False)  # which gave the gates

    @property
    def update_near_one(self) -> str | None:
        """What a GRU's update gate does to the old state when near 1: "keeps" or "replaces"."""
        return None if self.replay is None else update_near_one(self.replay.layer.cell)


def trace(model: nn.Module, *inputs: Any, **keywords: Any) -> dict[str, ModuleTrace]:
    """Run `model(*inputs, **keywords)` in evaluation mode, and record each module's call.

    The result is by module name, in the order in which calls finish. A second call of a module is
    "name:2", and the model itself is "". The model is left as it was found.
    """
    seen: dict[str, ModuleTrace] = {}
    copy = Copier()

    def record(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        inner: tuple[Any, ...] = ()
        if isinstance(module, RECURRENT):
            with allocating_from(copy.allocate):
                inner = replay(name, module, args, kwargs, output)
        kept = copy(output) if isinstance(output, Tensor) else tree_map_only(Tensor, copy, output)
        seen[name] = ModuleTrace(module, kept, *inner)

    with untouched(model), watching(model, record):
        run(model, *own_copy((inputs, keywords)))
    return seen
