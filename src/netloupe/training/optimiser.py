"""AdamW for most parameters, and Muon for those that it trains sooner.

Those are new convolution kernels and, with the setting `muon`, recurrent and dense matrices.
"""

from __future__ import annotations

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from netloupe.nn import Recurrent
from netloupe.settings import Settings, pretrained_name

KERNEL_RATE, MATRIX_RATE = 16, 4  # Muon's, as multiples of the learning rate
NARROWEST = 16  # of a matrix for Muon
MUON_MOMENTUM = 0.9
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # the coefficients published with Muon (Jordan, 2024)


class Optimiser:
    """Its whole state is the tensors in `state`.

    It calls torch's functional AdamW because the class imports torch's compiler, which takes a
    second, and has its own Muon because torch's takes only matrices and always uses bfloat16.
    """

    def __init__(self, model: nn.Module, settings: Settings, dtype: torch.dtype) -> None:
        self.settings, self.dtype = settings, dtype
        self.parameters = {n: p for n, p in model.named_parameters() if p.requires_grad}
        self.state: dict[str, Tensor] = {}
        matrices = {
            p
            for module in model.modules()
            if settings.muon and isinstance(module, Recurrent | nn.Linear)
            for p in module.parameters()
            if p.dim() == 2 and min(p.shape) >= NARROWEST
        }
        for name, p in self.parameters.items():
            is_pretrained = pretrained_name(settings.model) and "backbone." in name
            self.state[f"{name}.mean"] = torch.zeros_like(p)
            if (p.dim() <= 2 and p not in matrices) or is_pretrained:
                self.state[f"{name}.square"] = torch.zeros_like(p)
                self.state[f"{name}.steps"] = p.new_zeros(())

    @torch.no_grad()
    def step(self, share: float) -> float:
        """Clip, update at `share` of the peak rate, and return the unclipped gradient's norm."""
        gradients = {n: p.grad for n, p in self.parameters.items() if p.grad is not None}
        norm = float(nn.utils.get_total_norm(gradients.values(), foreach=True))
        if 0 < self.settings.clip < norm:
            torch._foreach_mul_(list(gradients.values()), self.settings.clip / norm)
        rate, decay = self.settings.learning_rate * share, self.settings.weight_decay
        adaptive = [name for name in gradients if f"{name}.square" in self.state]
        for is_matrix, weight_decay in ((False, 0.0), (True, decay)):
            names = [name for name in adaptive if (gradients[name].dim() > 1) == is_matrix]
            means, squares, steps = (
                [self.state[f"{name}.{part}"] for name in names]
                for part in ("mean", "square", "steps")
            )
            adamw(
                [self.parameters[name] for name in names], [gradients[name] for name in names],
                means, squares, [], steps, fused=True, amsgrad=False, beta1=0.9, beta2=0.99,
                lr=rate, weight_decay=weight_decay, eps=1e-8, maximize=False,
            )  # fmt: skip
        alike: dict[torch.Size, list[str]] = defaultdict(list)
        for name, gradient in gradients.items():
            if f"{name}.square" not in self.state:
                alike[gradient.shape].append(name)
        for names in alike.values():
            self._muon({name: gradients[name] for name in names}, rate)
        for parameter in self.parameters.values():
            parameter.grad = None
        return norm

    def _muon(self, gradients: dict[str, Tensor], rate: float) -> None:
        """The gradients have one shape. Channels go last, as they lie in a kernel's memory."""
        ahead = []
        for name, gradient in gradients.items():
            mean = self.state[f"{name}.mean"].lerp_(gradient, 1 - MUON_MOMENTUM)
            ahead.append(gradient.lerp_(mean, MUON_MOMENTUM).movedim(1, -1).to(self.dtype))
        stacked = torch.stack(ahead)
        rate *= KERNEL_RATE if stacked.dim() > 3 else MATRIX_RATE
        updates = orthogonalise(stacked.flatten(2)).view(stacked.shape)
        for name, update in zip(gradients, updates, strict=True):
            weights = self.parameters[name].mul_(1 - rate * self.settings.weight_decay)
            weights.sub_(update.movedim(-1, 1), alpha=rate)


def orthogonalise(matrices: Tensor, steps: int = 3) -> Tensor:
    """Keeps the singular vectors of (batch, rows, columns), and pushes the values toward 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, steps).mT.contiguous()
    a, b, c = _NEWTON_SCHULZ
    x: Tensor = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(steps):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
