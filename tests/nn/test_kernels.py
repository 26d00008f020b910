"""One suite over every cell: the kernel against the plain loop against float64."""

import copy
import random

import own_cells
import pytest
import torch
from samples import assert_close, tensors, with_gradients
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import netloupe.nn as words
from netloupe.nn import Recurrent, cell, cells, linear, plain_loop, softmax, tanh, weight
from netloupe.nn.graph.equations import OPERATIONS

CELLS = {
    **cells.BY_NAME,
    **{
        c.name: c for c in (own_cells.first_lstm, own_cells.coupled_lstm, own_cells.layer_norm_lstm)
    },
    "jordan_softmax": cells.jordan_with(softmax, "scores"),
}
ACTIVATIONS = [
    name for name, (operands, _) in OPERATIONS.items() if operands == 1 and hasattr(words, name)
]


def build(step, inputs=5, hidden=19, **options):
    torch.manual_seed(0)
    sizes = {"output": 7} if "output" in step.states.values() else None
    return Recurrent(step, inputs, hidden, sizes=sizes, **options)


@pytest.fixture(params=CELLS)
def layer(request):
    return build(CELLS[request.param])


def random_state(layer, x):
    with torch.no_grad(), plain_loop():
        return tuple(torch.randn_like(s).requires_grad_() for s in tensors(layer(x)[1]))


def compare(layer, x, state=(), method="forward", tolerance=1e-5, **options):
    def run(layer, dtype):
        inputs = [t.detach().to(dtype).requires_grad_(t.requires_grad) for t in (x, *state)]
        result = getattr(layer, method)(inputs[0], tuple(inputs[1:]) or None, **options)
        return with_gradients(result, [*inputs, *layer.parameters()])

    assert layer.path(x).name == "fused"
    exact = run(copy.deepcopy(layer).double(), torch.float64)
    fused = run(layer, torch.float32)
    assert_close(fused, exact, tolerance)
    with plain_loop():
        assert_close(run(layer, torch.float32), exact, tolerance)
    return fused


@pytest.mark.parametrize("name", CELLS)
def test_every_gate_and_gradient_stacked_in_both_directions(name):
    layer = build(CELLS[name], num_layers=2, bidirectional=True, batch_first=True)
    x = torch.randn(6, 5, 5, requires_grad=True)
    compare(layer, x, random_state(layer, x), "unroll", lengths=[5, 1, 0, 3, 5, 2])


@pytest.mark.parametrize(("steps", "batch"), [(1, 1), (1, 6), (1, 7), (9, 1), (3, 201), (12, 33)])
def test_any_number_of_steps_and_sequences(layer, steps, batch):
    x = torch.randn(steps, batch, 5, requires_grad=True)
    for lengths in (None, torch.randint(1, steps + 1, (batch,))):
        trained = compare(layer, x, random_state(layer, x), lengths=lengths)
    with torch.no_grad():
        inferred = tensors(layer(x, None, lengths))
    assert_close(inferred, tensors(layer(x, None, lengths)))
    assert not trained[0][lengths[0] :, 0].any()


@pytest.mark.parametrize(
    ("inputs", "hidden", "batch"), [(1, 1, 3), (16, 64, 40), (300, 333, 3), (256, 512, 9)]
)
@pytest.mark.parametrize("name", ["peephole", "gru_original"])
def test_narrow_and_wide_layers(name, inputs, hidden, batch):
    x = torch.randn(6, batch, inputs, requires_grad=True)
    layer = build(CELLS[name], inputs, hidden)
    compare(layer, x, lengths=torch.randint(1, 7, (batch,)))
    with torch.no_grad():
        inferred = tensors(layer(x))
    assert_close(inferred, tensors(layer(x)))


@pytest.mark.parametrize("name", ["lstm", "gru_original"])
def test_ten_thousand_steps(name):
    layer, x = build(CELLS[name]), torch.randn(10_000, 1, 5, requires_grad=True)
    fused = with_gradients(layer(x), [x, *layer.parameters()])
    x = x.double()
    assert_close(fused, with_gradients(layer.double()(x), [x, *layer.parameters()]))


