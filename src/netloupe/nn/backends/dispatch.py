"""Chooses between a layer's executors, and can say why."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

from netloupe.nn.backends import builtin as native
from netloupe.nn.backends.eager import run_loop
from netloupe.nn.compiler import threads  # noqa: F401 - it must be loaded to notice a fork
from netloupe.nn.sequences import Call, Result, check_lengths
from netloupe.nn.wiring import Wiring

_plain = ContextVar("plain", default=False)


class Path(NamedTuple):
    """`name` is "fused", "loop" or "torch"."""

    name: str
    reason: str
    torch_could: bool = False  # only the device or type rules the kernel out

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"

    def left_to_torch(self) -> "Path":
        return Path("torch", f"{self.reason}; torch's own layer is used, cuDNN on CUDA")


FUSED = Path("fused", "float32 on the CPU runs as one generated kernel")
COMPILED = Path("fused", "torch.compile calls the generated kernel as one operator")
EXPORTED = Path("loop", "an exporter is tracing the model")
_PLAIN_TYPES = Tensor, nn.Parameter


@contextmanager
def plain_loop() -> Iterator[None]:
    """Within this block, every layer runs as the plain PyTorch loop."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def is_exporting() -> bool:
    return torch.compiler.is_exporting() or torch.jit.is_tracing()  # type: ignore[attr-defined]


def choose(x: Tensor, others: Sequence[Tensor | None]) -> Path:
    """The kernel reads raw memory, so whatever must see each operation gets the plain loop."""
    compiling = torch.compiler.is_dynamo_compiling()
    if is_exporting():
        return EXPORTED
    if not compiling and _plain.get():
        return Path("loop", "plain_loop() is in force")
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return Path("loop", "a torch.func transform or forward-mode differentiation is active")
    for tensor in (x, *others):
        if tensor is None:
            continue
        if type(tensor) not in _PLAIN_TYPES:
            return Path("loop", f"the kernel cannot read a {type(tensor).__name__}")
        if not tensor.is_cpu or tensor.dtype != torch.float32:
            given = f"{tensor.dtype} on {tensor.device}"
            return Path("loop", f"the kernel is for torch.float32 on the CPU, not {given}", True)
    if not x.numel():
        return Path("loop", "the batch is empty")
    return COMPILED if compiling else FUSED


def execute(wiring: Wiring, call: Call) -> Result:
    """The compiler is imported here, so that LLVM loads only when it is needed."""
    path = choose(call.x, [*call.parameters, *call.states, call.reset])
    if path is FUSED:
        import netloupe.nn.compiler.executor as executor

        return executor.run_kernel(wiring.for_call(call), call)
    if path is COMPILED:
        if call.layout.packed is not None:  # its layout is data, so it runs outside the graph
            return torch.compiler.disable(execute)(wiring, call)  # type: ignore[no-any-return]
        from netloupe.nn.compiler.custom_op import run_operator

        return run_operator(wiring, call)
    if call.layout.lengths is not None and not torch.compiler.is_compiling():
        check_lengths(call.layout.lengths.tolist(), call.layout.steps)
    if path.torch_could and call.x.is_cuda and native.suits(wiring, call):
        return native.run_native(wiring, call, call.parameters[0].dtype)
    return run_loop(wiring.for_call(call), call)
