"""The processes that train one run together under torchrun. Alone, every method does nothing."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from netloupe.errors import Echo, UserError, log

Value = TypeVar("Value")
FEWEST_ROWS = 2  # in one process's share of a batch, as batch normalisation needs


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader's clock counts, and it alone speaks and writes."""
        return not self.rank

    def agree(self, value: Value) -> Value:
        """The leader's."""
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values, device=torch.device("cpu"))
        return values[0]

    def gather(self, value: Value) -> list[Value]:
        """Everyone's, by rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def error(self, message: str) -> UserError:
        """For all to raise at once."""
        return (UserError if self.leads else Echo)(message)

    @contextmanager
    def together(self) -> Iterator[None]:
        """If the block fails for any process, it does for all. They must not talk within it."""
        try:
            yield
        except (UserError, OSError) as error:
            self.gather(str(error))
            if self.leads:
                raise
            raise Echo(str(error)) from None
        if problem := next(filter(None, self.gather("")), None):
            raise self.error(problem)

    @contextmanager
    def led(self, context: AbstractContextManager[Value]) -> Iterator[Value]:
        """Enter the context on rank 0 alone, and give its value or its error to every process."""
        with ExitStack() as stack:
            with self.together():
                value: Any = stack.enter_context(context) if self.leads else None
            yield self.agree(value)

    def share(self, rows: Tensor) -> Tensor:
        """This process's part of a batch. With too few rows, it has none."""
        parts = rows.tensor_split(max(1, min(self.size, len(rows) // FEWEST_ROWS)))
        return parts[self.rank] if self.rank < len(parts) else rows[:0]

    def copy_leader(self, model: nn.Module) -> None:
        if self.size > 1:
            weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
            model.load_state_dict(self.agree(weights))

    @torch.no_grad()
    def pool(self, model: nn.Module, loss: float, count: int) -> float:
        """Averages gradients, running statistics and the loss, by each one's `count` of targets."""
        if self.size == 1:
            return loss
        tensors = [buffer for name, buffer in model.named_buffers() if ".running_" in f".{name}"]
        for parameter in model.parameters():
            if parameter.requires_grad:
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
                tensors.append(parameter.grad)
        flat = torch.cat([*(t.flatten() for t in tensors), tensors[0].new_tensor([loss, 1])])
        distributed.all_reduce(flat.mul_(count))
        if not flat[-1]:
            return 0.0
        flat /= flat[-1].clone()
        for tensor, mean in zip(
            tensors, flat[:-2].split([t.numel() for t in tensors]), strict=True
        ):
            tensor.copy_(mean.view(tensor.shape))
        return float(flat[-2])


@contextmanager
def assemble(device: str) -> Iterator[tuple[ProcessGroup, torch.device]]:
    """The team that torchrun started, and this process's device. With "cuda", each has its own."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "RANK" not in os.environ:
        yield ProcessGroup(), _checked(device)
        return
    has_own = device == "cuda"
    place = _checked(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if has_own else device)
    with ExitStack() as leaving:
        if has_own:
            torch.cuda.set_device(place)
        if not distributed.is_initialized():
            distributed.init_process_group("cpu:gloo,cuda:nccl" if has_own else "gloo")
            leaving.callback(distributed.destroy_process_group)
        group = ProcessGroup(distributed.get_rank(), distributed.get_world_size())
        if not group.leads:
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
