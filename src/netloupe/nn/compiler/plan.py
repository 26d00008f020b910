"""Decides where a kernel keeps each value, and which matrix products it needs.

A buffer is a table with a row for each token or sequence, and a `Place` is some of its columns:

tape      by token, kept for the backward pass: the results of the linears, and the old states
block     by token, for the few steps in hand: x, and going backward the gradients of the linears
carry     by sequence: the states (going backward, their gradients) and spilled values
vectors   one row: the biases, under the same columns as on the tape, then the weight vectors
watch N   the caller's tensor for the Nth watched value (going backward, for its gradient)
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from netloupe.nn.compiler.calculus import differentiate, lower
from netloupe.nn.compiler.machine import Machine, round_up
from netloupe.nn.compiler.schedule import Place, Stage, Store, schedule
from netloupe.nn.graph.equations import Value, ordered
from netloupe.nn.wiring import Piece, Wiring

LINE = 16  # floats in a cache line


class Block(NamedTuple):
    """One linear's share of a matrix or of the vectors: `rows` outputs, from output `first` on."""

    piece: Piece
    first: int
    rows: int


@dataclass
class Product:
    """Linears with the same inputs lie side by side, so one product serves them for each input.

    Forward, `target += source @ W.T`. Backward, `source_gradient = target_gradient @ W`.
    """

    source: Place
    target: Place
    blocks: list[Block]
    of_input: bool  # then it is done for many steps at once
    source_gradient: Place | None = None
    packed: int = 0  # where W starts among the packed weights

    @property
    def target_gradient(self) -> Place:
        return self.target._replace(buffer="block")


