"""The learning rate's schedule, and AdamW with Muon for the parameters that Muon trains sooner."""

from collections.abc import Iterable, Sequence
from inspect import unwrap
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from netloupe.models.base import parts_of
from netloupe.nn import Recurrent
from netloupe.settings import Settings, pretrained_name

WARM_UP = 0.05  # of the run
KERNEL_SCALE, MATRIX_SCALE = 16, 4  # Muon's learning rates, as multiples of AdamW's
NARROWEST = 16  # of a matrix for Muon
MUON_MOMENTUM = 0.9
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # the coefficients published with Muon (Jordan, 2024)
_ADAMW_STATE = "mean", "square", "steps"
_ADAMW: Any = dict(beta1=0.9, beta2=0.99, eps=1e-8, amsgrad=False, maximize=False, fused=True)


class Muon(torch.optim.Optimizer):
    """Orthogonalised Nesterov momentum, and torch's fused AdamW for groups without `use_muon`.

    Torch's own Muon takes only matrices, and always uses bfloat16. A group's learning rate is its
    `lr` times its `scale`. The keys of `state` are part of the checkpoint format.
    """

    # Torch's wrapper on this imports its compiler, which takes a second. So do those on
    # `zero_grad`, `state_dict` and `AdamW.step`, which training therefore does without.
    add_param_group = unwrap(torch.optim.Optimizer.add_param_group)

    def __init__(
        self, params: Iterable[Any], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(params, dict(lr=lr, weight_decay=weight_decay, scale=1, use_muon=True))
        self.dtype = dtype
        for group in self.param_groups:
            for p in group["params"]:
                self.state[p]["mean"] = torch.zeros_like(p)
                if not group["use_muon"]:
                    self.state[p].update(square=torch.zeros_like(p), steps=p.new_zeros(()))

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            params = [p for p in group["params"] if p.grad is not None]
            lr, decay = group["lr"] * group["scale"], group["weight_decay"]
            if group["use_muon"]:
                for shape in {p.shape for p in params}:
                    self._muon([p for p in params if p.shape == shape], lr, decay)
            else:
                grads, states = [p.grad for p in params], [self.state[p] for p in params]
                means, squares, steps = ([s[key] for s in states] for key in _ADAMW_STATE)
                adamw(params, grads, means, squares, [], steps, lr=lr, weight_decay=decay, **_ADAMW)

    def _muon(self, params: Sequence[Any], lr: float, decay: float) -> None:
        """Update parameters of one shape as a batch. Channels go last, as they lie in memory."""
        directions = []
        for p in params:
            mean = self.state[p]["mean"].lerp_(p.grad, 1 - MUON_MOMENTUM)
            directions.append(p.grad.lerp_(mean, MUON_MOMENTUM).movedim(1, -1).to(self.dtype))
        stacked = torch.stack(directions)
        updates = orthogonalise(stacked.flatten(2)).view(stacked.shape)
        for p, update in zip(params, updates, strict=True):
            p.mul_(1 - lr * decay).sub_(update.movedim(-1, 1), alpha=lr)


def orthogonalise(matrices: Tensor, steps: int = 3) -> Tensor:
    """Keep the singular vectors of (batch, rows, columns), and push the values toward 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT, steps).mT.contiguous()
    a, b, c = _NEWTON_SCHULZ
    x: Tensor = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(steps):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def pretrained_modules(model: nn.Module, settings: Settings) -> Iterable[nn.Module]:
    backbone = parts_of(model).backbone
    return backbone.modules() if backbone is not None and pretrained_name(settings.model) else ()


def optimiser_for(model: nn.Module, settings: Settings, dtype: torch.dtype) -> Muon:
    """Give Muon the new kernels and, with `muon`, the wide matrices. AdamW gets the rest."""
    pretrained = {p for m in pretrained_modules(model, settings) for p in m.parameters(False)}
    layers = [m for m in model.modules() if settings.muon and isinstance(m, Recurrent | nn.Linear)]
    wide = {p for m in layers for p in m.parameters() if p.dim() == 2 and min(p.shape) >= NARROWEST}
    params = [p for p in model.parameters() if p.requires_grad]
    # A user's network may be pretrained, or lack the normalisation that Muon's large steps need.
    takes_kernels = settings.muon or not settings.model.startswith("own:")
    for_muon = (wide | {p for p in params if p.dim() > 2 and takes_kernels}) - pretrained
    muon, adaptive = [p for p in params if p in for_muon], [p for p in params if p not in for_muon]
    groups = [
        dict(params=[p for p in adaptive if p.dim() < 2], use_muon=False, weight_decay=0.0),
        dict(params=[p for p in adaptive if p.dim() >= 2], use_muon=False),
        dict(params=[p for p in muon if p.dim() == 2], scale=MATRIX_SCALE),
        dict(params=[p for p in muon if p.dim() > 2], scale=KERNEL_SCALE),
    ]
    return Muon(groups, settings.learning_rate, settings.weight_decay, dtype)


def schedule(progress: float) -> float:
    """Return the share of the peak learning rate, which rises linearly and then falls to zero."""
    return max(0.0, min(0.01 + progress / WARM_UP, (1 - progress) / (1 - WARM_UP), 1.0))


def clip_gradients(parameters: Iterable[Tensor], most: float) -> float:
    """Scale the gradients down to a norm of `most`, unless it is 0. Return their norm before."""
    if not (gradients := [p.grad for p in parameters if p.grad is not None]):
        return 0.0
    norm = float(torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients))))
    if 0 < most < norm:
        torch._foreach_mul_(gradients, most / norm)
    return norm
