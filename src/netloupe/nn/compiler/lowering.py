"""Lowering: rewrites a cell's operations into the few primitives that a target implements."""

from collections.abc import Callable, Mapping

from netloupe.nn.graph.equations import Operand, Value, apply, exp, log, rewrite, sigmoid, sqrt
from netloupe.nn.parameters import Widths


def if_at_most(a: Operand, b: Operand, then: Operand, otherwise: Operand) -> Value:
    """A comparison with NaN is false, so NaN survives wherever it is in `otherwise`."""
    return apply("if_at_most", a, b, then, otherwise)


def row_sum(value: Value, width: int) -> Value:
    return Value("sum", (value,), size=width)


def _clamp(v: Value, low: float, high: float) -> Value:
    return if_at_most(v, low, low, if_at_most(high, v, high, v))


def _maximum(a: Value, b: Value) -> Value:
    # A tie shares the gradient, as in torch. a + b is reached only to pass a NaN on.
    return if_at_most(a, b, if_at_most(b, a, (a + b) * 0.5, b), if_at_most(b, a, a, a + b))


def _softmax(v: Value, width: int) -> Value:
    powers = exp(v - Value("peak", (v,), size=width))
    return powers * (1 / row_sum(powers, width))


def _layer_norm(v: Value, width: int) -> Value:
    centred = v - row_sum(v, width) / width
    return centred * (1 / sqrt(row_sum(centred * centred, width) / width + 1e-5))


# The branch that is not taken is still differentiated, so it must stay finite.
_ELEMENTWISE: dict[str, Callable[..., Value]] = {
    "relu": lambda v: if_at_most(v, 0, 0, v),
    "abs": lambda v: if_at_most(v, 0, 0, v) + if_at_most(0, v, 0, -v),
    "leaky_relu": lambda v: if_at_most(v, 0, 0.01 * v, v),
    "elu": lambda v: if_at_most(v, 0, exp(if_at_most(v, 0, v, 0)) - 1, v),
    "gelu": lambda v: v * apply("normal_cdf", v),
    "silu": lambda v: v * sigmoid(v),
    "softplus": lambda v: if_at_most(v, 20, log(1 + exp(if_at_most(v, 20, v, 0))), v),
    "softsign": lambda v: v / (1 + _ELEMENTWISE["abs"](v)),
    "hardsigmoid": lambda v: _clamp(v, -3, 3) / 6 + 0.5,
    "hardtanh": lambda v: _clamp(v, -1, 1),
    "maximum": _maximum,
    "minimum": lambda a, b: -_maximum(-a, -b),
}
_ACROSS_THE_WIDTH = {"softmax": _softmax, "layer_norm": _layer_norm}


def lower(values: Mapping[str, Value], widths: Widths) -> dict[str, Value]:
    """Return the same values, computed with primitives alone."""

    def rule(value: Value) -> Value:
        if value.op in _ACROSS_THE_WIDTH:
            return _ACROSS_THE_WIDTH[value.op](value.args[0], widths[value])
        return _ELEMENTWISE[value.op](*value.args) if value.op in _ELEMENTWISE else value

    return rewrite(values, rule)
