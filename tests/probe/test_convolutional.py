"""The numbers behind the convolutional views, each against a direct calculation."""

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from scipy.spatial import procrustes
from sklearn.decomposition import PCA
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from torch import nn

import netloupe
from netloupe import probe


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv1d(4, 6, 3, 2, 2, 2),
        nn.Conv2d(4, 6, (2, 4), padding="same", groups=2),
        nn.Conv2d(4, 6, 3, padding=1, padding_mode="reflect", bias=False),
        nn.Conv3d(4, 6, 2, padding=1),
        nn.ConvTranspose2d(4, 6, 3, 2, 1, groups=2),
        nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 6, 3)),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_the_products_sum_to_the_models_own_number(layer):
    x = torch.randn(2, 4, *[5] * len(layer.kernel_size))
    output = layer(x)[0].detach()
    for index in torch.ones(output.shape).nonzero()[:: output.numel() // 23 + 1].tolist():
        found = probe.arithmetic(layer, x, "", index[0], index[1:])
        total = (found.inputs * found.weights).sum() + (found.bias or 0)
        assert found.value == output[*index] == pytest.approx(float(total), abs=1e-5)
    assert probe.filters(layer).kernels[index[0]].equal(found.weights)
    with pytest.raises(netloupe.UserError, match="has no unit"):
        probe.arithmetic(layer, x, "", 6, index[1:])


def test_a_value_is_followed_through_normalisation_a_shortcut_and_the_activation():
    model, x = timm.create_model("resnet18", zero_init_last=False), torch.randn(4, 3, 32, 32)
    model(x)  # moves the running statistics off zero and one
    seen, found = netloupe.trace(model, x), probe.arithmetic(model, x, "layer1.0.conv2", 5, (2, 3))
    norm, add, relu = found.after
    terms, at = norm.terms, (0, 5, 2, 3)
    standard = (found.value - terms["mean"]) / (terms["variance"] + terms["epsilon"]) ** 0.5
    assert norm.value == pytest.approx(standard * terms["scale"] + terms["shift"], abs=1e-5)
    assert (add.operation, add.terms["other"]) == ("add", seen["maxpool"].output[at])
    assert (relu.operation, relu.value) == ("relu", seen["layer1.0"].output[at])


def test_a_value_is_followed_into_its_pooling_window():
    model, x = (
        nn.Sequential(nn.Conv2d(1, 2, 1), nn.MaxPool2d(2), nn.Tanh()),
        torch.randn(1, 1, 5, 5),
    )
    pooled, squashed = probe.arithmetic(model, x, "0", 1, (3, 0)).after
    assert pooled.terms["window"] == model[0](x)[0, 1, 2:4, :2].flatten().tolist()
    assert squashed.value == model(x)[0, 1, 1, 0]
    assert probe.arithmetic(model, x, "0", 1, (4, 0)).after == []  # no window has the last row


def test_similar_filters_stand_together():
    layer = nn.Conv2d(8, 6, 3)
    with torch.no_grad():
        layer.weight[4] = 3 * layer.weight[1]
    found = probe.filters(layer)
    assert found.order[:2].tolist() == [4, 1]
    assert sorted(found.order.tolist()) == list(range(6))
    assert (found.nearest[1], found.similarity[1]) == (4, pytest.approx(1))


def test_a_planted_kernel_is_its_filters_best_patch():
    model, pictures = nn.Sequential(nn.Conv2d(1, 3, 3, bias=False)), torch.randn(10, 1, 9, 12) / 9
    pictures[7, :, 2:5, 6:9] = 9 * model[0].weight[2].detach()
    found = probe.top_patches(model, pictures.split(3), count=4)["0"]
    assert (found.examples[2, 0], found.positions[2, 0].tolist()) == (7, [2, 6])
    expected = model(pictures).amax((2, 3)).T.topk(4)
    torch.testing.assert_close(found.values, expected.values)
    assert found.examples.equal(expected.indices)


def test_the_effective_field_of_equal_weights_counts_paths():
    model = probe.stack([("convolution", 3), ("convolution", 3)])
    field = probe.effective_field(model, torch.zeros(1, 1, 5, 5), "2")
    paths = torch.tensor([1.0, 2, 3, 2, 1]) / 3
    torch.testing.assert_close(field, paths[:, None] * paths)


def test_the_classics():
    table = probe.classics()
    measured = {name: row.measured for name, row in table.items()}
    assert (measured["lenet5"].parameters, measured["googlenet"].parameters) == (61_706, 6_624_904)
    depths = {"lenet5": 5, "alexnet": 8, "vgg16": 16, "googlenet": 22, "densenet121": 121}
    assert {name: measured[name].depth for name in depths} == depths
    sizes = {"alexnet": 195, "vgg16": 212, "resnet18": 435, "mobilenet_v2": 491}
    assert {name: measured[name].field.size[0] for name in sizes} == sizes
    assert [name for name, row in measured.items() if row.field.global_through] == [
        "efficientnet_b0"
    ]
    assert table["resnet18"].accuracy == pytest.approx(0.698, abs=5e-4)
    x = torch.empty(1, 1, 224, 224)
    rebuilt = netloupe.receptive_field(probe.stack(measured["resnet18"].windows), x)[""]
    assert rebuilt == measured["resnet18"].field


def test_projection_and_separation_match_scikit_learn():
    labels = torch.arange(60) % 2
    vectors = torch.randn(60, 9) + labels[:, None] * 0.7
    points, other = probe.project(vectors), probe.project(vectors + torch.randn(60, 9))
    assert procrustes(points.numpy(), PCA(2).fit_transform(vectors.numpy()))[2] < 1e-8
    turned = other @ torch.tensor([[0.6, 0.8], [0.8, -0.6]])
    torch.testing.assert_close(probe.project(other, like=turned), turned)
    voter, centred = KNeighborsClassifier(5, metric="cosine"), (vectors - vectors.mean(0)).numpy()
    expected = cross_val_score(voter, centred, labels.numpy(), cv=LeaveOneOut()).mean()
    assert probe.separation(vectors, labels) == pytest.approx(expected)


@pytest.mark.parametrize("frozen", [False, True])
def test_grad_cam_before_global_pooling_is_the_class_activation_map(frozen):
    model = timm.create_model("resnet18", in_chans=1).eval().requires_grad_(not frozen)
    x = torch.randn(1, 1, 96, 96)
    maps, target = model.forward_features(x)[0].detach(), int(model(x).argmax())
    expected = torch.einsum("c,chw->hw", model.fc.weight[target].detach(), maps).relu() / 9
    torch.testing.assert_close(probe.grad_cam(model, x, ["bn1", "layer4"])["layer4"], expected)
    torch.testing.assert_close(
        probe.embeddings(model, [x], ["layer4"])["layer4"][0], maps.mean((1, 2))
    )
    found = probe.evidence(nn.Sequential(model, nn.Softmax(1)), x, 7)
    assert float(found.features @ found.weights) + found.bias == pytest.approx(
        model(x)[0, 7].item()
    )


def test_pictures_move_as_pillow_moves_them():
    x = torch.randint(256, (1, 1, 9, 9), dtype=torch.uint8)
    turned = np.asarray(Image.fromarray(x[0, 0].numpy()).rotate(-90))
    assert probe.transform(x, "rotate", 90)[0, 0].tolist() == turned.tolist()
    assert probe.transform(x, "shift", 2)[..., 2:].equal(x[..., :-2])
    assert probe.transform(x, "scale", 2)[..., ::2, ::2].equal(x[..., 2:7, 2:7])
    model = nn.Sequential(nn.Flatten(), nn.Linear(81, 3))
    shares = probe.invariance(model, x / 255, "rotate", [0, 180])
    torch.testing.assert_close(shares[1], model(x.flip(2, 3) / 255).softmax(1))


def test_the_lessons():
    x = torch.arange(25.0).view(5, 5)
    pooled = probe.pool(x, 2, 2, 1)
    assert [pooled[way][0, 0] for way in pooled] == [6, 3, 12, 0]
    assert probe.convolve(x[:1], torch.tensor([[1.0, -1]]), dilation=2).tolist() == [-2, -2, -2]
    counts, layer = probe.sharing(8, 3, 2, 4), nn.Conv2d(2, 4, 3, bias=False)
    jacobian = torch.autograd.functional.jacobian(layer, torch.randn(2, 8, 8))
    assert counts["dense"].weights == jacobian.numel()
    assert counts["local"].weights == jacobian.count_nonzero()
    assert counts["convolutional"] == (jacobian.count_nonzero(), layer.weight.numel())
