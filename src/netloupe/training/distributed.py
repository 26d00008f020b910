"""The processes that train one run together under torchrun. Alone, a process never waits."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from netloupe.errors import ReportedElsewhere, UserError, log

Value = TypeVar("Value")
FEWEST_ROWS = 2  # in one process's share of a batch, as batch normalisation needs


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, which alone keeps the time, prints and writes."""
        return not self.rank

    def broadcast(self, *numbers: float) -> Sequence[float]:
        """Return rank 0's numbers on every process."""
        if self.world_size == 1:
            return numbers
        distributed.broadcast(tensor := torch.tensor(numbers, dtype=torch.float64), 0)
        return tensor.tolist()

    def broadcast_object(self, value: Value) -> Value:
        """Return rank 0's value on every process. It is pickled, which is slow for every step."""
        return self.all_gather(value)[0]

    def all_gather(self, value: Value) -> list[Value]:
        """Return the value of each process, in the order of their ranks."""
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values

    def all_reduce(self, number: float) -> float:
        """Return the mean of the processes' numbers."""
        if self.world_size == 1:
            return number
        distributed.all_reduce(tensor := torch.tensor(number, dtype=torch.float64))
        return float(tensor) / self.world_size

    def error(self, message: str) -> UserError:
        """Return an error for every process to raise. Only rank 0's is printed."""
        return (UserError if self.is_main else ReportedElsewhere)(message)

    @contextmanager
    def fail_together(self) -> Iterator[None]:
        """Fail on every process if the block fails on any. The block must not communicate."""
        try:
            yield
        except (UserError, OSError) as error:
            self.all_gather(str(error))
            if self.is_main:
                raise
            raise ReportedElsewhere(str(error)) from None
        if problem := next(filter(None, self.all_gather("")), None):
            raise self.error(problem)

    @contextmanager
    def on_main(self, context: AbstractContextManager[Value]) -> Iterator[Value]:
        """Enter the context on rank 0 alone, and give its value or its error to every process."""
        with ExitStack() as stack:
            with self.fail_together():
                value: Any = stack.enter_context(context) if self.is_main else None
            yield self.broadcast_object(value)

    def shard(self, rows: Tensor) -> Tensor:
        """Return this process's rows of a batch. It may get none of a small one."""
        parts = rows.tensor_split(max(1, min(self.world_size, len(rows) // FEWEST_ROWS)))
        return parts[self.rank] if self.rank < len(parts) else rows[:0]

    def data_parallel(
        self, module: nn.Module
    ) -> tuple[nn.Module, Callable[[], AbstractContextManager[None]]]:
        """Give the module rank 0's weights, and return it wrapped, with the wrapper's `no_sync`."""
        if self.world_size == 1:
            return module, nullcontext
        # A process without rows uses no parameter. The option also keeps the buckets in one order,
        # which an exact resume needs.
        wrapped = DistributedDataParallel(module, find_unused_parameters=True)
        wrapped.broadcast_buffers = False  # see `average_running_statistics`
        return wrapped, wrapped.no_sync

    def average_running_statistics(self, model: nn.Module, weight: float) -> None:
        """Average the normalisation layers' statistics, by weights whose mean is 1."""
        if self.world_size == 1:
            return
        layers = [m for m in model.modules() if m.training and hasattr(m, "track_running_stats")]
        if tensors := [t for m in layers for t in m.buffers(False) if t.is_floating_point()]:
            distributed.all_reduce(flat := torch.cat(tensors) * (weight / self.world_size))
            torch._foreach_copy_(tensors, flat.split([len(t) for t in tensors]))


@contextmanager
def process_group(device: str) -> Iterator[tuple[ProcessGroup, torch.device]]:
    """Join the processes that torchrun started, and pick a device: for "cuda", a GPU each."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ:
        yield ProcessGroup(), _checked(device)
        return
    has_own_gpu = device == "cuda"
    place = _checked(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if has_own_gpu else device)
    with ExitStack() as leaving:
        if has_own_gpu:
            torch.cuda.set_device(place)
        if not distributed.is_initialized():
            distributed.init_process_group("cpu:gloo,cuda:nccl" if has_own_gpu else "gloo")
            leaving.callback(distributed.destroy_process_group)
        group = ProcessGroup(distributed.get_rank(), distributed.get_world_size())
        if not group.is_main:
            leaving.callback(log.setLevel, log.level)
            log.setLevel(logging.ERROR)
        yield group, place


def _checked(name: Any) -> torch.device:
    try:
        return torch.empty(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise UserError(
            f"The device {name!r} cannot be used: {reason}. Try --device cpu."
        ) from None
