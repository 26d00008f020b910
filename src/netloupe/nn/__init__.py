"""Recurrent cells written as their equations, and the layers that run them."""

from netloupe.nn import cells
from netloupe.nn.backends.dispatch import plain_loop
from netloupe.nn.conversion import convert, revert
from netloupe.nn.drop_in import GRU, LSTM, RNN
from netloupe.nn.graph.definition import Cell, cell
from netloupe.nn.graph.equations import (
    CellError,
    Value,
    elu,
    exp,
    gelu,
    hardsigmoid,
    hardtanh,
    layer_norm,
    leaky_relu,
    linear,
    log,
    maximum,
    minimum,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    softsign,
    sqrt,
    tanh,
    weight,
)
from netloupe.nn.recurrent import Recurrent

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "Cell",
    "CellError",
    "Recurrent",
    "Value",
    "cell",
    "cells",
    "convert",
    "elu",
    "exp",
    "gelu",
    "hardsigmoid",
    "hardtanh",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log",
    "maximum",
    "minimum",
    "plain_loop",
    "relu",
    "revert",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "softsign",
    "sqrt",
    "tanh",
    "weight",
]
