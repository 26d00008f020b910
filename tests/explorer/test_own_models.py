"""Someone else's model is read for what it is, or the doubt is told."""

import dataclasses
import re
from collections import UserDict, namedtuple
from contextlib import nullcontext

import pytest
import timm
import torch
import torchvision
from pages import named, near, open_view, point, tip
from playwright.sync_api import expect
from simulated_device import DEVICE, Simulation
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import netloupe
from netloupe import probe
from netloupe.explorer.saving import saved_requests
from netloupe.explorer.wire import pack

MOODS = ["negative", "positive"]
Pair = namedtuple("Pair", "embedding logits")


@dataclasses.dataclass
class Result:
    features: torch.Tensor
    y: torch.Tensor


class Reader(nn.Module):
    """An LSTM's last state, a dense layer, and then `end` of those two."""

    def __init__(self, end, outputs=1):
        super().__init__()
        self.rnn, self.dense, self.end = nn.LSTM(2, 5, batch_first=True), nn.Linear(5, outputs), end

    def logits(self, x):
        return self.dense(self.rnn(x)[0][:, -1])

    def forward(self, x):
        state = self.rnn(x)[0][:, -1]
        return self.end(state, self.dense(state))


def answer(model, x, **options):
    return netloupe.explore(model, x, **options).request("input")["answer"]


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    "end",
    [
        lambda _, y: y.sigmoid(),
        lambda _, y: torch.sigmoid_(y).squeeze(),
        lambda _, y: torch.special.expit(y)[torch.arange(len(y)), 0].double(),
        lambda _, y: y.sigmoid() + 1e-7,
        lambda _, y: y.sigmoid().expand(-1, 4).mean(1),
        lambda _, y: y[None] + 0,
        lambda _, y: y,
    ],
)
@pytest.mark.parametrize("bias", [-3, 0.5])
def test_one_output_of_a_sequence_model_is_a_yes_or_no(end, batch, bias):
    model, x = Reader(end), torch.randn(batch, 6, 2)
    model.dense.bias.data.fill_(bias)
    share = model.logits(x).sigmoid()[0].item()
    explorer = netloupe.explore(model, x, classes=MOODS)
    assert explorer.request("input")["answer"]["probabilities"]["positive"] == near(share, abs=1e-5)
    assert explorer.request("sequence", {"layer": "rnn"})["answers"] == [MOODS[share > 0.5]]


@pytest.mark.parametrize(
    ("end", "options"),
    [
        (lambda state, y: {"features": state, "logits": y}, {}),
        (lambda state, y: {"loss": y.sum(), "head": {"hidden": state, "y": y}}, {}),
        (lambda state, y: {"out": state, "pred": y[:, None]}, {}),
        (lambda state, y: (state, y), {}),
        (Pair, {}),
        (Result, {}),
        (lambda state, y: (2 * state, y), {"classes": "abc"}),
        (lambda state, y: (state, y), {"output": 1}),
        (lambda state, y: {"a": state, "b": y}, {"output": "b"}),
        (lambda state, y: [state, y / 2], {"output": lambda both: 2 * both[1]}),
    ],
)
def test_the_scores_are_found_among_several_outputs(end, options):
    model, x = Reader(end, 3), torch.randn(1, 6, 2)
    shares = list(answer(model, x, **options)["probabilities"].values())
    assert shares == near(model.logits(x).softmax(1)[0].sort(descending=True)[0], abs=1e-6)


@pytest.mark.parametrize(
    ("model", "classes", "asked"),
    [
        (
            Reader(lambda state, y: (2 * state, y), 3),
            None,
            r"0 \(1, 5\), 1 \(1, 3\)\. Say which with",
        ),
        (Reader(lambda _, y: 1 / (1 + (-y).exp())), MOODS, "a logit or a probability.*output="),
        (Reader(lambda _, y: nn.functional.logsigmoid(y)), MOODS, "a logit or a probability"),
        (Reader(lambda state, y: (y.expand(6, -1)[None], state), 3), "abc", "no output has 3"),
        (Reader(lambda _, y: y, 6), None, "as many numbers as there are steps"),
    ],
)
def test_an_output_in_doubt_gets_a_question_and_no_verdict(model, classes, asked, caplog):
    found = netloupe.explore(model, torch.randn(1, 6, 2), classes=classes).request("input")
    assert found["answer"] is None
    assert re.search(asked, found["remarks"][0])
    assert caplog.messages == found["remarks"]


@pytest.mark.parametrize(
    ("end", "output"),
    [
        (lambda state, _: state, None),
        (lambda _, y: nn.functional.normalize(y), None),
        (lambda _, y: y.sigmoid()[:, None].mean(1), None),
        (lambda _, y: y, False),
    ],
)
def test_what_is_no_classifier_gets_no_verdict(end, output):
    assert answer(Reader(end, 3), torch.randn(2, 6, 2), output=output) is None


