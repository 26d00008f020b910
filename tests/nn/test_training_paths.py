"""The quicker ways of training give what the plain ones do."""

import copy

import pytest
import torch
from samples import assert_close, with_gradients

from netloupe.models.attention import Attention
from netloupe.nn import Recurrent, cells
from netloupe.nn.backends.dispatch import NARROWEST_BFLOAT16
from netloupe.nn.recurrent import enable_backend
from netloupe.tasks.losses import cross_entropy


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_cross_entropy_in_pieces_is_torchs(smoothing):
    scores, wanted = torch.randn(400, 3000, requires_grad=True), torch.randint(3000, (400,))
    wanted[::3] = -100
    ours = cross_entropy(scores, wanted, smoothing)
    theirs = torch.nn.functional.cross_entropy(scores, wanted, label_smoothing=smoothing)
    assert "InPieces" in ours.grad_fn.name()
    assert_close(with_gradients(ours, [scores]), with_gradients(theirs, [scores]))


@pytest.mark.parametrize("lengths", [None, [5, 2, 3]])
def test_an_lstm_in_bfloat16_agrees_with_the_kernel(lengths):
    layer = Recurrent(cells.lstm, 8, NARROWEST_BFLOAT16, 2, batch_first=True)
    enable_backend(reduced := copy.deepcopy(layer), "bfloat16")
    x, state = torch.randn(3, 5, 8), tuple(torch.randn(2, 2, 3, NARROWEST_BFLOAT16))
    ours, plain = (
        with_gradients(rnn(x, state, lengths), rnn.parameters()) for rnn in (reduced, layer)
    )
    assert_close(ours, plain, 0.04)
    assert ours[0].equal(plain[0]) == bool(lengths)
    assert "bfloat16" in reduced.path(x).reason


def test_the_weights_shown_are_those_that_attention_uses():
    attention, real = Attention(8, 0), torch.arange(4) < torch.tensor([[4], [2]])
    x, (keys, values) = torch.randn(2, 3, 8), attention.project(torch.randn(2, 4, 8))
    weights = attention.weights(x, keys, values, real)
    attended = attention.output((weights @ values).transpose(1, 2).flatten(2))
    torch.testing.assert_close(attention(x, keys, values, real), x + attended)
    assert not weights[1, ..., 2:].any()
