"""The convolutional lessons in a real browser, served and saved, against PyTorch."""

import pytest
import torch
from pages import assert_grid, choose, named, near, open_view, outlined, point, settle, shown
from playwright.sync_api import expect
from torch import nn
from torch.nn import functional

import netloupe
from netloupe import probe

SOBEL = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 4


@pytest.fixture(scope="module")
def pictures():
    return netloupe.explore().request("lesson")


def test_convolution_with_every_control(page, lessons, pictures):
    open_view(page, lessons, "convolution")
    grey = pictures["grey"][2]
    assert_grid(page, "Output", functional.conv2d(grey, SOBEL[None, None], padding=1)[0])
    settings = {"Kernel": "average", "Channels": "red, green, blue", "Input size": 16}
    for label, value in (
        settings | {"Kernel size": 2, "Stride": 3, "Padding": 2, "Dilation": 3}
    ).items():
        choose(page, label, value)
    named(page, "Weight 6").fill("-1.5")
    named(page, "Weight 6").press("Enter")
    settle(page)
    kernel = torch.full([12], 0.25).index_fill(0, torch.tensor(5), -1.5).view(1, 3, 2, 2)
    expected = functional.conv2d(pictures["colour"][3], kernel, None, 3, 2, 3)[0]
    assert_grid(page, "Output", expected)
    assert shown(page, "size") == [len(expected)]
    assert probe.convolve(pictures["colour"][3], kernel[0], 3, 2, 3).equal(expected)

    point(page, "Output", expected.shape, 1, 2, click=True)
    assert outlined(page, "Input, red") == [(y, x, y + 1, x + 1) for y in (3, 6) for x in (6, 9)]
    point(page, "Input, blue", (20, 20), 3, 0)
    assert outlined(page, "Output", "reach") == [(0, 0, 1, 1), (1, 0, 2, 1)]
    page.wait_for_url("**step=8**")
    page.reload()
    settle(page)
    page.mouse.move(0, 0)
    assert shown(page, "value") == near([expected[1, 2]], rel=1e-3)

    choose(page, "Input", "1-D")
    choose(page, "Kernel", "average")
    line = functional.conv1d(pictures["colour"][3][:, 8], torch.full([1, 3, 2], 0.5), None, 3, 2, 3)
    assert_grid(page, "Output", line)


def test_no_address_makes_an_invalid_convolution(page, lessons):
    open_view(page, lessons, "convolution", side=6, kernel=99, dilation=4, padding="x", step=-3)
    assert named(page, "Kernel size").get_attribute("aria-valuetext") == "8"
    expect(named(page, "Dilation")).to_be_disabled()
    assert shown(page, "size") == [1]


def test_animation_plays_and_yields_to_the_pointer(page, lessons):
    page.emulate_media(reduced_motion="no-preference")
    page.clock.install()
    open_view(page, lessons, "convolution")

    def advances():
        before = named(page, "Position").input_value()
        page.clock.run_for(1000)
        return named(page, "Position").input_value() != before

    assert advances()
    named(page, "Output").hover()
    assert not advances()
    page.get_by_role("button", name="Pause").click()
    assert not advances()
    page.get_by_role("button", name="Play").click()
    assert advances()


def test_pooling_without_a_model(page, lessons, pictures):
    open_view(page, lessons, "pooling")
    choose(page, "Channel", 1)
    edges = functional.conv2d(pictures["grey"][2], SOBEL.T[None, None]).relu()[0]
    labels = {"max": "Max", "average": "Average", "subsample": "Subsample"}
    for name, pooled in probe.pool(edges, 2, 2, 3).items():
        assert_grid(page, labels.get(name, "Adaptive average"), pooled)


