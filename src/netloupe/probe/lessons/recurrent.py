"""The small recurrent networks of the lessons. All are seeded, and their data is generated."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial

import torch
from torch import Tensor

from netloupe.nn import Cell, Recurrent, cells, relu
from netloupe.nn.graph.equations import OPERATIONS, Value, evaluate
from netloupe.nn.replica import biases, favour_keeping, recurrent_matrices
from netloupe.probe.recurrent.gradients import through_time

LATCH_NUMBERS = [0.3, 0.8, -0.2, 0.5, -0.7, 0.1, -0.6, 0.4, 0.7, -0.1, 0.2, -0.8, 0.6, -0.4]
LATCH_MARKS = [1, 6, 10]  # the steps whose numbers are to be held
LATCH_STEPS = 200
RIVALS = {
    "Elman, tanh": cells.elman,
    "Elman, ReLU": cells.elman_with(relu),
    "LSTM": cells.lstm,
    "GRU": cells.gru,
}


@contextmanager
def _seeded() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        yield


@cache
def latch(cell: Cell) -> tuple[Recurrent, Tensor]:
    """Train four units so that the first holds the last marked number. Return an input too."""
    with _seeded():
        layer = Recurrent(cell, 2, 4)
        weights = list(layer.parameters())
        momenta = [torch.zeros_like(weight) for weight in weights]
        for step in range(LATCH_STEPS):
            values, marks = torch.rand(16, 32) * 1.6 - 0.8, torch.rand(16, 32) < 0.25
            last = (marks * torch.arange(16)[:, None]).cummax(0).values
            target = (values * marks).gather(0, last)
            loss = (layer(torch.stack([values, marks], 2))[0][..., 0] - target).square().mean()
            gradients, rate = torch.autograd.grad(loss, weights), 0.06 * (1 - step / LATCH_STEPS)
            for weight, momentum, gradient in zip(weights, momenta, gradients, strict=True):
                weight.data -= rate * momentum.lerp_(gradient, 0.3).sign()
    return layer, torch.tensor([[[x, i in LATCH_MARKS]] for i, x in enumerate(LATCH_NUMBERS)])


def by_hand(cell: Cell, settings: Mapping[str, Sequence[float]]) -> dict[str, Tensor]:
    """Return one unit's states at each step, from zero. `settings` gives "x" and some gates.

    Every other `linear` has weights of 1 and no bias.
    """
    fixed = {cell.values[name]: steps for name, steps in settings.items() if name != "x"}
    states = {name: [torch.zeros(())] for name in cell.states}
    leaves = [value for value in cell.graph if not value.args and value.op != "state"]

    def compute(step: int, value: Value, operands: list[Tensor]) -> Tensor:
        if value in fixed:
            return torch.tensor(float(fixed[value][step]))
        if value.op in OPERATIONS:
            return OPERATIONS[value.op][1](*operands)
        if value.op == "linear":
            return torch.stack(operands).sum()
        number = {"input": settings["x"][step], "weight": 1}.get(value.op, value.number)
        return torch.tensor(number, dtype=torch.float32)

    for step in range(len(settings["x"])):
        inputs = {value: compute(step, value, []) for value in leaves}
        old = {name: history[-1] for name, history in states.items()}
        known = evaluate(cell.graph, inputs, old, partial(compute, step))
        for name, history in states.items():
            history.append(known[cell.values[name]])
    return {name: torch.stack(history[1:]) for name, history in states.items()}


@cache
def fading(cell: Cell, radius: float, keep: float, steps: int = 80) -> Tensor:
    """Return how much the state at each step moves the last output of a new layer, on noise.

    It has 48 units. Its recurrent matrices are Gaussian with a spectral radius of `radius`, and the
    gate that keeps the old state has a bias of `keep`.
    """
    with _seeded(), torch.no_grad():
        layer, x = Recurrent(cell, 8, 48), torch.randn(steps, 1, 8)
        for matrix in recurrent_matrices(layer, 0).values():
            matrix *= radius / torch.linalg.eigvals(matrix.normal_()).abs().max()
        for bias in biases(layer, 0).values():
            bias.zero_()
        favour_keeping(layer, keep)
    return torch.cat(list(through_time(layer, x).values())).square().sum(0).sqrt()


def one_unit_loss(points: Tensor) -> Tensor:
    """Return (h - 0.7) squared after 50 steps of h = sigmoid(w h + b), at points (w, b).

    h starts at 0.5. This is the example of Pascanu, Mikolov and Bengio (2013).
    """
    weight, bias = points.unbind(-1)
    state = torch.full_like(weight, 0.5)
    for _ in range(50):
        state = torch.sigmoid(weight * state + bias)
    return (state - 0.7).square()
