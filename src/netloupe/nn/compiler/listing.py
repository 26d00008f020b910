"""Writes a `Program` as text, for `layer.explain`."""

from collections import Counter
from collections.abc import Iterator
from itertools import count

from netloupe.nn.compiler.program import Program
from netloupe.nn.compiler.storage import BUFFERS, MatMul
from netloupe.nn.graph.equations import Value, ordered
from netloupe.nn.graph.printing import Printer, primed

LONGEST_FORMULA = 50  # characters. A longer one gets a name and a line of its own


def list_program(program: Program) -> dict[str, str]:
    """Return the text of each stage by its title. A value has the same name in all of them."""
    forward = set(program.graph)
    derivative = [value for value in ordered(program.gradients.values()) if value not in forward]
    printer = _name_values(program, derivative)
    steps = _stages(program, printer)
    hoisted = [_product(matmul) for matmul in program.matmuls if matmul.is_hoisted]
    if program.backward:
        heading = (
            "∂v is the gradient of v. Gradients arrive from the next step in carry[...], and from\n"
            "the caller in output[...]. W is the linears' weights on one of their inputs."
        )
        sums = "  the weights' gradients are summed over the block's tokens"
        return {
            "Derivative": "\n".join([heading, *_definitions(derivative, printer)]),
            "Backward schedule": "\n".join([*steps, "after each block of steps:", *hoisted, sums]),
        }
    used = sorted({value.op for value in program.graph if value.args} - {"linear"})
    heading = f"The step uses {', '.join(used) or 'no primitive'}. a_NAME is a linear's result."
    if "if_at_most" in used:
        heading += "\nif_at_most(a, b, c, d) is c where a <= b, and d elsewhere."
    rule = "A loop does all its loads before its stores. Values are kept in these buffers:"
    legend = [f"  {buffer:9}{meaning}" for buffer, meaning in BUFFERS.items()]
    before = "before each block of steps:", "  the tape is filled with the biases", *hoisted
    return {
        "Lowered primitives": "\n".join([heading, *_definitions(program.graph, printer)]),
        "Derivative": "This call needs no gradient, so there is no backward kernel.",
        "Forward schedule": "\n".join([rule, *legend, *before, *steps]),
    }


def _stages(program: Program, printer: Printer) -> Iterator[str]:
    for number, stage in enumerate(program.stages, start=1):
        yield f"stage {number}:"
        for loop in stage.loops:
            loads = [*dict.fromkeys(map(str, loop.loads.values()))] or ["nothing"]
            yield from wrap_list(f"  loop over {loop.width} columns, loading ", loads)
            for value, slot in [*loop.stores, *loop.reductions]:
                yield f"    {slot} = {printer.operand(value)}"
        yield from map(_product, stage.matmuls)


def _definitions(graph: list[Value], printer: Printer) -> Iterator[str]:
    for value in (value for value in graph if value.args and value in printer.names):
        formula = printer.expression(value)[0]
        if value.op == "load":  # the result of a transposed product
            formula = f"[{', '.join(map(printer.operand, value.args))}] @ W"
        yield f"{printer.names[value]} = {formula}"


def _product(matmul: MatMul) -> str:
    sign = "=" if matmul.source_gradient and not matmul.is_hoisted else "+="
    matrix = "W" if matmul.source_gradient else "W.T"
    shape = f"{matmul.target.width} × {matmul.source.width}"
    return f"  product {matmul.result} {sign} {matmul.operand} @ {matrix}, where W is {shape}"


def wrap_list(start: str, items: list[str], width: int = 96) -> list[str]:
    """Join items with commas, in lines that are indented to the end of `start`."""
    lines = [start + items[0]]
    for item in items[1:]:
        if len(lines[-1]) + len(item) + 2 < width:
            lines[-1] += f", {item}"
        else:
            lines[-1:] = lines[-1] + ",", " " * len(start) + item
    return lines


def _name_values(program: Program, derivative: list[Value]) -> Printer:
    """Name the cell's values, their gradients, and whatever is used twice or has a long formula."""
    forward, slots = program.graph, program.storage.slots
    names = {value: f"a_{value.name}" for value in forward if value.op == "linear"}
    names |= {v: primed(program.params.cell, n) for n, v in program.values.items() if v.args}
    names |= {value: str(slot) for value, slot in slots.items() if value.op in ("load", "reset")}
    for value, gradient in program.gradients.items():
        if gradient.args and (name := names.get(value, value.name)):
            names.setdefault(gradient, f"∂{name}")
    printer = Printer(names)
    for prefix, graph in (("t", forward), ("g", derivative)):
        uses, numbers = Counter(arg for value in graph for arg in value.args), count(1)
        for value in (value for value in graph if value.args and value not in names):
            if uses[value] > 1 or len(printer.operand(value)) > LONGEST_FORMULA:
                names[value] = f"{prefix}{next(numbers)}"
    return printer
