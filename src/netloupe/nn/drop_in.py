"""Drop-in `RNN`, `LSTM` and `GRU`: subclasses of torch's three, run by netloupe's cells.

A user's subclass may give its attributes any name that is free in torch's classes. So the work is
done by functions of this module, which read only torch's attributes and the two `_netloupe` ones.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import is_
from typing import Any, cast

import torch
from torch import Tensor, fx, nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from netloupe.nn import dynamo
from netloupe.nn.backends import dispatch as paths
from netloupe.nn.like_torch import TorchLayout, TorchWirings
from netloupe.nn.sequences import check_lengths, describe
from netloupe.nn.stack import Lengths, Stack, State, Unrolled, check_recurrent_dropout, features


class _Yielding:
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

    _netloupe_wirings: TorchWirings
    _netloupe_drops = True  # false if `recurrent_dropout` means something of the user's own

    def __init__(self, *arguments: Any, recurrent_dropout: float = 0.0, **keywords: Any) -> None:
        check_recurrent_dropout(recurrent_dropout)
        super().__init__(*arguments, **keywords)
        self.recurrent_dropout = recurrent_dropout
        self._netloupe_drops = type(self) in TORCH_CLASSES or recurrent_dropout > 0
        _connect(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _connect(self)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """`torch.fx` records the call as one node, as it does for the modules in `torch.nn`."""
        input = arguments[0] if arguments else keywords.get("input")
        if isinstance(input, fx.Proxy) and type(self).forward is DropIn.forward:
            tracer = cast(fx.Tracer, input.tracer)
            return tracer.create_proxy(
                "call_module", tracer.path_of_module(self), arguments, keywords
            )
        return super().__call__(*arguments, **keywords)

    def __prepare_scriptable__(self) -> nn.Module:
        """TorchScript cannot call the kernel, so `torch.jit.script` is given torch's own layer."""
        return as_torch(self) if type(self) in TORCH_CLASSES else self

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
        state = state if hx is None else hx
        x = features(input)
        is_usual = x.is_cpu and x.dtype is torch.float32 and not paths.is_exporting()
        if not is_usual and reset is None and _suits_torch(self, input, lengths):
            return _run_by_torch(self, input, state, lengths)
        is_torchs_call = lengths is None and reset is None
        if self.batch_first and is_torchs_call and x.dim() == 3 and x.shape[1] > 1:
            # Torch's output lies with time first in memory, and callers `view` it accordingly.
            output, last, _ = _stack(self, False).run(x.transpose(0, 1), state, None, None)
            return output.transpose(0, 1), last
        return _stack(self, self.batch_first).run(input, state, lengths, reset)[:2]

    @_Yielding
    def unroll(
        self,
        input: Tensor | PackedSequence,
        state: State | None = None,
        lengths: Lengths | None = None,
        *,
        reset: Tensor | None = None,
        hx: State | None = None,
    ) -> Unrolled:
        """Run the layer, and also return every named gate and state at every step."""
        state = state if hx is None else hx
        stack = _stack(self, self.batch_first)
        return Unrolled(*stack.run(input, state, lengths, reset, with_gates=True))

    @_Yielding
    def path(self, input: Tensor | PackedSequence) -> paths.Path:
        """Return the executor that this input would get here and now, and the reason."""
        return _path(self, input)


class RNN(DropIn, nn.RNN):  # type: ignore[misc]
    """`torch.nn.RNN`, with our `lengths`, `reset`, `recurrent_dropout` and `unroll`."""


class LSTM(DropIn, nn.LSTM):  # type: ignore[misc]
    """`torch.nn.LSTM`, with our `lengths`, `reset`, `recurrent_dropout` and `unroll`."""


class GRU(DropIn, nn.GRU):  # type: ignore[misc]
    """`torch.nn.GRU`, with our `lengths`, `reset`, `recurrent_dropout` and `unroll`."""


TORCH_CLASSES: dict[type, type] = {RNN: nn.RNN, LSTM: nn.LSTM, GRU: nn.GRU}
_OUR_CLASSES = {theirs: ours for ours, theirs in TORCH_CLASSES.items()}


