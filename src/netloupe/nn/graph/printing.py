"""A cell's equations as people write them: in plain text, and in MathML for pages and notebooks."""

from collections import Counter
from collections.abc import Callable, Mapping
from html import escape
from typing import NamedTuple, Protocol

from netloupe.nn.graph.equations import Size, Value, ordered

_SUM, _PRODUCT, _ATOM = 1, 2, 3  # how tightly an expression binds
_INFIX = {
    "add": ("+", _SUM),
    "sub": ("\u2212", _SUM),
    "mul": ("\u2299", _PRODUCT),
    "div": ("/", _PRODUCT),
}
_SIGMA, _PRIME = "\u03c3", "\u2032"


class Style(NamedTuple):
    name: Callable[[str], str]
    number: Callable[[str], str]
    sign: Callable[[str], str]
    indexed: Callable[[str, str], str]
    bracket: Callable[[str, str, str], str]


def _identifier(name: str) -> str:
    return f"<mi>{escape(name)}</mi>"


TEXT = Style(str, str, lambda s: ", " if s == "," else f" {s} ", "{}_{}".format, "{}{}{}".format)
MATHML = Style(
    _identifier,
    "<mn>{}</mn>".format,
    "<mo>{}</mo>".format,
    lambda base, index: f"<msub>{_identifier(base)}{_identifier(index)}</msub>",
    '<mrow><mo stretchy="false">{}</mo>{}<mo stretchy="false">{}</mo></mrow>'.format,
)


class HasEquations(Protocol):
    """What is printed of a `Cell`."""

    @property
    def states(self) -> Mapping[str, Size]: ...
    @property
    def values(self) -> Mapping[str, Value]: ...


def equations(cell: HasEquations, style: Style = TEXT) -> dict[str, str]:
    """Return an equation for each named value, in the order of computation."""
    graph = ordered(cell.values.values())
    uses = Counter(arg for value in graph for arg in value.args)
    names = {value: name for name, value in cell.values.items() if value.args}
    shared = [v for v in graph if v.args and uses[v] > 1 and v not in names]
    names |= {value: f"t{i}" for i, value in enumerate(shared, start=1)}
    printer = Printer({value: primed(cell, name) for value, name in names.items()}, style)
    lines = {names[value]: printer.expression(value)[0] for value in graph if value in names}
    lines |= {name: printer.operand(v) for name, v in cell.values.items() if name not in lines}
    return {n: style.name(primed(cell, n)) + style.sign("=") + text for n, text in lines.items()}


def primed(cell: HasEquations, name: str) -> str:
    """Mark the name of a state's new value with a prime."""
    return name + _PRIME if name in cell.states else name


class Printer(NamedTuple):
    """Writes values as formulas. An operand that is in `names` is written as its name."""

    names: dict[Value, str]
    style: Style = TEXT

    def operand(self, value: Value, tightness: int = 0) -> str:
        if value in self.names:
            return self.style.name(self.names[value])
        text, binds = self.expression(value)
        return self.style.bracket("(", text, ")") if binds < tightness else text

    def expression(self, value: Value) -> tuple[str, int]:
        """Return the formula that computes a value, and how tightly it binds."""
        style, operand = self.style, self.operand
        if value.op == "constant":
            return style.number(f"{value.number:g}"), _ATOM
        if not value.args:
            base, _, index = value.name.partition("_")
            return style.indexed(base, index) if index else style.name(base), _ATOM
        if value.op in _INFIX:
            (sign, binds), (a, b) = _INFIX[value.op], value.args
            right = operand(b, binds + (value.op in ("sub", "div")))
            return operand(a, binds) + style.sign(sign) + right, binds
        if value.op == "neg":
            return style.sign("\u2212").strip() + operand(value.args[0], _ATOM), _SUM
        inside = style.sign(",").join(map(operand, value.args))
        if value.op != "linear":
            function = style.name(_SIGMA if value.op == "sigmoid" else value.op)
            return function + style.bracket("(", inside, ")"), _ATOM
        product = style.indexed("W", value.name) + style.bracket("[", inside, "]")
        bias = style.sign("+") + style.indexed("b", value.name)
        return (product + bias, _SUM) if value.bias else (product, _ATOM)