def test_strided_tensors_and_frozen_weights(layer):
    x = torch.randn(5, 4, 12).permute(2, 1, 0)[::2]
    first, *_ = layer.parameters()
    first.data = torch.stack([first.data] * 2, -1)[..., 0]
    compare(layer, x)
    list(layer.parameters())[-1].requires_grad_(False)
    compare(layer, x)
    compare(layer.requires_grad_(False), x.requires_grad_())


def test_packed_input_is_padded_input(layer):
    x, lengths = torch.randn(6, 5, 5, requires_grad=True), [3, 6, 1, 6, 4]
    state, inputs = random_state(layer, x), [x, *layer.parameters()]

    def packed():
        output, last = layer(pack_padded_sequence(x, lengths, enforce_sorted=False), state)
        return with_gradients((pad_packed_sequence(output)[0], last), inputs)

    expected = with_gradients(layer(x, state, lengths), inputs)
    assert_close(packed(), expected)
    with plain_loop():
        assert_close(packed(), expected)


def test_padding_may_hold_anything(layer):
    x, lengths = torch.randn(4, 3, 5), [4, 2, 1]
    x[2:, 1], x[1:, 2] = torch.nan, torch.inf
    assert all(t.isfinite().all() for t in compare(layer, x.requires_grad_(), lengths=lengths))


@pytest.mark.parametrize("extreme", [torch.nan, torch.inf, -torch.inf, 1e4, -1e10])
def test_extreme_input_spreads_exactly_as_in_the_loop(layer, extreme):
    x = torch.randn(4, 3, 5)
    x[1, 1, 2] = extreme
    fused = with_gradients(layer(x.requires_grad_()), [x])
    with plain_loop():
        plain = with_gradients(layer(x), [x])
    torch.testing.assert_close(fused, plain, equal_nan=True, atol=1e-4, rtol=1e-4)


def test_chunks_with_the_state_carried_are_one_sequence(layer):
    x, state, outputs = torch.randn(9, 3, 5), None, []
    with torch.no_grad():
        for chunk in x.split([4, 1, 1, 3]):
            output, state = layer(chunk, state)
            outputs.append(output)
        assert_close([torch.cat(outputs), *tensors(state)], tensors(layer(x)))


@pytest.mark.parametrize("name", ["lstm", "gru_original", "jordan"])
def test_a_reset_splits_a_sequence_in_both_directions(name):
    layer, x = build(CELLS[name], bidirectional=True), torch.randn(7, 2, 5, requires_grad=True)
    reset = torch.zeros(7, 2, dtype=torch.bool)
    reset[3, 0] = reset[5, 1] = True  # the second lies in the padding
    output = compare(layer, x, lengths=[7, 5], reset=reset)[0]
    parts = [layer(part)[0] for part in (x[:3, 0], x[3:, 0], x[:5, 1])]
    assert_close([output[:3, 0], output[3:, 0], output[:5, 1]], parts)


@pytest.mark.parametrize("name", ["lstm", "gru", "gru_original"])
def test_recurrent_dropout_is_one_mask_on_the_recurrent_weights(name):
    layer, x = build(CELLS[name], recurrent_dropout=0.5), torch.randn(8, 1, 5)
    torch.manual_seed(1)
    mask = torch.nn.functional.dropout(torch.ones(19), 0.5)
    masked = copy.deepcopy(layer).eval()
    for parameter in masked.parameters():
        if parameter.dim() == 2 and parameter.shape[1] >= 19:
            parameter.data[:, :19] *= mask
    torch.manual_seed(1)
    fused = with_gradients(layer(x), layer.parameters())
    assert_close(fused[:1], [masked(x)[0]])
    reset = torch.arange(8)[:, None] % 3 == 0
    torch.manual_seed(1)
    assert_close([layer(x, reset=reset)[0]], [masked(x, reset=reset)[0]])
    torch.manual_seed(1)
    with plain_loop():
        assert_close(fused, with_gradients(layer(x), layer.parameters()))


