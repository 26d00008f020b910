"""Reverse-mode differentiation of a lowered graph. The derivative is more of the same graph."""

import math
from collections.abc import Callable, Iterable, Sequence

from netloupe.nn.compiler.lowering import if_at_most, row_sum
from netloupe.nn.graph.equations import Value, exp, ordered
from netloupe.nn.parameters import Widths

ZERO = Value("constant", number=0.0)


def _route(g: Value, a: Value, b: Value) -> tuple[Value, Value]:
    return if_at_most(a, b, g, 0), if_at_most(a, b, 0, g)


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
    "if_at_most": lambda g, y, a, b, *_: (None, None, *_route(g, a, b)),
    "sum": lambda g, y, a: (g,),
    "peak": lambda g, y, a: (None,),  # only softmax uses it, and softmax ignores a shift
}


def differentiate(
    seeds: Sequence[tuple[Value, Value]],
    widths: Widths,
    groups: Sequence[Sequence[Value]],
    transpose: Callable[[int, list[Value]], Iterable[Value | None]],
) -> dict[Value, Value]:
    """Return the gradient of each value that has one.

    `seeds` pairs values with the gradients that arrive for them. Each of `groups` holds linears
    with the same inputs, and `transpose(i, gradients)` yields those inputs' gradients.
    """
    gradients: dict[Value, Value] = {}

    def add(value: Value, gradient: Value | None, width: int) -> None:
        if gradient is not None and value.op != "constant":
            if widths[value] < width:
                gradient = row_sum(gradient, width)  # the value was broadcast
            gradients[value] = gradients[value] + gradient if value in gradients else gradient

    for value, gradient in seeds:
        add(value, gradient, widths[value])
    waiting = [set(group) for group in groups]
    for value in reversed(ordered([*(v for v, _ in seeds), *(v for g in groups for v in g)])):
        if value.op == "linear":
            index = next(i for i, group in enumerate(waiting) if value in group)
            waiting[index].remove(value)
            if not waiting[index]:  # shared inputs come before every linear of the group
                of_group = [gradients.setdefault(linear, ZERO) for linear in groups[index]]
                for arg, arg_gradient in zip(value.args, transpose(index, of_group), strict=True):
                    add(arg, arg_gradient, widths[arg])
        elif value.args and value in gradients:
            arg_gradients = _RULES[value.op](gradients[value], value, *value.args)
            for arg, arg_gradient in zip(value.args, arg_gradients, strict=True):
                add(arg, arg_gradient, widths[value])
    return gradients
