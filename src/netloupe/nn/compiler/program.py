"""A `Program`: what one time step computes, stores and multiplies, and in which order."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from netloupe.nn.compiler.autodiff import ZERO, differentiate
from netloupe.nn.compiler.lowering import lower
from netloupe.nn.compiler.matmuls import MatMul, plan_matmuls
from netloupe.nn.compiler.schedule import Stage, schedule
from netloupe.nn.compiler.storage import Mode, Slot, Storage, Store, assign_storage
from netloupe.nn.graph.equations import Value, ordered
from netloupe.nn.parameters import ParamLayout


@dataclass(frozen=True, eq=False)
class Program:
    """The forward or the backward step of one layer. It assumes nothing about the target."""

    params: ParamLayout
    mode: Mode
    values: dict[str, Value]  # the cell's named values, lowered
    storage: Storage
    matmuls: list[MatMul]
    stages: list[Stage] = field(default_factory=list)
    gradients: dict[Value, Value] = field(default_factory=dict)  # empty going forward
    x_gradient: Slot | None = None  # None going forward

    @property
    def backward(self) -> bool:
        return self.mode == "backward"


def build_program(params: ParamLayout, outputs: Sequence[str], mode: Mode) -> Program:
    """Lower the cell, give its values slots, differentiate it if asked, and schedule the step."""
    values = lower(params.cell.values, params.widths)
    storage = assign_storage(ordered(values.values()), params, outputs, mode)
    program = Program(params, mode, values, storage, plan_matmuls(storage, params, mode))
    sources = {m.reads[0]: m.source for m in program.matmuls if m.reads[0] not in storage.slots}
    if program.backward:
        program = _with_derivative(program)
    stores, last = _backward_stores(program) if program.backward else _forward_stores(program)
    stages = schedule(storage, [*sources.items(), *stores], last, program.matmuls, params.widths)
    return replace(program, stages=stages)


def _with_derivative(program: Program) -> Program:
    """Add the gradient of each value, and replace each product by its transpose."""
    storage, matmuls = program.storage, list(program.matmuls)
    x_gradient = storage.buffers.allocate("block", "gradient of x", storage.x.width)

    def transpose(group: int, gradients: list[Value]) -> list[Value | None]:
        of_sources: list[Value | None] = []
        for i, matmul in enumerate(program.matmuls):
            if matmul.target.number != group:
                continue
            slot, writes = x_gradient, []
            if not matmul.is_hoisted:
                label = f"gradient through {matmul.target.label}"
                slot = storage.buffers.allocate("carry", label, matmul.source.width)
                writes = [storage.load(slot, computed_from=gradients)]
            matmuls[i] = replace(matmul, reads=gradients, writes=writes, source_gradient=slot)
            of_sources.append(writes[0] if writes else None)
        return of_sources

    arriving = [*storage.states.items(), *storage.outputs.items()]
    seeds = [(program.values[name], storage.load(slot)) for name, slot in arriving]
    gradients = differentiate(seeds, program.params.widths, storage.groups, transpose)
    return replace(program, matmuls=matmuls, gradients=gradients, x_gradient=x_gradient)


def _forward_stores(program: Program) -> tuple[list[Store], list[Store]]:
    """Return the stores of the outputs, and those of the states, which must come last."""
    storage, values = program.storage, program.values
    outputs = [(values[name], slot) for name, slot in storage.outputs.items()]
    new = [(values[name], slot) for name, slot in storage.states.items()]
    old = [(storage.load(storage.states[n]), slot) for n, slot in storage.taped_states.items()]
    return outputs, new + old


def _backward_stores(program: Program) -> tuple[list[Store], list[Store]]:
    """Return the stores of the gradients in the block, and those of the states' gradients."""
    storage, stores = program.storage, []
    of_states = dict.fromkeys(storage.states.values(), ZERO)
    for value in ordered(program.values.values()):
        gradient = program.gradients.get(value, ZERO)
        if value.op in ("linear", "weight"):
            stores.append((gradient, storage.slots[value].in_buffer("block")))
        elif value.op == "state":
            of_states[storage.states[value.name]] = gradient
        elif value.op == "input" and value in program.gradients and program.x_gradient:
            stores.append((gradient, program.x_gradient))
    return stores, [(gradient, slot) for slot, gradient in of_states.items()]
