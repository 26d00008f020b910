"""The small recurrent networks of the lessons. All are seeded, and their data is generated."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from netloupe.nn import Cell, Recurrent, cells, relu
from netloupe.nn.graph.equations import OPERATIONS, Value
from netloupe.nn.replica import biases, favour_keeping, recurrent_matrices
from netloupe.probe.recurrent.gradients import through_time

# Each step's number, and whether it is marked.
LATCH_INPUT = (
    [0.3, 0.8, -0.2, 0.5, -0.7, 0.1, -0.6, 0.4, 0.7, -0.1, 0.2, -0.8, 0.6, -0.4],
    [1, 6, 10],
)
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
    """Four units, trained so that the first holds the last marked number, and an input for them."""
    numbers, marked = LATCH_INPUT
    with _seeded():
        layer = Recurrent(cell, 2, 4)
        momenta = [torch.zeros_like(weight) for weight in layer.parameters()]
        for step in range(LATCH_STEPS):
            values, marks = torch.rand(16, 32) * 1.6 - 0.8, torch.rand(16, 32) < 0.25
            last = (marks * torch.arange(16)[:, None]).cummax(0).values
            wanted = (values * marks).gather(0, last)
            loss = (layer(torch.stack([values, marks], 2))[0][..., 0] - wanted).square().mean()
            gradients = torch.autograd.grad(loss, list(layer.parameters()))
            for weight, momentum, slope in zip(layer.parameters(), momenta, gradients, strict=True):
                weight.data -= 0.06 * (1 - step / LATCH_STEPS) * momentum.lerp_(slope, 0.3).sign()
    return layer, torch.tensor([[[number, i in marked]] for i, number in enumerate(numbers)])


def by_hand(cell: Cell, settings: Mapping[str, Sequence[float]]) -> dict[str, Tensor]:
    """One unit's states at each step, from zero, where "x" and some gates are set by name.

    Every other `linear` has weights of 1 and no bias.
    """
    fixed = {cell.values[name]: steps for name, steps in settings.items() if name != "x"}
    states = {name: [torch.zeros(())] for name in cell.states}
    for step, x in enumerate(settings["x"]):
        known: dict[Value, Tensor] = {}
        for value in cell.graph:
            args = [known[arg] for arg in value.args]
            if value in fixed:
                known[value] = torch.tensor(float(fixed[value][step]))
            elif value.op == "linear":
                known[value] = torch.stack(args).sum()
            elif args:
                known[value] = OPERATIONS[value.op][1](*args)
            elif value.op == "state":
                known[value] = states[value.name][-1]
            else:
                number = x if value.op == "input" else 1 if value.op == "weight" else value.number
                known[value] = torch.tensor(number, dtype=torch.float32)
        for name, history in states.items():
            history.append(known[cell.values[name]])
    return {name: torch.stack(history[1:]) for name, history in states.items()}


@cache
def fading(cell: Cell, radius: float, keep: float, steps: int = 80) -> Tensor:
    """(steps,) how much each state of a new layer of 48 units moves its last output, on noise.

    Its recurrent matrices are Gaussian with a spectral radius of `radius`, and the gate that keeps
    the old state has a bias of `keep`.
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
    """At (..., 2) points (w, b): 50 steps of h = sigmoid(w h + b) from 0.5, and (h - 0.7) squared.

    This is the example of Pascanu, Mikolov and Bengio (2013).
    """
    weight, bias = points.unbind(-1)
    state = torch.full_like(weight, 0.5)
    for _ in range(50):
        state = torch.sigmoid(weight * state + bias)
    return (state - 0.7).square()
