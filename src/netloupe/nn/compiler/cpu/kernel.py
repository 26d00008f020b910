"""Writes a program as one function that every thread runs: pack, loop over time, sum gradients."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from llvmlite import ir

from netloupe.nn.compiler.cpu import matrices
from netloupe.nn.compiler.cpu.builder import INT32, VOID, Address, Function, Int, Variable, define
from netloupe.nn.compiler.cpu.context import KernelContext, WorkItem
from netloupe.nn.compiler.cpu.convention import KernelArguments
from netloupe.nn.compiler.cpu.layout import LINE, CpuLayout
from netloupe.nn.compiler.cpu.matrices import Packed, RowMajor, RowRange
from netloupe.nn.compiler.cpu.time_loop import TimeLoop

FLUSH_DENORMALS = 0x8040  # x86's two flags. Vanishing gradients would otherwise slow a step tenfold


def write_kernel(layout: CpuLayout, directions: int, routines: Callable[[str], int]) -> ir.Module:
    """Return a module with the function "kernel". `routines` finds those of matrices.py."""

    def kernel(f: Function, start: Address) -> None:
        arguments = KernelArguments(start, layout.program, directions)
        rank = _call_openmp(f, arguments.header.omp_get_thread_num, default=0)
        num_threads = _call_openmp(f, arguments.header.omp_get_num_threads, default=1)
        with _flushing_denormals(f) if f.machine.is_x86 else nullcontext():
            _write_body(KernelContext(f, layout, arguments, routines, rank, num_threads))

    return define(ir.Module(), layout.machine, kernel).module


def _write_body(kernel: KernelContext) -> None:
    f, header, directions = kernel.f, kernel.arguments.header, kernel.arguments.directions
    for direction in f.range(0, directions):
        _pack_weights(kernel, direction)
    kernel.barrier()
    is_split = header.split_columns > 0  # otherwise a thread has its work items to itself
    rank = f.int(0).replace_if(is_split, kernel.rank)
    sharers = f.int(1).replace_if(is_split, kernel.num_threads)
    # OpenMP may start fewer threads than were asked for, so items are dealt to those present.
    items = directions * header.chunks
    for index in f.range(kernel.rank - rank, items, kernel.num_threads // sharers):
        TimeLoop(WorkItem(replace(kernel, rank=rank, num_threads=sharers), index)).write()
    if kernel.layout.program.backward:
        with f.if_(header.sums.not_equal(0)):
            kernel.barrier()
            for direction in f.range(0, directions):
                _unpack_gradients(kernel, direction)


def _call_openmp(f: Function, function: Int, default: int) -> Int:
    answer = Variable(f.int(default))
    with f.if_(function.not_equal(0)):
        answer.set(Int(f, f.builder.zext(f.call(function, result=INT32), function.value.type)))
    return answer.get()


@contextmanager
def _flushing_denormals(f: Function) -> Iterator[None]:
    saved = Variable(Int(f, INT32(0)))
    f.intrinsic("x86.sse.stmxcsr", VOID, saved.slot)
    f.intrinsic("x86.sse.ldmxcsr", VOID, Variable(saved.get() | FLUSH_DENORMALS).slot)
    yield
    f.intrinsic("x86.sse.ldmxcsr", VOID, saved.slot)


def _weight_shares(
    kernel: KernelContext, start: Address, direction: Int, gradient: bool
) -> Iterator[tuple[Packed, int, RowMajor, RowRange]]:
    """Yield each block's packed matrix, first output and parameter, and this thread's rows."""
    for matmul in kernel.layout.program.matmuls:
        packed = kernel.packed(start, matmul)
        for block in matmul.blocks:
            part = RowRange(*kernel.share(block.rows, LINE), matmul.source.width)
            yield packed, block.first, kernel.stored(block, direction, gradient), part


def _pack_weights(kernel: KernelContext, direction: Int) -> None:
    f, header, layout = kernel.f, kernel.arguments.header, kernel.layout
    start = header.packed.address() + direction * header.packed_size
    with f.if_(header.unpacked.equals(0)):
        for packed, first, source, part in _weight_shares(kernel, start, direction, False):
            call = partial(kernel.call, source=source, part=part)
            if layout.program.backward:
                call(matrices.pack, packed=packed.from_row(first))
            else:
                call(matrices.pack_transposed, packed=packed, offset=first)
    with f.if_(kernel.rank.equals(0)):
        f.copy(start, None, layout.vector_width)
        for block in layout.vectors:
            target, vector = start + block.first, kernel.stored(block, direction).start
            kernel.call(matrices.add, target=target, source=vector, width=block.rows)


def _unpack_gradients(kernel: KernelContext, direction: Int) -> None:
    """Add up the chunks' sums in a fixed order, into the parameters' gradients."""
    f, header = kernel.f, kernel.arguments.header
    start = header.sums.address() + direction * header.chunks * header.packed_size
    unpack = partial(kernel.call, matrices.unpack, copies=header.chunks, apart=header.packed_size)
    with f.if_(header.unpacked.equals(0)):
        for packed, first, target, part in _weight_shares(kernel, start, direction, True):
            unpack(packed=packed.from_row(first), target=target, part=part)
    with f.if_(kernel.rank.equals(0)):
        for block in kernel.layout.vectors:
            target = kernel.stored(block, direction, gradient=True)._replace(row=0)
            packed = Packed(start + block.first, f.machine.panel)
            unpack(packed=packed, target=target, part=RowRange(0, 1, block.rows))
