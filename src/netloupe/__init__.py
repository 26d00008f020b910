"""Train a convolutional or recurrent network on your own files, then see inside it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from netloupe.errors import UserError

if TYPE_CHECKING:
    from netloupe.api import Run, check, compare, explore, load, train
    from netloupe.probe import receptive_field, trace
    from netloupe.recipes.registry import register

__all__ = [
    "Run",
    "UserError",
    "check",
    "compare",
    "explore",
    "load",
    "receptive_field",
    "register",
    "trace",
    "train",
]


def __getattr__(name: str) -> Any:
    """Torch takes a second or two to import, so it waits until something needs it."""
    if name in ("extend", "nn", "probe"):
        return import_module(f"netloupe.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'netloupe' has no attribute {name!r}")
    homes = {"trace": "probe", "receptive_field": "probe", "register": "recipes.registry"}
    return getattr(import_module(f"netloupe.{homes.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
