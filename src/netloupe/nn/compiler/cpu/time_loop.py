"""Writes the loops that take one work item through time: by group, by block, and by step."""

from collections.abc import Iterator

from llvmlite import ir

from netloupe.nn.compiler.cpu.builder import Address, Int, Variable
from netloupe.nn.compiler.cpu.context import WorkItem
from netloupe.nn.compiler.cpu.elementwise import write_loop
from netloupe.nn.compiler.cpu.layout import BLOCK, GROUP
from netloupe.nn.compiler.cpu.products import write_product, write_weight_gradients
from netloupe.nn.compiler.schedule import ElementwiseLoop
from netloupe.nn.compiler.storage import Slot


class TimeLoop:
    group_start: Int  # the current group's first sequence
    block_start: Int  # the current block's first token

    def __init__(self, item: WorkItem) -> None:
        self.item, self.kernel, self.f = item, item.kernel, item.kernel.f
        self.arguments, self.header = item.kernel.arguments, item.kernel.arguments.header
        self.program, self.storage = item.kernel.layout.program, item.kernel.layout.program.storage
        self.starts = item.starts
        self.has_sums = Variable(self.f.int(0))  # whether a block has written the sums yet

    def write(self) -> None:
        f, header, item = self.f, self.header, self.item
        first, last = (self.arguments.chunk(item.chunk, field) for field in ("first", "end"))
        chunk_row = self.arguments.chunk(item.chunk, "tape_row")
        tape_row = Variable(item.direction * header.tokens + chunk_row)
        for self.group_start in f.range(first, last, GROUP):
            sequences = (last - self.group_start).at_most(GROUP)
            steps = self._count_tokens(sequences)
            self._copy_states(sequences, inward=True)
            for begin, end in self._blocks(steps):
                self.block_start = self.starts[begin]
                if self.program.mode != "infer":
                    row, stride = tape_row.get() + self.block_start, self.kernel.layout.strides
                    item.buffers["tape"] = header.tape.address() + row * stride["tape"]
                self._block(begin, end)
            self._copy_states(sequences, inward=False)
            tape_row.set(tape_row.get() + self.starts[steps])
            self.kernel.barrier()
        if self.program.backward:
            with f.if_(f.builder.and_(header.sums.not_equal(0), self.has_sums.get().equals(0))):
                f.copy(item.sums, None, header.packed_size)

    def _sequence(self, row: Int | int, field: str) -> Int:
        return self.arguments.sequence(self.group_start + row, field)

    def _count_tokens(self, sequences: Int) -> Int:
        """Fill `starts` for the group, and return the length of its longest sequence."""
        f, steps, running = self.f, self._sequence(0, "length"), Variable(sequences)
        self.starts[0] = f.int(0)
        for step in f.range(0, steps):
            for _ in f.while_(lambda: self._sequence(running.get() - 1, "length") <= step):  # noqa: B023
                running.set(running.get() - 1)
            self.starts[step + 1] = self.starts[step] + running.get()
        return steps

    def _copy_states(self, sequences: Int, inward: bool) -> None:
        """Copy the group's states from the caller's tensors into the carry buffer, or back."""
        f, tensors = self.f, self.arguments.states_in if inward else self.arguments.states_out
        for row in f.range(self.kernel.rank, sequences, self.kernel.num_threads):
            index = self.item.direction * self.header.batch + self._sequence(row, "state_index")
            for tensor, slot in zip(tensors, self.storage.states.values(), strict=True):
                outside, inside = tensor + index * slot.width, self.item.address(slot, row)
                if inward:
                    f.copy(inside, None, slot.width)
                with f.if_(tensor.is_not_null()):
                    target, source = (inside, outside) if inward else (outside, inside)
                    f.copy(target, source, slot.width)

    def _blocks(self, steps: Int) -> Iterator[tuple[Int, Int]]:
        """Yield runs of steps with at most BLOCK tokens, in the order of this pass."""
        f, backward = self.f, self.program.backward
        sign, goal = (-1, f.int(0)) if backward else (1, steps)
        edge = Variable(steps if backward else f.int(0))
        for _ in f.while_(lambda: edge.get().not_equal(goal)):
            near = edge.get()

            def fits(near: Int = near) -> ir.Value:
                more = edge.get().not_equal(goal)
                far = edge.get().replace_if(more, edge.get() + sign)
                return f.builder.and_(more, (self.starts[far] - self.starts[near]) * sign <= BLOCK)

            for _ in f.while_(fits):
                edge.set(edge.get() + sign)
            yield (edge.get(), near) if backward else (near, edge.get())

    def _rows(self, step: Int) -> Iterator[tuple[Int, Int, Int]]:
        """Yield this thread's sequences at a step, as rows of the group, of the block and of x."""
        start, kernel = self.starts[step], self.kernel
        for row in self.f.range(kernel.rank, self.starts[step + 1] - start, kernel.num_threads):
            is_reversed = self.item.direction > 0
            time = step.replace_if(is_reversed, self._sequence(row, "length") - 1 - step)
            token = start - self.block_start + row
            yield row, token, self.arguments.step_offset(time) + self._sequence(row, "offset")

    def _block(self, begin: Int, end: Int) -> None:
        f, program = self.f, self.program
        tokens = self.starts[end] - self.block_start
        for step in f.range(begin, end):
            for _, token, position in self._rows(step):
                self._gather(token, position)
        self.kernel.barrier()
        for matmul in program.matmuls:
            if matmul.is_hoisted and not program.backward:
                write_product(self.item, matmul, tokens, accumulate=True)
        for i in f.range(begin, end):
            self._step(begin + end - 1 - i if program.backward else i)
        if program.backward:
            with f.if_(self.header.sums.not_equal(0)):
                write_weight_gradients(self.item, tokens, accumulate=self.has_sums.get())
                self.has_sums.set(f.int(1))
            with f.if_(self.header.x_gradient.not_equal(0)):
                self._input_gradient(program.x_gradient, tokens, begin, end)
            self.kernel.barrier()

    def _gather(self, token: Int, position: Int) -> None:
        """Copy one token's inputs into the block, and the biases that its products add to."""
        f, header, item, width = self.f, self.header, self.item, self.storage.x.width
        x = header.x.address() + position * width
        f.copy(item.address(self.storage.x, token=token), x, width)
        with f.if_(header.reset.not_equal(0)):
            reset = header.reset.address() + (item.direction * header.positions + position)
            f.copy(item.address(self.storage.reset, token=token), reset, 1)
        if not self.program.backward:
            row = item.address(Slot("tape", 0, "", 0), token=token)
            f.copy(row, item.buffers["vectors"], self.kernel.layout.bias_width)

    def _step(self, step: Int) -> None:
        start = self.starts[step]
        for stage in self.program.stages:
            if stage.loops:
                for row, token, position in self._rows(step):
                    self._loops(stage.loops, row, token, position)
                self.kernel.barrier()
            for matmul in stage.matmuls:
                rows, token = self.starts[step + 1] - start, start - self.block_start
                accumulate = not self.program.backward
                write_product(self.item, matmul, rows, accumulate, token, reverse=step % 2)

    def _loops(self, loops: list[ElementwiseLoop], row: Int, token: Int, position: Int) -> None:
        def locate(slot: Slot) -> Address:
            if slot.buffer != "output":
                return self.item.address(slot, row, token)
            index = position * self.arguments.directions + self.item.direction
            return self.arguments.outputs[slot.number] + index * slot.width

        for loop in loops:
            write_loop(self.f, loop, self.program.params.widths, locate)

    def _input_gradient(self, slot: Slot, tokens: Int, begin: Int, end: Int) -> None:
        """Finish the block's gradient of x, and copy it to the caller's tensor."""
        is_written = any(value.op == "input" for value in self.program.gradients)
        for matmul in self.program.matmuls:
            if matmul.is_hoisted:
                write_product(self.item, matmul, tokens, accumulate=is_written)
                is_written = True
        for step in self.f.range(begin, end):
            for _, token, position in self._rows(step):
                row = self.item.direction * self.header.positions + position
                source = self.item.address(slot, token=token) if is_written else None
                self.f.copy(self.header.x_gradient.address() + row * slot.width, source, slot.width)
