"""Writes a `Program` as text, for `layer.explain`."""

from collections import Counter
from itertools import count

from netloupe.nn.compiler.matmuls import MatMul
from netloupe.nn.compiler.program import Program
from netloupe.nn.compiler.storage import BUFFERS
from netloupe.nn.graph.equations import Value, ordered
from netloupe.nn.graph.printing import Printer, primed

LONGEST_FORMULA = 50  # characters. A longer one gets a name and a line of its own


class Listing:
    """Lists one program, calling each of its values by the same name in every stage."""

    def __init__(self, program: Program) -> None:
        self.program, self.printer = program, _name_values(program)

    def primitives(self) -> str:
        graph = ordered(self.program.values.values())
        used = sorted({value.op for value in graph if value.args} - {"linear"})
        heading = f"The step uses {', '.join(used) or 'no primitive'}. a_NAME is a linear's result."
        if "if_at_most" in used:
            heading += "\nif_at_most(a, b, c, d) is c where a <= b, and d elsewhere."
        return "\n".join([heading, *self._definitions(graph)])

    def derivative(self) -> str:
        heading = (
            "∂v is the gradient of v. Gradients arrive from the next step in carry[...], and from\n"
            "the caller in output[...]. W is the linears' weights on one of their inputs."
        )
        return "\n".join([heading, *self._definitions(_derivative_graph(self.program))])

    def schedule(self) -> str:
        program, lines = self.program, []
        for number, stage in enumerate(program.stages, start=1):
            lines.append(f"stage {number}:")
            for loop in stage.loops:
                loads = [*dict.fromkeys(map(str, loop.loads.values()))] or ["nothing"]
                lines += wrap_list(f"  loop over {loop.width} columns, loading ", loads)
                for value, slot in [*loop.stores, *loop.reductions]:
                    lines.append(f"    {slot} = {self.printer.operand(value)}")
            lines += map(self._product, stage.matmuls)
        hoisted = [self._product(matmul) for matmul in program.matmuls if matmul.is_hoisted]
        if program.backward:
            sums = "  the weights' gradients are summed over the block's tokens"
            return "\n".join([*lines, "after each block of steps:", *hoisted, sums])
        legend = [f"  {buffer:9}{meaning}" for buffer, meaning in BUFFERS.items()]
        heading = "A loop does all its loads before its stores. Values are kept in these buffers:"
        before = "before each block of steps:", "  the tape is filled with the biases", *hoisted
        return "\n".join([heading, *legend, *before, *lines])

    def _definitions(self, graph: list[Value]) -> list[str]:
        names, lines = self.printer.names, []
        for value in (value for value in graph if value.args and value in names):
            formula = self.printer.expression(value)[0]
            if value.op == "load":  # the result of a transposed product
                formula = f"[{', '.join(map(self.printer.operand, value.args))}] @ W"
            lines.append(f"{names[value]} = {formula}")
        return lines

    def _product(self, matmul: MatMul) -> str:
        sign = "=" if self.program.backward and not matmul.is_hoisted else "+="
        matrix = "W" if self.program.backward else "W.T"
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


def _derivative_graph(program: Program) -> list[Value]:
    forward = set(ordered(program.values.values()))
    return [value for value in ordered(program.gradients.values()) if value not in forward]


def _name_values(program: Program) -> Printer:
    """Name the cell's values, their gradients, and whatever is used twice or has a long formula."""
    forward, slots = ordered(program.values.values()), program.storage.slots
    names = {value: f"a_{value.name}" for value in forward if value.op == "linear"}
    names |= {v: primed(program.params.cell, n) for n, v in program.values.items() if v.args}
    names |= {value: str(slot) for value, slot in slots.items() if value.op in ("load", "reset")}
    for value, gradient in program.gradients.items():
        if gradient.args and (name := names.get(value, value.name)):
            names.setdefault(gradient, f"∂{name}")
    printer = Printer(names)
    for prefix, graph in (("t", forward), ("g", _derivative_graph(program))):
        uses, numbers = Counter(arg for value in graph for arg in value.args), count(1)
        for value in (value for value in graph if value.args and value not in names):
            if uses[value] > 1 or len(printer.operand(value)) > LONGEST_FORMULA:
                names[value] = f"{prefix}{next(numbers)}"
    return printer
