"""`trace`: what every module of a model produced in one forward pass."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from netloupe.nn import Recurrent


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
    calls: Counter[str] = Counter()
    names = {module: name for name, module in model.named_modules()}

    def record(module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        name = names[module]
        calls[name] += 1
        gates = module.unroll(*args, **kwargs).gates if isinstance(module, Recurrent) else {}
        key = name if calls[name] == 1 else f"{name}:{calls[name]}"
        seen[key] = Seen(module, tree_map_only(Tensor, Tensor.clone, output), gates)

    modes = {module: module.training for module in names}
    hooks = [module.register_forward_hook(record, with_kwargs=True) for module in names]
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            model.eval()(*inputs, **keywords)
    finally:
        for hook in hooks:
            hook.remove()
        for module, training in modes.items():
            module.training = training
    return seen
