"""The gates of torch's own recurrent modules, against the textbook's sums in float64."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import parametrizations
from torch.nn.utils.rnn import pack_padded_sequence

import netloupe
from netloupe import probe
from netloupe.nn import Recurrent, cells


def step(kind, weights, x, states):
    """Written from torch's documentation."""
    h = states[0]
    a = weights["weight_ih"] @ x + weights.get("bias_ih", 0)
    b = weights["weight_hh"] @ h + weights.get("bias_hh", 0)
    if kind == "LSTM":
        i, f, g, o = (a + b).chunk(4)
        gates = dict(input=i.sigmoid(), forget=f.sigmoid(), candidate=g.tanh(), output=o.sigmoid())
        c = gates["forget"] * states[1] + gates["input"] * gates["candidate"]
        h = gates["output"] * c.tanh()
        return gates | dict(c=c, h=weights["weight_hr"] @ h if "weight_hr" in weights else h)
    if kind == "GRU":
        (ar, az, an), (br, bz, bn) = a.chunk(3), b.chunk(3)
        r, z = (ar + br).sigmoid(), (az + bz).sigmoid()
        n = (an + r * bn).tanh()
        return dict(reset=r, update=z, candidate=n, h=(1 - z) * n + z * h)
    return dict(h=(a + b).relu() if kind == "RNN_RELU" else (a + b).tanh())


def weights_of(module, ending=""):
    names = "weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"
    found = {name: getattr(module, name + ending, None) for name in names}
    return {name: value.detach().double() for name, value in found.items() if value is not None}


def reference(layer, x, state):
    """(passes, time, width) of each gate, for one (time, features) sequence."""
    passes, x = [], x.double()
    for depth in range(layer.num_layers):
        for way in range(1 + layer.bidirectional):
            weights = weights_of(layer, f"_l{depth}{'_reverse' * way}")
            states, steps = [s[len(passes)].double() for s in state], []
            for row in x.flip(0) if way else x:
                steps.append(step(layer.mode, weights, row, states))
                states = [steps[-1][name] for name in "hc" if name in steps[-1]]
            steps = steps[::-1] if way else steps
            passes.append({name: torch.stack([s[name] for s in steps]) for name in steps[0]})
        x = torch.cat([p["h"] for p in passes[-1 - layer.bidirectional :]], 1)
    return {name: torch.stack([p[name] for p in passes]) for name in passes[0]}


def assert_gates(actual, expected):
    assert set(actual) == set(expected)
    for name, values in expected.items():
        torch.testing.assert_close(actual[name].double(), values, atol=1e-5, rtol=0)


KINDS = [
    (nn.LSTM, {}),
    (nn.LSTM, {"proj_size": 3}),
    (nn.GRU, {}),
    (nn.RNN, {}),
    (nn.RNN, {"nonlinearity": "relu"}),
]


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(("kind", "options"), KINDS, ids=str)
@settings(max_examples=12)
@given(
    st.integers(1, 2),
    st.lists(st.booleans(), min_size=5, max_size=5),
    st.lists(st.integers(1, 9), min_size=1, max_size=3),
)
def test_every_gate_of_a_stock_layer(kind, options, layers, flags, lengths):
    bidirectional, batch_first, bias, packed, has_state = flags
    torch.manual_seed(0)
    layer = kind(
        4,
        6,
        layers,
        bias=bias,
        batch_first=batch_first,
        bidirectional=bidirectional,
        dropout=0.5 * (layers > 1),
        **options,
    )
    x = torch.randn(len(lengths), max(lengths), 4)
    widths = [layer.proj_size or 6, 6][: 1 + (kind is nn.LSTM)]
    state = [torch.randn(layers * (1 + bidirectional), len(x), w) * has_state for w in widths]
    given = x if batch_first else x.transpose(0, 1)
    if packed:
        given = pack_padded_sequence(given, lengths, batch_first, enforce_sorted=False)
    hx = tuple(state) if kind is nn.LSTM else state[0]
    seen = netloupe.trace(layer, given, **{"hx": hx} if has_state else {})
    assert seen[""].replay.deviation < 1e-5
    for row, length in enumerate(lengths if packed else [x.shape[1]] * len(x)):
        expected = reference(layer, x[row, :length], [s[:, row] for s in state])
        assert_gates({name: v[:, row, :length] for name, v in seen[""].gates.items()}, expected)
        assert not any(v[:, row, length:].any() for v in seen[""].gates.values())
        found = probe.recurrences(seen, row)[""]
        for index in range(found.layer.passes):
            inside = found.inside(index)
            named = {name: inside[value] for name, value in found.layer.cell.values.items()}
            assert_gates(named, {name: values[index] for name, values in expected.items()})


def test_a_long_wide_layer_stays_within_the_tolerance():
    torch.manual_seed(0)
    layer, x = nn.LSTM(16, 128, 2, bidirectional=True), torch.randn(300, 16)
    gates = netloupe.trace(layer, x)[""].gates
    assert_gates(
        {n: v[:, 0] for n, v in gates.items()}, reference(layer, x, torch.zeros(2, 4, 128))
    )