class Plan:
    """One pass of one layer: "infer", "forward" (which also writes the tape) or "backward"."""

    def __init__(self, wiring: Wiring, watch: tuple[str, ...], mode: str, machine: Machine) -> None:
        self.wiring, self.watch, self.mode, self.machine = wiring, watch, mode, machine
        self.backward = mode == "backward"
        self._used = dict.fromkeys(("tape", "block", "carry", "vectors"), 0)
        self._values = lower(wiring.cell.values, wiring.widths)
        self._graph = ordered(self._values.values())
        by_inputs: dict[tuple[Value, ...], list[Value]] = {}
        for value in self._graph:
            if value.op == "linear":
                by_inputs.setdefault(value.args, []).append(value)
        self._groups = list(by_inputs.values())
        self._placed: dict[Value, Place] = {}
        self._stores: list[Store] = []
        self._place_leaves()
        self._by_group = [self._products(group) for group in self._groups]
        self.products = [product for products in self._by_group for product in products]
        self.stages = self._plan_backward() if self.backward else self._plan_forward()
        self.packed_size = self.vector_width
        for product in self.products:
            product.packed = self.packed_size
            rows, columns = self.packed_shape(product)
            self.packed_size += rows * round_up(columns, machine.panel)
        self.packed_size = round_up(self.packed_size, LINE)
        # An odd number of cache lines, so that the rows of a column spread over the cache.
        lines = {buffer: round_up(used, LINE) // LINE | 1 for buffer, used in self._used.items()}
        self.strides = {buffer: count * LINE for buffer, count in lines.items()} | {"vectors": 0}

    def packed_shape(self, product: Product) -> tuple[int, int]:
        source, target = product.source.width, product.target.width
        return (target, source) if self.backward else (source, target)

    def _allocate(self, buffer: str, width: int) -> Place:
        place = Place(buffer, self._used[buffer], width)
        self._used[buffer] += round_up(width, self.machine.lanes)
        return place

    def _place_leaves(self) -> None:
        wiring, widths, placed = self.wiring, self.wiring.widths, self._placed
        for group in self._groups:
            column = self._allocate("tape", sum(widths[linear] for linear in group)).offset
            for linear in group:
                placed[linear] = Place("tape", column, widths[linear])
                column += widths[linear]
        self.linear_width = self._used["vectors"] = self._used["tape"]
        for value in self._graph:
            if value.op == "weight":
                placed[value] = self._allocate("vectors", widths[value])
        self.vector_width = self._used["vectors"]
        self.vectors = [
            Block(piece, place.offset, place.width)
            for value, place in placed.items()
            for piece in wiring.vectors.get(value.name, ())
        ]
        if self.backward:  # these columns of the block hold the gradients, to be summed by column
            self._used["block"] = self.vector_width
        self.x = self._allocate("block", widths.of("input"))
        self.reset = self._allocate("block", 1)
        states = wiring.state_widths.items()
        self.carried = {name: self._allocate("carry", width) for name, width in states}
        self._taped = {n: self._allocate("tape", w) for n, w in states if self.mode != "infer"}
        for value in self._graph:
            if value.op == "state":
                placed[value] = (self._taped if self.backward else self.carried)[value.name]
            elif value.op in ("input", "reset"):
                placed[value] = self.x if value.op == "input" else self.reset
        self._sources: dict[Value, Place] = dict(placed)

    def _products(self, group: list[Value]) -> list[Product]:
        places = [self._placed[linear] for linear in group]
        target = places[0]._replace(width=sum(place.width for place in places))
        products = []
        for position, source in enumerate(group[0].args):
            if source not in self._sources:  # going backward, the weights' gradient needs it later
                buffer = "block" if self.backward else "carry"
                self._sources[source] = self._allocate(buffer, self.wiring.widths[source])
                self._stores.append((source, self._sources[source]))
            blocks = [
                Block(self.wiring.matrices[v.name, position], p.offset - target.offset, p.width)
                for v, p in zip(group, places, strict=True)
            ]
            products.append(Product(self._sources[source], target, blocks, source.op == "input"))
        return products

    def _watched(self) -> list[Store]:
        widths = self.wiring.value_widths
        return [
            (self._values[name], Place(f"watch {i}", 0, widths[name]))
            for i, name in enumerate(self.watch)
        ]

    def _loaded(self, place: Place) -> Value:
        value = Value("load", size=place.width)
        self._placed[value] = place
        return value

    def _plan_forward(self) -> list[Stage[Product]]:
        last = [(self._values[name], place) for name, place in self.carried.items()]
        last += [(self._loaded(self.carried[name]), place) for name, place in self._taped.items()]
        products = [
            (product, [source], group)
            for group, products in zip(self._groups, self._by_group, strict=True)
            for source, product in zip(group[0].args, products, strict=True)
            if not product.of_input
        ]
        self._stores += self._watched()
        return self._schedule(last, products)

    def _plan_backward(self) -> list[Stage[Product]]:
        """The step is computed again from the tape, and then its derivative."""
        self.x_gradient = self._allocate("block", self.x.width)
        products: list[tuple[Product, list[Value], list[Value]]] = []

        def through_linears(index: int, gradients: list[Value]) -> list[Value | None]:
            backs: list[Value | None] = []
            for product in self._by_group[index]:
                if product.of_input:
                    product.source_gradient, back = self.x_gradient, None
                else:
                    product.source_gradient = self._allocate("carry", product.source.width)
                    back = self._loaded(product.source_gradient)
                    products.append((product, gradients, [back]))
                backs.append(back)
            return backs

        carried = [(self._values[name], place) for name, place in self.carried.items()]
        seeds = [(value, self._loaded(place)) for value, place in carried + self._watched()]
        gradients = differentiate(seeds, self.wiring.widths, self._groups, through_linears)
        zero = Value("constant", number=0.0)
        last = dict.fromkeys(self.carried.values(), zero)
        self.x_is_used_elementwise = False
        for value in self._graph:
            gradient = gradients.get(value, zero)
            if value.op in ("linear", "weight"):
                self._stores.append((gradient, self._placed[value]._replace(buffer="block")))
            elif value.op == "state":
                last[self.carried[value.name]] = gradient
            elif value.op == "input" and value in gradients:
                self._stores.append((gradient, self.x_gradient))
                self.x_is_used_elementwise = True
        return self._schedule([(value, place) for place, value in last.items()], products)

    def _schedule(
        self, last: list[Store], products: list[tuple[Product, list[Value], list[Value]]]
    ) -> list[Stage[Product]]:
        def spill(width: int) -> Place:
            return self._allocate("carry", width)

        return schedule(self._placed, self._stores, last, products, self.wiring.widths, spill)
