"""The words that a cell is written in.

Calling a cell's function does no arithmetic. Its arguments are `Value`s, and each operation on
them returns another `Value` that remembers its operands, so the result is the graph of one step.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn, TypeVar

import torch
from torch.nn import functional

from netloupe.errors import UserError

T = TypeVar("T")
Size = int | str
"""A width: a number, or a name such as "hidden" that the layer gives a number to."""

OPERATIONS: dict[str, tuple[int, Callable[..., torch.Tensor]]] = {
    "add": (2, torch.add),
    "sub": (2, torch.sub),
    "mul": (2, torch.mul),
    "div": (2, torch.div),
    "maximum": (2, torch.maximum),
    "minimum": (2, torch.minimum),
    "neg": (1, torch.neg),
    "abs": (1, torch.abs),
    "exp": (1, torch.exp),
    "log": (1, torch.log),
    "sqrt": (1, torch.sqrt),
    "sigmoid": (1, torch.sigmoid),
    "tanh": (1, torch.tanh),
    "relu": (1, torch.relu),
    "leaky_relu": (1, functional.leaky_relu),
    "elu": (1, functional.elu),
    "gelu": (1, functional.gelu),
    "silu": (1, functional.silu),
    "softplus": (1, functional.softplus),
    "softsign": (1, functional.softsign),
    "hardsigmoid": (1, functional.hardsigmoid),
    "hardtanh": (1, functional.hardtanh),
    "softmax": (1, partial(torch.softmax, dim=-1)),
    "layer_norm": (1, lambda value: functional.layer_norm(value, value.shape[-1:])),
    "if_at_most": (4, lambda a, b, then, otherwise: torch.where(a <= b, then, otherwise)),
}
"""Each operation's number of operands, and the PyTorch function that defines it."""


class CellError(UserError):
    """A cell's definition is wrong. The message names the line and the cure."""


