import json
from xml.etree import ElementTree

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from netloupe.nn import Cell, CellError, Recurrent, cell, cells, linear, tanh, weight

WRONG = [
    (lambda x: {}, "at least one state"),
    (lambda x, h: tanh(h), "return the states by name"),
    (lambda x, h, c: {"h": h}, "needs a value for 'c'"),
    (lambda x, h: {"h": 1.0}, "must be computed from"),
    (lambda x, h: {"h": torch.tanh(h)}, "torch's tanh works on tensors"),
    (lambda x, h: {"h": linear("a", torch.cat([h, x]))}, "joins its inputs itself"),
    (lambda x, h: {"h": h * torch.ones(4)}, r'use weight\("name"\)'),
    (lambda x, h: {"h": h if h > 0 else x}, "cannot compare or branch"),
    (lambda x, h: {"h": linear("a", x).chunk(2)}, "one linear.* for each gate"),
    (lambda x, h: {"h": h @ x}, "write a matrix product as linear"),
    (lambda x, h: {"h": h**0.5}, "whole number"),
    (lambda x, h: {"h": linear(h, x)}, "takes a name"),
    (lambda x, h: {"h": linear("a", x) + linear("a", h)}, "'a' is used twice"),
    (lambda x, h: {"h": linear("a b", x)}, "not a valid Python name"),
    (lambda x, h: {"h": linear("a", x, size=0)}, "whole number from 1"),
    (lambda x, h: {"h": h + weight("w") * x}, "widths 3 and 4 cannot be combined"),
    (lambda x, h: {"h": linear("a", x, size=2)}, "has width 4, but its new value has width 2"),
]


@pytest.mark.parametrize(("function", "cure"), WRONG)
def test_a_wrong_definition_names_its_line_and_the_cure(function, cure):
    line = function.__code__.co_firstlineno
    with pytest.raises(CellError, match=rf"test_definition.py, line {line}: .*{cure}"):
        Recurrent(cell(function), 3, 4)


def test_a_cell_prints_as_a_textbook_writes_it():
    text = repr(cells.gru_original).translate(str.maketrans("\u03c3\u2299\u2212\u2032", "s*-'"))
    assert text.splitlines() == [
        "gru_original(x, h):",
        "  reset = s(W_r[h, x] + b_r)",
        "  update = s(W_z[h, x] + b_z)",
        "  candidate = tanh(W_n[reset * h, x] + b_n)",
        "  h' = (1 - update) * h + update * candidate",
    ]


def test_notebook_equations_are_mathml_with_names_escaped():
    step = cell(lambda x, h: {"h": h - (x - h), "<b>": tanh(x)})
    page = ElementTree.fromstring(f"<p>{step._repr_html_()}</p>")
    lines = ["".join(line.itertext()).replace("\u2212", "-") for line in page.iter("math")]
    assert lines == ["h\u2032=h-(x-h)", "<b>=tanh(x)"]


@pytest.mark.parametrize("step", cells.BY_NAME.values(), ids=cells.BY_NAME)
def test_a_cell_survives_json(step):
    restored = Cell.from_tree(json.loads(json.dumps(step.to_tree())))
    assert (restored, repr(restored)) == (step, repr(step))


JUNK = st.sampled_from(
    [None, -1, 0, 1, 3, 0.5, "eval", "state", "linear", "sum", "input", [], [0], [99], {}]
)


@given(st.integers(0, len(cells.peephole.graph) - 1), st.integers(0, 5), JUNK)
@settings(max_examples=300)
def test_a_tampered_tree_is_refused_or_still_a_cell(operation, part, junk):
    tree = json.loads(json.dumps(cells.peephole.to_tree()))
    tree["operations"][operation][part] = junk
    try:
        layer = Recurrent(Cell.from_tree(tree), 3, 4).double()
    except CellError:
        return
    assert layer(torch.ones(2, 1, 3, dtype=torch.float64))[0].shape == (2, 1, 4)
