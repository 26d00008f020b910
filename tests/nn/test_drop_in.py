"""Whatever is done with torch's recurrent layers gives the same with netloupe's."""

import copy
import io
import pickle
import subprocess
import sys

import onnxruntime
import pytest
import torch
from samples import assert_close, tensors, with_gradients
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, parametrize, prune
from torch.nn.utils.rnn import pack_padded_sequence

import netloupe.nn
from netloupe.nn import GRU, LSTM, convert, revert
from netloupe.nn.compiler.cpu import launch

pytestmark = pytest.mark.filterwarnings("ignore")  # torch deprecates many of these tools


class Model(nn.Module):
    def __init__(self, name="LSTM", **options):
        super().__init__()
        torch.manual_seed(0)
        self.rnn, self.dense = getattr(nn, name)(5, 7, **options), nn.Linear(7, 2)

    def forward(self, x):
        output, state = self.rnn(x)
        return self.dense(output), state[0] if isinstance(self.rnn, nn.LSTM) else state


@pytest.fixture(params=["RNN", "LSTM", "GRU"])
def name(request):
    return request.param


@pytest.fixture
def x():
    return torch.randn(6, 3, 5, generator=torch.Generator().manual_seed(1))


@pytest.fixture
def kernel_calls(monkeypatch):
    calls, forward = [], launch.forward
    monkeypatch.setattr(launch, "forward", lambda *a: calls.append("fused") or forward(*a))
    return calls


def test_a_converted_model_finds_torchs_class_and_runs_the_kernel(name, x, kernel_calls):
    model = convert(Model(name))
    assert isinstance(model.rnn, getattr(nn, name))
    assert isinstance(model.rnn, getattr(netloupe.nn, name))
    assert_close(model(x), Model(name)(x))
    assert kernel_calls == ["fused"]


@pytest.mark.parametrize("form", ["dense", "unbatched", "packed"])
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("both", [False, True])
def test_results_have_torchs_strides_and_can_be_changed_in_place(name, x, form, batch_first, both):
    theirs = getattr(nn, name)(5, 7, batch_first=batch_first, bidirectional=both)
    packed = pack_padded_sequence(x[:3], [2, 3, 1], batch_first, enforce_sorted=False)
    input = {"dense": x, "unbatched": x[0], "packed": packed}[form]
    ours, expected = tensors(convert(theirs)(input)), tensors(theirs(input))
    assert [t.stride() for t in ours] == [t.stride() for t in expected]
    assert_close([t.mul_(2) for t in ours], [2 * t for t in expected])


def test_dropout_between_layers_draws_torchs_mask(x):
    theirs, results = nn.GRU(5, 7, 2, dropout=0.5, batch_first=True), []
    for layer in (convert(theirs), theirs):
        torch.manual_seed(0)
        results.append(tensors(layer(x)))
    assert_close(*results)


NAMES = [
    "cell", "path", "unroll", "explain", "sizes", "directions", "passes", "output_size", "as_stack",
    "weight_names", "twin", "recurrent_dropout", "_run", "_weights", "_stack", "_names",
]  # fmt: skip


@pytest.mark.parametrize("value", [0.5, nn.Linear(2, 2)], ids=["number", "module"])
def test_a_subclass_or_an_instance_may_use_any_ordinary_name(x, value):
    class Own(LSTM):
        pass

    theirs, own = nn.LSTM(5, 7), Own(5, 7)
    own.load_state_dict(theirs.state_dict())
    for layer in (theirs, own):
        for attribute in NAMES:
            setattr(layer, attribute, value)
    for layer in (own, convert(theirs)):
        assert all(getattr(layer, attribute) is value for attribute in NAMES)
        assert_close(tensors(copy.deepcopy(layer)(x)), tensors(theirs(x)))
        assert_close([netloupe.trace(layer, x)[""].gates["h"][0].transpose(0, 1)], theirs(x)[:1])


def test_a_subclass_gets_the_recurrent_dropout_that_it_asks_for(x):
    class Own(GRU):
        pass

    layer = Own(5, 7, recurrent_dropout=0.5)
    assert not torch.allclose(layer(x)[0], layer.eval()(x)[0])
    with pytest.raises(ValueError, match="no recurrent_dropout"):
        revert(GRU(5, 7, recurrent_dropout=0.5))


def drop_by_forward(layer):
    """Weight drop as AWD-LSTM's descendants do it, with a closure over the unconverted layer."""
    layer.raw = layer._parameters.pop("weight_hh_l0")
    forward = layer.forward

    def dropped(x):
        layer.weight_hh_l0 = functional.dropout(layer.raw, 0.5, layer.training) * 1
        return forward(x)

    layer.forward = dropped


def drop_in_the_flat_list(layer):
    def drop(module, _):
        module._flat_weights[1] = functional.dropout(module.weight_hh_l0, 0.5)

    layer.register_forward_pre_hook(drop)


