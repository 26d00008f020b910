"""The built-in cells. `linear("f", h, x)` is W_f [h, x] + b_f, and `*` is elementwise."""

from collections.abc import Callable

from netloupe.nn.graph.definition import Cell, cell
from netloupe.nn.graph.equations import Value, linear, sigmoid, tanh, weight

NamedValues = dict[str, Value]
Activation = Callable[[Value], Value]


def elman_with(activation: Activation) -> Cell:
    """Elman's network, which feeds back its hidden layer."""

    @cell
    def elman(x: Value, h: Value) -> NamedValues:
        return {"h": activation(linear("h", h, x))}

    return elman


def jordan_with(activation: Activation, output: str = "y") -> Cell:
    """Jordan's network, which feeds back its output y, of the width named "output"."""

    @cell(sizes={"y": "output"}, output=output)
    def jordan(x: Value, y: Value) -> NamedValues:
        h = tanh(linear("h", y, x))
        scores = linear("y", h, size="output")
        return {"h": h, "scores": scores, "y": activation(scores)}

    return jordan


def lstm_with(projection: bool) -> Cell:
    """The LSTM. With a projection, h is mapped to the width named "output"."""

    @cell(sizes={"h": "output" if projection else "hidden"})
    def lstm(x: Value, h: Value, c: Value) -> NamedValues:
        input = sigmoid(linear("i", h, x))
        forget = sigmoid(linear("f", h, x))
        candidate = tanh(linear("g", h, x))
        output = sigmoid(linear("o", h, x))
        c = forget * c + input * candidate
        h = output * tanh(c)
        if projection:
            h = linear("projection", h, size="output", bias=False)
        return dict(input=input, forget=forget, candidate=candidate, output=output, c=c, h=h)

    return lstm


elman = elman_with(tanh)
jordan = jordan_with(tanh)
lstm = lstm_with(projection=False)


@cell
def peephole(x: Value, h: Value, c: Value) -> NamedValues:
    """An LSTM whose gates also see the memory: the old one to write, the new one to read."""
    input = sigmoid(linear("i", h, x) + weight("p_i") * c)
    forget = sigmoid(linear("f", h, x) + weight("p_f") * c)
    candidate = tanh(linear("g", h, x))
    c = forget * c + input * candidate
    output = sigmoid(linear("o", h, x) + weight("p_o") * c)
    h = output * tanh(c)
    return dict(input=input, forget=forget, candidate=candidate, output=output, c=c, h=h)


@cell
def gru_original(x: Value, h: Value) -> NamedValues:
    """The textbook GRU: reset before the product, and an update near 1 *replaces* the state."""
    reset = sigmoid(linear("r", h, x))
    update = sigmoid(linear("z", h, x))
    candidate = tanh(linear("n", reset * h, x))
    h = (1 - update) * h + update * candidate
    return dict(reset=reset, update=update, candidate=candidate, h=h)


@cell
def gru(x: Value, h: Value) -> NamedValues:
    """PyTorch's GRU: reset after the product, and an update near 1 *keeps* the state."""
    reset = sigmoid(linear("r", h, x))
    update = sigmoid(linear("z", h, x))
    candidate = tanh(linear("nx", x) + reset * linear("nh", h))
    h = (1 - update) * candidate + update * h
    return dict(reset=reset, update=update, candidate=candidate, h=h)


BY_NAME = {c.name: c for c in (elman, jordan, lstm, peephole, gru, gru_original)}
