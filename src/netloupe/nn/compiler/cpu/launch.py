"""Checks a call, finds its kernel and memory, and runs it forward or backward.

Generated code trusts the addresses that it is given. Every shape is checked here first.
"""

import math
import threading
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache

from torch import Tensor

from netloupe.nn.compiler.cpu import threads
from netloupe.nn.compiler.cpu.convention import Header, Tensors, write_arguments
from netloupe.nn.compiler.cpu.kernel import write_kernel
from netloupe.nn.compiler.cpu.layout import LINE, CpuLayout
from netloupe.nn.compiler.cpu.machine import Machine, host, round_up
from netloupe.nn.compiler.cpu.matrices import library
from netloupe.nn.compiler.cpu.partition import Partition, partition
from netloupe.nn.compiler.program import Program
from netloupe.nn.compiler.storage import Mode
from netloupe.nn.memory import FLOAT_BYTES, empty, scratch
from netloupe.nn.parameters import ParamLayout
from netloupe.nn.sequences import BatchLayout, LayerCall

_compiling = threading.Lock()
_scratch_size = lru_cache(maxsize=64)(CpuLayout.scratch_size)


class Kernel:
    """One pass of one layer. Its machine code is generated when it is first launched."""

    def __init__(
        self, params: ParamLayout, outputs: Sequence[str], directions: int, mode: Mode, cpu: Machine
    ) -> None:
        program = Program(params, outputs, mode)
        self.layout, self.directions = CpuLayout(program, cpu), directions
        self.shapes = list(params.shapes.values()) * directions
        self.output_widths = [slot.width * directions for slot in program.storage.outputs.values()]
        self.state_widths = list(params.state_widths.values())
        self._weights = sum(map(math.prod, params.shapes.values()))
        self._is_aligned = all(m.source.width % cpu.lanes == 0 for m in program.matmuls)

    @cached_property
    def _launcher(self) -> threads.Launcher:
        with _compiling:
            routines = library(self.layout.machine).get_function_address
            engine = self.layout.machine.load(write_kernel(self.layout, self.directions, routines))
            return threads.Launcher(engine.get_function_address("kernel"), owner=engine)

    def tape_size(self, tokens: int) -> int:
        return self.directions * tokens * self.layout.strides["tape"] + LINE

    def partition(self, batch: BatchLayout, num_threads: int) -> Partition:
        return partition(batch, self.directions, self._weights, num_threads)

    def is_unpacked(self, work: Partition) -> bool:
        """Return whether the weights are used where they lie."""
        if self.layout.program.backward:  # it writes gradients in place, by whole vectors
            return work.unpacked and self._is_aligned and work.chunks == 1 and work.tokens > 0
        return work.unpacked

    def checked(self, call: LayerCall) -> LayerCall:
        """Return the call with dense tensors, each of exactly the shape that the code assumes."""
        x, batch, directions, parameters, states, reset, outputs = call
        shapes = [parameter.shape for parameter in parameters]
        if shapes != self.shapes:
            raise RuntimeError(f"Expected parameters of shapes {self.shapes}, got {shapes}.")
        states = [
            state if state is None else _dense(state, directions, batch.batch, width)
            for state, width in zip(states, self.state_widths, strict=True)
        ]
        x = _dense(x, *batch.positions, self.layout.program.storage.x.width)
        reset = reset if reset is None else _dense(reset, directions, *batch.positions, 1)
        parameters = [parameter.contiguous() for parameter in parameters]
        return LayerCall(x, batch, directions, parameters, states, reset, outputs)

    def launch(
        self,
        call: LayerCall,
        work: Partition,
        operands: Tensors,
        tape: Tensor | None,
        x_gradient: Tensor | None = None,
        with_sums: bool = False,
    ) -> None:
        """Run the code. Its memory holds the packed weights, then the scratch, then the sums."""
        layout, batch, items = self.layout, call.layout, self.directions * work.chunks
        unpacked = self.is_unpacked(work)
        packed_size = round_up(layout.vector_width, LINE) if unpacked else layout.packed_size
        scratch_size = _scratch_size(layout, batch.steps, batch.batch, work.tokens)
        scratch_at = self.directions * packed_size
        sums_at = scratch_at + items * scratch_size
        memory = scratch(sums_at + (items * packed_size if with_sums else 0) + LINE)
        start = memory.data_ptr()
        get_rank, get_size, barrier = threads.openmp_functions(work.num_threads)
        header = Header(
            omp_get_thread_num=get_rank,
            omp_get_num_threads=get_size,
            GOMP_barrier=barrier,
            split_columns=work.split_columns,
            unpacked=unpacked,
            chunks=work.chunks,
            table=work.table.buffer_info()[0],
            steps=batch.steps,
            batch=batch.batch,
            tokens=work.tokens,
            positions=work.positions,
            packed=start,
            packed_size=packed_size,
            scratch=start + FLOAT_BYTES * scratch_at,
            scratch_size=scratch_size,
            sums=start + FLOAT_BYTES * sums_at if with_sums else 0,
            x=call.x.data_ptr(),
            reset=0 if call.reset is None else call.reset.data_ptr(),
            tape=0 if tape is None else tape.data_ptr(),
            x_gradient=0 if x_gradient is None else x_gradient.data_ptr(),
        )
        self._launcher(write_arguments(header, operands), work.num_threads)


