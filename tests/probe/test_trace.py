import gc
import random
from collections import OrderedDict

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_sequence

import netloupe
from netloupe import probe
from netloupe.nn import Recurrent, cells


def test_outputs_are_kept_from_in_place_operations_and_second_calls_are_numbered():
    convolution, x = nn.Conv2d(2, 2, 3), torch.randn(1, 2, 128, 128)
    model = nn.Sequential(convolution, nn.ReLU(inplace=True), convolution)
    seen = netloupe.trace(model, x)
    for _ in range(20):  # later traces take up spare memory, and must not take this one's
        netloupe.trace(model, -x)
    assert list(seen) == ["0", "1", "0:2", ""]
    assert seen["0"].output.equal(convolution(x))
    assert seen["1"].output.equal(convolution(x).relu())
    assert seen["0:2"].output.equal(convolution(convolution(x).relu()))
    assert probe.architecture(model, x).parameters == 2 * 2 * 9 + 2


class Tangle(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.rnn = nn.Conv1d(1, 3, 3), nn.GRU(3, 2)

    def forward(self, batch, *, scale):
        maps = F.relu_(self.conv(batch["signals"][0].mul_(scale)))
        packed = pack_sequence([maps[0].T, maps[1].T[:2]])
        return OrderedDict(maps=[maps], rest=self.rnn(packed))


def test_containers_packed_sequences_and_functions():
    model, x = Tangle().requires_grad_(False), torch.randn(2, 1, 9)
    before = x.clone()
    seen = netloupe.trace(model, {"signals": [x]}, scale=2)
    assert x.equal(before)
    expected = model({"signals": [x]}, scale=2)
    assert seen["conv"].output.equal(model.conv(x))
    assert seen[""].output["maps"][0].equal(expected["maps"][0])
    assert seen["rnn"].output[0].batch_sizes.equal(expected["rest"][0].batch_sizes)
    assert netloupe.receptive_field(model, {"signals": [x]}, scale=2)["conv"].size == (3,)


class Restless(nn.Module):
    """Changes its buffers and draws random numbers even in evaluation mode."""

    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("last", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        self.last = x.detach().mean()
        return x + 0 * (torch.rand(()) + random.random() + np.random.rand())


PROBES = {
    "trace": netloupe.trace,
    "receptive_field": netloupe.receptive_field,
    "arithmetic": lambda model, x: probe.arithmetic(model, x, "1", 0, (1, 1)),
    "effective_field": lambda model, x: probe.effective_field(model, x, "2"),
    "top_patches": lambda model, x: probe.top_patches(model, [x]),
    "embeddings": lambda model, x: probe.embeddings(model, [x], ["2"]),
    "grad_cam": lambda model, x: probe.grad_cam(model, x, ["2"]),
    "evidence": lambda model, x: probe.evidence(model, x, 0),
    "invariance": lambda model, x: probe.invariance(model, x, "rotate", [9]),
}


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("name", PROBES)
def test_the_model_is_left_as_it_was(name, fails):
    layers = Restless(), nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.Dropout().eval(), nn.Flatten()
    model, x = nn.Sequential(*layers, nn.Linear(8, 3)), torch.randn(4, 3, 4, 4)
    pending = model(x).sum()

    def state():
        return (
            [
                (m.training, len(m._forward_hooks), len(m._forward_pre_hooks))
                for m in model.modules()
            ],
            {key: value.tolist() for key, value in model.state_dict().items()},
            [(p.grad, p.requires_grad) for p in model.parameters()],
            (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[2]),
        )

    before = state()
    if fails:
        with pytest.raises(netloupe.UserError, match=r"input of \(\d, 2, 4, 4\)"):
            PROBES[name](model, x[:, :2])
    else:
        PROBES[name](model, x)
    assert state() == before
    pending.backward()


def test_a_thousand_traces_keep_nothing():
    model, x = nn.Sequential(nn.Conv2d(1, 16, 1), nn.ReLU(True)), torch.randn(1, 1, 40, 40)
    counts = []
    for traces in (10, 1000):
        for _ in range(traces):
            netloupe.trace(model, x)
        gc.collect()
        counts.append(len(gc.get_objects()))
    assert counts[1] - counts[0] < 100


def test_a_compiled_model_and_inference_mode():
    model, x = torchvision.ops.Conv2dNormActivation(3, 4).eval(), torch.randn(1, 3, 8, 8)
    compiled = torch.compile(model, backend="eager")
    with torch.no_grad():
        compiled(x)
    assert netloupe.trace(compiled, x)["_orig_mod.0"].output.equal(model[0](x))
    with torch.inference_mode():
        assert netloupe.receptive_field(model, x.clone())["2"].size == (3, 3)


def test_gates_obey_the_cells_equations_and_are_zero_on_padding():
    layer, x = Recurrent(cells.lstm, 3, 20, 2, bidirectional=True), torch.randn(7, 5, 3)
    lengths = [7, 3, 5, 1, 7]
    seen = netloupe.trace(layer, x, lengths=lengths)[""]
    gates = seen.gates
    assert gates["forget"].shape == (4, 5, 7, 20)
    assert not gates["forget"][:, 1, 3:].any()
    torch.testing.assert_close(gates["h"], gates["output"] * gates["c"].tanh())
    written = gates["input"] * gates["candidate"]
    kept = gates["forget"][0, :, 1:] * gates["c"][0, :, :-1]
    torch.testing.assert_close(gates["c"][0, :, 1:], kept + written[0, :, 1:])
    torch.testing.assert_close(gates["h"][3].transpose(0, 1), seen.output[0][..., 20:])