ALTERATIONS = {
    "weight norm": lambda layer: parametrizations.weight_norm(layer, "weight_hh_l0"),
    "older weight norm": lambda layer: nn.utils.weight_norm(layer, "weight_hh_l0"),
    "parametrized drop": lambda layer: parametrize.register_parametrization(
        layer, "weight_hh_l0", nn.Dropout(0.5)
    ),
    "drop by forward": drop_by_forward,
    "drop in the flat list": drop_in_the_flat_list,
    "pruned": lambda layer: prune.l1_unstructured(layer, "weight_ih_l0", 0.5),
    "tied": lambda layer: setattr(layer, "bias_hh_l0", layer.bias_ih_l0),
    "frozen": lambda layer: layer.weight_hh_l0.requires_grad_(False),
    "hooked": lambda layer: layer.register_forward_hook(lambda m, _, out: (-out[0], out[1])),
}


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
@pytest.mark.parametrize("is_altered_first", [True, False])
def test_an_altered_layer_trains_as_torchs_does(x, alter, is_altered_first):
    results = []
    for swap in (convert, lambda model: model):
        model = Model() if is_altered_first else swap(Model())
        alter(model.rnn)
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        swap(model)
        torch.manual_seed(2)
        for _ in range(2):
            optimiser.zero_grad()
            model(x)[0].square().mean().backward()
            optimiser.step()
        results.append([*model.eval()(x), *model.parameters()])
        assert isinstance(model.rnn, LSTM) == (swap is convert)
    assert_close(*results)


def test_handles_and_parametrizations_from_before_can_be_removed(x):
    model = Model()
    handle = model.rnn.register_forward_hook(lambda *_: pytest.fail("The hook still runs."))
    parametrizations.weight_norm(model.rnn, "weight_hh_l0")
    convert(model)
    handle.remove()
    parametrize.remove_parametrizations(model.rnn, "weight_hh_l0")
    assert type(model.rnn) is LSTM
    assert_close(model(x), Model()(x))


TOOLS = {
    "trace": torch.jit.trace,
    "script": lambda model, x: torch.jit.script(model),
    "fx": lambda model, x: torch.fx.symbolic_trace(model),
}


class Outputs(Model):
    def forward(self, x):
        return self.dense(self.rnn(x)[0])


@pytest.mark.parametrize("tool", TOOLS.values(), ids=TOOLS)
def test_a_captured_model_takes_any_length_and_batch(name, x, tool):
    captured, longer = tool(convert(Outputs(name, batch_first=True)), x), torch.randn(4, 9, 5)
    assert_close([captured(longer)], [Outputs(name, batch_first=True)(longer)])


def test_a_trace_takes_other_lengths_of_padded_input(x):
    layer, longer, lengths = GRU(5, 7), torch.randn(9, 3, 5), torch.tensor([2, 8, 5])
    example = {"input": x, "lengths": torch.tensor([6, 1, 3])}
    traced = torch.jit.trace(
        lambda input, lengths: layer.requires_grad_(False)(input, lengths=lengths),
        tuple(example.values()),
    )
    assert_close(traced(longer, lengths), layer(longer, lengths=lengths))


def test_the_older_onnx_exporter_keeps_the_length_free(name, x):
    layer, file, longer = getattr(netloupe.nn, name)(5, 7), io.BytesIO(), torch.randn(9, 3, 5)
    options = {"input_names": ["x"], "dynamic_axes": {"x": [0]}}
    torch.onnx.export(layer.eval(), (x,), file, dynamo=False, **options)
    outputs = onnxruntime.InferenceSession(file.getvalue()).run(None, {"x": longer.numpy()})
    assert_close(list(map(torch.tensor, outputs)), tensors(layer(longer)))


@pytest.mark.parametrize("strict", [False, True])
def test_export_records_torchs_operator(x, strict):
    exported = torch.export.export(convert(Model()), (x,), strict=strict)
    assert "aten.lstm" in str(exported.graph)
    assert_close(exported.module()(x), Model()(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_compiled_model_gives_torchs_gradients(x, dtype):
    torch.compiler.reset()
    ours, theirs = (Model(batch_first=True).to(dtype) for _ in range(2))
    compiled = torch.compile(convert(ours), fullgraph=dtype is torch.float32, backend="aot_eager")
    results = [with_gradients(m(x.to(dtype)), list(m.parameters())) for m in (compiled, theirs)]
    assert_close(*results)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-5), (torch.bfloat16, 0.04)])
def test_under_autocast_float32_input_takes_the_layers_precision(x, dtype, tolerance):
    theirs = nn.LSTM(5, 7)
    with torch.autocast("cpu"):
        output = convert(copy.deepcopy(theirs)).to(dtype)(x)[0]
    assert_close([output.float()], theirs(x)[:1], tolerance)


def test_dynamo_is_loaded_only_on_demand_and_still_refuses_torchs_layers():
    code = """
import sys, torch, netloupe.nn
layer, x = netloupe.nn.GRU(2, 3), torch.zeros(4, 1, 2)
assert "torch._dynamo" not in sys.modules
torch.compile(layer, fullgraph=True, backend="eager")(x)
theirs = torch.nn.GRU(2, 3)
try:
    torch.compile(lambda x: theirs(x), fullgraph=True, backend="eager")(x)
except torch._dynamo.exc.Unsupported:
    print("refused")
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.strip() == "refused", result.stderr


def test_a_reverted_model_is_torchs_again_and_can_be_quantised(x):
    model = revert(convert(Model()))
    assert b"netloupe.nn" not in pickle.dumps(model.rnn)
    ours, theirs = (torch.ao.quantization.quantize_dynamic(m) for m in (model, Model()))
    assert_close(tensors(ours(x)), tensors(theirs(x)), 0)
