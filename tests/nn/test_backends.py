"""The table of back ends, the one that is torch's own layer, and `explain`."""

import re
import subprocess
import sys

import own_cells
import pytest
import torch
from samples import assert_close, with_gradients
from torch.nn.utils.rnn import pack_padded_sequence

from netloupe.nn import GRU, LSTM, RNN, Recurrent, cells, plain_loop
from netloupe.nn.backends import builtin, dispatch
from netloupe.nn.stack import CallArguments


@pytest.mark.parametrize("form", ["dense", "lengths", "packed"])
@pytest.mark.parametrize("cell", builtin.TORCH_LAYERS, ids=lambda cell: cell.name)
def test_the_route_to_cudnn_gives_the_kernels_outputs_states_and_gradients(cell, form):
    layer = Recurrent(cell, 3, 6, 2, batch_first=True, bidirectional=True)
    x = torch.randn(4, 5, 3, requires_grad=True)
    state, results = tuple(torch.randn(4, 4, 6, requires_grad=True) for _ in cell.states), []
    for run in (dispatch.run, builtin.run):
        input = pack_padded_sequence(x, [3, 2, 5, 1], True, False) if form == "packed" else x
        arguments = CallArguments(input, state, [3, 0, 5, 1] if form == "lengths" else None)
        result = run(layer.as_stack(), arguments)[:2]
        results.append(with_gradients(result, [x, *state, *layer.parameters()]))
    assert_close(*results, 1e-4)


@pytest.mark.parametrize(
    ("cell", "options", "call", "name"),
    [
        (cells.lstm, {}, {}, "torch"),
        (cells.gru, {"bidirectional": True}, {"lengths": [4, 0, 2]}, "torch"),
        (cells.peephole, {}, {}, "loop"),
        (cells.lstm, {"recurrent_dropout": 0.5}, {}, "loop"),
        (cells.lstm, {}, {"reset": torch.zeros(4, 3)}, "loop"),
    ],
)
def test_what_a_layer_on_cuda_would_get(monkeypatch, cell, options, call, name):
    layer, x = Recurrent(cell, 5, 7, device="meta", **options), torch.empty(4, 3, 5, device="meta")
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda tensor: tensor.is_meta))
    arguments = CallArguments(x, **call)
    assert dispatch.path(layer.as_stack(), arguments).name == name
    assert dispatch.path(layer.as_stack(with_gates=True), arguments).name == "loop"


def test_a_path_gives_its_reason():
    layer, x = GRU(5, 7), torch.randn(4, 3, 5)
    assert str(layer.path(x)) == "fused: float32 on the CPU runs as one generated kernel"
    assert str(layer.path(x[:, :0])) == "loop: the batch is empty"
    with plain_loop():
        assert str(layer.path(x)) == "loop: plain_loop() is in force"
    assert re.match("torch: .* not torch.float64 on cpu", str(layer.double().path(x.double())))


def sections(text):
    return dict(section.split("\n", 1) for section in text.split("\n\n"))


def test_explain_follows_the_textbook_gru_through_every_stage():
    text = Recurrent(cells.gru_original, 8, 16).explain(torch.randn(20, 3, 8), lengths=[20, 5, 1])
    stages = sections(text.translate(str.maketrans("\u03c3\u2299\u2212\u2032∂", "s*-'d")))
    assert ", ".join(stages) == (
        "Back end, Equations, Lowered primitives, Derivative, Forward schedule, "
        "Backward schedule, CPU layout, Threads"
    )
    assert "reset = s(a_r)" in stages["Lowered primitives"]
    assert "da_n = dcandidate * (1 - candidate * candidate)" in stages["Derivative"]
    assert re.findall(r"product (.*) @", stages["Forward schedule"]) == [
        "tape[r z] += block[x]",
        "tape[n] += block[x]",
        "tape[r z] += carry[h]",
        "tape[n] += carry[input of n]",
    ]
    assert "tokens: 26" in stages["Threads"]


@pytest.mark.parametrize(
    "cell", [*cells.BY_NAME.values(), own_cells.layer_norm_lstm], ids=lambda c: c.name
)
def test_explain_shows_dropout_and_reset_and_draws_no_random_number(cell):
    layer, x = Recurrent(cell, 5, 7, 2, recurrent_dropout=0.5), torch.randn(4, 3, 5)
    before = torch.get_rng_state()
    stages = sections(layer.explain(x, reset=torch.zeros(4, 3)))
    assert "carry[dropout mask]" in stages["Forward schedule"]
    assert "block[reset mask]" in stages["Backward schedule"]
    assert "Forward schedule, where layer 1 differs" in stages
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize("kind", [RNN, LSTM, GRU])
def test_explain_on_a_drop_in_layer_depends_on_the_call(kind):
    layer, x = kind(5, 7), torch.randn(1, 3, 5)
    with torch.no_grad():
        stages = sections(layer.explain(x))
    assert "Backward schedule" not in stages
    assert "read where they lie" in stages["CPU layout"]
    with pytest.raises(RuntimeError, match="Expected 5 input features"):
        layer.explain(x[..., :4])
    assert list(sections(layer.double().explain(x.double()))) == ["Back end", "Equations"]


def test_a_program_is_built_without_llvm():
    code = """
import sys
from netloupe.nn import Recurrent, cells
from netloupe.nn.compiler.program import Program
Program(Recurrent(cells.lstm, 2, 3).pass_weights(0)[0], ["h"], "backward")
print("llvmlite" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"
