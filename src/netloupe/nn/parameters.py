"""A cell with numbers for its widths, and each weight's place among the stored parameters."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Self, cast

from torch import Tensor

from netloupe.nn.graph.definition import Cell
from netloupe.nn.graph.equations import CellError, Size, Value
from netloupe.nn.sequences import LayerCall

REDUCTIONS = ("sum", "peak")  # the compiler's own; their `size` is the width that they run over


class Widths(dict[Value, int]):
    """The width of any value, worked out on first use. Width 1 broadcasts."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.sizes = sizes

    def of(self, size: Size) -> int:
        """Return the number for a size. A name that has none stands for the hidden width."""
        return size if isinstance(size, int) else self.sizes.get(size, self.sizes["hidden"])

    def __missing__(self, value: Value) -> int:
        if value.op in REDUCTIONS:
            widths = set()
        elif value.size is not None:
            widths = {self.of(value.size)} - {1}
        else:
            widths = {self[arg] for arg in value.args} - {1}
        if len(widths) > 1:
            raise CellError(
                f"{value.line}: values of widths {' and '.join(map(str, sorted(widths)))} cannot "
                "be combined elementwise. Pass one through linear(...), or give it a size=."
            )
        return self.setdefault(value, max(widths, default=1))


class ParamOffset(NamedTuple):
    """Where a block of weights begins: which parameter, and the row and column in it."""

    parameter: int
    row: int = 0
    column: int = 0


@dataclass(frozen=True, eq=False)
class ParamLayout:
    """One direction of one layer. Back ends take its parameters in the order of `shapes`."""

    cell: Cell
    widths: Widths
    shapes: dict[str, tuple[int, ...]]
    matrices: dict[tuple[str, int], ParamOffset]  # by a linear's name and the position of its input
    vectors: dict[str, tuple[ParamOffset, ...]]  # a bias or weight is the sum of its parts

    def __post_init__(self) -> None:
        for value in self.cell.graph:
            self.widths[value]
        for name, width in self.state_widths.items():
            value = self.cell.values[name]
            if self.widths[value] != width:
                raise CellError(
                    f"{value.line}: the state {name!r} has width {width}, but its new value has "
                    f"width {self.widths[value]}. Give the state a width with @cell(sizes=...)."
                )
        LAYOUTS_BY_KEY.setdefault(self.key, self)

    def __reduce__(self) -> tuple[Any, ...]:
        places = self.shapes, self.matrices, self.vectors
        return shared_layout, (self.cell, self.widths.sizes, *places)

    @cached_property
    def key(self) -> str:
        """A hash that is the same in every process, as torch.compile caches on disk by it."""
        parts = self.cell.to_tree(), self.widths.sizes, self.shapes, self.matrices, self.vectors
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]

    def matrix(self, parameters: Sequence[Tensor], linear: Value, position: int) -> Tensor:
        """Return a view of a linear's weights on one of its inputs."""
        parameter, row, column = self.matrices[linear.name, position]
        rows, columns = self.widths[linear], self.widths[linear.args[position]]
        return parameters[parameter][row : row + rows, column : column + columns]

    def vector(self, parameters: Sequence[Tensor], value: Value) -> Tensor:
        """Return a weight vector, or a linear's bias."""
        width, offsets = self.widths[value], self.vectors.get(value.name, ())
        parts = (parameters[index][row : row + width] for index, row, _ in offsets)
        return sum(parts, parameters[0].new_zeros(width))

    def for_call(self, call: LayerCall) -> Self:
        """Return the variant that takes the call's dropout mask and reset, if it has them."""
        params = self.with_dropout if len(call.states) > len(self.cell.states) else self
        return params if call.reset is None else params.with_reset

    def initial_states(self, call: LayerCall) -> list[Tensor]:
        """Return the call's states, with zeros for those that were left out."""
        shape, states = (call.directions, call.layout.batch), list(call.states)
        for i, width in enumerate(self.state_widths.values()):
            states[i] = call.x.new_zeros(*shape, width) if states[i] is None else states[i]
        return cast(list[Tensor], states)

    @cached_property
    def state_widths(self) -> dict[str, int]:
        return {name: self.widths.of(size) for name, size in self.cell.states.items()}

    @cached_property
    def value_widths(self) -> dict[str, int]:
        return {name: self.widths[value] for name, value in self.cell.values.items()}

    @cached_property
    def with_reset(self) -> Self:
        return replace(self, cell=self.cell.with_reset)

    @cached_property
    def with_dropout(self) -> Self:
        return replace(self, cell=self.cell.with_dropout())


LAYOUTS_BY_KEY: dict[str, ParamLayout] = {}


def shared_layout(cell: Cell, sizes: Mapping[str, int], *places: Any) -> ParamLayout:
    """Return the equal layout that is already in use, if any, so that layers share kernels."""
    return LAYOUTS_BY_KEY[ParamLayout(cell, Widths(sizes), *places).key]


@cache
def lay_out_parameters(cell: Cell, sizes: tuple[tuple[str, int], ...]) -> ParamLayout:
    """Store each `linear` as `weight_NAME` and `bias_NAME`, and each `weight` as `weight_NAME`."""
    widths = Widths(dict(sizes))
    shapes: dict[str, tuple[int, ...]] = {}
    matrices: dict[tuple[str, int], ParamOffset] = {}
    vectors: dict[str, tuple[ParamOffset, ...]] = {}
    for value in cell.graph:
        if value.op == "linear":
            column = 0
            for position, arg in enumerate(value.args):
                matrices[value.name, position] = ParamOffset(len(shapes), 0, column)
                column += widths[arg]
            shapes[f"weight_{value.name}"] = (widths[value], column)
        if value.bias or value.op == "weight":
            vectors[value.name] = (ParamOffset(len(shapes)),)
            shapes[f"{'bias' if value.bias else 'weight'}_{value.name}"] = (widths[value],)
    return shared_layout(cell, widths.sizes, shapes, matrices, vectors)
