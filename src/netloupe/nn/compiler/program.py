"""A `Program`: what one time step computes, stores and multiplies, and in which order."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from netloupe.nn.compiler.autodiff import ZERO, differentiate
from netloupe.nn.compiler.lowering import lower
from netloupe.nn.compiler.schedule import schedule
from netloupe.nn.compiler.storage import Mode, Storage, Store, plan_matmuls
from netloupe.nn.graph.equations import Value, ordered
from netloupe.nn.parameters import ParamLayout


class Program:
    """The forward or the backward step of one layer. It assumes nothing about the target."""

    def __init__(self, params: ParamLayout, outputs: Sequence[str], mode: Mode) -> None:
        """Lower the cell, give its values slots, differentiate it if asked, and schedule it."""
        self.params, self.mode, self.backward = params, mode, mode == "backward"
        self.values = lower(params.cell.values, params.widths)
        self.graph = ordered(self.values.values())
        self.storage = storage = Storage(self.graph, params, outputs, mode)
        self.matmuls = plan_matmuls(storage, params, mode)
        sources = {m.reads[0]: m.source for m in self.matmuls if m.reads[0] not in storage.slots}
        self.gradients = self._differentiate() if self.backward else {}
        stores, last = self._backward_stores() if self.backward else self._forward_stores()
        stores = [*sources.items(), *stores]
        self.stages = schedule(storage, stores, last, self.matmuls, params.widths)

    def _differentiate(self) -> dict[Value, Value]:
        """Return the gradient of each value, and replace each product by its transpose."""
        storage = self.storage
        self.x_gradient = storage.allocate("block", "gradient of x", storage.x.width)
        arriving = [*storage.states.items(), *storage.outputs.items()]
        seeds = [(self.values[name], storage.load(slot)) for name, slot in arriving]
        return differentiate(seeds, self.params.widths, storage.groups, self._transpose)

    def _transpose(self, group: int, gradients: list[Value]) -> Iterator[Value | None]:
        """Transpose a group's products, and yield the gradient that each gives its source."""
        for i, matmul in enumerate(self.matmuls):
            if matmul.target.number != group:
                continue
            slot, writes = self.x_gradient, []
            if not matmul.is_hoisted:
                label = f"gradient through {matmul.target.label}"
                slot = self.storage.allocate("carry", label, matmul.source.width)
                writes = [self.storage.load(slot, computed_from=gradients)]
            self.matmuls[i] = replace(matmul, reads=gradients, writes=writes, source_gradient=slot)
            yield writes[0] if writes else None

    def _forward_stores(self) -> tuple[list[Store], list[Store]]:
        """Return the stores of the outputs, and those of the states, which must come last."""
        storage = self.storage
        outputs = [(self.values[name], slot) for name, slot in storage.outputs.items()]
        new = [(self.values[name], slot) for name, slot in storage.states.items()]
        old = [(storage.load(storage.states[n]), slot) for n, slot in storage.taped_states.items()]
        return outputs, new + old

    def _backward_stores(self) -> tuple[list[Store], list[Store]]:
        """Return the stores of the gradients in the block, and those of the states' gradients."""
        storage, stores = self.storage, []
        of_states = dict.fromkeys(storage.states.values(), ZERO)
        for value in self.graph:
            gradient = self.gradients.get(value, ZERO)
            if value.op in ("linear", "weight"):
                stores.append((gradient, storage.slots[value].in_buffer("block")))
            elif value.op == "state":
                of_states[storage.states[value.name]] = gradient
            elif value.op == "input" and value in self.gradients:
                stores.append((gradient, self.x_gradient))
        return stores, [(gradient, slot) for slot, gradient in of_states.items()]
