"""The views of a convolutional model in a real browser, served and saved, against PyTorch."""

from types import SimpleNamespace

import own_model
import pytest
import torch
from pages import assert_grid, choose, named, near, open_view, outlined, point, settle, shown, tip
from PIL import Image
from playwright.sync_api import expect
from sklearn.neighbors import NearestNeighbors
from torch.nn import functional

import netloupe
from netloupe import probe

SOURCE = f"{own_model.__file__}:Net"


def prepared(path):
    return own_model.preprocess(Image.open(path).convert("RGB"))[None]


@pytest.fixture(scope="module", params=["served", "file"])
def site(request, serve, shapes, tmp_path_factory):
    data, picture = shapes / "test", shapes / "train/cross/1.png"
    if request.param == "served":
        address = serve("explore", SOURCE, "--data", str(data), "--input", str(picture))
    else:
        file = tmp_path_factory.mktemp("pages") / "page.html"
        address = netloupe.explore(SOURCE, picture, data=data).save(file).as_uri()
    model, x = own_model.Net().eval().requires_grad_(False), prepared(picture)
    stem = model.stem(x).relu()
    joined = (stem + model.norm(model.conv(stem))).relu()
    files = sorted(data.glob("*/*.png"))
    return SimpleNamespace(
        address=address,
        saved=request.param == "file",
        tolerance=1e-2 if request.param == "file" else 1e-3,
        model=model,
        x=x,
        stem=stem,
        joined=joined,
        files=files,
        examples=torch.cat([prepared(file) for file in files]),
    )


def test_feature_maps_and_fields(page, site):
    open_view(page, site.address, "maps")
    shares = site.model(site.x).softmax(1)[0]
    expect(page.locator(".verdict strong")).to_have_text(own_model.classes[shares.argmax()])
    expect(page.locator(".verdict")).to_contain_text(f"{shares.max():.1%}")
    choose(page, "Layer", "conv")
    maps, sheet = site.model.conv(site.stem)[0], named(page, "Feature maps of conv")
    sheet.click(position={"x": 6, "y": 6})
    assert tip(page) == ("channel 0, row 0, column 0", near(maps[0, 0, 0], abs=1e-2))
    sheet.press("ArrowRight")
    assert_grid(page, "The chosen map", maps[1], site.tolerance)

    x = site.x.clone().requires_grad_()
    site.model.conv(site.model.stem(x))[0, 1, 4, 6].backward()
    rows, columns = x.grad[0, 0].nonzero().T
    point(page, "The chosen map", (10, 12), 4, 6)
    assert outlined(page, "The input") == [
        (rows.min(), columns.min(), rows.max() + 1, columns.max() + 1)
    ]
    point(page, "The input", (20, 24), 0, 0)
    assert outlined(page, "The chosen map", "reach") == [(0, 0, 4, 4)]

    choose(page, "Order", "response")
    choose(page, "Scale", "shared")
    sheet.hover(position={"x": 6, "y": 6})
    assert tip(page)[0].startswith(f"channel {maps.amax((1, 2)).argmax()},")
    page.wait_for_url("**scale=shared**")
    page.reload()  # the address holds the state
    assert_grid(page, "The chosen map", maps[1], site.tolerance)

    choose(page, "Depth", "5 of 6")
    assert_grid(page, "The chosen map", site.joined[0, 1], site.tolerance)
    named(page, "Map of the network").click(position={"x": 5, "y": 50})
    expect(named(page, "Layer")).to_have_value("stem")
    page.locator(".glimpses button").last.click()
    expect(named(page, "Layer")).to_have_value("last")
    page.get_by_alt_text("Example 10").click()
    expect(page.get_by_text("True class: post")).to_be_visible()
    expect(page.get_by_text("needs Python")).to_have_count(int(site.saved))


