"""`@cell`: a function's equations as a graph that can be checked, stored and rewritten."""

from __future__ import annotations

import inspect
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, overload

from netloupe.nn.graph.equations import OPERATIONS, CellError, Size, Value, apply, ordered, rewrite
from netloupe.nn.graph.printing import MATHML, equations

MAX_OPERATIONS, MAX_WIDTH = 400, 2**20
MASK = "dropout mask"
LEAVES = ("input", "state", "reset", "weight", "constant")
Equations = Callable[..., Mapping[str, Value]]


@dataclass(frozen=True, eq=False, repr=False)
class Cell:
    """One step of a recurrence. Cells with the same equations are equal."""

    name: str
    states: dict[str, Size]  # in the order in which they travel
    values: dict[str, Value]  # the new states, and whatever else is worth watching
    output: str

    def __post_init__(self) -> None:
        learned: dict[str, Value] = {}
        for value in self.graph:
            if value.op not in ("linear", "weight"):
                continue
            if not (isinstance(value.name, str) and value.name.isidentifier()):
                raise CellError(f"{value.line}: {value.name!r} is not a valid Python name.")
            if learned.setdefault(value.name, value) is not value:
                raise CellError(
                    f"{value.line}: the name {value.name!r} is used twice. Give each linear and "
                    "weight its own name, and keep the result in a variable to use it again."
                )

    @cached_property
    def graph(self) -> list[Value]:
        return ordered(self.values.values())

    @cached_property
    def linears(self) -> list[Value]:
        return [value for value in self.graph if value.op == "linear"]

    @cached_property
    def _signature(self) -> str:
        return json.dumps(self.to_tree())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cell) and self._signature == other._signature

    def __hash__(self) -> int:
        return hash(self._signature)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cell.from_tree, (self.to_tree(),)

    def __repr__(self) -> str:
        lines = "".join(f"\n  {line}" for line in equations(self).values())
        return f"{self.name}({', '.join(['x', *self.states])}):{lines}"

    def _repr_html_(self) -> str:
        lines = equations(self, MATHML).values()
        return "".join(f"<div><math>{line}</math></div>" for line in lines)

    def to_tree(self) -> dict[str, Any]:
        """Return the equations as plain data. Operations refer to earlier ones by index."""
        index = {value: i for i, value in enumerate(self.graph)}
        return {
            "name": self.name,
            "states": self.states,
            "output": self.output,
            "values": {name: index[value] for name, value in self.values.items()},
            "operations": [
                [v.op, [index[arg] for arg in v.args], v.name, v.size, v.number, v.bias]
                for v in self.graph
            ],
        }

    @staticmethod
    def from_tree(tree: Any) -> Cell:
        """Return the cell that `to_tree` described. All is checked, and nothing is executed."""
        try:
            states = dict(tree["states"])
            graph: list[Value] = []
            _require(len(tree["operations"]) <= MAX_OPERATIONS, "it has too many operations")
            for op, args, name, size, number, bias in tree["operations"]:
                _require(all(0 <= arg < len(graph) for arg in args), "an operand is out of order")
                operands = tuple(graph[arg] for arg in args)
                graph.append(Value(op, operands, name, size, number, bool(bias), "stored cell"))
                _check_stored(graph[-1], states)
            values = {str(name): graph[i] for name, i in tree["values"].items()}
            _require(bool(states) and all(map(_is_size, states.values())), "a state is wrong")
            _require({*states, tree["output"]} <= set(values), "a state has no new value")
            return Cell(str(tree["name"]), states, values, tree["output"])
        except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
            raise CellError(f"The stored cell is damaged: {error}") from None

    @cached_property
    def with_reset(self) -> Cell:
        """This cell with a second input, `reset`, that zeroes the states before the step."""
        reset = Value("reset", size=1)

        def rule(value: Value) -> Value:
            is_memory = value.op == "state" and value.name != MASK
            return apply("if_at_most", reset, 0, value, 0) if is_memory else value

        return replace(self, values=rewrite(self.values, rule))

    def with_dropout(self) -> Cell:
        """Return this cell with one more state, which never changes: a dropout mask on the first.

        The mask applies where that state enters a `linear`, alone or after elementwise work, and
        not where it is carried on, so a GRU's memory is never zeroed.
        """
        first, size = next(iter(self.states.items()))
        mask = Value("state", name=MASK, size=size)

        @cache
        def carries(value: Value) -> bool:
            if value.op == "state":
                return value.name == first
            return value.op != "linear" and any(map(carries, value.args))

        masked: dict[Value, Value] = {}

        def rule(value: Value) -> Value:
            if value.op != "linear":
                return value
            args = (masked.setdefault(a, a * mask) if carries(a) else a for a in value.args)
            return replace(value, args=tuple(args))

        values = rewrite(self.values, rule)
        if not masked:
            raise CellError(f"Recurrent dropout needs {self.name}'s {first} to feed a linear.")
        states = {**self.states, mask.name: size}
        return replace(self, states=states, values={**values, mask.name: mask})


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise CellError(problem)


