"""Receptive fields against a published table, and against the extent of real gradients."""

import random

import pytest
import timm
import torch
import torchvision
from torch import nn
from torch.nn import functional as F

import netloupe
from netloupe.probe.tracing.graph import model_graph

# Of torchvision 0.29: the layer before the global pool, parameters, G multiply-adds, size, padding.
TABLE = {
    "alexnet": ("features", 61_100_840, 0.714, 195, 66),
    "vgg16": ("features", 138_357_544, 15.47, 212, 90),
    "resnet18": ("layer4", 11_689_512, 1.814, 435, 217),
    "resnet50": ("layer4", 25_557_032, 4.089, 427, 213),
    "resnet101": ("layer4", 44_549_160, 7.801, 971, 485),
    "mobilenet_v2": ("features", 3_504_872, 0.301, 491, 245),
    "densenet121": ("features", 7_978_856, 2.834, 2071, 1021),
}


@pytest.mark.parametrize("name", TABLE)
def test_the_classics_match_the_table(name):
    layer, parameters, giga, size, padding = TABLE[name]
    with torch.device("meta"):
        model, x = torchvision.models.get_model(name), torch.zeros(1, 3, 224, 224)
    field = netloupe.receptive_field(model, x)[layer]
    assert (field.size, field.stride, field.padding) == ((size,) * 2, (32, 32), (padding,) * 2)
    found = model_graph(model, x)
    assert found.parameters == parameters
    assert found.multiply_adds / 1e9 == pytest.approx(giga, abs=0.0051 if giga > 10 else 0.00051)


@pytest.mark.parametrize("side", [32, 96])
def test_identities_and_channels_last_blocks_are_followed(side):
    x = torch.zeros(1, 3, side, side)
    assert netloupe.receptive_field(timm.create_model("resnet18"), x)["layer4"].size == (435, 435)
    fields = netloupe.receptive_field(timm.create_model("convnext_atto"), x)
    # The stem is 4 wide, and then come 2, 2, 6 and 2 kernels of 7 with a kernel of 2 between.
    assert fields["stages"].size[0] == 4 + 6 * (2 * 4 + 2 * 8 + 6 * 16 + 2 * 32) + 4 + 8 + 16
    assert not fields.unknown


def test_squeeze_and_excitation_is_named_and_the_convolutional_path_reported():
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3), torchvision.ops.SqueezeExcitation(4, 2), nn.Conv2d(4, 4, 3)
    )
    fields = netloupe.receptive_field(model, torch.zeros(1, 3, 16, 16))
    assert (fields["0"].global_through, fields["2"].global_through) == (None, "mul in '1'")
    assert fields["2"].size == (5, 5)
    grouped = netloupe.receptive_field(nn.GroupNorm(1, 3), torch.zeros(1, 3, 8, 8))
    assert grouped[""].global_through == "native_group_norm"


class Apply(nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, x):
        return self.function(x, *self.parts)


def overwrite(x):
    y = x.clone()
    y[..., 1:].add_(x[..., :-1])
    return y


def fill(x):
    y = torch.zeros(x.shape)
    y[..., 1:] = x[..., :-1]
    return y


@pytest.mark.parametrize(
    ("operation", "function"),
    [
        (
            "grid_sampler_2d",
            lambda x: F.grid_sample(x, torch.zeros(1, 6, 6, 2), align_corners=True),
        ),
        ("flip", lambda x: x.flip(-1)),
        ("cumsum", lambda x: x.cumsum(-1)),
        ("cat", lambda x: torch.cat([x, x], -1)),
        ("view", lambda x: x.reshape(1, 2, 4, 9)),
        ("add", lambda x: x + x.transpose(2, 3)),
        ("add", overwrite),
        ("copy", fill),
        ("copy", lambda x: F.pad(x, (1, 1, 1, 1), "circular")),
    ],
)
def test_an_operation_that_cannot_be_followed_is_named(operation, function):
    model = nn.Sequential(nn.Conv2d(1, 2, 3), Apply(function), nn.Conv2d(2, 2, 3))
    fields = netloupe.receptive_field(model, torch.zeros(1, 1, 8, 8))
    assert fields["0"].size == (3, 3)
    assert "2" not in fields
    with pytest.raises(netloupe.UserError, match=f"{operation} in '1'"):
        fields["2"]