def test_sharing_counts_what_torchs_layers_hold(page, lessons):
    open_view(page, lessons, "sharing")
    settings = {"Input size": 12, "Kernel size": 5, "Input channels": 3, "Output channels": 8}
    for label, value in settings.items():
        choose(page, label, value)
    assert shown(page, "Dense weights") == [nn.Linear(3 * 12 * 12, 8 * 8 * 8).weight.numel()]
    assert shown(page, "Convolutional weights") == [nn.Conv2d(3, 8, 5).weight.numel()]
    local = probe.sharing(12, 5, 3, 8)["local"]
    assert shown(page, "Locally connected weights") == [local.weights]
    assert shown(page, "Convolutional connections") == [local.connections]
    point(page, "Dense output", (8, 8), 0, 7)
    assert outlined(page, "Dense input", "reach") == [(0, 0, 12, 12)]
    assert outlined(page, "Convolutional input", "reach") == [(0, 7, 5, 12)]
    point(page, "Dense input", (12, 12), 0, 1)
    assert len(outlined(page, "Locally connected output", "reach")) == 2


def test_the_field_calculator(page, lessons):
    open_view(page, lessons, "field", stack="c5.1.0.1_p2.2.0.1")
    for label in ("Add a convolution", "Add pooling", "Add a convolution", "Remove layer 4"):
        named(page, label).click()
    for label, value in {"3 dilation": 2, "1 stride": 2, "1 padding": 3, "4 kernel": 4}.items():
        choose(page, f"Layer {label}", value)
    model = probe.stack([("", 5, 2, 3), ("", 2, 2), ("", 3, 1, 1, 2), ("", 4, 1, 1)])
    x = torch.ones(1, 1, 128, 128)
    fields = [netloupe.receptive_field(model, x)[name] for name in "1234"]
    for name in ("size", "stride", "padding"):
        assert shown(page, name) == [getattr(field, name)[0] for field in fields]
    measured = probe.effective_field(model, x, "4", (9, 9))
    assert_grid(page, "Effective field", measured[fields[-1].window(9, 9)])
    choose(page, "Input size", 28)
    expect(named(page, "Layer 4 kernel").get_by_text("11")).to_be_disabled()
    for title, size, padding in (("ResNet-50", 427, 213), ("DenseNet-121", 2071, 1021)):
        choose(page, "Load a model", title)
        assert [shown(page, name)[-1] for name in ("size", "stride", "padding")] == [
            size,
            32,
            padding,
        ]


def test_architectures(page, lessons):
    open_view(page, lessons, "architectures")
    choose(page, "Sort by", "parameters")
    largest = page.locator("tbody tr").last
    expect(largest).to_contain_text("VGG-16")
    values = largest.locator("data").evaluate_all("all => all.map((data) => Number(data.value))")
    assert values == near([2014, 16, 138_357_544, 15.47e9, 212, 0.716], rel=2e-4)
    choose(page, "Against", "field")
    page.wait_for_function("document.querySelector('.chart').data?.[0].x[0] === 195")


def test_a_kernel_is_used_unrounded_and_can_be_typed_straight_through(page, lessons):
    picture = netloupe.explore().request("lesson")["grey"][2]
    open_view(page, lessons, "convolution", weights="average", kernel=8, padding=0)
    assert_grid(page, "Output", torch.nn.functional.avg_pool2d(picture, 8, 1)[0])
    choose(page, "Kernel size", 3)
    named(page, "Weight 1").select_text()
    for weight in ("1", "-2", "0.125"):
        page.keyboard.type(weight)
        page.keyboard.press("Tab")
    expect(named(page, "Weight 4")).to_be_focused()
    kernel = torch.tensor([1, -2, 0.125] + [1 / 9] * 6).view(1, 3, 3)
    assert_grid(page, "Output", probe.convolve(picture, kernel))


def test_a_long_stack_stays_where_it_is_edited_and_survives_other_views(page, lessons):
    open_view(page, lessons, "field", stack="_".join(["c3.1.1.1"] * 40))
    menu, listing = named(page, "Layer 35 kernel"), page.locator(".scroll:has(select)")
    menu.focus()
    before = listing.evaluate("node => node.scrollTop")
    menu.press("ArrowDown")
    settle(page)
    expect(menu).to_be_focused()
    assert listing.evaluate("node => node.scrollTop") == before > 300
    for view in ("Pooling", "Receptive field"):
        page.get_by_role("link", name=view).click()
    expect(menu).to_have_value("4")