_kernel = cache(Kernel)


def kernel_for(params: ParamLayout, call: LayerCall, mode: Mode) -> Kernel:
    """Return the kernel of the layer's variant that takes this call's dropout mask and reset."""
    return _kernel(params.for_call(call), call.outputs, call.directions, mode, host())


def _dense(tensor: Tensor, *shape: int) -> Tensor:
    if tensor.shape != shape:
        raise RuntimeError(f"Expected a tensor of shape {shape}, got {tuple(tensor.shape)}.")
    return tensor.contiguous()


def _per_token(work: Partition, *shape: int) -> Tensor:
    """Allocate a result. The kernel does not write to padding, which must be zero."""
    return empty(*shape) if work.tokens == work.positions else empty(*shape).zero_()


def forward(
    params: ParamLayout, call: LayerCall, mode: Mode, tape: Tensor | None = None
) -> tuple[list[Tensor], Tensor | None, Partition]:
    """Return the outputs and final states, and the two things that `backward` needs."""
    kernel = kernel_for(params, call, mode)
    call = kernel.checked(call)
    work = kernel.partition(call.layout, threads.available())
    outputs = [_per_token(work, *call.layout.positions, width) for width in kernel.output_widths]
    finals = [empty(call.directions, call.layout.batch, width) for width in kernel.state_widths]
    if mode == "forward" and tape is None:
        tape = empty(kernel.tape_size(work.tokens))
    kernel.launch(call, work, [*outputs, *call.states, *finals, *call.parameters], tape)
    return outputs + finals, tape, work


def backward(
    params: ParamLayout,
    call: LayerCall,
    tape: Tensor,
    work: Partition,
    gradients: Tensors,
    needed: Sequence[bool],
) -> list[Tensor | None]:
    """Return the gradients of x, the states and the parameters, from those of the results."""
    kernel = kernel_for(params, call, "backward")
    call = kernel.checked(call)
    # Autograd has two ways to say zero: None, and a tensor with no memory behind it.
    arriving = [g.contiguous() if g is not None and g.data_ptr() else None for g in gradients]
    of_outputs = [
        empty(*call.layout.positions, width).zero_() if gradient is None else gradient
        for width, gradient in zip(kernel.output_widths, arriving, strict=False)
    ]
    of_x = _per_token(work, call.directions, *call.x.shape) if needed[0] else None
    of_states = [
        empty(*state.shape) if state is not None and wanted else None
        for state, wanted in zip(call.states, needed[1:], strict=False)
    ]
    is_learning = any(needed[1 + len(call.states) :])
    of_parameters = [empty(*shape) if is_learning else None for shape in kernel.shapes]
    of_finals = arriving[len(of_outputs) :]
    operands = [*of_outputs, *of_finals, *of_states, *call.parameters, *of_parameters]
    kernel.launch(call, work, operands, tape, of_x, with_sums=is_learning)
    if of_x is not None:
        of_x = of_x[0] if call.directions == 1 else of_x[0] + of_x[1]
    return [of_x, *of_states, *of_parameters]
