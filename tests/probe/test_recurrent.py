"""Gradients through time, the error surface and two inputs, against plain PyTorch."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import netloupe
from netloupe import probe
from netloupe.nn import Recurrent, cells, convert, relu


class Reader(nn.Module):
    def __init__(self, rnn):
        super().__init__()
        self.rnn, self.dense = rnn, nn.Linear(5, 2)

    def forward(self, x):
        if not isinstance(self.rnn, nn.LSTMCell):
            return self.dense(self.rnn(x)[0][-1])
        state = None
        for row in x:
            state = self.rnn(row, state)
        return self.dense(state[0])


def lstm_three_ways():
    torch.manual_seed(0)
    model = Reader(nn.LSTM(3, 5))
    stepped = copy.deepcopy(model)
    stepped.rnn = nn.LSTMCell(3, 5)
    stepped.rnn.load_state_dict({k[:-3]: v for k, v in model.rnn.state_dict().items()})
    return [model, stepped, convert(copy.deepcopy(model)).requires_grad_(False)]


@pytest.mark.parametrize("model", lstm_three_ways(), ids=["layer", "cell", "ours, frozen"])
def test_gradients_through_time_equal_a_loop_of_torchs_cell(model):
    x, plain = torch.randn(12, 2, 3), lstm_three_ways()[1].double()
    plain.rnn.weight_hh.data *= 2
    states = [None]
    for row in x.double():
        states.append(plain.rnn(row, states[-1]))
    before = copy.deepcopy(model.state_dict())
    found = probe.through_time(model, x, output=lambda scores: scores[0, 1], gain=2)
    score = plain.dense(states[-1][0])[0, 1]
    for index, name in enumerate("hc"):
        slopes = torch.autograd.grad(score, [s[index] for s in states[1:]], retain_graph=True)
        torch.testing.assert_close(
            found[name][0], torch.stack(slopes)[:, 0].norm(dim=1), rtol=1e-5, atol=0
        )
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_gradient_runs_only_toward_the_steps_that_a_direction_has_read():
    layer, x = nn.GRU(3, 4, bidirectional=True), torch.randn(7, 1, 3)
    forward, backward = probe.through_time(layer, x, step=2)["h"]
    assert ((forward > 0).tolist(), (backward > 0).tolist()) == (
        [t <= 2 for t in range(7)],
        [t >= 2 for t in range(7)],
    )
    assert probe.through_time(layer, x, step=2, unit=5)["h"][:, 2].tolist() == [0, 1]


@pytest.mark.parametrize("weight", [0.5, 1.5])
def test_a_linear_recurrence_scales_by_its_eigenvalue_far_past_float32(weight):
    layer = Recurrent(cells.elman_with(relu), 1, 2)
    layer.weight_h_l0.data = torch.tensor([[weight, 0, 1], [0, -0.25, 1]])
    layer.bias_h_l0.data.zero_()
    norms = probe.through_time(layer, torch.ones(900, 1), unit=0)["h"][0]
    torch.testing.assert_close(
        norms, weight ** torch.arange(899.0, -1, -1).double(), rtol=1e-9, atol=0
    )
    assert sorted(probe.spectrum(layer)["h"].real.tolist()) == [-0.25, weight]


def test_the_spectrum_is_of_torchs_own_blocks():
    layer = nn.LSTM(3, 4, 2, bidirectional=True)
    found = probe.spectrum(layer, 3)
    for name, block in zip("ifgo", layer.weight_hh_l1_reverse.detach().chunk(4), strict=True):
        torch.testing.assert_close(found[name], torch.linalg.eigvals(block))
    assert list(probe.spectrum(nn.LSTM(3, 4, proj_size=2))) == list("ifgo")


def test_gates_keep_the_gradient_that_elman_loses_or_blows_up():
    def change(cell, radius, keep=0):
        norms = probe.fading(cell, radius, keep)
        return norms[0] / norms[-1]

    assert change(cells.elman, 0.5) < 1e-20
    assert change(cells.elman_with(relu), 4) > 1e10
    for cell in (cells.lstm, cells.gru, cells.gru_original):
        assert change(cell, 0.5, 5) > 0.1


@pytest.mark.parametrize("model", lstm_three_ways(), ids=["layer", "cell", "ours, frozen"])
def test_a_slice_is_the_loss_of_the_changed_model(model):
    x, plain = torch.randn(6, 2, 3), lstm_three_ways()[0]
    surface = probe.loss_slice(model, x, lambda scores: scores.square().mean())
    torch.testing.assert_close(surface(torch.tensor([1.0, 0])), plain(x).square().mean())
    weights = plain.rnn.weight_hh_l0.detach().clone()
    plain.rnn.weight_hh_l0.data *= 3
    plain.rnn.bias_hh_l0.data -= 0.5
    (loss := plain(x).square().mean()).backward()
    slope = torch.stack(
        [(plain.rnn.weight_hh_l0.grad * weights).sum(), plain.rnn.bias_hh_l0.grad.sum()]
    )
    path = probe.descend(surface, (3, -0.5), rate=2, steps=2)
    torch.testing.assert_close(path.losses[0].float(), loss)
    torch.testing.assert_close(path.points[1].float(), torch.tensor([3, -0.5]) - 2 * slope)


def test_clipping_keeps_descent_from_being_flung_off_the_cliff():
    free, clipped = (
        probe.descend(probe.one_unit_loss, (4.2, -2.6), 0.2, clip) for clip in (0, 0.2)
    )
    assert free.points.diff(dim=0).norm(dim=1).max() > 4
    assert clipped.points.diff(dim=0).norm(dim=1).max() <= 0.2 * 0.2 + 1e-9
    assert clipped.losses[-1] < 0.01 < free.losses[-1]


@given(st.text("abc", max_size=8), st.text("abc", max_size=8))
def test_an_alignment_holds_each_step_once_and_in_order(first, second):
    columns = probe.align(first, second)
    for side, tokens in enumerate((first, second)):
        assert [c[side] for c in columns if c[side] is not None] == list(range(len(tokens)))


def test_states_part_where_the_inputs_do():
    layer, x = nn.GRU(3, 4, bidirectional=True), torch.randn(6, 1, 3)
    other = x.index_fill(0, torch.tensor(2), 0)
    traces = [netloupe.trace(layer, given) for given in (x, other)]
    found = probe.differences(*traces, probe.align(range(6), range(6)))
    both = torch.cat([found["forward"], found["backward"]], 1)
    torch.testing.assert_close(both, (layer(other)[0] - layer(x)[0])[:, 0])
    assert not found["forward"][:2].any()
    assert probe.align("arrive in X".split(), "leave X".split()) == [(0, None), (1, 0), (2, 1)]  # noqa: SIM905


def test_the_lessons_gated_network_holds_the_marked_number():
    layer, x = probe.latch(cells.gru_original)
    held = torch.tensor([0] + [0.8] * 5 + [-0.6] * 4 + [0.2] * 4)
    assert (layer(x)[0][:, 0, 0] - held).abs().max() < 0.15


def test_no_gradient_crosses_a_reset():
    layer, x = Recurrent(cells.gru, 3, 8), torch.randn(9, 1, 3)
    reset = torch.arange(9)[:, None] == 5
    norms = probe.through_time(layer, (x, None, None, reset))["h"][0]
    assert not norms[:5].any()
    torch.testing.assert_close(norms[5:], probe.through_time(layer, x[5:])["h"][0])
