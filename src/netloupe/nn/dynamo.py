"""Lets `torch.compile` trace the drop-in layers, although it refuses their base classes.

Its tracer, Dynamo, breaks the graph at any instance of torch's `RNN`, `LSTM` or `GRU` unless its
`allow_rnn` is set. Setting that for the whole process would change how torch's own layers compile,
so it is set only while Dynamo takes in one of ours. Should a later torch take modules in elsewhere,
the graph breaks at the layer, which then runs outside it with the same result.
"""

import sys
from functools import cache, partial, wraps
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType, SimpleNamespace
from typing import Any

BUILDER = "torch._dynamo.variables.builder"


@cache
def admit(kind: type) -> None:
    """Have Dynamo trace instances of this class. It takes a second to import, so this waits."""
    if BUILDER in sys.modules:
        _allow(kind, sys.modules[BUILDER])
    else:
        sys.meta_path.insert(0, SimpleNamespace(find_spec=partial(_find_spec, kind)))


def _allow(kind: type, builder: Any) -> None:
    if (original := getattr(builder.VariableBuilder, "wrap_module", None)) is None:
        return

    @wraps(original)
    def wrap_module(self: Any, value: Any) -> Any:
        if not isinstance(value, kind):
            return original(self, value)
        with builder.config.patch(allow_rnn=True):
            return original(self, value)

    builder.VariableBuilder.wrap_module = wrap_module


def _find_spec(kind: type, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
    """Find the module `BUILDER` as Python does, and have `_allow` called once it has been run."""
    spec = PathFinder.find_spec(name, path, target) if name == BUILDER else None
    if spec is not None:
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            _allow(kind, module)

        loader.exec_module = exec_module
    return spec
