"""Chooses between a layer's executors, and can say why."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

_plain = ContextVar("plain", default=False)


class Path(NamedTuple):
    """`name` is "fused", "loop" or "torch"."""

    name: str
    reason: str
    torch_could: bool = False  # only the device or type rules the kernel out

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


FUSED = Path("fused", "float32 on the CPU runs as one generated kernel")


@contextmanager
def plain_loop() -> Iterator[None]:
    """Within this block, every layer runs as the plain PyTorch loop."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def choose(x: Tensor, others: Sequence[Tensor | None]) -> Path:
    """The kernel reads raw memory, so whatever must see each operation gets the plain loop."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined]
        return Path("loop", "a compiler or exporter is tracing the model")
    if _plain.get():
        return Path("loop", "plain_loop() is in force")
    if torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return Path("loop", "a torch.func transform or forward-mode differentiation is active")
    for tensor in (x, *others):
        if tensor is None:
            continue
        if type(tensor) not in (Tensor, nn.Parameter) or tensor.layout is not torch.strided:
            return Path("loop", f"the kernel cannot read a {type(tensor).__name__}")
        if not tensor.is_cpu or tensor.dtype is not torch.float32:
            given = f"{tensor.dtype} on {tensor.device}"
            return Path("loop", f"the kernel is for torch.float32 on the CPU, not {given}", True)
    return FUSED if x.numel() else Path("loop", "the batch is empty")
