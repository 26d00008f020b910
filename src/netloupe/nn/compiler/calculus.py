"""A cell's graph in the kernel's few primitives, and its derivative as more of the same graph."""

import math
from collections.abc import Callable, Mapping, Sequence

from netloupe.nn.graph.equations import (
    Operand,
    Value,
    apply,
    exp,
    log,
    ordered,
    rewrite,
    sigmoid,
    sqrt,
)
from netloupe.nn.wiring import Widths


def if_at_most(a: Operand, b: Operand, then: Operand, otherwise: Operand) -> Value:
    """A comparison with NaN is false, so NaN survives wherever it is in `otherwise`."""
    return apply("if_at_most", a, b, then, otherwise)


def total(value: Value, width: int) -> Value:
    return Value("sum", (value,), size=width)


def _clamp(v: Value, low: float, high: float) -> Value:
    return if_at_most(v, low, low, if_at_most(high, v, high, v))


def _maximum(a: Value, b: Value) -> Value:
    # A tie shares the gradient, as in torch. a + b is reached only to pass a NaN on.
    return if_at_most(a, b, if_at_most(b, a, (a + b) * 0.5, b), if_at_most(b, a, a, a + b))


def _softmax(v: Value, width: int) -> Value:
    powers = exp(v - Value("peak", (v,), size=width))
    return powers * (1 / total(powers, width))


def _layer_norm(v: Value, width: int) -> Value:
    centred = v - total(v, width) / width
    return centred * (1 / sqrt(total(centred * centred, width) / width + 1e-5))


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
    """The same values, computed with primitives alone."""

    def rule(value: Value) -> Value:
        if value.op in _ACROSS_THE_WIDTH:
            return _ACROSS_THE_WIDTH[value.op](value.args[0], widths[value])
        return _ELEMENTWISE[value.op](*value.args) if value.op in _ELEMENTWISE else value

    return rewrite(values, rule)


# From the gradient g of a primitive's result y, and its operands, the gradient of each operand.
_RULES: dict[str, Callable[..., Sequence[Value | None]]] = {
    "add": lambda g, y, a, b: (g, g),
    "sub": lambda g, y, a, b: (g, -g),
    "mul": lambda g, y, a, b: (g * b, g * a),
    "div": lambda g, y, a, b: (g / b, -(g * y) / b),
    "neg": lambda g, y, a: (-g,),
    "exp": lambda g, y, a: (g * y,),
    "log": lambda g, y, a: (g / a,),
    "sqrt": lambda g, y, a: (g / (y + y),),
    "sigmoid": lambda g, y, a: (g * (y * (1 - y)),),
    "tanh": lambda g, y, a: (g * (1 - y * y),),
    "normal_cdf": lambda g, y, a: (g * exp(-0.5 * a * a) * (2 * math.pi) ** -0.5,),
    "if_at_most": lambda g, y, a, b, *_: (
        None,
        None,
        if_at_most(a, b, g, 0),
        if_at_most(a, b, 0, g),
    ),
    "sum": lambda g, y, a: (g,),
    "peak": lambda g, y, a: (None,),  # only softmax uses it, and softmax ignores a shift
}


def differentiate(
    seeds: Sequence[tuple[Value, Value]],
    widths: Widths,
    groups: Sequence[Sequence[Value]],
    through_linears: Callable[[int, list[Value]], Sequence[Value | None]],
) -> dict[Value, Value]:
    """Reverse-mode differentiation: the gradient of each value that has one.

    `seeds` pairs values with the gradients that arrive for them. Each of `groups` holds linears
    with the same inputs, and `through_linears(i, gradients)` gives those inputs' gradients.
    """
    gradients: dict[Value, Value] = {}

    def add(value: Value, gradient: Value | None, width: int) -> None:
        if gradient is not None and value.op != "constant":
            if widths[value] < width:
                gradient = total(gradient, width)  # the value was broadcast
            gradients[value] = gradients[value] + gradient if value in gradients else gradient

    for value, gradient in seeds:
        add(value, gradient, widths[value])
    zero = Value("constant", number=0.0)
    waiting = [set(group) for group in groups]
    for value in reversed(ordered([*(v for v, _ in seeds), *(v for g in groups for v in g)])):
        if value.op == "linear":
            index = next(i for i, group in enumerate(waiting) if value in group)
            waiting[index].remove(value)
            if not waiting[index]:  # shared inputs come before every linear of the group
                known = [gradients.setdefault(linear, zero) for linear in groups[index]]
                for arg, back in zip(value.args, through_linears(index, known), strict=True):
                    add(arg, back, widths[arg])
        elif value.args and value in gradients:
            backs = _RULES[value.op](gradients[value], value, *value.args)
            for arg, back in zip(value.args, backs, strict=True):
                add(arg, back, widths[value])
    return gradients
