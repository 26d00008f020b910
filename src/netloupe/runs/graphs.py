"""The graphs that a run is exported as: a whole network, or an encoder and one decoding step."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from netloupe.data.batching import Batch
from netloupe.data.text.subwords import END
from netloupe.models.base import Autoregressive
from netloupe.models.seq2seq import Seq2Seq
from netloupe.nn import Recurrent
from netloupe.nn.recurrent import State
from netloupe.recipes.pipeline import Pipeline
from netloupe.tasks.task import Decides

Axes = dict[int, str]
"""The names of a tensor's free axes."""


class Graph(NamedTuple):
    suffix: str  # before .onnx
    run: Callable[..., Any]  # from a model and the inputs to the outputs
    inputs: dict[str, Axes]
    outputs: list[str]
    draw: Callable[[int, int], Batch]  # random inputs, of so many rows and steps


def graphs_of(pipeline: Pipeline) -> list[Graph]:
    model, modality = pipeline.model, pipeline.modality
    example = pipeline.batch([modality.decode(modality.dummy_input())])
    inputs: dict[str, Axes] = {name: {0: "batch"} for name in modality.tensors}
    if has_time := modality.is_sequence:
        inputs[modality.tensors[0]][1] = "time"

    def draw(rows: int, steps: int) -> Batch:
        first = _varied(example[0], (rows, steps) if has_time else (rows,))
        if "lengths" in inputs:
            return first, _lengths(rows, steps)
        return first, *(_varied(tensor, (rows,)) for tensor in example[1:])

    if isinstance(model, Seq2Seq):
        return _translating(model, inputs, draw)
    if not isinstance(model, Autoregressive):
        task = pipeline.task

        def named(model: nn.Module, *given: Tensor) -> dict[str, Tensor]:
            scores = model(*given)
            decisions = task.decide(model, scores) if isinstance(task, Decides) else {}
            return {"scores": scores, **decisions}

        return [Graph("", named, inputs, list(named(model, *example)), draw)]
    layer = model.rnn

    def carry_on(model: Any, tokens: Tensor, lengths: Tensor, *states: Tensor) -> list[Tensor]:
        return list(tree_leaves(model.step(tokens, lengths, states)))

    def draw_step(rows: int, steps: int) -> Batch:
        tokens, lengths = draw(rows, steps)
        tokens = tokens + (tokens == END) if pipeline.task.stateful else tokens  # which would reset
        return tokens, lengths, *_states([layer], rows)

    states = _state_names([layer])
    return [Graph("", carry_on, inputs | states, ["scores", *_next(states)], draw_step)]


def _translating(
    model: Seq2Seq, inputs: dict[str, Axes], draw: Callable[[int, int], Batch]
) -> list[Graph]:
    layers: list[Any] = [layer.rnn for layer in model.decoder]
    states, has_time = _state_names(layers), any(len(axes) > 1 for axes in inputs.values())
    memory: dict[str, Axes] = {}
    for name, tensor in model.encode(*draw(2, 3)).items():
        memory[name] = {0: "batch"}
        if has_time and name != "summary":
            memory[name][2 if tensor.dim() == 4 else 1] = "time"

    def encode(model: Seq2Seq, *given: Tensor) -> list[Tensor]:
        return [tensor.clone() for tensor in model.encode(*given).values()]

    def step(model: Seq2Seq, token: Tensor, *rest: Tensor) -> list[Tensor]:
        given = iter(rest)
        remembered = {name: next(given) for name in memory}
        before: list[State] = [tuple(next(given) for _ in layer.cell.states) for layer in layers]
        scores, after = model.step(remembered, token[:, None], None, before)
        return [scores[:, 0], *tree_leaves(after)]

    def draw_step(rows: int, steps: int) -> Batch:
        token = torch.randint(len(model.bias), (rows,))
        return token, *model.encode(*draw(rows, steps)).values(), *_states(layers, rows)

    named = {f"memory_{name}": axes for name, axes in memory.items()}
    step_inputs = {"token": {0: "batch"}} | named | states
    return [
        Graph("", encode, inputs, list(named), draw),
        Graph(".step", step, step_inputs, ["scores", *_next(states)], draw_step),
    ]


def _state_names(layers: Sequence[Recurrent]) -> dict[str, Axes]:
    return {
        f"state{i}_{name}": {1: "batch"}
        for i, layer in enumerate(layers)
        for name in layer.cell.states
    }


def _next(states: dict[str, Axes]) -> list[str]:
    return [f"next_{name}" for name in states]


def _states(layers: Sequence[Recurrent], rows: int) -> list[Tensor]:
    return [
        torch.rand(layer.passes, rows, width)
        for layer in layers
        for width in layer.pass_weights(0)[0].state_widths.values()
    ]


def _lengths(rows: int, steps: int) -> Tensor:
    return torch.cat([torch.tensor([steps]), torch.randint(1, steps + 1, (rows - 1,))])


def _varied(example: Tensor, first: tuple[int, ...]) -> Tensor:
    """Values within the example's range, with other sizes on the first axes."""
    shape = (*first, *example.shape[len(first) :])
    if example.is_floating_point():
        rows = example.flatten(0, len(first) - 1)
        return rows[torch.randint(len(rows), first)] + 0.3 * torch.randn(shape)
    return torch.randint(int(example.max()) + 1, shape, dtype=example.dtype)


class Traced(nn.Module):
    """A graph as the exporter takes it."""

    def __init__(self, model: nn.Module, graph: Graph) -> None:
        super().__init__()
        self.model, self.graph = model, graph

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(tree_leaves(self.graph.run(self.model, *inputs)))