def test_the_arithmetic_equals_the_models_number(page, site):
    open_view(page, site.address, "arithmetic", layer="conv")
    named(page, "Channel").press("End")
    settle(page)
    channel = int(named(page, "Channel").get_attribute("aria-valuetext"))
    output = site.model.conv(site.stem)
    row, column = divmod(int(output[0, channel].argmax()), 12)
    if site.saved:
        expect(page.get_by_text("3 of this layer's strongest units")).to_be_visible()
    else:
        row, column = 1, 7  # whose kernel meets the padding
        point(page, "The chosen map", (10, 12), row, column, click=True)
        settle(page)
    unit = 0, channel, row, column
    for name in ("sum", "biased", "model"):
        assert shown(page, name) == near([output[unit]], rel=1e-5)
    normal = site.model.norm(output)
    steps = [normal[unit], (normal + site.stem)[unit], site.joined[unit]]
    assert shown(page, "after") == near(steps, rel=1e-5)

    patch = functional.pad(site.stem[0], [2] * 4)[:, row : row + 5 : 2, column : column + 5 : 2]
    products = patch * site.model.conv.weight[channel]
    named(page, "Step").press("Home")
    for _ in range(14):
        named(page, "Step on").click()
    named(page, "Step back").click()
    assert shown(page, "product") == near([products.flatten()[13]], rel=1e-3)
    assert shown(page, "running") == near([products.flatten()[:14].sum()], rel=1e-3)
    page.locator(".bars g").nth(4).click()
    assert_grid(page, "Products", products[4])
    choose(page, "Layer", "stem")
    expect(page.locator(".chain")).to_contain_text("of all 75 products")
    assert shown(page, "biased") == near(shown(page, "model"), rel=1e-5)


def test_filters_sort_and_show_their_best_patches(page, site):
    open_view(page, site.address, "filters")
    choose(page, "Layer", "last")
    weights, sheet = site.model.last.weight.flatten(1), named(page, "Filters of last")
    peaks = site.model.last(site.joined)[0].amax((1, 2))
    firsts = {"norm": weights.norm(dim=1).argmax(), "channel": 0, "response": peaks.argmax()}
    for order, first in firsts.items():
        choose(page, "Sort by", order)
        sheet.hover(position={"x": 6, "y": 6})
        assert tip(page) == (
            f"filter {first}, norm",
            near(weights[first].norm(), rel=1e-3),
        )
    assert shown(page, "response") == near([peaks.max()], rel=1e-2)
    choose(page, "Sort by", "similarity")
    choose(page, "Show", "best patch")
    sheet.press("ArrowRight")
    cosines = functional.cosine_similarity(weights, weights[firsts["norm"]][None])
    second = int(cosines.topk(2).indices[1])
    expect(page.get_by_text(f"Filter {second}", exact=True)).to_be_visible()

    responses = netloupe.trace(site.model, site.examples)["last"].output[:, second].amax((1, 2))
    best = site.files[responses.argmax()]
    page.locator(".patches canvas").first.hover()
    name = f"test/{best.parent.name}/{best.name} ({best.parent.name})"
    assert tip(page) == (name, near(responses.max(), rel=1e-3))


def test_grad_cam_and_the_softmax(page, site):
    open_view(page, site.address, "why")
    scores, maps = site.model(site.x)[0], site.model.last(site.joined)[0]
    choose(page, "Draw", "as computed")
    for target in (3, 0):
        choose(page, "Class", own_model.classes[target])
        # After global average pooling, Grad-CAM is the class's weights over the maps.
        cam = torch.tensordot(site.model.fc.weight[target], maps, 1).relu() / 80
        assert_grid(page, "Grad-CAM", cam, site.tolerance)
        assert shown(page, "score") == near([scores[target]], rel=1e-3)
        assert shown(page, f"probability {target}") == near([scores.softmax(0)[target]], abs=6e-4)
    assert_grid(page, "Features", maps.mean((1, 2)).view(3, 4))
    choose(page, "Layer", "relu:2")
    page.get_by_role("button", name="cross").click()
    settle(page)
    assert_grid(
        page,
        "Grad-CAM",
        probe.grad_cam(site.model, site.x, ["relu:2"], 1)["relu:2"],
        site.tolerance,
    )
    expect(page.locator("main b", has_text="other")).to_have_count(0)


