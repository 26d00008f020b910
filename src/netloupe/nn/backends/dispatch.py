"""The table that picks a layer's back end. The first row that applies to a call runs it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from textwrap import indent
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from netloupe.nn import cells
from netloupe.nn.backends import builtin, eager, fused, onnx_ops
from netloupe.nn.sequences import features
from netloupe.nn.stack import CallArguments, Stack, Unrolled, checked_call, is_autocast, run_layers

NARROWEST_BFLOAT16 = 384  # units. In a narrower LSTM the fused kernel is as fast
_plain_loop = ContextVar("plain_loop", default=False)


@contextmanager
def plain_loop() -> Iterator[None]:
    """Within this block, every layer runs as the plain PyTorch loop."""
    token = _plain_loop.set(True)
    try:
        yield
    finally:
        _plain_loop.reset(token)


class Obstacle(NamedTuple):
    """What keeps a call from launching the CPU kernel. "device" includes the element type."""

    kind: Literal["none", "compiler", "exporter", "device", "other"]
    reason: str = ""


_NONE, _COMPILER = Obstacle("none"), Obstacle("compiler")
_PLAIN_TYPES = Tensor, nn.Parameter


def find_obstacle(stack: Stack, arguments: CallArguments) -> Obstacle:
    """Check what the kernel needs. It reads raw memory, so nothing can follow its operations."""
    if torch.compiler.is_exporting() or torch.jit.is_tracing():  # type: ignore[attr-defined]
        return Obstacle("exporter", "an exporter is tracing the model")
    is_compiling = torch.compiler.is_dynamo_compiling()
    if not is_compiling and _plain_loop.get():
        return Obstacle("other", "plain_loop() is in force")
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return Obstacle("other", "a torch.func transform or forward-mode differentiation is active")
    x, reset = features(arguments.input), arguments.reset
    obstacle = _unreadable([x, *arguments.states], is_cast=is_autocast(x))
    for weights in stack.weights:
        obstacle = obstacle or _unreadable(weights, is_cast=False)
    if reset is not None and type(reset) is not Tensor:
        obstacle = obstacle or _unreadable([reset], is_cast=True)
    if obstacle or not x.numel():
        return obstacle or Obstacle("other", "the batch is empty")
    return _COMPILER if is_compiling else _NONE


def _unreadable(tensors: Sequence[Tensor], is_cast: bool) -> Obstacle | None:
    for tensor in tensors:
        if type(tensor) not in _PLAIN_TYPES:
            return Obstacle("other", f"the kernel cannot read a {type(tensor).__name__}")
        if not tensor.is_cpu or (tensor.dtype is not torch.float32 and not is_cast):
            actual = f"{tensor.dtype} on {tensor.device}"
            return Obstacle("device", f"the kernel is for torch.float32 on the CPU, not {actual}")
    return None


def _wants_onnx(stack: Stack, arguments: CallArguments) -> bool:
    return "onnx" in stack.optional_backends and arguments.reset is None


def _wants_bfloat16(stack: Stack, arguments: CallArguments) -> bool:
    """oneDNN knows nothing of lengths, so calls with those stay with the fused kernel."""
    if "bfloat16" not in stack.optional_backends or stack.directions != 1:
        return False
    params = stack.layouts[0]
    is_dense = isinstance(arguments.input, Tensor) and arguments.lengths is None
    is_wide_lstm = params.cell == cells.lstm and params.widths.of("hidden") >= NARROWEST_BFLOAT16
    return is_wide_lstm and is_dense and builtin.suits(stack, arguments)


def _suits_cudnn(stack: Stack, arguments: CallArguments) -> bool:
    return features(arguments.input).is_cuda and builtin.suits(stack, arguments)


class Backend(NamedTuple):
    """One way to run a stack of layers, and when it is taken."""

    name: str  # as `layer.path` reports it
    obstacles: tuple[str, ...]  # it applies only where the call's obstacle is one of these,
    condition: Callable[[Stack, CallArguments], bool] | None  # and this holds
    run: Callable[[Stack, CallArguments], Unrolled]
    reason: str  # "{}" stands for the obstacle's reason
    explain: Callable[[Stack, CallArguments], dict[str, str]] | None = None  # its stages, by title


_BY_TORCH = "{}; torch's own layer is used, cuDNN on CUDA"
_BFLOAT16 = "a wide LSTM trains faster in bfloat16, through oneDNN"
_COMPILED = "torch.compile calls the generated kernel as one operator"
_FUSED = "float32 on the CPU runs as one generated kernel"
_record_onnx = partial(run_layers, onnx_ops.record_layer)
_run_loop = partial(run_layers, eager.run_layer)

BACKENDS = (
    Backend("onnx", ("exporter",), _wants_onnx, _record_onnx, "the layer is written as ONNX"),
    Backend("torch", ("none", "compiler"), _wants_bfloat16, builtin.run_in_bfloat16, _BFLOAT16),
    Backend("fused", ("compiler",), None, fused.run_as_operator, _COMPILED),
    Backend("fused", ("none",), None, fused.run, _FUSED, fused.explain),
    Backend("torch", ("device", "exporter"), builtin.suits_base, builtin.run_base, _BY_TORCH),
    Backend("torch", ("device",), _suits_cudnn, builtin.run, _BY_TORCH),
    Backend("loop", ("device", "exporter", "other"), None, _run_loop, "{}"),
)


def choose(stack: Stack, arguments: CallArguments) -> Backend:
    kind = find_obstacle(stack, arguments).kind
    for row in BACKENDS:
        if kind in row.obstacles and (row.condition is None or row.condition(stack, arguments)):
            return row
    raise AssertionError(f"No back end takes the obstacle {kind!r}.")


def run(stack: Stack, arguments: CallArguments) -> Unrolled:
    return choose(stack, arguments).run(stack, arguments)


class BackendChoice(NamedTuple):
    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


def path(stack: Stack, arguments: CallArguments) -> BackendChoice:
    """Return the name of the back end that the call would get, and the reason."""
    backend, obstacle = choose(stack, arguments), find_obstacle(stack, arguments)
    return BackendChoice(backend.name, backend.reason.format(obstacle.reason))


def explain(stack: Stack, arguments: CallArguments) -> str:
    """Return the back end, the equations and any stages of compilation, under headings."""
    backend = choose(stack, arguments)
    checked_call(stack, arguments)
    sections = {"Back end": str(path(stack, arguments)), "Equations": repr(stack.layouts[0].cell)}
    if backend.explain:
        sections |= backend.explain(stack, arguments)
    else:
        sections["Back end"] += "\nNo kernel is generated, so there are no further stages."
    return "\n\n".join(f"{title}\n{indent(text, '  ')}" for title, text in sections.items())
