"""One output value of a convolution: each product, the bias, and the steps to its activation."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from netloupe.errors import UserError
from netloupe.probe.fields import rules
from netloupe.probe.tracing.operations import OperationObserver
from netloupe.probe.tracing.running import StopForward, as_inputs, evaluating, no_layer, run_hooked

CONVOLUTIONS = nn.modules.conv._ConvNd
_ACTIVATIONS = (
    "relu hardtanh leaky_relu _prelu_kernel elu gelu silu mish hardswish hardsigmoid tanh sigmoid "
    "softplus"
)


class AppliedOperation(NamedTuple):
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
    after: list[AppliedOperation] = field(default_factory=list)


def arithmetic(
    model: nn.Module, x: Any, layer: str, channel: int, position: Sequence[int]
) -> Arithmetic:
    """Return how the convolution `layer` gets one unit's value, in the batch's first example."""
    tracker, names = _ElementTracker((0, channel, *position)), []

    def after(name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        if isinstance(module, CONVOLUTIONS):
            names.append(name)
            if name == layer:
                tracker.begin(layer)

    with evaluating(model), tracker:
        run_hooked(model, as_inputs(x), after)
    if tracker.arithmetic is None:
        raise no_layer(layer, names)
    return tracker.arithmetic


class _ElementTracker(OperationObserver):
    """Follows one element of a convolution's result until it has passed an activation."""

    def __init__(self, index: tuple[int, ...]) -> None:
        super().__init__()
        self.index = index
        self.arithmetic: Arithmetic | None = None
        self.last_convolution: tuple[dict[str, Any], Tensor] | None = None
        self.tensor: Tensor | None = None

    def begin(self, layer: str) -> None:
        assert self.last_convolution is not None
        arguments, result = self.last_convolution
        is_inside = all(0 <= i < size for i, size in zip(self.index, result.shape, strict=False))
        if len(self.index) != result.dim() or not is_inside:
            shape = tuple(result.shape[1:])
            raise UserError(f"{layer} has no unit {self.index[1:]}: its output is {shape}.")
        self.arithmetic, self.tensor = _products(arguments, result, self.index), result

    def observe(self, name: str, arguments: dict[str, Any], written: list[Any], call: Any) -> Any:
        tensors = [value for value in arguments.values() if isinstance(value, Tensor)]
        if self.arithmetic is None or not any(tensor is self.tensor for tensor in tensors):
            output = call()
            if rules.rule_for(name) is rules.convolution:
                self.last_convolution = arguments, output
            return output
        operation, terms = self._terms(name, arguments)  # first, as the call may work in place
        output = call()
        self.tensor = output[0] if isinstance(output, tuple) else output
        if operation not in ("clone", "detach", "alias", "_to_copy"):
            value = float(self.tensor[self.index])
            self.arithmetic.after.append(AppliedOperation(operation, value, terms))
        if name in _ACTIVATIONS.split():
            raise StopForward
        return output

    def _terms(self, name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        x, rule = self.tensor, rules.rule_for(name)
        assert x is not None
        if "batch_norm" in name and not arguments.get("training"):
            names = {"mean": "running_mean", "variance": "running_var", "shift": "bias"}
            epsilon = arguments.get("eps", arguments.get("epsilon"))
            terms = {"scale": 1.0, "shift": 0.0, "epsilon": epsilon}
            for term, argument in (names | {"scale": "weight"}).items():
                if arguments[argument] is not None:
                    terms[term] = float(arguments[argument][self.index[1]])
            return "batch_norm", terms
        if rule is rules.pooling and len(arguments["kernel_size"]) in (1, x.dim() - 2):
            return name[:8], {"window": self._enter_window(x, arguments)}
        if rule is not rules.elementwise or name == "expand":
            raise StopForward
        others = [arguments[key] for key in ("self", "other") if arguments.get(key, x) is not x]
        others = [torch.as_tensor(other) for other in others]
        if any(torch.broadcast_shapes(x.shape, other.shape) != x.shape for other in others):
            raise StopForward
        values = [float(other.expand(x.shape)[self.index]) for other in others]
        return name, {"other": values[0]} if values else {}

    def _enter_window(self, x: Tensor, arguments: dict[str, Any]) -> list[float]:
        """Return the values in the element's pooling window, and go on to follow its output."""
        places, spans = [], []
        for i, (at, size) in enumerate(zip(self.index[2:], x.shape[2:], strict=True)):
            geometry = rules.window_of(arguments, "", arguments["kernel_size"], i)
            _, kernel, stride, padding, dilation = geometry
            extent = (kernel - 1) * dilation + 1
            place = (2 * (at + padding) - extent + stride) // (2 * stride)
            places.append(max(0, min(place, (size + 2 * padding - extent) // stride)))
            taps = range(places[-1] * stride - padding, size, dilation)[:kernel]
            spans.append([tap for tap in taps if tap >= 0])
            if at not in spans[-1]:
                raise StopForward
        window = [float(x[*self.index[:2], *point]) for point in itertools.product(*spans)]
        self.index = (*self.index[:2], *places)
        return window


def _products(arguments: dict[str, Any], result: Tensor, index: tuple[int, ...]) -> Arithmetic:
    x, weight, channel = arguments["input"][0], arguments["weight"], index[1]
    group, within = divmod(channel, result.shape[1] // arguments["groups"])
    count = len(x) // arguments["groups"]
    channels = slice(group * count, (group + 1) * count)
    inputs, is_input = x[channels], torch.ones((), dtype=torch.bool)
    for i, at in enumerate(index[2:]):
        _, kernel, stride, padding, dilation = rules.window_of(arguments, "", weight.shape[2:], i)
        taps, size = torch.arange(kernel) * dilation - padding, x.shape[1 + i]
        read = (at - taps) / stride if arguments["transposed"] else at * stride + taps
        is_input = is_input[..., None] & (read >= 0) & (read < size) & (read % 1 == 0)
        inputs = inputs.index_select(1 + i, read.long().clamp(0, size - 1).to(x.device))
    weights = weight[channels, within] if arguments["transposed"] else weight[channel]
    bias = None if arguments["bias"] is None else float(arguments["bias"][channel])
    inputs = torch.where(is_input, inputs.cpu(), 0)
    weights = weights.detach().to("cpu", copy=True)
    return Arithmetic(inputs, weights, ~is_input, channels.start, bias, float(result[index]))
