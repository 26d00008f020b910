"""Train a convolutional or recurrent network on your own files, then see inside it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from netloupe.errors import UserError

if TYPE_CHECKING:
    from netloupe.api import Run, explore, load, train
    from netloupe.probe.trace import trace

__all__ = ["Run", "UserError", "explore", "load", "trace", "train"]


def __getattr__(name: str) -> Any:
    """Torch takes a second or two to import, so it waits until something needs it."""
    if name == "nn":
        return import_module("netloupe.nn")
    if name not in __all__:
        raise AttributeError(f"module 'netloupe' has no attribute {name!r}")
    return getattr(
        import_module("netloupe.probe.trace" if name == "trace" else "netloupe.api"), name
    )


def __dir__() -> list[str]:
    return __all__
