"""A cell's equations as the parts of a textbook's diagram. The page places and wires them."""

from collections import Counter
from functools import cache
from typing import NamedTuple

from netloupe.nn.graph.definition import Cell
from netloupe.nn.graph.equations import Value

_RANGES = {
    **dict.fromkeys(["sigmoid", "hardsigmoid", "softmax"], "gate"),
    **dict.fromkeys(["tanh", "hardtanh", "softsign"], "unit"),
}


class DiagramPart(NamedTuple):
    """A "layer" is a learned map with its activation, and an "operation" is elementwise."""

    kind: str  # or "input", "state" or "constant"
    operation: str  # "complement" is 1 - a, and "linear" a layer with no activation
    name: str
    inputs: list[int]  # earlier parts
    peepholes: list[int]  # a layer's inputs that a learned vector weighs, unit by unit
    carries: str | None  # the state that passes through it from old to new, and through no layer
    range: str
    value: Value


def range_of(value: Value) -> str:
    """Return "gate" for a value from 0 to 1, "unit" for one from -1 to 1, or else "open"."""
    if _is_complement(value) and range_of(value.args[1]) == "gate":
        return "gate"
    return _RANGES.get(value.op, "open")


def _is_complement(value: Value) -> bool:
    return value.op == "sub" and value.args[0].op == "constant" and value.args[0].number == 1


def circuit(cell: Cell) -> list[DiagramPart]:
    """Return the diagram's parts as they are drawn from the left, each after its inputs."""
    uses = Counter(arg for value in cell.graph for arg in value.args)
    names = {value: name for name, value in reversed(cell.values.items()) if value.args}
    carried = {v: state for state in cell.states for v in _carriers(cell, state)}
    parts: list[DiagramPart] = []

    def affine(value: Value, inner: bool = True) -> tuple[list[Value], list[Value]] | None:
        """Return the inputs and peepholes of a learned map, unless its inner sum is used too."""
        if inner and (uses[value] > 1 or value in names):
            return None
        if value.op == "linear":
            return list(value.args), []
        if value.op == "add" and (main := affine(value.args[0])):
            term = value.args[1]
            if term.op == "mul" and term.args[0].op == "weight" and term not in names:
                return main[0], [*main[1], term.args[1]]
        return None

    @cache
    def add_part(value: Value) -> int:
        kind, operation, inputs, peepholes = "operation", value.op, list(value.args), list[Value]()
        name = names.get(value, value.name if value.op != "linear" else "")
        if not value.args:
            kind = value.op if value.op in ("input", "state") else "constant"
            name = name or f"{value.number:g}"
        elif operands := affine(value, inner=False):
            kind, operation, (inputs, peepholes) = "layer", "linear", operands
        elif len(inputs) == 1 and (operands := affine(inputs[0])):
            kind, (inputs, peepholes) = "layer", operands
        elif _is_complement(value):
            operation, inputs = "complement", inputs[1:]
        wires = [add_part(v) for v in inputs], [add_part(v) for v in peepholes]
        state = carried.get(value)
        parts.append(DiagramPart(kind, operation, name, *wires, state, range_of(value), value))
        return len(parts) - 1

    def is_from_state(value: Value) -> bool:
        return value.op == "state" or (value.op == "linear" and all(map(is_from_state, value.args)))

    # A product like a GRU's reset goes at the left, where the old state enters.
    for value in (v for v in cell.graph if v.op == "mul" and v not in carried):
        if any(map(is_from_state, value.args)) and all(arg.op != "weight" for arg in value.args):
            add_part(max(value.args, key=is_from_state))
            add_part(value)
    order = sorted(cell.values, key=lambda n: (n not in carried.values(), n not in cell.states))
    for name in order:
        add_part(cell.values[name])
    return parts


def _carriers(cell: Cell, state: str) -> list[Value]:
    """Return a chain of elementwise operations from the old state to the new one, if any."""

    @cache
    def chain(value: Value) -> list[Value]:
        if value.op == "state":
            return [value] if value.name == state else []
        if value.op == "linear":
            return []
        before = min(filter(None, map(chain, value.args)), key=len, default=None)
        return [*before, value] if before else []

    return chain(cell.values[state])


def keeping_gates(cell: Cell) -> dict[Value, bool]:
    """Return the gates that multiply a carried state, and whether each keeps it when near 1."""
    gates = {}
    for value in (v for state in cell.states for v in _carriers(cell, state) if v.op == "mul"):
        for factor in (arg for arg in value.args if range_of(arg) == "gate"):
            gates[factor.args[1] if _is_complement(factor) else factor] = not _is_complement(factor)
    return gates


def update_near_one(cell: Cell) -> str | None:
    """Return whether an `update` gate near 1 "keeps" the old state or "replaces" it."""
    gates, update = keeping_gates(cell), cell.values.get("update")
    return None if update not in gates else "keeps" if gates[update] else "replaces"
