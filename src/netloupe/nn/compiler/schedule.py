"""Orders one step's work into stages: a few elementwise loops, then the products that they feed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from netloupe.nn.graph.equations import Value
from netloupe.nn.wiring import REDUCTIONS, Widths

P = TypeVar("P")


class Place(NamedTuple):
    """Some columns in a row of one of the kernel's buffers."""

    buffer: str
    offset: int
    width: int


Store = tuple[Value, Place]


@dataclass
class Loop:
    """One pass across `width` columns of a row. It does all its loads before any store."""

    width: int
    loads: dict[Value, Place] = field(default_factory=dict)
    computes: dict[Value, None] = field(default_factory=dict)  # in order
    stores: list[Store] = field(default_factory=list)
    reductions: list[Store] = field(default_factory=list)


@dataclass
class Stage(Generic[P]):
    loops: list[Loop] = field(default_factory=list)
    products: list[P] = field(default_factory=list)


def schedule(
    placed: Mapping[Value, Place],
    stores: Sequence[Store],
    last_stores: Sequence[Store],
    products: Sequence[tuple[P, Sequence[Value], Sequence[Value]]],
    widths: Widths,
    spill: Callable[[int], Place],
) -> list[Stage[P]]:
    """Plan a step that can load what is `placed`, and must do the given stores and products.

    A product comes with the values that it reads and those that it writes. `last_stores` wait
    until the end, so they may overwrite what the step loads. `spill` finds room for a value that
    one loop computes and a later one needs.
    """
    feeds: dict[Value, list[Value]] = {}
    for _, reads, writes in products:
        for value in writes:
            feeds.setdefault(value, []).extend(reads)

    @cache
    def ready(value: Value) -> tuple[int, int]:
        """The stage from which a value can be known, and the round of loops in that stage."""
        if value in feeds:
            return max(ready(read)[0] for read in feeds[value]) + 1, 0
        if value in placed:
            return 0, 0
        stage, round = max(map(ready, value.args), default=(0, 0))
        return stage, round + (value.op in REDUCTIONS)

    loops: dict[tuple[int, int, int], Loop] = {}

    def loop_at(time: tuple[int, int], width: int) -> Loop:
        # Narrow loops run last: any loop may load a state of width 1, which only they overwrite.
        return loops.setdefault((*time, -width), Loop(width))

    places = dict(placed)
    seen: set[Value] = set()

    def place_reductions(value: Value) -> None:
        if value not in seen and value not in placed:
            seen.add(value)
            for arg in value.args:
                place_reductions(arg)
            if value.op in REDUCTIONS and isinstance(value.size, int):
                places[value] = spill(1)
                loop_at(ready(value.args[0]), value.size).reductions.append((value, places[value]))

    end = max(map(ready, [*feeds, *(value for value, _ in [*stores, *last_stores])]))
    timed = [(ready(value), value, place) for value, place in stores]
    for time, value, place in timed + [(end, value, place) for value, place in last_stores]:
        place_reductions(value)
        loop_at(time, place.width).stores.append((value, place))

    homes: dict[Value, Loop] = {}

    def need(value: Value, loop: Loop) -> None:
        """Compute a value in the first loop that needs it. Numbers are cheaper to compute again."""
        if value in loop.computes:
            return
        if value in homes and value not in places:
            places[value] = spill(widths[value])
            homes[value].stores.append((value, places[value]))
        if value in places:
            loop.loads[value] = places[value]
            return
        for arg in value.args:
            need(arg, loop)
        loop.computes[value] = None
        if widths[value] > 1:
            homes[value] = loop

    stages: list[Stage[P]] = [Stage() for _ in range(end[0] + 1)]
    for (stage, _, _), loop in sorted(loops.items()):
        for value in [v for v, _ in loop.stores] + [v.args[0] for v, _ in loop.reductions]:
            need(value, loop)
        stages[stage].loops.append(loop)
    for product, reads, _ in products:
        stages[max(ready(read)[0] for read in reads)].products.append(product)
    return stages
