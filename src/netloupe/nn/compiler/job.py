"""Writes the loops that take one job through time: by group, by block, and by step."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from llvmlite import ir

from netloupe.nn.compiler.code import Int, Pointer, Variable
from netloupe.nn.compiler.elementwise import write_loop
from netloupe.nn.compiler.machine import round_up
from netloupe.nn.compiler.matrices import Matrix
from netloupe.nn.compiler.plan import LINE, Plan, Product
from netloupe.nn.compiler.schedule import Loop, Place
from netloupe.nn.compiler.work import BLOCK, GROUP, Header

if TYPE_CHECKING:
    from netloupe.nn.compiler.kernel import Kernel


@lru_cache(maxsize=64)
def job_size(plan: Plan, steps: int, batch: int, tokens: int) -> int:
    """Floats of scratch that a job needs. `Job` cuts them up in this order."""
    per_token = plan.strides["block"] + (plan.strides["tape"] if plan.mode == "infer" else 0)
    rows = min(batch, GROUP) * plan.strides["carry"] + min(tokens, BLOCK) * per_token
    return rows + round_up(2 * (steps + 1), LINE) + LINE


class Job:
    """One direction of one chunk. `ways` threads work on it, and this one is number `rank`."""

    def __init__(self, kernel: Kernel, job: Int, rank: Int, ways: Int) -> None:
        f, plan, header = kernel.f, kernel.plan, kernel.header
        self.kernel, self.f, self.plan = kernel, f, plan
        self.header: Header[Int] = header
        self.rank, self.ways = rank, ways
        self.direction, self.chunk = job // header.chunks, job % header.chunks
        self.table = header.table.pointer()
        self.weights = header.packed.pointer() + self.direction * header.packed_size
        self.sums = header.sums.pointer() + job * header.packed_size
        self.summed = Variable(f.int(0))  # whether the sums hold anything yet
        self.carry = header.scratch.pointer() + job * header.job_size
        self.block = self.carry + header.batch.at_most(GROUP) * plan.strides["carry"]
        block_rows = header.tokens.at_most(BLOCK)
        self.brief_tape = self.block + block_rows * plan.strides["block"]
        self.starts = self.brief_tape  # starts[s] counts the tokens before step s
        if plan.mode == "infer":
            self.starts += block_rows * plan.strides["tape"]

    def write(self) -> None:
        f, header = self.f, self.header
        first, last, tape_row = (
            self.table[header.steps + 3 * (header.batch + self.chunk) + i] for i in range(3)
        )
        taped = Variable(self.direction * header.tokens + tape_row)
        for self.top in f.range(first, last, GROUP):
            sequences = (last - self.top).at_most(GROUP)
            steps = self._count_tokens(sequences)
            self._exchange_states(sequences, entering=True)
            for begin, end in self._blocks(steps):
                self.base = self.starts[begin]
                self.tape = self.brief_tape
                if self.plan.mode != "infer":
                    row = taped.get() + self.base
                    self.tape = header.tape.pointer() + row * self.plan.strides["tape"]
                self._block(begin, end)
            self._exchange_states(sequences, entering=False)
            taped.set(taped.get() + self.starts[steps])
            self._wait()
        if self.plan.backward:
            with f.when(f.builder.and_(header.sums.differs(0), self.summed.get().equals(0))):
                f.copy(self.sums, None, header.packed_size)

    def _wait(self) -> None:
        self.kernel.wait(self.ways)

    def _sequence(self, row: Int | int, field: int) -> Int:
        """Field 0 is a sequence's length, 1 its offset in x and 2 its index among the states."""
        return self.table[self.header.steps + 3 * (self.top + row) + field]

    def _count_tokens(self, sequences: Int) -> Int:
        f, steps, running = self.f, self._sequence(0, 0), Variable(sequences)
        self.starts[0] = f.int(0)
        for step in f.range(0, steps):
            for _ in f.repeat(lambda: self._sequence(running.get() - 1, 0) <= step):  # noqa: B023
                running.set(running.get() - 1)
            self.starts[step + 1] = self.starts[step] + running.get()
        return steps

    def _exchange_states(self, sequences: Int, entering: bool) -> None:
        f = self.f
        tensors = self.kernel.entering if entering else self.kernel.leaving
        for row in f.range(self.rank, sequences, self.ways):
            index = self.direction * self.header.batch + self._sequence(row, 2)
            for tensor, place in zip(tensors, self.plan.carried.values(), strict=True):
                outside, inside = tensor + index * place.width, self._at(place, row)
                if entering:
                    f.copy(inside, None, place.width)
                with f.when(tensor.exists()):
                    target, source = (inside, outside) if entering else (outside, inside)
                    f.copy(target, source, place.width)

    def _blocks(self, steps: Int) -> Iterator[tuple[Int, Int]]:
        """Runs of steps with at most BLOCK tokens, in the order in which this pass takes them."""
        f, backward = self.f, self.plan.backward
        way, goal = (-1, f.int(0)) if backward else (1, steps)
        edge = Variable(steps if backward else f.int(0))
        for _ in f.repeat(lambda: edge.get().differs(goal)):
            near = edge.get()

            def fits(near: Int = near) -> ir.Value:
                more = edge.get().differs(goal)
                far = edge.get().choose(more, edge.get() + way)
                return f.builder.and_(more, (self.starts[far] - self.starts[near]) * way <= BLOCK)

            for _ in f.repeat(fits):
                edge.set(edge.get() + way)
            yield (edge.get(), near) if backward else (near, edge.get())

    def _at(self, place: Place, row: Int | int = 0, token: Int | int = 0) -> Pointer:
        """A place's address, for a sequence in hand and a token of the block."""
        if place.buffer == "vectors":
            return self.weights + place.offset
        start: Pointer = getattr(self, place.buffer)
        index = row if place.buffer == "carry" else token
        return start + (index * self.plan.strides[place.buffer] + place.offset)

    def _rows(self, step: Int) -> Iterator[tuple[Int, Int, Int]]:
        """This thread's sequences at a step: the row in hand, in the block, and in x."""
        start = self.starts[step]
        for row in self.f.range(self.rank, self.starts[step + 1] - start, self.ways):
            time = step.choose(self.direction > 0, self._sequence(row, 0) - 1 - step)
            yield row, start - self.base + row, self.table[time] + self._sequence(row, 1)

    def _block(self, begin: Int, end: Int) -> None:
        f, plan, header = self.f, self.plan, self.header
        tokens = self.starts[end] - self.base
        for step in f.range(begin, end):
            for _, token, position in self._rows(step):
                x = header.x.pointer() + position * plan.x.width
                f.copy(self._at(plan.x, token=token), x, plan.x.width)
                with f.when(header.reset.differs(0)):
                    reset = header.reset.pointer() + (self.direction * header.positions + position)
                    f.copy(self._at(plan.reset, token=token), reset, 1)
                if not plan.backward:  # products add to the biases
                    f.copy(
                        self._at(Place("tape", 0, 0), token=token), self.weights, plan.linear_width
                    )
        self._wait()
        of_input = [product for product in plan.products if product.of_input]
        if not plan.backward:
            for product in of_input:
                self._product(product, tokens, 0)
        for i in f.range(begin, end):
            self._step(begin + end - 1 - i if plan.backward else i)
        if plan.backward:
            with f.when(header.sums.differs(0)):
                self._sum_gradients(tokens)
            with f.when(header.x_gradient.differs(0)):
                self._input_gradient(of_input, tokens, begin, end)
            self._wait()

    def _step(self, step: Int) -> None:
        start = self.starts[step]
        for stage in self.plan.stages:
            if stage.loops:
                for row, token, position in self._rows(step):
                    self._loops(stage.loops, row, token, position)
                self._wait()
            for product in stage.products:
                self._product(product, self.starts[step + 1] - start, start - self.base, step % 2)

    def _loops(self, loops: list[Loop], row: Int, token: Int, position: Int) -> None:
        def at(place: Place) -> Pointer:
            if not place.buffer.startswith("watch"):
                return self._at(place, row, token)
            tensor = self.kernel.watched[int(place.buffer.split()[1])]
            return tensor + (position * self.kernel.directions + self.direction) * place.width

        for loop in loops:
            write_loop(self.f, loop, self.plan.wiring.widths, at)

    def _matrix(self, place: Place, token: Int | int = 0) -> Matrix:
        stride = self.plan.strides[place.buffer]
        return Matrix(self._at(place, 0, token), stride, self.plan.machine.panel)

    def _share(self, total: Int | int, unit: int) -> tuple[Int, Int]:
        """Where this thread's part of `total` things starts, and how many it has."""
        units = (total + (unit - 1)) // unit
        first, last = (((self.rank + i) * units // self.ways * unit).at_most(total) for i in (0, 1))
        return first, last - first

    def _product(
        self,
        product: Product,
        rows: Int,
        token: Int | int,
        backwards: Int | int = 0,
        add: bool = False,
    ) -> None:
        """This thread's columns of a product, for `rows` tokens of the block from `token` on."""
        f, machine, kernel = self.f, self.plan.machine, self.kernel
        source, target = product.source, product.target
        if product.source_gradient is not None:
            source, target = product.target_gradient, product.source_gradient
        a, c = self._matrix(source, token), self._matrix(target, token)

        def multiply(b: Matrix, start: int, depth: int, add: bool) -> None:
            first, columns = self._share(target.width, machine.panel)
            b, own = (m._replace(start=m.column(first, machine)) for m in (b, c))
            shape = rows, (columns + (machine.lanes - 1)) // machine.lanes, depth
            kernel.call(
                "multiply", *shape, a.start + start, a.row, 1, *b, *own, int(add), backwards
            )

        with f.when(self.header.unpacked.equals(0)):
            b = kernel.packed(self.weights, product)
            multiply(b, 0, source.width, add or not self.plan.backward)
        with f.when(self.header.unpacked > 0):
            if self.plan.backward:
                for i, block in enumerate(product.blocks):
                    b = Matrix(*kernel.stored(block, self.direction), machine.panel)
                    multiply(b, block.first, block.rows, add or i > 0)
            else:
                for blocks in f.switch(
                    f.int(backwards), {0: product.blocks, 1: product.blocks[::-1]}
                ):
                    for block in blocks:
                        first, columns = self._share(block.rows, LINE)
                        w, stride = kernel.stored(block, self.direction)
                        operands = (
                            *a[:2],
                            w + first * stride,
                            stride,
                            c.start + (block.first + first),
                            c.row,
                        )
                        kernel.call(
                            "multiply_unpacked", rows, columns, source.width, *operands, backwards
                        )
        self._wait()

    def _sum_gradients(self, tokens: Int) -> None:
        """sums += target_gradient.T @ source, and the column sums for biases and weights."""
        plan, kernel, lanes = self.plan, self.kernel, self.plan.machine.lanes
        summed = self.summed.get()

        def multiply(product: Product, c: Matrix, start: int, outputs: int) -> None:
            a, b = self._matrix(product.target_gradient), self._matrix(product.source)
            first, rows = self._share(outputs, LINE)
            c = c._replace(start=c.start + first * c.row)
            shape = rows, -(-product.source.width // lanes), tokens
            kernel.call("multiply", *shape, a.start + (start + first), 1, a.row, *b, *c, summed, 0)

        with self.f.when(self.header.unpacked.equals(0)):
            for product in plan.products:
                multiply(product, kernel.packed(self.sums, product), 0, product.target.width)
        with self.f.when(self.header.unpacked > 0):
            for product in plan.products:
                for block in product.blocks:
                    stored = kernel.stored(block, self.direction, gradient=True)
                    multiply(product, Matrix(*stored, plan.machine.panel), block.first, block.rows)
        with self.f.when(self.rank.equals(0)):
            one = Pointer(self.f, Variable(self.f.constant(1)).slot)
            gradients = self._matrix(Place("block", 0, 0))
            sums = Matrix(self.sums, 0, plan.machine.panel)
            shape = self.f.int(1), plan.vector_width // lanes, tokens
            kernel.call("multiply", *shape, one, 0, 0, *gradients, *sums, summed, 0)
        self.summed.set(self.f.int(1))

    def _input_gradient(self, products: list[Product], tokens: Int, begin: Int, end: Int) -> None:
        plan, header, written = self.plan, self.header, self.plan.x_is_used_elementwise
        for product in products:
            self._product(product, tokens, 0, add=written)
            written = True
        for step in self.f.range(begin, end):
            for _, token, position in self._rows(step):
                row = self.direction * header.positions + position
                source = self._at(plan.x_gradient, token=token) if written else None
                self.f.copy(header.x_gradient.pointer() + row * plan.x.width, source, plan.x.width)
