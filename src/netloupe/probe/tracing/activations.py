"""What a model does to its output after its last weights, such as a sigmoid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakTensorKeyDictionary

from netloupe.probe.fields import rules
from netloupe.probe.tracing.operations import Observer
from netloupe.probe.tracing.running import own_copy, run, untouched


class _Recorder(Observer):
    def __init__(self) -> None:
        super().__init__()
        self.operations = WeakTensorKeyDictionary()

    def perform(self, name: str, given: dict[str, Any], written: list[Any], call: Any) -> Any:
        done: frozenset[str] = frozenset()
        if rules.rule_for(name) not in (rules.product, rules.convolution):
            earlier = (self.operations.get(t, ()) for t in _tensors(given))
            done = done.union([name], *earlier)
        output = call()
        for tensor in _tensors(output):
            self.operations[tensor] = done
        return output


def _tensors(value: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def last_operations(
    model: nn.Module, inputs: Sequence[Any], pick: Callable[[Any], Tensor]
) -> frozenset[str]:
    """Return the ATen operations between the last product or convolution and what `pick` takes."""
    with untouched(model), _Recorder() as recorder:
        picked = pick(run(model, own_copy(inputs)))
    return frozenset(recorder.operations.get(picked, ()))