def test_the_prediction_follows_the_changed_picture(page, site):
    open_view(page, site.address, "invariance")
    target = site.model(site.x).argmax()
    named(page, "Amount").press("End")
    shifted = functional.pad(site.x, [10, 0, 0, 0], "replicate")[..., :24]
    expected = site.model(shifted).softmax(1)[0, target]
    assert shown(page, "probability 0") == near([expected], abs=6e-4)
    choose(page, "Change", "rotate")
    named(page, "Amount").press("Home")
    turned = site.model(site.x.flip(2, 3)).softmax(1)[0, target]
    assert shown(page, "probability 0") == near([turned], abs=6e-4)
    truths = torch.arange(3).repeat_interleave(10)
    accuracy = (site.model(site.examples.flip(2, 3)).argmax(1) == truths).float().mean()
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    assert named(page, "Accuracy").evaluate("c => c.data[0].y[0]") == near(accuracy)
    choose(page, "Change", "scale")
    page.locator(".track").first.click()
    expect(page.locator("output[name=amount]")).to_have_text("1×")


def test_the_projection_and_its_separation(page, site):
    open_view(page, site.address, "transfer")
    choose(page, "Layer", "relu:2")
    vectors = netloupe.trace(site.model, site.examples)["relu:2"].output.mean((2, 3))
    vectors = (vectors - vectors.mean(0)).double()
    left, strengths, _ = torch.linalg.svd(vectors, full_matrices=False)
    places = page.locator(".point").evaluate_all(
        "all => all.map((point) => point.style.transform.match(/[-\\d.]+/g).map(Number))"
    )
    drawn, true = torch.pdist(torch.tensor(places)), torch.pdist(left[:, :2] * strengths[:2])
    assert (drawn / drawn.max()).tolist() == near((true / true.max()).tolist(), abs=1e-3)
    votes = NearestNeighbors(n_neighbors=5, metric="cosine").fit(vectors).kneighbors()[1] // 10
    right = [max(row, key=list(row).count) == i // 10 for i, row in enumerate(votes)]
    assert shown(page, "source relu:2") == near([sum(right) / 30], abs=0.04)
    choose(page, "Draw", "pictures")
    page.locator(".point").last.hover()
    expect(page.locator("#tip img")).to_be_visible()
    expect(page.locator("#tip")).to_contain_text("test/post/9.png")
    page.locator(".keys span", has_text="bar").hover()
    expect(page.locator(".point.faint")).to_have_count(20)


def test_pooling_on_the_models_own_map(page, site):
    open_view(page, site.address, "pooling")
    settings = {"Map": "relu:2", "Channel": 2, "Window": 3, "Stride": 4, "Adaptive size": 7}
    for label, value in settings.items():
        choose(page, label, value)
    map = site.joined[:, 2]
    expected = {
        "Max": functional.max_pool2d(map, 3, 4),
        "Average": functional.avg_pool2d(map, 3, 4),
        "Subsample": map[:, :8:4, :10:4],
        "Adaptive average": functional.adaptive_avg_pool2d(map, 7),
    }
    for label, pooled in expected.items():
        assert_grid(page, label, pooled[0], 2 * site.tolerance)
    assert shown(page, "size") == [3]
    named(page, "Position").press("End")
    assert outlined(page, "The map") == [(4, 8, 7, 11)]
    point(page, "The map", (10, 12), 3, 3)  # which falls between the windows
    assert outlined(page, "Max", "reach") == []


def test_the_measured_field_and_the_models_own_stack(page, site):
    open_view(page, site.address, "field")
    choose(page, "Layer", "last")
    x = site.x.clone().requires_grad_()
    stem = site.model.stem(x).relu()
    site.model.last((stem + site.model.norm(site.model.conv(stem))).relu())[
        0, :, 4, 5
    ].sum().backward()
    strength = x.grad.abs().mean((0, 1))
    assert_grid(page, "Measured field", strength / strength.max(), site.tolerance)
    choose(page, "Load a model", "own_model.py:Net")
    assert shown(page, "size") == [5, 13, 17]
    expect(page.locator('output[name="model Size"]')).to_have_text("17 × 17")


def test_learned_kernels_in_the_lesson(page, site):
    open_view(page, site.address, "convolution")
    choose(page, "Kernel", "learned by stem")
    choose(page, "Filter", 4)
    choose(page, "Input size", 12)
    picture = netloupe.explore(SOURCE, site.x).request("lesson")["colour"][2]
    expected = functional.conv2d(picture, site.model.stem.weight[4:5], padding=1)[0]
    assert_grid(page, "Output", expected)
    open_view(page, site.address, "sharing")
    expect(page.locator(".listing tr").last).to_have_text("last64851.8 k691 k")
