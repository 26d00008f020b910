"""Where a translator's decoder looks."""

from __future__ import annotations

from typing import Any

from torch import Tensor, nn

from netloupe.models.attention import Attention, Pointer
from netloupe.probe.tracing.running import run, untouched, watching


def attended(model: nn.Module, *inputs: Any) -> dict[str, Tensor]:
    """The weights of each attention layer and any copying, as (batch, heads, output, source)."""
    given: dict[str, tuple[Attention | Pointer, Any]] = {}

    def record(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        if isinstance(module, Attention | Pointer):
            given[name] = module, args

    with untouched(model):
        with watching(model, record):
            run(model, inputs)
        return {name: module.weights(*args).detach() for name, (module, args) in given.items()}
