"""A model's layers as one pass shows them: how they connect, what they cost and what they see."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from torch import Tensor, UntypedStorage, nn
from torch.utils.weak import WeakTensorKeyDictionary

from netloupe.errors import UserError
from netloupe.probe.fields import axes as ax
from netloupe.probe.fields import rules
from netloupe.probe.fields.axes import Axes, Axis
from netloupe.probe.tracing import running
from netloupe.probe.tracing.operations import OperationObserver
from netloupe.probe.tracing.running import clone_inputs, evaluating, hooked, run, tensors_in


class Grid(NamedTuple):
    """What is known of a tensor's layout where its positions cannot be followed one by one."""

    positions: tuple[int, ...] = ()  # that the last convolution or pooling gave
    batch: int = 0  # of that result
    features: int = 0  # that a dense layer has given since, along the last dimension
    is_attention: bool = False  # whether it compares each position with each other

    def map_dims(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the dimensions of positions. A windowed transformer has its channels last."""
        if self.is_attention or len(shape) != 2 + len(self.positions):
            return ()
        if self.features and shape[-1] == self.features and shape[0] == self.batch:
            shrunk = {round(old / new) for old, new in zip(self.positions, shape[1:], strict=False)}
            if len(shrunk) == 1 and 0 not in shrunk and len(self.positions) > 1:
                return tuple(range(1, len(shape) - 1))
        return tuple(range(2, len(shape))) if shape[2:] == self.positions else ()


@dataclass(frozen=True)
class Layer:
    """One call of one module, whose output depends on the input."""

    name: str
    module: nn.Module
    shape: tuple[int, ...]
    axes: tuple[Axis, ...]  # one for each spatial axis of the input
    depth: int  # convolutions and dense layers on the longest way here
    sources: tuple[str, ...]  # the layers that feed it, or none if the input does
    operations: tuple[str, ...]  # since those. With none, it only hands on its source's output
    leaf: int = 0  # which tensor of the module's output this describes
    grid: Grid = field(default_factory=Grid)

    @property
    def map_dims(self) -> tuple[int, ...]:
        """The dimensions that are positions, if the output is a batch of feature maps."""
        dims = tuple(a.dim for a in self.axes if a.dim and a.length == self.shape[a.dim])
        if len(self.shape) == 2 + len(self.axes) and not any(axis.unknown for axis in self.axes):
            return dims if len(set(dims)) == len(self.axes) else ()
        return self.grid.map_dims(self.shape) if self.shape and all(self.shape) else ()

    @property
    def map_shape(self) -> tuple[int, ...]:
        """The (channels, *positions) of its feature maps."""
        rest = [size for dim, size in enumerate(self.shape) if dim and dim not in self.map_dims]
        return (*rest, *(self.shape[dim] for dim in self.map_dims))

    def pick(self, output: Any) -> Tensor:
        """Return its tensor in the module's output, with maps as (batch, channels, ...)."""
        tensor: Tensor = tensors_in(output)[self.leaf]
        return tensor.movedim(self.map_dims, tuple(range(2, 2 + len(self.map_dims))))


class ModelGraph(NamedTuple):
    layers: dict[str, Layer]  # named as in `trace`
    input_shape: tuple[int, ...]  # along the spatial axes
    multiply_adds: int  # in convolutions and matrix products, for the whole input
    parameters: int  # tied ones count once

    @property
    def steps(self) -> list[Layer]:
        """The layers without containers and identities, which repeat another layer's output."""
        return [layer for layer in self.layers.values() if layer.operations]


@dataclass
class _Flow:
    """What is known of a tensor that depends on the input."""

    axes: Axes
    depth: int = 0
    sources: dict[str, None] = field(default_factory=dict)
    operations: dict[str, None] = field(default_factory=dict)
    time: int = 0
    grid: Grid = field(default_factory=Grid)


def _multiply_adds(name: str, arguments: dict[str, Any], result: Tensor) -> int:
    if rules.rule_for(name) is rules.convolution:
        positions = arguments["input"] if arguments["transposed"] else result
        return int(positions.numel() * math.prod(arguments["weight"].shape[1:]))
    if rules.rule_for(name) is rules.product:
        return result.numel() * tensors_in(arguments)[-1].shape[-2]
    return 0


def _grid_after(rule: rules.Rule, operands: list[_Flow], result: Tensor) -> Grid:
    if rule in (rules.convolution, rules.pooling):
        return Grid(tuple(result.shape[2:]), len(result))
    grid = max(operands, key=lambda flow: flow.depth).grid
    if rule is not rules.product:
        return grid
    if len(operands) == 1:
        return grid._replace(features=result.shape[-1], is_attention=False)
    # Queries times keys give attention, and attention times values gives features again.
    return grid._replace(is_attention=not any(flow.grid.is_attention for flow in operands))


class _FlowTracker(OperationObserver):
    def __init__(self) -> None:
        super().__init__()
        self.flows = WeakTensorKeyDictionary()
        self.overwritten: WeakKeyDictionary[UntypedStorage, _Flow] = WeakKeyDictionary()
        self.inside: list[str] = []
        self.calls: list[tuple[str, nn.Module, int, tuple[int, ...], _Flow]] = []
        self.slid: set[int] = set()
        self.time = self.multiply_adds = 0

    def flow(self, tensor: Tensor) -> _Flow | None:
        flow: _Flow | None = self.flows.get(tensor)
        write = None if tensor.is_sparse else self.overwritten.get(tensor.untyped_storage())
        return write if write and (flow is None or flow.time < write.time) else flow

    def observe(self, name: str, arguments: dict[str, Any], written: list[Any], call: Any) -> Any:
        read = tensors_in(arguments["src"] if name == "copy" else arguments)
        flows = [(tensor, flow) for tensor in read if (flow := self.flow(tensor))]
        output = call()
        if not flows:
            return output
        self.time += 1
        results, rule = tensors_in(output), rules.rule_for(name)
        where = f"{name} in {self.inside[-1]!r}" if any(self.inside) else name
        cost = _multiply_adds(name, arguments, results[0]) if results else 0
        self.multiply_adds += cost
        depth = max(flow.depth for _, flow in flows) + bool(cost)
        sources = {source: None for _, flow in flows for source in flow.sources}
        operations = {done: None for _, flow in flows for done in flow.operations} | {name: None}
        operands = [(tensor, flow.axes) for tensor, flow in flows]
        for index, result in enumerate(results if rule is not rules.constant else ()):
            operation = rules.Operation(name, where, arguments, operands, results, index)
            is_statistic = rule is rules.normalisation and index
            axes = (rules.unknown if is_statistic else rule)(operation)
            self.slid.update(key for key, axis in axes.items() if axis.slid)
            grid = _grid_after(rule, [flow for _, flow in flows], result)
            self.flows[result] = flow = _Flow(axes, depth, sources, operations, self.time, grid)
            mixes = len(operands) > 1 or name in ("copy", "index_put", "index_add", "scatter")
            if mixes and any(result is tensor for tensor in written):
                # Other views of this memory have changed too, in a way that is not followed.
                write = replace(flow, axes=rules.unknown(operation))
                self.overwritten[result.untyped_storage()] = write
        return output

    def leave(self, name: str, module: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        self.inside.pop()
        for leaf, tensor in enumerate(tensors_in(output)):
            if flow := self.flow(tensor):
                self.calls.append((name, module, leaf, tuple(tensor.shape), flow))
                if flow.operations:
                    self.flows[tensor] = replace(flow, sources={name: None}, operations={})
                return


def model_graph(model: nn.Module, *inputs: Any, **keywords: Any) -> ModelGraph:
    """Follow the first tensor among the inputs through one pass of the model."""
    inputs, keywords = clone_inputs((inputs, keywords))
    if not (tensors := tensors_in((inputs, keywords))):
        raise UserError("The model's input holds no tensor to follow.")
    first, tracker = tensors[0], _FlowTracker()
    for tensor in tensors:
        axes = ax.of_input(tensor.shape) if tensor is first else {}
        tracker.flows[tensor] = _Flow(axes, grid=Grid(tuple(tensor.shape[2:])))
    with evaluating(model), hooked(model, tracker.leave, tracker.inside.append), tracker:
        run(model, inputs, keywords)
    spatial = sorted(tracker.slid) or list(range(2, first.dim()))
    layers = {}
    for name, module, leaf, shape, flow in tracker.calls:
        if flow.axes:
            history = flow.depth, tuple(flow.sources), tuple(flow.operations)
            followed = tuple(flow.axes[key] for key in spatial)
            layers[name] = Layer(name, module, shape, followed, *history, leaf, flow.grid)
    shape = tuple(first.shape[key] for key in spatial)
    return ModelGraph(layers, shape, tracker.multiply_adds, running.count_parameters(model))
