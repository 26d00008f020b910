"""Where a translator's decoder looks."""

from typing import Any

from torch import Tensor, nn

from netloupe.models.attention import Attention, Pointer
from netloupe.probe.tracing.running import evaluating, run_hooked


def attended(model: nn.Module, *inputs: Any) -> dict[str, Tensor]:
    """Return the weights of each attention or copy layer, as (batch, heads, output, source)."""
    calls: dict[str, tuple[Attention | Pointer, Any]] = {}

    def record(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        if isinstance(module, Attention | Pointer):
            calls[name] = module, args

    with evaluating(model):
        run_hooked(model, inputs, record)
        return {name: module.weights(*args).detach() for name, (module, args) in calls.items()}
