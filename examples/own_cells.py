"""Three cells that PyTorch lacks. Try one with `--cell examples/own_cells.py:coupled_lstm`."""

from netloupe.nn import Value, cell, layer_norm, linear, sigmoid, tanh


@cell
def first_lstm(x: Value, h: Value, c: Value) -> dict[str, Value]:
    """The LSTM before it had a forget gate: what is written to the memory stays."""
    input = sigmoid(linear("i", h, x))
    output = sigmoid(linear("o", h, x))
    c = c + input * tanh(linear("g", h, x))
    return dict(h=output * tanh(c), c=c, input=input, output=output)


@cell
def coupled_lstm(x: Value, h: Value, c: Value) -> dict[str, Value]:
    """One gate both forgets and writes."""
    forget = sigmoid(linear("f", h, x))
    output = sigmoid(linear("o", h, x))
    c = forget * c + (1 - forget) * tanh(linear("g", h, x))
    return dict(h=output * tanh(c), c=c, forget=forget, output=output)


@cell
def layer_norm_lstm(x: Value, h: Value, c: Value) -> dict[str, Value]:
    """Each gate's sum, and the memory, is normalised, with a learned gain and shift."""
    i, f, g, o = (layer_norm(linear(name, h, x, bias=False), name) for name in "ifgo")
    input, forget, output = sigmoid(i), sigmoid(f), sigmoid(o)
    c = forget * c + input * tanh(g)
    h = output * tanh(layer_norm(c, "c"))
    return dict(h=h, c=c, input=input, forget=forget, output=output)
