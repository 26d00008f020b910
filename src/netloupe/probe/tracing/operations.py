"""Seeing each basic operation that a model performs."""

from __future__ import annotations

from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode


class Observer(TorchDispatchMode):
    """While it is entered, `perform` gets every ATen operation with its arguments by name."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation would import torch's compiler, which takes a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        parameters = func._schema.arguments
        given = {p.name: p.default_value for p in parameters}
        given |= dict(zip(given, args, strict=False)) | (kwargs or {})
        written = [given[p.name] for p in parameters if p.alias_info and p.alias_info.is_write]
        name = func._schema.name.removeprefix("aten::").removesuffix("_")
        return self.perform(name, given, written, lambda: func(*args, **kwargs or {}))

    def perform(self, name: str, given: dict[str, Any], written: list[Any], call: Any) -> Any:
        """`written` lists the arguments that `call()` changes in place."""
        raise NotImplementedError
