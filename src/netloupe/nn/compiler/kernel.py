"""Writes a `Plan` as one function, run by every thread of a team: pack, recur, sum gradients."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from llvmlite import ir

from netloupe.nn.compiler.code import INT32, VOID, Function, Int, Pointer, Variable
from netloupe.nn.compiler.job import Job
from netloupe.nn.compiler.matrices import Matrix
from netloupe.nn.compiler.plan import LINE, Block, Plan, Product
from netloupe.nn.compiler.work import Header

FLUSH_DENORMALS = 0x8040  # x86's two flags. Vanishing gradients would otherwise slow a step tenfold


def write_kernel(plan: Plan, directions: int, routine: Callable[[str], int]) -> ir.Module:
    """`routine` gives the address of each function in matrices.py."""
    module = ir.Module()
    with Function(module, "kernel", "p", plan.machine.lanes) as f:
        Kernel(f, plan, directions, routine).write()
    return module


class Kernel:
    def __init__(self, f: Function, plan: Plan, directions: int, routine: Callable[[str], int]):
        self.f, self.plan, self.directions, self.routine = f, plan, directions, routine
        self.arguments: Pointer = f.arguments[0]
        next_argument = count()
        self.header: Header[Int] = Header(
            *(self.arguments[next(next_argument)] for _ in Header._fields)
        )
        self.watched: list[Pointer]
        self.watched, self.entering, self.leaving = (
            [self.arguments[next(next_argument)].pointer() for _ in things]
            for things in (plan.watch, plan.carried, plan.carried)
        )
        self.first_parameter = next(next_argument)
        self.thread = self._ask(self.header.thread_number, 0)
        self.threads = self._ask(self.header.thread_count, 1)

    def _ask(self, function: Int, alone: int) -> Int:
        f, answer = self.f, Variable(self.f.int(alone))
        with f.when(function.differs(0)):
            answer.set(Int(f, f.builder.zext(f.call(function, result=INT32), function.value.type)))
        return answer.get()

    def call(self, name: str, *arguments: Any) -> None:
        self.f.call(self.routine(name), *arguments)

    def wait(self, threads: Int) -> None:
        with self.f.when(threads > 1):
            self.f.call(self.header.barrier)

    def write(self) -> None:
        f, header = self.f, self.header
        with self._flushing_denormals():
            for direction in f.range(0, self.directions):
                self._pack(direction)
            self.wait(self.threads)
            together = header.together > 0
            rank, ways = (
                f.int(0).choose(together, self.thread),
                f.int(1).choose(together, self.threads),
            )
            # The team may be smaller than was asked for, so jobs are dealt to those present.
            jobs = self.directions * header.chunks
            for job in f.range(self.thread - rank, jobs, self.threads // ways):
                Job(self, job, rank, ways).write()
            if self.plan.backward:
                with f.when(header.sums.differs(0)):
                    self.wait(self.threads)
                    for direction in f.range(0, self.directions):
                        self._unpack(direction)

    @contextmanager
    def _flushing_denormals(self) -> Iterator[None]:
        if not self.plan.machine.is_x86:
            yield
            return
        f = self.f
        saved = Variable(Int(f, INT32(0)))
        f.intrinsic("x86.sse.stmxcsr", VOID, saved.slot)
        f.intrinsic("x86.sse.ldmxcsr", VOID, Variable(saved.get() | FLUSH_DENORMALS).slot)
        yield
        f.intrinsic("x86.sse.ldmxcsr", VOID, saved.slot)

    def stored(self, block: Block, direction: Int, gradient: bool = False) -> tuple[Pointer, int]:
        """Where a block begins in its parameter, or in that one's gradient, and its row stride."""
        shapes = list(self.plan.wiring.shapes.values())
        parameter, row, column = block.piece
        index = (direction + gradient * self.directions) * len(shapes) + parameter
        stride = shapes[parameter][1] if len(shapes[parameter]) > 1 else 1
        start: Pointer = self.arguments[self.first_parameter + index].pointer()
        return start + (row * stride + column), stride

    def packed(self, start: Pointer, product: Product) -> Matrix:
        panel = self.plan.machine.panel
        return Matrix(start + product.packed, panel, self.plan.packed_shape(product)[0] * panel)

    def _move(self, routine: str, start: Pointer, direction: Int, *more: Int | int) -> None:
        """Pack or unpack this thread's share of every matrix."""
        for product in self.plan.products:
            packed = self.packed(start, product)
            for block in product.blocks:
                lines = -(-block.rows // LINE)
                share = [
                    ((self.thread + i) * lines // self.threads * LINE).at_most(block.rows)
                    for i in (0, 1)
                ]
                stored = self.stored(block, direction, gradient=routine == "unpack")
                rest = packed.panel, *stored, *share, product.source.width
                if routine == "pack_transposed":
                    self.call(routine, packed.start, *rest, block.first)
                else:
                    self.call(routine, packed.start + block.first * packed.row, *rest, *more)

    def _pack(self, direction: Int) -> None:
        f, plan = self.f, self.plan
        start = self.header.packed.pointer() + direction * self.header.packed_size
        with f.when(self.header.unpacked.equals(0)):
            self._move("pack" if plan.backward else "pack_transposed", start, direction)
        with f.when(self.thread.equals(0)):
            f.copy(start, None, plan.vector_width)
            for block in plan.vectors:
                self.call("add", start + block.first, self.stored(block, direction)[0], block.rows)

    def _unpack(self, direction: Int) -> None:
        plan, chunks, apart = self.plan, self.header.chunks, self.header.packed_size
        start = self.header.sums.pointer() + direction * chunks * apart
        with self.f.when(self.header.unpacked.equals(0)):
            self._move("unpack", start, direction, chunks, apart)
        with self.f.when(self.thread.equals(0)):
            for block in plan.vectors:
                target, _ = self.stored(block, direction, gradient=True)
                source = start + block.first, plan.machine.panel
                self.call("unpack", *source, target, 0, 0, 1, block.rows, chunks, apart)
