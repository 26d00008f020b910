"""The fused executor: checks a call, finds its kernel and memory, and joins it to autograd.

Generated code trusts the addresses that it is given. Every shape is checked here first.
"""

from __future__ import annotations

import math
import struct
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from netloupe.nn.compiler import threads
from netloupe.nn.compiler.kernel import job_size, write_kernel
from netloupe.nn.compiler.machine import Machine, host
from netloupe.nn.compiler.matrices import library
from netloupe.nn.compiler.plan import LINE, Plan
from netloupe.nn.compiler.work import Header, Work, divide
from netloupe.nn.loop import run_loop
from netloupe.nn.sequences import Call, Result
from netloupe.nn.wiring import Wiring

_compiling = threading.Lock()
_FLOAT = torch.empty(0, dtype=torch.float32, device="cpu")
Tensors = Sequence[Tensor | None]


class Compiled:
    """One pass of one layer, as machine code."""

    def __init__(
        self, wiring: Wiring, watch: tuple[str, ...], directions: int, mode: str, machine: Machine
    ) -> None:
        with _compiling:
            self.plan = Plan(wiring, watch, mode, machine)
            self._routines = library(machine)
            module = write_kernel(self.plan, directions, self._routines.get_function_address)
            self._engine = machine.load(module)
            self._address = self._engine.get_function_address("kernel")
        self.directions = directions
        self.weights = sum(map(math.prod, wiring.shapes.values()))
        self.shapes = list(wiring.shapes.values()) * directions
        self.widths = [wiring.value_widths[name] * directions for name in watch]

    def __call__(
        self,
        call: Call,
        work: Work,
        tensors: Tensors,
        tape: Tensor | None,
        x_gradient: Tensor | None = None,
        sum_gradients: bool = False,
    ) -> None:
        plan, layout, x = self.plan, call.layout, call.x
        jobs = self.directions * work.chunks
        each = job_size(plan, layout.steps, layout.batch, work.tokens)
        packed = self.directions * plan.packed_size
        memory = empty(packed + jobs * (each + plan.packed_size * sum_gradients) + LINE)
        start = memory.data_ptr()
        header = Header(
            *threads.team(work.threads),
            together=work.together,
            chunks=work.chunks,
            table=work.table.buffer_info()[0],
            steps=layout.steps,
            batch=layout.batch,
            tokens=work.tokens,
            positions=x.numel() // plan.x.width,
            x=x.data_ptr(),
            reset=_address(call.reset),
            tape=_address(tape),
            packed=start,
            scratch=start + 4 * packed,
            job_size=each,
            x_gradient=_address(x_gradient),
            sums=start + 4 * (packed + jobs * each) if sum_gradients else 0,
        )
        numbers = *header, *map(_address, tensors)
        threads.run(self._address, struct.pack(f"{len(numbers)}q", *numbers), work.threads)


compiled = cache(Compiled)


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def empty(*shape: int) -> Tensor:
    """Whatever torch's default type and device are."""
    return _FLOAT.new_empty(shape)


def _by_token(call: Call, *shape: int) -> Tensor:
    """The kernel does not write to padding, which must be zero."""
    return empty(*shape) if call.layout.lengths is None else empty(*shape).zero_()


def _dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def run_kernel(wiring: Wiring, call: Call) -> Result:
    """The call's tensors must be float32 and on the CPU."""
    tensors = call.x, *call.states, *call.parameters
    if torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors):
        results = _Fused.apply(wiring, call, *tensors)
    else:
        results, _, _ = _forward(wiring, call, "infer")
    return results[: len(call.watch)], results[len(call.watch) :]