def calling_line() -> str:
    """Return the file and line of the nearest caller outside this module and torch."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith((__name__, "torch")):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}"


def _refuse(problem: str) -> NoReturn:
    raise CellError(f"{calling_line()}: {problem}")


def _operator(op: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    return lambda self, other: apply(op, other, self) if reflected else apply(op, self, other)


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """One vector in one step of a cell."""

    op: str
    args: tuple[Value, ...] = ()
    name: str = ""
    size: Size | None = None
    number: float | None = None  # a constant's value, or what a weight starts at
    bias: bool = False
    line: str = field(default_factory=calling_line)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)

    def __neg__(self) -> Value:
        return apply("neg", self)

    def __abs__(self) -> Value:
        return apply("abs", self)

    def __pow__(self, exponent: int) -> Value:
        if not isinstance(exponent, int) or not 1 <= exponent <= 8:
            _refuse("a power must be a whole number from 1 to 8. Use sqrt, exp or log for others.")
        return self if exponent == 1 else self ** (exponent - 1) * self

    def _branch(self, *_: object) -> NoReturn:
        _refuse("a cell cannot compare or branch on its values. Use a gate, maximum or minimum.")

    def _slice(self, *_: object) -> NoReturn:
        _refuse("a cell's values cannot be sliced or split. Use one linear(...) for each gate.")

    def _product(self, *_: object) -> NoReturn:
        _refuse('write a matrix product as linear("name", value, bias=False).')

    __bool__ = __lt__ = __le__ = __gt__ = __ge__ = __float__ = _branch
    __getitem__ = chunk = split = _slice
    __matmul__ = __rmatmul__ = _product

    @classmethod
    def __torch_function__(cls, function: Callable[..., Any], *_: object, **__: object) -> NoReturn:
        name = function.__name__
        if name in ("cat", "concat", "stack"):
            _refuse('linear("name", a, b) joins its inputs itself: drop the concatenation.')
        _refuse(
            f"torch's {name} works on tensors, and a cell holds none. Use linear, weight, "
            "numbers and the activations of netloupe.nn."
        )


Operand = Value | float


def as_value(operand: object) -> Value:
    if isinstance(operand, Value):
        return operand
    if isinstance(operand, int | float):
        return Value("constant", number=float(operand))
    _refuse(
        f"a cell computes with its own values and plain numbers, not a {type(operand).__name__}. "
        'For a learned vector, use weight("name").'
    )


def apply(op: str, *operands: Operand) -> Value:
    return Value(op, tuple(map(as_value, operands)))


def linear(name: str, *inputs: Value, size: Size | None = None, bias: bool = True) -> Value:
    """A learned affine map of the joined inputs, W[a, b, ...] + b, `size` or hidden wide."""
    if not isinstance(name, str) or not inputs:
        _refuse('linear takes a name and then its inputs, as in linear("forget", h, x).')
    size = "hidden" if size is None else size
    return Value("linear", tuple(map(as_value, inputs)), name, size, bias=bool(bias))


def weight(name: str, size: Size | None = None, start: float | None = None) -> Value:
    """A learned vector for elementwise use. It starts at random, or filled with `start`."""
    number = None if start is None else float(start)
    return Value("weight", name=name, size="hidden" if size is None else size, number=number)


def layer_norm(value: Value, name: str | None = None, size: Size | None = None) -> Value:
    """Zero mean and unit variance across the width; with a name, a learned gain and shift too."""
    normal = apply("layer_norm", value)
    if name is None:
        return normal
    return weight(f"{name}_gain", size, start=1) * normal + weight(f"{name}_shift", size, start=0)


def maximum(a: Operand, b: Operand) -> Value:
    """The larger of the two, element by element."""
    return apply("maximum", a, b)


def minimum(a: Operand, b: Operand) -> Value:
    """The smaller of the two, element by element."""
    return apply("minimum", a, b)


def _activation(op: str) -> Callable[[Value], Value]:
    def activation(value: Value) -> Value:
        return apply(op, value)

    activation.__name__ = activation.__qualname__ = op
    activation.__doc__ = f"PyTorch's `{op}` with its default settings, for use inside a cell."
    return activation


sigmoid = _activation("sigmoid")
tanh = _activation("tanh")
relu = _activation("relu")
leaky_relu = _activation("leaky_relu")
elu = _activation("elu")
gelu = _activation("gelu")
silu = _activation("silu")
softplus = _activation("softplus")
softsign = _activation("softsign")
hardsigmoid = _activation("hardsigmoid")
hardtanh = _activation("hardtanh")
softmax = _activation("softmax")
exp = _activation("exp")
log = _activation("log")
sqrt = _activation("sqrt")


def ordered(roots: Iterable[Value]) -> list[Value]:
    """Return every value that the roots are computed from, each after its operands."""
    seen: dict[Value, None] = {}

    def visit(value: Value) -> None:
        if value not in seen:
            for arg in value.args:
                visit(arg)
            seen[value] = None

    for root in roots:
        visit(root)
    return list(seen)


def rewrite(roots: Mapping[str, Value], rule: Callable[[Value], Value]) -> dict[str, Value]:
    """Return the same graph with `rule` applied to each value, after its operands."""
    new: dict[Value, Value] = {}
    for value in ordered(roots.values()):
        args = tuple(new[arg] for arg in value.args)
        new[value] = rule(replace(value, args=args) if args else value)
    return {name: new[value] for name, value in roots.items()}


def evaluate(
    graph: Iterable[Value],
    leaves: Mapping[Value, T],
    states: Mapping[str, T],
    compute: Callable[[Value, list[T]], T],
) -> dict[Value, T]:
    """Interpret one step. `compute(value, operands)` gives each value that has operands."""
    known = dict(leaves)
    for value in graph:
        if value.op == "state":
            known[value] = states[value.name]
        elif value.args:
            known[value] = compute(value, [known[arg] for arg in value.args])
    return known
