"""Orders one step's work into stages: a few elementwise loops, then the products that they feed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from netloupe.nn.compiler.storage import MatMul, Slot, Storage, Store
from netloupe.nn.graph.equations import Value
from netloupe.nn.parameters import REDUCTIONS, Widths


@dataclass
class ElementwiseLoop:
    """One pass across `width` columns of a row. It does all its loads before any store."""

    width: int
    loads: dict[Value, Slot] = field(default_factory=dict)
    computes: dict[Value, None] = field(default_factory=dict)  # in order
    stores: list[Store] = field(default_factory=list)
    reductions: list[Store] = field(default_factory=list)


@dataclass
class Stage:
    loops: list[ElementwiseLoop] = field(default_factory=list)
    matmuls: list[MatMul] = field(default_factory=list)


def schedule(
    storage: Storage,
    stores: Sequence[Store],
    last_stores: Sequence[Store],
    matmuls: Sequence[MatMul],
    widths: Widths,
) -> list[Stage]:
    """Return the stages of a step that does the given stores and products.

    `last_stores` wait until the end, so they may overwrite what the step loads. A value that one
    loop computes and a later one needs is spilled to a new slot of the carry buffer.
    """
    matmuls = sorted((m for m in matmuls if not m.is_hoisted), key=lambda m: m.result.number)
    feeds: dict[Value, list[Value]] = {}
    for matmul in matmuls:
        for value in matmul.writes:
            feeds.setdefault(value, []).extend(matmul.reads)

    @cache
    def ready(value: Value) -> tuple[int, int]:
        """Return the stage from which a value can be known, and the round of loops in it."""
        if value in feeds:
            return max(ready(read)[0] for read in feeds[value]) + 1, 0
        if value in storage.slots:
            return 0, 0
        stage, round = max(map(ready, value.args), default=(0, 0))
        return stage, round + (value.op in REDUCTIONS)

    loops: dict[tuple[int, int, int], ElementwiseLoop] = {}

    def loop_at(time: tuple[int, int], width: int) -> ElementwiseLoop:
        # Narrow loops run last: any loop may load a state of width 1, which only they overwrite.
        return loops.setdefault((*time, -width), ElementwiseLoop(width))

    slots = dict(storage.slots)
    seen: set[Value] = set()

    def add_reductions(value: Value) -> None:
        if value not in seen and value not in storage.slots:
            seen.add(value)
            for arg in value.args:
                add_reductions(arg)
            if value.op in REDUCTIONS and isinstance(value.size, int):
                slots[value] = storage.allocate("carry", value.op, 1)
                loop_at(ready(value.args[0]), value.size).reductions.append((value, slots[value]))

    end = max(map(ready, [*feeds, *(value for value, _ in [*stores, *last_stores])]))
    timed = [(ready(value), value, slot) for value, slot in stores]
    for time, value, slot in timed + [(end, value, slot) for value, slot in last_stores]:
        add_reductions(value)
        loop_at(time, slot.width).stores.append((value, slot))

    computed_in: dict[Value, ElementwiseLoop] = {}

    def need(value: Value, loop: ElementwiseLoop) -> None:
        """Compute a value in the first loop that needs it. Numbers are cheaper to compute again."""
        if value in loop.computes:
            return
        if value in computed_in and value not in slots:
            slots[value] = storage.allocate("carry", "spill", widths[value])
            computed_in[value].stores.append((value, slots[value]))
        if value in slots:
            loop.loads[value] = slots[value]
            return
        for arg in value.args:
            need(arg, loop)
        loop.computes[value] = None
        if widths[value] > 1:
            computed_in[value] = loop

    stages = [Stage() for _ in range(end[0] + 1)]
    for (stage, _, _), loop in sorted(loops.items()):
        for value in [v for v, _ in loop.stores] + [v.args[0] for v, _ in loop.reductions]:
            need(value, loop)
        stages[stage].loops.append(loop)
    for matmul in matmuls:
        stages[max(ready(read)[0] for read in matmul.reads)].matmuls.append(matmul)
    return stages
