"""What a model does to its output after its last weights, such as a sigmoid."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

from netloupe.probe.fields import rules
from netloupe.probe.tracing.operations import OperationObserver
from netloupe.probe.tracing.running import clone_inputs, evaluating, run, tensors_in


class _Recorder(OperationObserver):
    def __init__(self) -> None:
        super().__init__()
        self.operations = WeakTensorKeyDictionary()

    def observe(self, name: str, arguments: dict[str, Any], written: list[Any], call: Any) -> Any:
        done: frozenset[str] = frozenset()
        if rules.rule_for(name) not in (rules.product, rules.convolution):
            earlier = (self.operations.get(t, ()) for t in tensors_in(arguments))
            done = done.union([name], *earlier)
        output = call()
        for tensor in tensors_in(output):
            self.operations[tensor] = done
        return output


def last_operations(
    model: nn.Module, inputs: Sequence[Any], pick: Callable[[Any], Tensor]
) -> frozenset[str]:
    """Return the ATen operations between the last product or convolution and what `pick` takes."""
    with evaluating(model), _Recorder() as recorder:
        picked = pick(run(model, clone_inputs(inputs)))
    return frozenset(recorder.operations.get(picked, ()))
