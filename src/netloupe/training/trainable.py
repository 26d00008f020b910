"""The copy of a model that gets the gradients, and the precision that it runs in."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn

from netloupe.data.batching import Batch
from netloupe.nn.recurrent import enable_backend
from netloupe.settings import Settings
from netloupe.training.optimiser import pretrained_modules


class TrainableCopy(nn.Module):
    """Calls its model through `run`, so `DistributedDataParallel` also sees a stateful `step`."""

    def __init__(
        self, model: nn.Module, settings: Settings, run: Callable[[nn.Module, Batch], Tensor]
    ) -> None:
        super().__init__()
        self.model, self.run = copy.deepcopy(model).train(), run
        self.device = next(model.parameters()).device
        for module in pretrained_modules(self.model, settings):
            if isinstance(module, nn.BatchNorm2d):  # small batches would spoil its statistics
                module.eval()
        # The model never uses it. DDP warns if it looks for unused parameters and finds none.
        self.idle = nn.Parameter(torch.zeros((), device=self.device))
        is_mixed = settings.precision == "auto" and _has_bfloat16(self.device)
        self.dtype = torch.bfloat16 if is_mixed else torch.float32
        if is_mixed and self.device.type == "cpu":
            enable_backend(self.model, "bfloat16")

    def forward(self, arguments: Batch | None) -> Tensor:
        """Return the model's outputs or, for None, a zero that can be backpropagated."""
        if arguments is None:
            return 0 * self.idle
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype != torch.float32):
            return self.run(self.model, tuple(tensor.to(self.device) for tensor in arguments))


def _has_bfloat16(device: torch.device) -> bool:
    """Return whether the device has the instructions. Emulation is far slower than float32."""
    if device.type == "cpu":
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
