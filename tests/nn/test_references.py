"""The cells against other implementations: torch's layers, onnxruntime's operators, and by hand."""

import copy
import io
import pickle
from contextlib import nullcontext

import onnx_layers
import pytest
import torch
from samples import assert_close, tensors, with_gradients
from torch import nn
from torch.nn.utils import prune
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import netloupe.nn
from netloupe.nn import GRU, LSTM, Recurrent, cells, convert, plain_loop

FORMS = [
    ("RNN", (5, 19), {}),
    ("RNN", (5, 19, 2, "relu", False), {}),
    ("LSTM", (5, 19), {"bias": False}),
    ("LSTM", (5, 19, 2), {"bidirectional": True, "batch_first": True}),
    ("LSTM", (5, 19, 2), {"proj_size": 7, "bidirectional": True}),
    ("GRU", (5, 19), {"batch_first": True}),
    ("GRU", (), {"input_size": 5, "hidden_size": 19, "num_layers": 2, "bidirectional": True}),
]


@pytest.fixture(params=FORMS, ids=str)
def pair(request):
    name, arguments, keywords = request.param
    layers = []
    for module in (netloupe.nn, nn):
        torch.manual_seed(0)
        layers.append(getattr(module, name)(*arguments, **keywords))
    return layers


def test_the_same_seed_gives_torchs_parameters(pair):
    ours, theirs = pair
    assert (list(ours.state_dict()), repr(ours)) == (list(theirs.state_dict()), repr(theirs))
    torch.testing.assert_close(ours.all_weights, theirs.all_weights, rtol=0, atol=0)
    for layer in pair:
        layer.flatten_parameters()
        torch.manual_seed(1)
        layer.reset_parameters()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("form", ["dense", "unbatched", "packed", "sorted"])
@pytest.mark.parametrize("path", ["fused", "loop", "torch"])
def test_every_input_form_gives_torchs_results(pair, form, path):
    dtype = torch.float64 if path == "torch" else torch.float32
    x = torch.randn((6, 5) if form == "unbatched" else (6, 6, 5), dtype=dtype, requires_grad=True)
    state = [torch.randn_like(s).requires_grad_() for s in tensors(pair[1].to(dtype)(x)[1])]
    results = []
    with plain_loop() if path == "loop" else nullcontext():
        assert pair[0].to(dtype).path(x).name == path
        for layer in pair:
            input = x
            if form in ("packed", "sorted"):
                lengths = [6, 4, 4, 3, 1, 1] if form == "sorted" else [3, 6, 1, 4, 6, 2]
                input = pack_padded_sequence(x, lengths, layer.batch_first, form == "sorted")
            result = layer(input, hx=tuple(state) if len(state) == 2 else state[0])
            results.append(with_gradients(result, [x, *state, *layer.parameters()]))
    assert_close(*results)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_lengths_are_torchs_packing(pair, dtype):
    ours, theirs = (layer.to(dtype) for layer in pair)
    x, lengths = torch.randn(6, 6, 5, dtype=dtype), [3, 5, 1, 4, 5, 2]
    output, state = theirs(pack_padded_sequence(x, lengths, ours.batch_first, False))
    padded = pad_packed_sequence(output, ours.batch_first, total_length=6)[0]
    assert_close(tensors(ours(x, lengths=lengths)), tensors((padded, state)))


@pytest.mark.parametrize("lengths", [[2, 1], [0, 0]])
def test_a_short_call_that_uses_the_weights_in_place(lengths):
    layer, x = GRU(16, 32, 2, bidirectional=True), torch.randn(2, 2, 16, requires_grad=True)
    fused = with_gradients(layer(x, lengths=lengths), [x, *layer.parameters()])
    with plain_loop():
        assert_close(fused, with_gradients(layer(x, lengths=lengths), [x, *layer.parameters()]))


def test_a_subclass_chooses_its_own_start():
    class Own(GRU):
        def reset_parameters(self):
            for parameter in self.parameters():
                nn.init.ones_(parameter)

    assert Own(2, 3).weight_hh_l0.eq(1).all()


def test_dropout_acts_between_layers_and_only_in_training():
    layer, x = GRU(5, 19, 2, dropout=1.0), torch.randn(4, 3, 5)
    theirs = nn.GRU(5, 19, 2, dropout=1.0)
    theirs.load_state_dict(layer.state_dict())
    for mode in (True, False):
        assert_close(tensors(layer.train(mode)(x)), tensors(theirs.train(mode)(x)))


@pytest.mark.parametrize("name", onnx_layers.OPERATORS)
def test_onnxruntimes_operators_on_ragged_lengths(name):
    torch.manual_seed(0)
    layer = Recurrent(cells.BY_NAME[name], 5, 19, bidirectional=True)
    x, lengths = torch.randn(7, 4, 5), torch.tensor([7, 2, 5, 1], dtype=torch.int32)
    y, last = onnx_layers.session(layer).run(None, {"x": x.numpy(), "lengths": lengths.numpy()})
    expected = torch.tensor(y).transpose(1, 2).flatten(2), torch.tensor(last)
    assert_close(tensors(layer(x, lengths=lengths))[:2], expected)