class Document(Reader):
    def forward(self, x):
        sentences = self.words(x.flatten(0, 1))[0][:, -1]
        return self.logits(sentences.unflatten(0, x.shape[:2]))


@pytest.mark.parametrize("batch", [1, 2])
def test_a_batch_that_is_folded_on_the_way_still_has_its_verdict(batch):
    model, x = Document(None, 3), torch.randn(batch, 4, 6, 7)
    model.words = nn.GRU(7, 2, batch_first=True)
    shares = answer(model, x, classes="abc")["probabilities"]
    assert [shares[name] for name in "abc"] == near(model(x).softmax(1)[0], abs=1e-6)


def test_a_choice_of_output_that_does_not_fit_is_refused():
    model, x = Reader(lambda state, y: {"a": state, "b": y.T}, 3), torch.randn(2, 6, 2)
    for output, message in (("c", "no output 'c'. It has a, b"), ("b", r"not \(3, 2\)")):
        with pytest.raises(netloupe.UserError, match=message):
            netloupe.explore(model, x, output=output)


class Sorter(nn.Module):
    def __init__(self, unsorts, batch_first=True):
        super().__init__()
        self.words, self.rnn, self.dense = nn.Embedding(30, 3), nn.GRU(3, 4), nn.Linear(4, 2)
        self.unsorts, self.batch_first = unsorts, batch_first

    def forward(self, tokens):
        tokens = tokens.T if self.batch_first else tokens
        lengths, order = (tokens != 0).sum(0).sort(descending=True)
        state = self.rnn(pack_padded_sequence(self.words(tokens[:, order]), lengths))[1][0]
        return self.dense(state[order.argsort()] if self.unsorts else state)


TOKENS = torch.tensor([[4, 9, 2, 0, 0, 0], [7, 1, 8, 3, 5, 6], [11, 12, 13, 14, 0, 0]])


@pytest.mark.parametrize("unsorts", [True, False])
@pytest.mark.parametrize("batch_first", [True, False])
def test_a_model_that_sorts_its_batch_is_followed_along_the_given_row(unsorts, batch_first):
    model = Sorter(unsorts, batch_first)
    batch, alone = (x if batch_first else x.T for x in (TOKENS, TOKENS[:1]))
    ours, expected = (netloupe.explore(model, x, classes=MOODS) for x in (batch, alone))
    shares = ours.request("input")["answer"]["probabilities"]
    assert [shares[name] for name in MOODS] == near(model(alone).softmax(1)[0], abs=1e-6)
    asked = {"layer": "rnn", "gate": "h", "step": 2, "gain": 1, "output": "answer"}
    assert ours.request("sequence", asked)["shape"] == "many to one"
    for read in (
        lambda page: page.request("gate", asked)["values"],
        lambda page: page.request("gradients", asked)["states"][0]["powers"],
    ):
        torch.testing.assert_close(read(ours), read(expected), atol=1e-5, rtol=1e-4)


def test_the_page_draws_that_row_and_asks_where_it_is_in_doubt(page, served):
    model = Sorter(unsorts=True)
    address = served(netloupe.explore(model, TOKENS, classes=MOODS))
    verdict = MOODS[model(TOKENS)[0].argmax()]
    open_view(page, address, "unrolled")
    expect(page.locator(".unrolled .answer")).to_have_text([verdict])
    expect(page.locator(".verdict strong")).to_have_text(verdict)
    open_view(page, address, "gates")
    point(page, "h at each step", (4, 3), 1, 2)
    assert tip(page)[1] == near(model.rnn(model.words(TOKENS[0, :3]))[0][2, 1].item(), rel=1e-3)

    two = Reader(lambda state, y: (2 * state, y), 3)
    open_view(page, served(netloupe.explore(two, torch.randn(1, 6, 2))), "gates")
    expect(page.get_by_text("Say which with output=")).to_be_visible()
    expect(page.locator(".verdict")).to_have_count(0)
    low = Reader(lambda _, y: (y - 3).sigmoid())
    open_view(page, served(netloupe.explore(low, torch.randn(1, 6, 2), classes=MOODS)), "gates")
    expect(page.locator(".verdict strong")).to_have_text("negative")
    expect(named(page, "h at each step")).to_be_visible()


class ByName(Reader):
    def forward(self, x=None, unused=None, *, scale=1.0, **others):
        return self.logits(x * scale)


class Whole(Reader):
    def forward(self, x):
        return self.logits(x["x"])


def test_a_mapping_is_given_by_name_unless_the_model_takes_it_whole():
    x, by_name, whole = torch.randn(2, 6, 2), ByName(None, 3), Whole(None, 3)
    for model, input, logits in (
        (by_name, UserDict(scale=torch.tensor(2.0), x=x, more=1), by_name.logits(2 * x)),
        (whole, {"x": x}, whole.logits(x)),
    ):
        best = max(answer(model, input)["probabilities"].values())
        assert best == pytest.approx(logits.softmax(1)[0].max().item(), abs=1e-6)


