"""One output value of a convolution: each product, the bias, and the steps to its activation."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from netloupe.errors import UserError
from netloupe.probe.fields import rules
from netloupe.probe.tracing.operations import Observer
from netloupe.probe.tracing.running import (
    Finished,
    as_inputs,
    no_layer,
    own_copy,
    run,
    untouched,
    watching,
)

CONVOLUTIONS = nn.modules.conv._ConvNd
_ACTIVATIONS = (
    "relu hardtanh leaky_relu _prelu_kernel elu gelu silu mish hardswish hardsigmoid tanh sigmoid "
    "softplus"
)


class Step(NamedTuple):
    """One operation on the value. `value` is the model's own result."""

    operation: str  # "batch_norm", "max_pool", "avg_pool", or an elementwise one, such as "add"
    value: float
    terms: dict[str, Any]


@dataclass
class Arithmetic:
    """`(inputs * weights).sum() + bias` is `value`, to within rounding."""

    inputs: Tensor  # (channels of the unit's group, *kernel), zero on padding
    weights: Tensor
    padding: Tensor  # (*kernel), true where a weight meets no input
    first_channel: int
    bias: float | None
    value: float  # the model's own
    after: list[Step] = field(default_factory=list)


def arithmetic(
    model: nn.Module, x: Any, layer: str, channel: int, position: Sequence[int]
) -> Arithmetic:
    """How the convolution `layer` gets one unit's value, for the first item of the batch."""
    follower, known = _Follower((0, channel, *position)), []

    def after(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        if isinstance(module, CONVOLUTIONS):
            known.append(name)
            if name == layer:
                follower.begin(layer)

    with untouched(model), watching(model, after), follower:
        run(model, own_copy(as_inputs(x)))
    if follower.found is None:
        raise no_layer(layer, known)
    return follower.found


class _Follower(Observer):
    """Follows one element from a convolution's result, until an activation has had it."""

    def __init__(self, index: tuple[int, ...]) -> None:
        super().__init__()
        self.index = index
        self.found: Arithmetic | None = None
        self.latest: tuple[dict[str, Any], Tensor] | None = None
        self.tensor: Tensor | None = None

    def begin(self, layer: str) -> None:
        assert self.latest is not None
        given, result = self.latest
        if len(self.index) != result.dim() or not all(
            0 <= i < size for i, size in zip(self.index, result.shape, strict=True)
        ):
            raise UserError(
                f"{layer} has no unit {self.index[1:]}: its output is {tuple(result.shape[1:])}."
            )
        self.found, self.tensor = _products(given, result, self.index), result

    def perform(self, name: str, given: dict[str, Any], written: list[Any], call: Any) -> Any:
        tensors = [value for value in given.values() if isinstance(value, Tensor)]
        if self.found is None or not any(tensor is self.tensor for tensor in tensors):
            output = call()
            if rules.rule_for(name) is rules.convolution:
                self.latest = given, output
            return output
        operation, terms = self._terms(name, given)  # first, as the call may work in place
        output = call()
        self.tensor = output[0] if isinstance(output, tuple) else output
        if operation not in ("clone", "detach", "alias", "_to_copy"):
            self.found.after.append(Step(operation, float(self.tensor[self.index]), terms))
        if name in _ACTIVATIONS.split():
            raise Finished
        return output

    def _terms(self, name: str, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        x, rule = self.tensor, rules.rule_for(name)
        assert x is not None
        if "batch_norm" in name and not given.get("training"):
            names = {"mean": "running_mean", "variance": "running_var", "shift": "bias"}
            terms = {"scale": 1.0, "shift": 0.0, "epsilon": given.get("eps", given.get("epsilon"))}
            for term, argument in (names | {"scale": "weight"}).items():
                if given[argument] is not None:
                    terms[term] = float(given[argument][self.index[1]])
            return "batch_norm", terms
        if rule is rules.pooling and len(given["kernel_size"]) in (1, x.dim() - 2):
            return name[:8], {"window": self._enter_window(x, given)}
        if rule is not rules.elementwise or name == "expand":
            raise Finished
        others = [given[key] for key in ("self", "other") if given.get(key, x) is not x]
        if any(
            torch.broadcast_shapes(x.shape, torch.as_tensor(o).shape) != x.shape for o in others
        ):
            raise Finished
        values = [float(torch.as_tensor(other).expand(x.shape)[self.index]) for other in others]
        return name, {"other": values[0]} if values else {}

    def _enter_window(self, x: Tensor, given: dict[str, Any]) -> list[float]:
        """The values in the pooling window nearest to the element, which becomes its output."""
        places, spans = [], []
        for i, (at, size) in enumerate(zip(self.index[2:], x.shape[2:], strict=True)):
            _, kernel, stride, padding, dilation = rules.window_of(
                given, "", given["kernel_size"], i
            )
            extent = (kernel - 1) * dilation + 1
            place = (2 * (at + padding) - extent + stride) // (2 * stride)
            places.append(max(0, min(place, (size + 2 * padding - extent) // stride)))
            taps = range(places[-1] * stride - padding, size, dilation)[:kernel]
            spans.append([tap for tap in taps if tap >= 0])
            if at not in spans[-1]:
                raise Finished
        window = [float(x[*self.index[:2], *point]) for point in itertools.product(*spans)]
        self.index = (*self.index[:2], *places)
        return window


def _products(given: dict[str, Any], result: Tensor, index: tuple[int, ...]) -> Arithmetic:
    x, weight, channel = given["input"][0], given["weight"], index[1]
    group, within = divmod(channel, result.shape[1] // given["groups"])
    count = len(x) // given["groups"]
    channels = slice(group * count, (group + 1) * count)
    inputs, real = x[channels], torch.ones((), dtype=torch.bool)
    for i, at in enumerate(index[2:]):
        _, kernel, stride, padding, dilation = rules.window_of(given, "", weight.shape[2:], i)
        taps, size = torch.arange(kernel) * dilation - padding, x.shape[1 + i]
        read = (at - taps) / stride if given["transposed"] else at * stride + taps
        real = real[..., None] & (read >= 0) & (read < size) & (read % 1 == 0)
        inputs = inputs.index_select(1 + i, read.long().clamp(0, size - 1).to(x.device))
    weights = weight[channels, within] if given["transposed"] else weight[channel]
    bias = None if given["bias"] is None else float(given["bias"][channel])
    inputs = torch.where(real, inputs.cpu(), 0)
    weights = weights.detach().to("cpu", copy=True)
    return Arithmetic(inputs, weights, ~real, channels.start, bias, float(result[index]))
