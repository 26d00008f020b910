"""Checking the parameters of a request."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from netloupe.errors import UserError
from netloupe.probe.tracing.running import no_layer

Params = Mapping[str, Any]
Response = dict[str, Any]  # of tensors and plain values
Named = TypeVar("Named")


def int_param(params: Params, key: str, count: int, default: int = 0) -> int:
    """Return a parameter that must be an index into `count` things."""
    index = params.get(key, default)
    if type(index) is not int or not 0 <= index < count:
        raise UserError(f"There is no {key} {index!r}. There are {count}, counted from 0.")
    return index


def choice_param(params: Params, key: str, values: Sequence[Named]) -> Named:
    """Return the one of the values that a parameter equals."""
    if isinstance(params.get(key), bool) or params.get(key) not in values:
        raise UserError(f"The {key} must be one of {', '.join(map(str, values))}.")
    return values[values.index(params[key])]


def layer_param(params: Params, layers: Mapping[str, Named]) -> Named:
    """Return the one of the layers that the parameter `layer` names."""
    name = str(params.get("layer"))
    if name not in layers:
        raise no_layer(name, list(layers))
    return layers[name]


def clamped_param(params: Params, key: str, default: int, low: int, high: int) -> int:
    """Return the allowed whole number that is nearest to one that the user typed."""
    try:
        return max(low, min(high, round(float(str(params.get(key, default))))))
    except (ValueError, OverflowError):
        raise UserError(f"The {key} must be a whole number from {low:,} to {high:,}.") from None
