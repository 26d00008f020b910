"""Swaps the recurrent layers of a model between torch's classes and netloupe's."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar, cast

from torch import nn

from netloupe.nn.drop_in import as_drop_in, as_torch

Model = TypeVar("Model", bound=nn.Module)


def convert(model: Model) -> Model:
    """Swap each of torch's `RNN`, `LSTM` and `GRU` in a model for netloupe's, and return the model.

    A new layer shares the old one's parameters, hooks and other attributes, so an optimiser keeps
    working. A subclass may have changed what a layer does, and is left alone. Given a bare layer,
    it returns the new one.
    """
    return _swap(model, as_drop_in)


def revert(model: Model) -> Model:
    """Undo `convert`, for a tool that accepts only torch's exact classes, and return the model."""
    return _swap(model, as_torch)


def _swap(model: Model, replace: Callable[[nn.Module], nn.Module]) -> Model:
    replacement = cache(replace)  # a layer that is used in two places stays one layer
    swaps = [
        (parent, name, replacement(child))
        for parent in model.modules()
        for name, child in parent._modules.items()
        if child is not None and replacement(child) is not child
    ]
    for parent, name, layer in swaps:
        parent._modules[name] = layer
    return cast(Model, replacement(model))
