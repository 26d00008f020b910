"""Intercepts each basic (ATen) operation that a model performs."""

from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode


class OperationObserver(TorchDispatchMode):
    """While it is entered, `observe` gets every ATen operation, with arguments by name."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation would import torch's compiler, which takes a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        parameters = func._schema.arguments
        arguments = {p.name: p.default_value for p in parameters}
        arguments |= dict(zip(arguments, args, strict=False)) | (kwargs or {})
        written = [arguments[p.name] for p in parameters if p.alias_info and p.alias_info.is_write]
        name = func._schema.name.removeprefix("aten::").removesuffix("_")
        return self.observe(name, arguments, written, lambda: func(*args, **kwargs or {}))

    def observe(self, name: str, arguments: dict[str, Any], written: list[Any], call: Any) -> Any:
        """Return `call()`, which changes the arguments listed in `written` in place."""
        raise NotImplementedError