def as_drop_in(module: nn.Module) -> nn.Module:
    """Return one of torch's three layers as netloupe's, and any other module as it is."""
    layer = _recast(module, _OUR_CLASSES)
    if isinstance(layer, DropIn) and layer is not module:
        if "_netloupe_drops" not in vars(layer):
            layer._netloupe_drops = not hasattr(layer, "recurrent_dropout")
            if layer._netloupe_drops:
                layer.recurrent_dropout = 0.0
        _connect(layer)
    return layer


def as_torch(module: nn.Module) -> nn.Module:
    """Return one of netloupe's three layers as torch's, and any other module as it is."""
    layer = _recast(module, TORCH_CLASSES)
    if isinstance(module, DropIn) and layer is not module:
        if _recurrent_dropout(module):
            raise ValueError(f"Torch's layers have no recurrent_dropout. Set it to 0 in {module}.")
        layer.__dict__ = dict(vars(module))
        del layer._netloupe_wirings  # or a pickle of the layer would need netloupe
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


def _connect(layer: DropIn) -> None:
    layer._netloupe_wirings = TorchWirings(TorchLayout.of(layer))
    dynamo.admit(DropIn)


def _recurrent_dropout(layer: DropIn) -> float:
    return layer.recurrent_dropout if layer._netloupe_drops else 0.0


def _weights(layer: DropIn) -> list[Any]:
    """Return the very tensors that torch's `forward` would use, which weight drop replaces."""
    names, stored = layer._flat_weights_names, layer._parameters
    if torch.compiler.is_dynamo_compiling():  # it cannot follow torch's weak references
        return [getattr(layer, name) for name in names]
    if not all(map(is_, map(stored.get, names), layer._flat_weights)):  # torch's check is slower
        layer._update_flat_weights()
    return layer._flat_weights


def _stack(layer: DropIn, batch_first: bool) -> Stack:
    wirings, flat = layer._netloupe_wirings, _weights(layer)
    each = len(flat) // layer.num_layers
    weights = [flat[start : start + each] for start in range(0, len(flat), each)]
    dropouts = (layer.dropout, _recurrent_dropout(layer)) if layer.training else (0.0, 0.0)
    return Stack(wirings.layers, weights, wirings.directions, batch_first, *dropouts)


def _path(layer: DropIn, input: Tensor | PackedSequence) -> paths.Path:
    path = paths.EXPORTED if paths.is_exporting() else _stack(layer, layer.batch_first).path(input)
    if layer.training and _recurrent_dropout(layer):
        return path
    return path.left_to_torch() if path.torch_could or path is paths.EXPORTED else path


def _suits_torch(layer: DropIn, input: Tensor | PackedSequence, lengths: Lengths | None) -> bool:
    """Torch's layer takes lengths only by packing, which needs their values and none of zero."""
    if _path(layer, input).name != "torch":
        return False
    if lengths is None:
        return True
    is_padded = isinstance(input, Tensor) and input.dim() == 3
    return is_padded and not torch.compiler.is_compiling() and bool(torch.as_tensor(lengths).all())


def _run_by_torch(
    layer: DropIn, input: Tensor | PackedSequence, state: State | None, lengths: Lengths | None
) -> tuple[Any, Any]:
    forward: Callable[..., tuple[Any, Any]] = super(DropIn, layer).forward
    if torch.compiler.is_dynamo_compiling() and not paths.is_exporting():
        forward = torch.compiler.disable(forward)  # as torch.compile treats torch's own layers
    if lengths is None:
        return forward(input, state)
    x, layout = describe(input, lengths, layer.batch_first)
    counts = torch.as_tensor(lengths).cpu()
    check_lengths(counts.tolist(), layout.steps)
    output, last = forward(pack_padded_sequence(x, counts, layer.batch_first, False), state)
    return pad_packed_sequence(output, layer.batch_first, total_length=layout.steps)[0], last
