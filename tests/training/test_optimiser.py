import copy
import subprocess
import sys
from collections import OrderedDict

import pytest
import torch
from torch import nn

from netloupe.models.encoders.images import Cnn
from netloupe.settings import Settings
from netloupe.training import optimiser
from netloupe.training.optimiser import Muon, optimiser_for


def test_adamw_and_clipping_are_torchs_and_spare_vectors_the_decay():
    ours = nn.Linear(5, 3)
    theirs, x = copy.deepcopy(ours), 10 * torch.randn(8, 5)
    adamw = optimiser_for(ours, Settings(learning_rate=0.05, weight_decay=0.2), torch.float32)
    groups = [{"params": [theirs.weight]}, {"params": [theirs.bias], "weight_decay": 0}]
    reference = torch.optim.AdamW(groups, 0.05, (0.9, 0.99), weight_decay=0.2)
    for _ in range(5):
        for model in (ours, theirs):
            model(x).square().mean().backward()
        norm = nn.utils.clip_grad_norm_(theirs.parameters(), 1)
        assert optimiser.clip_gradients(ours.parameters(), 1) == pytest.approx(norm.item(), 1e-5)
        for each in (adamw, reference):
            each.step()
            each.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("shape", [(16, 60), (60, 16), (8, 4, 3, 3), (32, 2, 5)])
def test_muon_is_the_published_algorithm(shape):
    """Newton-Schulz keeps the singular vectors, and applies a quintic to each singular value."""
    params = [nn.Parameter(torch.randn(shape)) for _ in range(2)]
    expected = [p.detach().double() for p in params]
    momenta = [torch.zeros_like(weights) for weights in expected]
    muon = Muon(params, lr=0.1, weight_decay=0.3, dtype=torch.float32)
    for _ in range(4):
        for p, weights, momentum in zip(params, expected, momenta, strict=True):
            p.grad = 10 * torch.randn(shape)
            momentum.mul_(0.9).add_(p.grad)
            u, s, vt = torch.linalg.svd((p.grad + 0.9 * momentum).flatten(1), full_matrices=False)
            s = s / s.norm()
            for _ in range(3):
                s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
            weights.mul_(1 - 0.1 * 0.3).sub_(0.1 * (u * s @ vt).view(shape))
        muon.step()
    torch.testing.assert_close([p.double() for p in params], expected, atol=1e-5, rtol=0)


def test_muon_on_a_wide_matrix_is_torchs():
    ours, theirs = (nn.Parameter(torch.zeros(16, 60)) for _ in range(2))
    muon = Muon([ours], lr=0.1, weight_decay=0.3, dtype=torch.bfloat16)
    reference = torch.optim.Muon([theirs], 0.1, 0.3, momentum=0.9, ns_steps=3)
    for _ in range(4):
        ours.grad = torch.randn(16, 60)
        theirs.grad = ours.grad.clone()
        muon.step()
        reference.step()
    assert (ours - theirs).norm() < 0.03 * theirs.norm()  # bfloat16 keeps 8 bits


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (Settings(), {"backbone.weight": 16, "new.weight": 16}),
        (Settings(model="timm:any"), {"new.weight": 16}),
        (Settings(model="timm:any", muon=True), {"new.weight": 16, "wide.weight": 4}),
    ],
)
def test_muon_gets_new_kernels_and_on_request_wide_matrices(settings, expected):
    convolutions = {"backbone": nn.Conv2d(3, 4, 3), "new": nn.Conv2d(4, 4, 1)}
    model = Cnn(OrderedDict(**convolutions, wide=nn.Linear(16, 16), narrow=nn.Linear(16, 2)))
    names = {p: name for name, p in model.named_parameters()}
    groups = optimiser_for(model, settings, torch.float32).param_groups
    assert {names[p]: g["scale"] for g in groups if g["use_muon"] for p in g["params"]} == expected
    assert {p for group in groups for p in group["params"]} == set(names)


def test_a_step_does_not_import_torchs_compiler():
    script = """
import sys, torch
from netloupe.settings import Settings
from netloupe.training.optimiser import optimiser_for
model = torch.nn.Conv1d(2, 2, 1)
model(torch.ones(2, 2)).sum().backward()
optimiser_for(model, Settings(), torch.float32).step()
assert "torch._dynamo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
