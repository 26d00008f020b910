"""Which operation gave a model's output its values, such as a sigmoid or a matrix product."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from netloupe.probe.operations import Observer
from netloupe.probe.running import first_tensor, own_copy, run, untouched

LAST_OPERATIONS, LARGEST = 64, 2**16  # that are remembered; values in the result of one


class _Recorder(Observer):
    def __init__(self) -> None:
        super().__init__()
        self.results: deque[tuple[str, Tensor]] = deque(maxlen=LAST_OPERATIONS)

    def perform(self, name: str, given: dict[str, Any], written: list[Any], call: Any) -> Any:
        output = call()
        result = first_tensor(output)
        if result is None or result.layout is not torch.strided or result.is_nested:
            return output
        if result.is_floating_point() and result.numel() <= LARGEST:
            self.results.append((name, result.clone()))
        return output


def last_operation(model: nn.Module, inputs: Sequence[Any], pick: Callable[[Any], Tensor]) -> str:
    """Return the ATen name of the operation that computed the tensor that `pick` takes.

    That is the earliest of the last operations whose result holds all of the tensor's values, so
    reshaping, indexing and copying do not count.
    """
    with untouched(model), _Recorder() as recorder:
        picked = pick(run(model, own_copy(inputs)))
    values = picked.cpu().double().flatten()
    return next(
        (
            name
            for name, result in recorder.results
            if torch.isin(values, result.cpu().double().flatten()).all()
        ),
        "",
    )