def _is_size(size: object) -> bool:
    return isinstance(size, str) or (type(size) is int and 0 < size <= MAX_WIDTH)


def _check_stored(value: Value, states: Mapping[str, Size]) -> None:
    if value.op in LEAVES or value.op == "linear":
        _require(bool(value.args) == (value.op == "linear"), f"{value.op} has wrong operands")
        _require(value.op == "constant" or _is_size(value.size), f"{value.op} has no width")
    else:
        known = value.op in OPERATIONS and len(value.args) == OPERATIONS[value.op][0]
        _require(known and value.size is None, f"unknown operation {value.op!r}")
    _require(value.op == "linear" or not value.bias, f"{value.op} cannot have a bias")
    if value.op == "constant" or value.number is not None:
        _require(isinstance(value.number, float) and math.isfinite(value.number), "a bad number")
    expected = {"input": "input", "reset": 1, "constant": None, "state": states.get(value.name)}
    _require(value.size == expected.get(value.op, value.size), f"{value.op} has the wrong width")


@overload
def cell(function: Equations, /) -> Cell: ...
@overload
def cell(
    *, sizes: Mapping[str, Size] | None = None, output: str | None = None
) -> Callable[[Equations], Cell]: ...
def cell(
    function: Equations | None = None,
    /,
    *,
    sizes: Mapping[str, Size] | None = None,
    output: str | None = None,
) -> Any:
    """Turn `function(x, *states) -> {name: value}` into a cell for `Recurrent`.

    The function returns each new state under its parameter's name, and any other value worth
    watching. `sizes` gives states a width other than "hidden". `output` names the value that the
    layer outputs, which is otherwise the first state.
    """
    if function is None:
        return partial(cell, sizes=sizes, output=output)
    code, sizes = function.__code__, sizes or {}
    line = f"{code.co_filename}, line {code.co_firstlineno}"
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.default is p.empty][1:]
    _require(bool(names), f"{line}: a cell takes x and at least one state, as in def step(x, h).")
    for name in sizes:
        _require(name in names, f"{line}: sizes names {name!r}, but the states are {names}.")
    states = {name: sizes.get(name, "hidden") for name in names}
    values = function(
        Value("input", name="x", size="input", line=line),
        *(Value("state", name=name, size=size, line=line) for name, size in states.items()),
    )
    example = "{" + ", ".join(f'"{name}": ...' for name in names) + "}"
    _require(isinstance(values, Mapping), f"{line}: return the states by name, as in {example}.")
    output = output or names[0]
    for name in [*names, output]:
        _require(name in values, f"{line}: the returned dict needs a value for {name!r}.")
    for name, value in values.items():
        _require(isinstance(value, Value), f"{line}: {name!r} must be computed from x or a state.")
    captured = Cell(function.__name__, states, dict(values), output)
    _require(
        len(captured.graph) <= MAX_OPERATIONS,
        f"{line}: a cell may have {MAX_OPERATIONS} operations. Split it into stacked layers.",
    )
    for value in captured.graph:
        _require(
            value.size is None or _is_size(value.size),
            f"{value.line}: a size is a name or a whole number from 1 to {MAX_WIDTH:,}, "
            f"not {value.size!r}.",
        )
        _require(math.isfinite(value.number or 0), f"{value.line}: numbers must be finite.")
    return captured
