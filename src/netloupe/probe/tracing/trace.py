"""`trace`: what every module of a model produced in one forward pass."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from netloupe.nn.graph.diagram import update_near_one
from netloupe.nn.memory import allocating_from
from netloupe.nn.replica import RECURRENT
from netloupe.probe.tracing.copies import Copier
from netloupe.probe.tracing.replay import Replay, replay
from netloupe.probe.tracing.running import clone_inputs, evaluating, hooked, run


@dataclass(frozen=True)
class ModuleTrace:
    """One call of one module."""

    module: nn.Module
    output: Any  # as the module returned it, copied before any in-place operation could change it
    gates: dict[str, Tensor] = field(default_factory=dict)
    """A recurrent module's gates: (layers * directions, batch, time, width), zero on padding."""
    replay: Replay | None = field(default=None, repr=False)  # which gave the gates

    @property
    def update_near_one(self) -> str | None:
        """What a GRU's update gate does to the old state when near 1: "keeps" or "replaces"."""
        return None if self.replay is None else update_near_one(self.replay.layer.cell)


def trace(model: nn.Module, *inputs: Any, **keywords: Any) -> dict[str, ModuleTrace]:
    """Run `model(*inputs, **keywords)` in evaluation mode, and record each module's call.

    The result is by module name, in the order in which calls finish. A second call of a module is
    "name:2", and the model itself is "". The model is left as it was.
    """
    traces: dict[str, ModuleTrace] = {}
    copier = Copier()

    def record(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        replayed: tuple[Any, ...] = ()
        if isinstance(module, RECURRENT):
            with allocating_from(copier.allocate):
                replayed = replay(name, module, args, kwargs, output)
        copy = copier if isinstance(output, Tensor) else partial(tree_map_only, Tensor, copier)
        traces[name] = ModuleTrace(module, copy(output), *replayed)

    with evaluating(model), hooked(model, record):
        run(model, *clone_inputs((inputs, keywords)))
    return traces