def test_positions_are_found_wherever_the_model_keeps_them():
    words = Apply(
        lambda x, e, c: c(e(x).transpose(1, 2)), nn.Embedding(9, 4), nn.Conv1d(4, 4, 5, 2)
    )
    field = netloupe.receptive_field(words, torch.zeros(2, 30, dtype=torch.long))[""]
    assert (field.size, field.stride) == ((5,), (2,))
    last = Apply(lambda x, c: c(x.permute(0, 3, 1, 2)[:, [2, 1, 0]]), nn.Conv2d(3, 4, (3, 5)))
    assert netloupe.receptive_field(last, torch.zeros(1, 9, 9, 3))[""].size == (3, 5)
    assert netloupe.receptive_field(nn.Conv2d(3, 4, 3), torch.zeros(3, 9, 9))[""].size == (3, 3)


def random_layer(rng, rank):
    """A layer of four channels in which every tap has a positive gradient."""

    def some(*choices):
        return tuple(rng.choice(choices) for _ in range(rank))

    conv, transposed = (getattr(nn, f"Conv{kind}{rank}d") for kind in ("", "Transpose"))

    def same():
        return conv(4, 4, some(1, 2, 3, 4), padding="same", dilation=some(1, 1, 2))

    linear = ("linear", "bilinear", "trilinear")[rank - 1]
    pool = getattr(nn, f"AvgPool{rank}d")
    return rng.choice(
        [
            lambda: conv(4, 4, some(2, 3, 5), some(1, 2), some(0, 1), groups=rng.choice([1, 2, 4])),
            lambda: conv(4, 4, 3, padding=1, padding_mode=rng.choice(["reflect", "replicate"])),
            same,
            lambda: transposed(4, 4, some(2, 3, 4), some(1, 2), some(0, 1)),
            lambda: pool(some(2, 3), some(1, 2), some(0, 1), ceil_mode=rng.random() < 0.5),
            lambda: getattr(nn, f"AdaptiveAvgPool{rank}d")(some(9, 11, 12)),
            lambda: nn.Upsample(
                scale_factor=rng.choice([1.5, 2]), mode=rng.choice(["nearest", linear])
            ),
            lambda: nn.Upsample(some(16, 21), mode="nearest-exact"),
            lambda: nn.Sequential(
                nn.Identity(), getattr(nn, f"BatchNorm{rank}d")(4), nn.ReLU(True)
            ),
            lambda: Apply(lambda x, a, b: a(x).add_(b(x)), same(), nn.Sequential(same(), same())),
            lambda: Apply(lambda x, a: torch.cat([x[:, :2], a(x).chunk(2, 1)[1]], 1), same()),
            lambda: Apply(lambda x: F.pad(x, (2, 0))[..., 1:]),
            lambda: Apply(lambda x, a: a(x.movedim(1, -1)).movedim(-1, 1), nn.Linear(4, 4)),
        ]
    )()


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("seed", range(150))
def test_a_random_networks_windows_are_the_extent_of_its_gradients(seed):
    rng, rank = random.Random(seed), 1 + seed % 3
    first = getattr(nn, f"Conv{rank}d")(4, 4, 1)
    layers = [random_layer(rng, rank) for _ in range(rng.randint(1, 6 - rank))]
    model = nn.Sequential(first, *layers).double().eval()
    for parameter in model.parameters():
        nn.init.constant_(parameter, 0.5)
    x = torch.ones(1, 4, *[(150, 48, 22)[rank - 1]] * rank, dtype=torch.double, requires_grad=True)
    field, output = netloupe.receptive_field(model, x)[""], model(x)[0].sum(0)
    assert tuple(map(len, field.spans)) == output.shape
    for inner in (True, False):
        at = [n // 2 if inner else rng.choice([0, n - 1]) for n in output.shape]
        moved = torch.autograd.grad(output[*at], x, retain_graph=True)[0][0].sum(0).nonzero()
        for axis, window in enumerate(field.window(*at) if len(moved) else ()):
            measured = slice(int(moved[:, axis].min()), int(moved[:, axis].max()) + 1)
            if window.start > 0 and window.stop < x.shape[-1] and inner:
                assert measured == window
            else:  # at an edge, part of a field may be reached through padding alone
                assert window.start <= measured.start < measured.stop <= window.stop


def test_max_pooling_in_ceil_mode():
    pool, x = nn.MaxPool1d(3, 2, dilation=2, ceil_mode=True), torch.arange(12.0).view(1, 1, 12)
    field = netloupe.receptive_field(pool, x)[""]
    assert (field.size, field.stride, field.padding) == ((5,), (2,), (0,))
    assert [-start for start, _ in field.spans[0]] == pool(-x)[0, 0].tolist()
