"""Operating the page and reading its numbers."""

import re

import pytest
import torch
from playwright.sync_api import expect

expect.set_options(timeout=20_000)


def settle(page):
    page.locator("main[aria-busy=false]").wait_for()
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def open_view(page, address, view, **state):
    page.goto(f"{address}#view={view}" + "".join(f"&{k}={v}" for k, v in state.items()))
    settle(page)
    expect(page.get_by_role("alert")).to_have_count(0)


def named(page, label):
    return page.get_by_label(label, exact=True)


def choose(page, label, value):
    """Sets a slider, a menu or a row of buttons to the value that it shows as `value`."""
    control = named(page, label)
    tag = control.evaluate("node => node.tagName")
    if tag == "SELECT":
        control.select_option(label=str(value))
    elif tag == "INPUT":
        control.press("Home")
        for _ in range(int(control.get_attribute("max"))):
            if control.get_attribute("aria-valuetext") == str(value):
                break
            control.press("ArrowRight")
        assert control.get_attribute("aria-valuetext") == str(value)
    else:
        control.get_by_role("button", name=str(value), exact=True).click()
    settle(page)


def number(text):
    text = re.sub(r"[,≈ ]", "", text).replace("\u2212", "-")
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def shown(page, name):
    """The numbers that stand out in formulas under that name."""
    return [number(text) for text in page.locator(f'output[name="{name}"]').all_inner_texts()]


def tip(page):
    words, value = page.locator("#tip").inner_text().rsplit(": ", 1)
    return words, number(value)


def point(page, label, shape, row, column, click=False):
    """Moves the pointer to the middle of a grid's cell."""
    grid = named(page, label)
    box = grid.bounding_box()
    at = {
        "x": (column + 0.5) / shape[1] * box["width"],
        "y": (row + 0.5) / shape[0] * box["height"],
    }
    (grid.click if click else grid.hover)(position=at)


def assert_grid(page, label, expected, tolerance=1e-3):
    """Reads the corners and the middle, and so checks the shape too."""
    rows, columns = expected.shape
    for row, column in {
        (0, 0),
        (0, columns - 1),
        (rows // 2, columns // 2),
        (rows - 1, columns - 1),
    }:
        point(page, label, expected.shape, row, column)
        margin = tolerance * float(expected.abs().max()) + 1e-7
        assert tip(page)[1] == pytest.approx(float(expected[row, column]), abs=margin)
    page.mouse.move(0, 0)


def outlined(page, label, kind="mark"):
    """(top, left, bottom, right) of each marked area of a grid."""
    path = named(page, label).locator(f"path.{kind}").get_attribute("d") or ""
    areas = re.findall(r"M([\d.]+) ([\d.]+)H([\d.]+)V([\d.]+)", path)
    return [tuple(map(float, (top, left, bottom, right))) for left, top, right, bottom in areas]


def near(expected, **tolerance):
    """`pytest.approx` for a tensor's number, or a list of them."""
    return pytest.approx(torch.as_tensor(expected).tolist(), **tolerance)
