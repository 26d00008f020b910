"""Writes a scheduled `ElementwiseLoop` as vector code."""

from collections.abc import Callable

from netloupe.nn.compiler.cpu.builder import Address, Count, Function, Int, Variable, Vector
from netloupe.nn.compiler.cpu.primitives import PRIMITIVES, REDUCERS
from netloupe.nn.compiler.schedule import ElementwiseLoop
from netloupe.nn.compiler.storage import Slot
from netloupe.nn.graph.equations import Value
from netloupe.nn.parameters import Widths


def write_loop(
    f: Function, loop: ElementwiseLoop, widths: Widths, locate: Callable[[Slot], Address]
) -> None:
    """Emit the loop for one row. `locate` finds a slot in that row."""
    addresses = {slot: locate(slot) for _, slot in [*loop.loads.items(), *loop.stores]}

    def compute(known: dict[Value, Vector], wide: bool) -> None:
        for value in loop.computes:
            if value.op == "constant":
                known[value] = f.constant(value.number or 0.0)
            elif (widths[value] > 1) == wide:
                known[value] = PRIMITIVES[value.op](*(known[arg] for arg in value.args))

    scalars = {v: addresses[p].broadcast() for v, p in loop.loads.items() if p.width == 1}
    compute(scalars, wide=False)
    totals = [Variable(f.constant(REDUCERS[value.op][0])) for value, _ in loop.reductions]

    def write_vector(column: Int, count: Count) -> None:
        known = dict(scalars)
        for value, slot in loop.loads.items():
            if slot.width > 1:
                known[value] = (addresses[slot] + column).load(count)
        compute(known, wide=True)
        for value, slot in loop.stores:
            (addresses[slot] + column).store(known[value], count)
        for total, (value, _) in zip(totals, loop.reductions, strict=True):
            combined = REDUCERS[value.op][1](total.get(), known[value.args[0]])
            in_use = f.first_lanes(f.lanes if count is None else count)
            total.set(total.get().replace_if(in_use, combined))

    for column, count in f.vectors(loop.width):
        write_vector(column, count)
    for total, (value, slot) in zip(totals, loop.reductions, strict=True):
        result = total.get()
        for bit in range(f.lanes.bit_length() - 1):
            partner = result.shuffle(result, [lane ^ 1 << bit for lane in range(f.lanes)])
            result = REDUCERS[value.op][1](result, partner)
        locate(slot).store(result, 1)
