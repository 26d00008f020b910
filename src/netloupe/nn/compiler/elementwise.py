"""Writes a scheduled `Loop` as vector code."""

from collections.abc import Callable

from netloupe.nn.compiler.code import Count, Function, Int, Pointer, Variable, Vector
from netloupe.nn.compiler.primitives import PRIMITIVES, REDUCERS
from netloupe.nn.compiler.schedule import Loop, Place
from netloupe.nn.graph.equations import Value
from netloupe.nn.wiring import Widths


def write_loop(f: Function, loop: Loop, widths: Widths, at: Callable[[Place], Pointer]) -> None:
    """`at` gives the address of a place in the row that the loop works on."""
    addresses = {place: at(place) for _, place in [*loop.loads.items(), *loop.stores]}

    def compute(known: dict[Value, Vector], wide: bool) -> None:
        for value in loop.computes:
            if value.op == "constant":
                known[value] = f.constant(value.number or 0.0)
            elif (widths[value] > 1) == wide:
                known[value] = PRIMITIVES[value.op](*(known[arg] for arg in value.args))

    numbers = {v: addresses[p].broadcast() for v, p in loop.loads.items() if p.width == 1}
    compute(numbers, wide=False)
    totals = [Variable(f.constant(REDUCERS[value.op][0])) for value, _ in loop.reductions]

    def write_vector(column: Int, count: Count) -> None:
        known = dict(numbers)
        for value, place in loop.loads.items():
            if place.width > 1:
                known[value] = (addresses[place] + column).load(count)
        compute(known, wide=True)
        for value, place in loop.stores:
            (addresses[place] + column).store(known[value], count)
        for total, (value, _) in zip(totals, loop.reductions, strict=True):
            combined = REDUCERS[value.op][1](total.get(), known[value.args[0]])
            in_use = f.first_lanes(f.lanes if count is None else count)
            total.set(total.get().choose(in_use, combined))

    for column, count in f.across(loop.width):
        write_vector(column, count)
    for total, (value, place) in zip(totals, loop.reductions, strict=True):
        result = total.get()
        for bit in range(f.lanes.bit_length() - 1):
            partner = result.shuffle(result, [lane ^ 1 << bit for lane in range(f.lanes)])
            result = REDUCERS[value.op][1](result, partner)
        at(place).store(result, 1)