def test_a_graph_can_be_used_twice_and_an_output_changed_in_place(layer):
    x = torch.randn(5, 2, 5, requires_grad=True)
    output = layer(x)[0].mul_(2)
    first, second = (torch.autograd.grad(output.sum(), x, retain_graph=True) for _ in range(2))
    assert_close(first, second, 0)


def test_activations_match_float64_across_their_range():
    @cell(sizes={"h": "input"})
    def every(x, h):
        return {"h": h, **{name: getattr(words, name)(x) for name in ACTIVATIONS}}

    sweep = torch.cat([torch.linspace(-30, 30, 4001), torch.logspace(-30, 1.94, 500)])
    x = torch.cat([sweep, -sweep, torch.tensor([torch.nan, 1e4, -1e4])]).view(-1, 1, 5)
    found = Recurrent(every, 5, 1).unroll(x).gates
    for name in ACTIVATIONS:
        exact = OPERATIONS[name][1](x[:, 0].double()).float()
        floor = 1e-37 if name in ("exp", "sqrt", "tanh", "sigmoid", "log") else 1e-6
        if name != "layer_norm":  # a sweep's rows are nearly constant, which is ill-conditioned
            torch.testing.assert_close(
                found[name][0, 0],
                exact,
                rtol=1e-6,
                atol=floor,
                equal_nan=True,
                msg=lambda m, n=name: f"{n}: {m}",
            )


def random_cell(seed):
    """Any mix of the language's words, with widths of 1, 6, the input's and the hidden one."""
    rng = random.Random(seed)
    sizes = {"a": "hidden", "b": rng.choice(["hidden", 6, 1]), "c": rng.choice(["input", "hidden"])}
    smooth = [name for name in ACTIVATIONS if name not in ("log", "sqrt", "exp")]

    @cell(sizes=sizes)
    def step(x, a, b, c):
        pool = [(x, "input"), (a, sizes["a"]), (b, sizes["b"]), (c, sizes["c"])]

        def pick(size):
            return rng.choice([v for v, s in pool if s in (size, 1)])

        def affine(name, size):
            inputs = [value for value, _ in rng.sample(pool, rng.randint(1, 3))]
            return linear(name, *inputs, size=size, bias=rng.random() < 0.7)

        for i in range(rng.randint(4, 12)):
            value, size = rng.choice(pool)
            kind = rng.randrange(7)
            if kind < 2:
                size = rng.choice(["hidden", "hidden", 6, 1])
                value = affine(f"l{i}", size)
            elif kind == 2:
                activation = getattr(words, rng.choice(smooth)) if size != 1 else tanh
                value = activation(value + weight(f"n{i}", size))
            elif kind == 3:
                value = rng.choice([value.__add__, value.__sub__, value.__mul__])(pick(size))
            elif kind == 4:
                value = rng.choice([words.maximum, words.minimum])(value, pick(size))
            elif kind == 5:
                value = weight(f"w{i}", size) * value / (2 + abs(pick(size)))
            else:
                value = words.log(1 + value**2) - words.sqrt(1 + words.exp(tanh(-value)))
            pool.append((value, size))
        new = {name: tanh(affine(name, size) + pick(size)) for name, size in sizes.items()}
        return {**new, "last": pool[-1][0]}

    return step


@pytest.mark.parametrize("seed", range(30))
def test_random_cells(seed):
    layer = build(random_cell(seed), hidden=[19, 32, 4][seed % 3], bidirectional=seed % 2 == 0)
    x = torch.randn(4, 5, 5, requires_grad=True)
    method = "unroll" if seed % 4 < 2 else "forward"
    compare(layer, x, random_state(layer, x), method, lengths=[4, 2, 3, 1, 4])