def test_jordan_feeds_back_its_output():
    layer, x = Recurrent(cells.jordan, 5, 19, sizes={"output": 7}), torch.randn(6, 2, 5)
    y, expected = torch.zeros(2, 7), []
    for step in x:
        h = torch.tanh(torch.cat([y, step], 1) @ layer.weight_h_l0.T + layer.bias_h_l0)
        expected.append(y := torch.tanh(h @ layer.weight_y_l0.T + layer.bias_y_l0))
    assert_close(tensors(layer(x)), [torch.stack(expected), y[None]])


def test_convert_keeps_parameters_sharing_hooks_and_mode():
    class Own(nn.GRU):
        pass

    shared, calls, x = nn.LSTM(5, 19).eval(), [], torch.randn(3, 2, 5)
    shared.register_forward_hook(lambda module, *_: calls.append(type(module)))
    prune.l1_unstructured(shared, "weight_hh_l0", 0.5)
    model = nn.ModuleDict({"a": shared, "b": nn.Sequential(shared), "own": Own(5, 19)})
    before, random_state = list(model.parameters()), torch.get_rng_state()
    assert convert(model) is model
    assert (model.a is model.b[0], model.a.training, type(model.own)) == (True, False, Own)
    assert all(a is b for a, b in zip(before, model.parameters(), strict=True))
    assert torch.get_rng_state().equal(random_state)
    assert_close(tensors(model.a(x)), tensors(shared(x)))
    assert calls == [LSTM, nn.LSTM]


@pytest.fixture(params=["drop-in", "own"])
def layer(request):
    torch.manual_seed(0)
    if request.param == "drop-in":
        return LSTM(5, 19, bidirectional=True)
    return Recurrent(cells.peephole, 5, 19, bidirectional=True)


def test_copies_and_moves(layer):
    x, file = torch.randn(4, 3, 5), io.BytesIO()
    expected = tensors(layer(x))
    torch.save(layer, file)
    saved = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), saved.double().float()):
        assert_close(tensors(other(x)), expected, 0)
    assert_close(tensors(layer.bfloat16()(x.bfloat16())), expected, 0.03)
    assert layer.to("meta", torch.float32)(x.to("meta"))[0].shape == (4, 3, 38)


def test_autocast_keeps_the_kernel(layer):
    x = torch.randn(4, 3, 5).bfloat16().requires_grad_()
    with torch.autocast("cpu"):
        assert layer.path(x).name == "fused"
        result = layer(x)
    assert_close(with_gradients(result, [x]), with_gradients(layer(x.float()), [x]))


def test_second_derivatives(layer):
    def penalty_gradients(layer, x):
        inputs = [x, *layer.parameters()]
        loss = layer(x, layer(x)[1])[0].square().sum()  # the second call's state depends on x too
        slopes = torch.autograd.grad(loss, inputs, create_graph=True)
        return torch.autograd.grad(sum(slope.square().sum() for slope in slopes), inputs)

    x = torch.randn(4, 3, 5, requires_grad=True)
    fused = penalty_gradients(layer, x)
    assert_close(fused, penalty_gradients(layer.double(), x.double()))


def test_torch_func_and_batched_gradients(layer):
    x, parameters = torch.randn(4, 3, 5), dict(layer.named_parameters())

    def loss(parameters, x):
        return torch.func.functional_call(layer, parameters, x)[0].square().sum()

    each = torch.func.vmap(torch.func.grad(loss), (None, 1))(parameters, x)
    expected = torch.autograd.grad(loss(parameters, x[:, 2]), list(parameters.values()))
    assert_close([gradient[2] for gradient in each.values()], expected)

    def last(x):
        return layer(x)[0][-1, 0, :3]

    jacobians = (
        torch.autograd.functional.jacobian(last, x, vectorize=True),
        torch.func.jacfwd(last)(x),
    )
    assert_close(jacobians, [torch.autograd.functional.jacobian(last, x)] * 2)


@pytest.mark.parametrize("packed", [False, True])
def test_compiling_keeps_the_kernel_at_any_length(layer, packed):
    torch.compiler.reset()
    layer.recurrent_dropout = 0.3
    compiled = torch.compile(layer, fullgraph=not packed, backend="aot_eager")
    for steps in (300, 200):
        x, lengths = torch.randn(steps, 3, 5, requires_grad=True), torch.tensor([steps, 9, 50])
        options = {} if packed else {"lengths": lengths, "reset": torch.rand(steps, 3) < 0.1}
        results = []
        for model in (compiled, layer):
            torch.manual_seed(0)
            input = pack_padded_sequence(x, lengths, enforce_sorted=False) if packed else x
            results.append(with_gradients(model(input, **options), [x, *layer.parameters()]))
        assert_close(*results, 0)


def test_compile_and_export(layer):
    x, lengths = torch.randn(3, 2, 5), torch.tensor([3, 2])
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    expected = with_gradients(layer(x, None, lengths), layer.parameters())
    assert_close(with_gradients(compiled(x, None, lengths), layer.parameters()), expected)
    exported = torch.export.export(layer, (x, None, lengths)).module()
    lengths = torch.tensor([1, 3])
    assert_close(tensors(exported(x, None, lengths)), tensors(layer(x, None, lengths)))
