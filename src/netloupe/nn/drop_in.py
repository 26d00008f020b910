"""Drop-in `RNN`, `LSTM` and `GRU`: subclasses of torch's three, and conversion to and from those.

A user's subclass may give its attributes any name that is free in torch's classes. So the work is
done by functions of this module, which read only torch's attributes and the two `_netloupe` ones.
"""

from collections.abc import Callable
from functools import cache
from operator import is_
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, fx, nn
from torch.nn.utils.rnn import PackedSequence

from netloupe.nn import dynamo
from netloupe.nn.backends import builtin, dispatch
from netloupe.nn.parameters import ParamLayout
from netloupe.nn.sequences import Lengths, State, features
from netloupe.nn.stack import CallArguments, Stack, Unrolled, check_recurrent_dropout
from netloupe.nn.torch_layout import torch_layouts

Model = TypeVar("Model", bound=nn.Module)


class _Shadowable:
    """A method that gives way to a submodule of its name, which `nn.Module` looks up only last."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, layer: nn.Module | None, owner: type) -> Any:
        name = self.method.__name__
        if layer is not None and name in layer._modules:
            return layer._modules[name]
        return self.method.__get__(layer, owner)


class DropIn(nn.RNNBase):
    """What the three layers add to torch's. It comes first among their bases."""

    _netloupe_layouts: list[ParamLayout]
    _netloupe_has_dropout = True  # false if `recurrent_dropout` means something of the user's own

    def __init__(self, *arguments: Any, recurrent_dropout: float = 0.0, **keywords: Any) -> None:
        check_recurrent_dropout(recurrent_dropout)
        super().__init__(*arguments, **keywords)
        self.recurrent_dropout = recurrent_dropout
        self._netloupe_has_dropout = type(self) in TORCH_CLASSES or recurrent_dropout > 0
        _prepare(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _prepare(self)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """`torch.fx` records the call as one node, as it does for the modules in `torch.nn`."""
        input = arguments[0] if arguments else keywords.get("input")
        if isinstance(input, fx.Proxy) and type(self).forward is DropIn.forward:
            tracer = cast(fx.Tracer, input.tracer)
            name = tracer.path_of_module(self)
            return tracer.create_proxy("call_module", name, arguments, keywords)
        return super().__call__(*arguments, **keywords)

    def __prepare_scriptable__(self) -> nn.Module:
        """TorchScript cannot call the kernel, so `torch.jit.script` is given torch's own layer."""
        return _as_torch(self) if type(self) in TORCH_CLASSES else self

    def extra_repr(self) -> str:
        dropout = _recurrent_dropout(self)
        return super().extra_repr() + (f", recurrent_dropout={dropout}" if dropout else "")

    def forward(
        self,
        input: Tensor | PackedSequence,
        state: State | None = None,
        lengths: Lengths | None = None,
        reset: Tensor | None = None,  # torch's older ONNX exporter passes every default by position
        hx: State | None = None,
    ) -> tuple[Any, Any]:
        """Return the output and the last state. `Recurrent.forward` describes the arguments."""
        stack, arguments = _stack(self), CallArguments.of(input, state, lengths, reset, hx)
        backend, x = dispatch.choose(stack, arguments), features(input)
        mimics_torch = lengths is None and reset is None and backend.run is not builtin.run_base
        if self.batch_first and mimics_torch and x.dim() == 3 and x.shape[1] > 1:
            # Torch's output lies with time first in memory, and callers `view` it accordingly.
            time_first = arguments._replace(input=x.transpose(0, 1))
            output, last, _ = backend.run(stack._replace(batch_first=False), time_first)
            return output.transpose(0, 1), last
        return backend.run(stack, arguments)[:2]

    @_Shadowable
    def unroll(self, input: Tensor | PackedSequence, *args: Any, **kwargs: Any) -> Unrolled:
        """Run the layer as `forward` does, and also return every named value at every step."""
        return dispatch.run(_stack(self, with_gates=True), CallArguments.of(input, *args, **kwargs))

    @_Shadowable
    def path(self, input: Tensor | PackedSequence) -> dispatch.BackendChoice:
        """Return the back end that this input would get here and now, and the reason."""
        return dispatch.path(_stack(self), CallArguments(input))

    @_Shadowable
    def explain(self, input: Tensor | PackedSequence, *args: Any, **kwargs: Any) -> str:
        """Return the compiler's stages for a call with these arguments, as text. Nothing is run."""
        return dispatch.explain(_stack(self), CallArguments.of(input, *args, **kwargs))


class RNN(DropIn, nn.RNN):  # type: ignore[misc]
    """`torch.nn.RNN`, with our `lengths`, `reset`, `recurrent_dropout` and `unroll`."""


class LSTM(DropIn, nn.LSTM):  # type: ignore[misc]
    """`torch.nn.LSTM`, with our `lengths`, `reset`, `recurrent_dropout` and `unroll`."""


class GRU(DropIn, nn.GRU):  # type: ignore[misc]
    """`torch.nn.GRU`, with our `lengths`, `reset`, `recurrent_dropout` and `unroll`."""


TORCH_CLASSES: dict[type, type] = {RNN: nn.RNN, LSTM: nn.LSTM, GRU: nn.GRU}
_OUR_CLASSES = {theirs: ours for ours, theirs in TORCH_CLASSES.items()}


def convert(model: Model) -> Model:
    """Swap each of torch's `RNN`, `LSTM` and `GRU` in a model for netloupe's, and return the model.

    A new layer shares the old one's parameters, hooks and other attributes, so an optimiser keeps
    working. A subclass may have changed what a layer does, and is left alone. Given a bare layer,
    it returns the new one.
    """
    return _swap(model, _as_drop_in)


def revert(model: Model) -> Model:
    """Undo `convert`, for a tool that accepts only torch's exact classes, and return the model."""
    return _swap(model, _as_torch)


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


def _as_drop_in(module: nn.Module) -> nn.Module:
    """Return one of torch's three layers as netloupe's, and any other module as it is."""
    layer = _recast(module, _OUR_CLASSES)
    if isinstance(layer, DropIn) and layer is not module:
        if "_netloupe_has_dropout" not in vars(layer):
            layer._netloupe_has_dropout = not hasattr(layer, "recurrent_dropout")
            if layer._netloupe_has_dropout:
                layer.recurrent_dropout = 0.0
        _prepare(layer)
    return layer


def _as_torch(module: nn.Module) -> nn.Module:
    """Return one of netloupe's three layers as torch's, and any other module as it is."""
    layer = _recast(module, TORCH_CLASSES)
    if isinstance(module, DropIn) and layer is not module:
        if _recurrent_dropout(module):
            raise ValueError(f"Torch's layers have no recurrent_dropout. Set it to 0 in {module}.")
        layer.__dict__ = dict(vars(module))
        del layer._netloupe_layouts  # or a pickle of the layer would need netloupe
    return layer


def _recast(module: nn.Module, classes: dict[type, type]) -> nn.Module:
    """Return a module of the matching class that shares every attribute with this one.

    Whatever still refers to the old module, such as a hook's handle, thus acts on the new one too.
    """
    old = nn.utils.parametrize.type_before_parametrizations(module)
    if (new := classes.get(old)) is None:
        return module
    if type(module) is not old:  # torch keeps parametrizations as properties of a subclass
        new = type(type(module).__name__, (new,), dict(vars(type(module))))
    layer: nn.Module = object.__new__(new)
    layer.__dict__ = module.__dict__
    return layer


def _prepare(layer: DropIn) -> None:
    layer._netloupe_layouts = torch_layouts(layer)
    dynamo.admit(DropIn)


def _recurrent_dropout(layer: DropIn) -> float:
    return layer.recurrent_dropout if layer._netloupe_has_dropout else 0.0


def _weights(layer: DropIn) -> list[Any]:
    """Return the very tensors that torch's `forward` would use, which weight drop replaces."""
    names, stored = layer._flat_weights_names, layer._parameters
    if torch.compiler.is_dynamo_compiling():  # it cannot follow torch's weak references
        return [getattr(layer, name) for name in names]
    if not all(map(is_, map(stored.get, names), layer._flat_weights)):  # torch's check is slower
        layer._update_flat_weights()
    return layer._flat_weights


def _stack(layer: DropIn, with_gates: bool = False) -> Stack:
    flat, directions = _weights(layer), 2 if layer.bidirectional else 1
    each = len(flat) // layer.num_layers
    weights = [flat[start : start + each] for start in range(0, len(flat), each)]
    dropouts = (layer.dropout, _recurrent_dropout(layer)) if layer.training else (0.0, 0.0)
    settings = directions, layer.batch_first, *dropouts, with_gates
    return Stack(layer._netloupe_layouts, weights, *settings, (), super(DropIn, layer).forward)