def test_a_lazy_layer_that_never_runs_has_no_parameters():
    model = nn.Sequential(nn.LazyConv2d(4, 3), nn.LazyBatchNorm2d())
    model[0].spare = nn.LazyLinear(3)
    explorer = netloupe.explore(model, torch.rand(1, 3, 8, 8))
    assert explorer.request("about")["sessions"][0]["parameters"] == 4 * 27 + 4 + 8
    assert explorer.request("architectures")["rows"][-1]["parameters"] == 120


def test_weights_alone_are_refused_with_the_way_on(tmp_path, image_run):
    torch.save({"state_dict": {}}, tmp_path / "last.ckpt")
    for source in (tmp_path / "last.ckpt", nn.Linear(1, 1).state_dict()):
        with pytest.raises(netloupe.UserError, match=r"only weights.*FILE\.py:NAME"):
            netloupe.explore(source)
    with pytest.raises(netloupe.UserError, match="Give its folder"):
        netloupe.explore(next(image_run.path.glob("weights*")))


@pytest.mark.parametrize("end", [nn.Softmax(1), nn.LogSoftmax(1)])
def test_grad_cam_is_that_of_the_logits_however_the_model_ends(end):
    body = [nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 3)]
    body[-1].weight.data *= 400  # so that the softmax is saturated
    x = torch.randn(1, 3, 9, 9)
    for target in range(3):
        expected = torch.einsum("c,chw", body[-1].weight[target] / 49, body[0](x)[0].relu()).relu()
        found = probe.grad_cam(nn.Sequential(*body, end), x, ["1"], target)["1"]
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_swins_maps_have_their_channels_last_and_its_attention_is_none(page, served):
    swin = torchvision.models.SwinTransformer([4, 4], 12, [1, 1], [2, 2], [4, 4], num_classes=3)
    x, kept = torch.rand(1, 3, 64, 64), []
    found = probe.grad_cam(swin.eval(), x, ["features.3"], 1)["features.3"]
    swin.features[3].register_forward_hook(lambda *call: kept.append(call[2]))
    (slopes,) = torch.autograd.grad(swin(x)[0, 1], kept)
    torch.testing.assert_close(found, (kept[0] * slopes.mean((1, 2))).sum(3).relu()[0])

    sizes = {"embed_dim": 12, "depths": (1, 1), "num_heads": (2, 2), "window_size": 4}
    explorer = netloupe.explore(timm.models.SwinTransformer(64, num_classes=3, **sizes), x)
    maps = [layer for layer in explorer.request("network")["layers"] if layer["maps"]]
    assert [layer["name"] for layer in maps if ".attn." in layer["name"]] == []
    assert {layer["shape"][1:] for layer in maps} >= {(16, 16), (8, 8)}
    open_view(page, served(explorer), "why")
    expect(page.get_by_text("at norm, 8\u00a0×\u00a08")).to_be_visible()


def numbers_of(explorer):
    """Return the answers that a saved page would hold for the opening input, the first of each."""
    views = explorer._views[0]
    wanted = [views[name] for name in views.keys() - {"architectures", "field", "surface"}]
    answers = {}
    for handler, params, _, of_input in saved_requests(explorer._sessions[0], {}, wanted):
        if of_input and handler.__name__ not in answers:
            answers[handler.__name__] = explorer.request(handler.__name__, params)
    assert all("failed" not in reason for reason in explorer.findings().not_run.values())
    return answers


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.dense = nn.Conv2d(3, 4, 3), nn.Linear(4, 3)
        self.first, self.second = nn.LSTM(4, 5, bidirectional=True), nn.GRU(10, 4)

    def forward(self, x):
        assert not (torch.is_grad_enabled() and torch.backends.cudnn.enabled)
        steps = self.conv(x).relu().mean(2).permute(2, 0, 1)
        return self.dense(self.second(self.first(steps)[0])[0][-1])


@pytest.mark.parametrize("device", ["simulated", "cuda", "mps"])
def test_a_model_on_another_device_gives_the_same_numbers(device):
    if device != "simulated" and not getattr(torch, device).is_available():
        pytest.skip(f"no {device} device")
    model, x = Listener(), torch.rand(2, 3, 8, 12)
    expected = numbers_of(netloupe.explore(model, x, beside=1 - x))
    with Simulation() if device == "simulated" else nullcontext():
        model, x = (own.to(DEVICE if device == "simulated" else device) for own in (model, x))
        found = numbers_of(netloupe.explore(model, x, beside=1 - x))
        assert found.keys() == expected.keys() >= {"why", "gradients", "pair", "arithmetic"}
        assert all(pack(answer) for answer in found.values())
    powers = [own["gradients"]["states"][0]["powers"] for own in (found, expected)]
    torch.testing.assert_close(*powers, atol=0.02, rtol=0)
    assert torch.backends.cudnn.enabled
