"""Checks a call, finds its kernel and memory, and runs it forward or backward.

Generated code trusts the addresses that it is given. Every shape is checked here first.
"""

from __future__ import annotations

import math
import struct
import threading
from collections.abc import Sequence
from functools import cache

from torch import Tensor

from netloupe.nn.compiler import threads
from netloupe.nn.compiler.job import job_size
from netloupe.nn.compiler.kernel import write_kernel
from netloupe.nn.compiler.machine import Machine, host, round_up
from netloupe.nn.compiler.matrices import library
from netloupe.nn.compiler.memory import empty, scratch
from netloupe.nn.compiler.plan import LINE, Plan
from netloupe.nn.compiler.work import Header, Work, divide
from netloupe.nn.sequences import Call
from netloupe.nn.wiring import Wiring

_compiling = threading.Lock()
Tensors = Sequence[Tensor | None]


class Compiled:
    """One pass of one layer, as machine code."""

    def __init__(
        self, wiring: Wiring, watch: tuple[str, ...], directions: int, mode: str, machine: Machine
    ) -> None:
        with _compiling:
            self.plan = Plan(wiring, watch, mode, machine)
            module = write_kernel(self.plan, directions, library(machine).get_function_address)
            self._engine = machine.load(module)
            self._run = threads.Launcher(self._engine.get_function_address("kernel"))
        self.directions = directions
        self.weights = sum(map(math.prod, wiring.shapes.values()))
        self.shapes = list(wiring.shapes.values()) * directions
        self.widths = [wiring.value_widths[name] * directions for name in watch]
        self.state_widths = list(wiring.state_widths.values())
        self._whole_vectors = all(p.source.width % machine.lanes == 0 for p in self.plan.products)
        tensors = (
            len(watch) + 2 * len(self.state_widths) + len(self.shapes) * (1 + self.plan.backward)
        )
        self._format = struct.Struct(f"{len(Header._fields) + tensors}q")

    def tape_size(self, tokens: int) -> int:
        return self.directions * tokens * self.plan.strides["tape"] + LINE

    def checked(self, call: Call) -> Call:
        """The call with dense tensors, each of exactly the shape that the code assumes."""
        x, layout, directions, parameters, states, reset, watch = call
        given = [parameter.shape for parameter in parameters]
        if given != self.shapes:
            raise RuntimeError(f"Expected parameters of shapes {self.shapes}, got {given}.")
        states = [
            state if state is None else _dense(state, directions, layout.batch, width)
            for state, width in zip(states, self.state_widths, strict=True)
        ]
        x = _dense(x, *layout.positions, self.plan.x.width)
        reset = reset if reset is None else _dense(reset, directions, *layout.positions, 1)
        parameters = [parameter.contiguous() for parameter in parameters]
        return Call(x, layout, directions, parameters, states, reset, watch)

    def __call__(
        self,
        call: Call,
        work: Work,
        tensors: Tensors,
        tape: Tensor | None,
        x_gradient: Tensor | None = None,
        sum_gradients: bool = False,
    ) -> None:
        plan, layout = self.plan, call.layout
        jobs = self.directions * work.chunks
        each = job_size(plan, layout.steps, layout.batch, work.tokens)
        unpacked = work.unpacked
        if plan.backward:  # it would write the gradients in place, by whole vectors, from one job
            unpacked &= self._whole_vectors and work.chunks == 1 and work.tokens > 0
        packed_size = round_up(plan.vector_width, LINE) if unpacked else plan.packed_size
        own = self.directions * packed_size
        sums = own + jobs * each
        memory = scratch(sums + jobs * packed_size * sum_gradients + LINE)
        start = memory.data_ptr()
        arguments = self._format.pack(  # in the order of work.Header
            *threads.team(work.threads),
            *(work.together, unpacked, work.chunks, work.table.buffer_info()[0]),
            *(layout.steps, layout.batch, work.tokens, work.positions),
            *(start, packed_size, start + 4 * own, each, (start + 4 * sums) * sum_gradients),
            *[
                0 if t is None else t.data_ptr()
                for t in (call.x, call.reset, tape, x_gradient, *tensors)
            ],
        )
        self._run(arguments, work.threads)


_compiled = cache(Compiled)


def kernel_for(wiring: Wiring, call: Call, mode: str) -> Compiled:
    return _compiled(wiring, call.watch, call.directions, mode, host())


def _dense(tensor: Tensor, *shape: int) -> Tensor:
    if tensor.shape != shape:
        raise RuntimeError(f"Expected a tensor of shape {shape}, got {tuple(tensor.shape)}.")
    return tensor.contiguous()


def _by_token(work: Work, *shape: int) -> Tensor:
    """The kernel does not write to padding, which must be zero."""
    return empty(*shape) if work.tokens == work.positions else empty(*shape).zero_()


def forward(
    wiring: Wiring, call: Call, mode: str, tape: Tensor | None = None
) -> tuple[list[Tensor], Tensor | None, Work]:
    """The watched values and final states, and what `backward` needs. Tensors must be float32."""
    kernel = kernel_for(wiring, call, mode)
    call = kernel.checked(call)
    work = divide(call.layout, call.directions, kernel.weights, threads.available())
    watched = [_by_token(work, *call.layout.positions, width) for width in kernel.widths]
    finals = [empty(call.directions, call.layout.batch, width) for width in kernel.state_widths]
    if mode == "forward" and tape is None:
        tape = empty(kernel.tape_size(work.tokens))
    kernel(call, work, [*watched, *call.states, *finals, *call.parameters], tape)
    return watched + finals, tape, work


def backward(
    wiring: Wiring, call: Call, tape: Tensor, work: Work, gradients: Tensors, needed: Sequence[bool]
) -> list[Tensor | None]:
    """From the gradients of `forward`'s results, those of x, the states and the parameters."""
    kernel = kernel_for(wiring, call, "backward")
    call = kernel.checked(call)
    x, states = call.x, len(call.states)
    # Autograd has two ways to say zero: None, and a tensor with no memory behind it.
    arriving = [g.contiguous() if g is not None and g.data_ptr() else None for g in gradients]
    for i, width in enumerate(kernel.widths):
        if arriving[i] is None:
            arriving[i] = empty(*call.layout.positions, width).zero_()
    of_x = _by_token(work, call.directions, *x.shape) if needed[0] else None
    of_states = [
        empty(*state.shape) if state is not None and wanted else None
        for state, wanted in zip(call.states, needed[1:], strict=False)
    ]
    learning = any(needed[1 + states :])
    of_parameters = [empty(*shape) if learning else None for shape in kernel.shapes]
    kernel(
        call, work, [*arriving, *of_states, *call.parameters, *of_parameters], tape, of_x, learning
    )
    if of_x is not None:
        of_x = of_x[0] if call.directions == 1 else of_x[0] + of_x[1]
    return [of_x, *of_states, *of_parameters]