class Looped(nn.Module):
    """It halves its state between steps, as attention or zoneout would change it."""

    def __init__(self, cell):
        super().__init__()
        self.cell = cell

    def forward(self, x):
        state = None
        for row in x:
            state = self.cell(row, state)
            state = tuple(s / 2 for s in state) if isinstance(state, tuple) else state / 2
        return state


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        ("LSTM", nn.LSTMCell(4, 6)),
        ("GRU", nn.GRUCell(4, 6, bias=False)),
        ("RNN_RELU", nn.RNNCell(4, 6, nonlinearity="relu")),
    ],
)
def test_a_cell_form_gives_a_step_for_each_call(kind, cell, batch):
    x = torch.randn(5, *batch, 4)
    seen, states = netloupe.trace(Looped(cell), x), torch.zeros(2, 6).double()
    found = probe.recurrences(seen)["cell"]
    for t, row in enumerate(x.view(5, -1, 4)[:, 0].double()):
        expected = step(kind, weights_of(cell), row, states)
        states = [expected[name] / 2 for name in "hc" if name in expected]
        call = seen[f"cell:{t + 1}" if t else "cell"]
        assert_gates({name: v[0, 0, 0] for name, v in call.gates.items()}, expected)
        assert_gates({name: v[0, t] for name, v in found.gates.items()}, expected)
        assert_gates(
            {n: found.inside(0)[v][t] for n, v in found.layer.cell.values.items()}, expected
        )


def test_the_inside_of_a_cell_honours_resets():
    layer, reset = Recurrent(cells.peephole, 3, 4, bidirectional=True), torch.arange(7) % 3 == 0
    found = probe.recurrences(netloupe.trace(layer, torch.randn(7, 3), reset=reset))[""]
    for index in range(2):
        inside = found.inside(index, 2, 7)[layer.cell.values["h"]]
        torch.testing.assert_close(inside, found.gates["h"][index, 2:])


def test_it_says_which_way_the_update_gate_points():
    for layer, way in ((nn.GRU(2, 3), "keeps"), (Recurrent(cells.gru_original, 2, 3), "replaces")):
        name, rows = ("bias_ih_l0", slice(3, 6)) if way == "keeps" else ("bias_z_l0", slice(3))
        getattr(layer, name).data[rows] = 50
        seen = netloupe.trace(layer, torch.randn(4, 1, 2))[""]
        assert seen.update_near_one == way
        assert bool(seen.gates["h"].any()) == (way == "replaces")
    assert netloupe.trace(nn.LSTM(2, 3), torch.randn(4, 2))[""].update_near_one is None


def test_parametrised_weights_and_other_types_are_replayed():
    layer, x = nn.GRU(4, 6).double(), torch.randn(5, 4).double()
    expected = reference(layer, x, torch.zeros(1, 1, 6))
    normalised = parametrizations.weight_norm(copy.deepcopy(layer), "weight_hh_l0")
    assert_gates({n: v[:, 0] for n, v in netloupe.trace(normalised, x)[""].gates.items()}, expected)


def test_a_subclass_gets_gates_only_if_the_replay_matches(caplog):
    class Logged(nn.LSTM):
        def forward(self, input, hx=None):
            return super().forward(input, hx)

    class Reversed(nn.LSTM):
        def forward(self, x):
            return super().forward(x.flip(0))

    class Trimmed(nn.LSTM):
        def forward(self, x, *, keep):
            return super().forward(x)[0][:keep]

    x = torch.randn(5, 1, 4)
    assert netloupe.trace(Logged(4, 6), x)[""].gates
    assert not caplog.text
    assert not netloupe.trace(Reversed(4, 6), x)[""].gates
    assert not netloupe.trace(Trimmed(4, 6), x, keep=2)[""].gates
    assert "Reversed changes what its base computes" in caplog.text


def test_top_steps_finds_each_units_peaks():
    sequences = [torch.randn(length, 3) for length in (4, 1, 9, 6)]
    found = probe.top_steps(sequences, count=2, around=1)
    for unit in range(3):
        peaks = [(v[:, unit].max(), i, v[:, unit].argmax()) for i, v in enumerate(sequences)]
        for rank, (peak, sequence, at) in enumerate(sorted(peaks, reverse=True)[:2]):
            assert (found.sequences[unit, rank], found.steps[unit, rank]) == (sequence, at)
            assert found.values[unit, rank, 1] == peak
            assert found.values[unit, rank, 0].isnan() == (at == 0)


@pytest.mark.parametrize("start", [0, 0.5])
def test_separate_sequences_through_one_module_stay_apart(start):
    class Twice(Looped):
        def forward(self, x):
            states = [torch.full((6,), start * 1.0)] * 2
            for pair in x:
                states = [self.cell(row, state) for row, state in zip(pair, states, strict=True)]

    x = torch.randn(5, 2, 4)
    found = probe.recurrences(netloupe.trace(Twice(nn.GRUCell(4, 6)), x))
    assert list(found) == ["cell", "cell:2"]
    assert found["cell:2"].inputs.equal(x[:, 1])


def test_a_hook_that_replaces_the_output_leaves_the_gates(caplog):
    layer, x = nn.GRU(4, 6), torch.randn(5, 1, 4)
    expected = netloupe.trace(layer, x)[""].gates
    layer.register_forward_hook(lambda module, args, output: output[0][-1])
    torch.testing.assert_close(netloupe.trace(layer, x)[""].gates, expected)
    assert not caplog.text


def test_gates_that_are_not_those_of_the_call_are_withheld_or_named(caplog):
    torch.manual_seed(0)
    chaotic, flipped, x = nn.RNN(4, 64), nn.GRU(4, 6), torch.randn(300, 1, 4)
    nn.init.normal_(chaotic.weight_hh_l0, std=1)
    flipped.forward = lambda x: nn.GRU.forward(flipped, x.flip(0))
    for layer, cause in ((chaotic, "rounding errors grow"), (flipped, "changes what its base")):
        assert bool(netloupe.trace(layer, x)[""].gates) == (layer is chaotic)
        assert cause in caplog.text