def _checked(kernel: Compiled, call: Call) -> Call:
    """The call with dense tensors, each of exactly the shape that the kernel will assume."""
    x, widths = call.x, kernel.plan.wiring.state_widths.values()
    given = [p.shape for p in call.parameters]
    if given != kernel.shapes:
        raise RuntimeError(f"Expected parameters of shapes {kernel.shapes}, got {given}.")
    expected: list[tuple[int, ...]] = [
        (call.directions, call.layout.batch, width) for width in widths
    ]
    expected += [(call.directions, *x.shape[:-1], 1), (*x.shape[:-1], kernel.plan.x.width)]
    for tensor, shape in zip([*call.states, call.reset, x], expected, strict=True):
        if tensor is not None and tensor.shape != shape:
            raise RuntimeError(f"Expected a tensor of shape {shape}, got {tuple(tensor.shape)}.")
    return call._replace(
        x=x.contiguous(),
        parameters=[p.contiguous() for p in call.parameters],
        states=[_dense(state) for state in call.states],
        reset=_dense(call.reset),
    )


def _forward(wiring: Wiring, call: Call, mode: str) -> tuple[list[Tensor], Tensor | None, Work]:
    kernel = compiled(wiring, call.watch, call.directions, mode, host())
    call = _checked(kernel, call)
    x, layout = call.x, call.layout
    work = divide(layout, call.directions, kernel.weights, threads.available())
    watched = [_by_token(call, *x.shape[:-1], width) for width in kernel.widths]
    finals = [empty(call.directions, layout.batch, w) for w in wiring.state_widths.values()]
    tape = None
    if mode == "forward":
        tape = empty(call.directions * work.tokens * kernel.plan.stride("tape") + LINE)
    kernel(call, work, [*watched, *call.states, *finals, *call.parameters], tape)
    return watched + finals, tape, work


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, wiring: Wiring, call: Call, *tensors: Tensor | None) -> Any:
        results, tape, ctx.work = _forward(wiring, call, "forward")
        ctx.save_for_backward(tape, call.reset, *tensors)
        ctx.wiring, ctx.call = wiring, (call.layout, call.directions, call.watch)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        tape, reset, *tensors = ctx.saved_tensors
        wiring, (layout, directions, watch) = ctx.wiring, ctx.call
        needed, states = ctx.needs_input_grad[2:], len(wiring.cell.states)
        x, parameters = tensors[0], tensors[1 + states :]
        call = Call(x, layout, directions, parameters, tensors[1 : 1 + states], reset, watch)
        if torch.is_grad_enabled() or any(map(is_transformed, gradients)):
            return None, None, *_differentiable_backward(wiring, call, gradients, needed)

        kernel = compiled(wiring, watch, directions, "backward", host())
        call = _checked(kernel, call)
        of_x = _by_token(call, directions, *x.shape) if needed[0] else None
        of_states = [
            empty(*state.shape) if state is not None and wanted else None
            for state, wanted in zip(call.states, needed[1:], strict=False)
        ]
        learning = any(needed[1 + states :])
        of_parameters = [empty(*shape) if learning else None for shape in kernel.shapes]
        arriving = [gradient.contiguous() for gradient in gradients]
        addresses = [*arriving, *of_states, *call.parameters, *of_parameters]
        kernel(call, ctx.work, addresses, tape, of_x, learning)
        if of_x is not None:
            of_x = of_x[0] if directions == 1 else of_x[0] + of_x[1]
        return None, None, of_x, *of_states, *of_parameters


def is_transformed(tensor: Tensor) -> bool:
    """Whether a tensor stands for a batch of gradients, and so has no memory of its own."""
    functorch = torch._C._functorch
    return functorch.is_functorch_wrapped_tensor(tensor) or functorch.is_legacy_batchedtensor(
        tensor
    )


def _differentiable_backward(
    wiring: Wiring, call: Call, gradients: Sequence[Tensor], needed: Sequence[bool]
) -> Tensors:
    """Second derivatives need a backward pass that autograd can see into: the plain loop's."""
    tensors = call.x, *call.states, *call.parameters
    wanted = [t for t, need in zip(tensors, needed, strict=True) if need and t is not None]
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        watched, finals = run_loop(wiring, call)
    pairs = [(r, g) for r, g in zip([*watched, *finals], gradients, strict=True) if r.requires_grad]
    results, seeds = zip(*pairs, strict=True)
    found = iter(
        torch.autograd.grad(results, wanted, seeds, create_graph=create_graph, allow_unused=True)
    )
    return [next(found) if need else None for need in needed]
