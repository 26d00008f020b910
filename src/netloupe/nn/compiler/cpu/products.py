"""Writes the calls that do a program's matrix products, and that sum the weights' gradients.

The weights are either packed, or used where they lie, which `Header.unpacked` says at run time.
"""

from netloupe.nn.compiler.cpu import matrices
from netloupe.nn.compiler.cpu.builder import Address, Int, Variable
from netloupe.nn.compiler.cpu.context import WorkItem
from netloupe.nn.compiler.cpu.layout import LINE
from netloupe.nn.compiler.cpu.matrices import Panels, RowMajor, Strided
from netloupe.nn.compiler.matmuls import MatMul
from netloupe.nn.compiler.storage import Slot


class ProductWriter:
    """Writes this thread's columns of a product, for `rows` tokens of the block from `token` on."""

    def __init__(
        self,
        item: WorkItem,
        matmul: MatMul,
        rows: Int,
        token: Int | int = 0,
        reverse: Int | int = 0,
    ) -> None:
        self.item, self.kernel, self.f = item, item.kernel, item.kernel.f
        self.matmul, self.rows, self.reverse = matmul, rows, reverse
        self.a, self.c = item.matrix(matmul.operand, token), item.matrix(matmul.result, token)

    def write(self, accumulate: bool) -> None:
        unpacked = self.kernel.arguments.header.unpacked
        with self.f.if_(unpacked.equals(0)):
            self._packed(accumulate)
        with self.f.if_(unpacked > 0):
            if self.kernel.layout.program.backward:
                self._unpacked_backward(accumulate)
            else:
                self._unpacked_forward()
        self.kernel.barrier()

    def _packed(self, accumulate: bool) -> None:
        """Multiply by the whole packed matrix, which was packed for this pass."""
        weights = self.kernel.packed(self.item.buffers["vectors"], self.matmul).panels()
        self._multiply(weights, 0, self.matmul.operand.width, accumulate)

    def _unpacked_backward(self, accumulate: bool) -> None:
        """Multiply by each linear's weights in turn, as torch stores them the right way round."""
        for i, block in enumerate(self.matmul.blocks):
            weights = Panels(*self.kernel.stored(block, self.item.direction), self.f.machine.panel)
            self._multiply(weights, block.first, block.rows, accumulate or i > 0)

    def _unpacked_forward(self) -> None:
        """Take dot products with the rows of each linear's weights."""
        orders = {0: self.matmul.blocks, 1: self.matmul.blocks[::-1]}
        for blocks in self.f.switch(self.f.int(self.reverse), orders):
            for block in blocks:
                first, end = self.kernel.share(block.rows, LINE)
                outputs, weights = end - first, self.kernel.stored(block, self.item.direction)
                self.kernel.call(
                    matrices.multiply_unpacked,
                    rows=self.rows,
                    outputs=outputs,
                    depth=self.matmul.operand.width,
                    a=RowMajor(self.a.start, self.a.row),
                    w=weights._replace(start=weights.start + first * weights.row),
                    c=RowMajor(self.c.start + (block.first + first), self.c.row),
                    reverse=self.reverse,
                )

    def _multiply(self, b: Panels, start: int, depth: int, accumulate: bool) -> None:
        """Multiply `depth` columns of the operand, from column `start` on, by `b`."""
        first, end = self.kernel.share(self.matmul.result.width, self.f.machine.panel)
        columns, lanes = end - first, self.f.lanes
        self.kernel.call(
            matrices.multiply,
            b=b._replace(start=b.column(first)),
            c=self.c._replace(start=self.c.column(first)),
            rows=self.rows,
            vectors=(columns + (lanes - 1)) // lanes,
            depth=depth,
            a=Strided(self.a.start + start, row=self.a.row, column=1),
            accumulate=int(accumulate),
            reverse=self.reverse,
        )


def write_weight_gradients(item: WorkItem, tokens: Int, accumulate: Int) -> None:
    """Sum `target_gradient.T @ source` over the block's tokens, and the vectors' gradients too."""
    kernel, f, layout = item.kernel, item.kernel.f, item.kernel.layout
    shared = dict(depth=tokens, accumulate=accumulate, reverse=0)

    def multiply(matmul: MatMul, c: Panels, start: int, outputs: int) -> None:
        gradient, source = item.matrix(matmul.operand), item.matrix(matmul.source)
        first, end = kernel.share(outputs, LINE)
        rows, vectors = end - first, -(-matmul.source.width // f.lanes)
        c = c._replace(start=c.start + first * c.row)
        a = Strided(gradient.start + (start + first), row=1, column=gradient.row)
        kernel.call(matrices.multiply, rows=rows, vectors=vectors, a=a, b=source, c=c, **shared)

    with f.if_(kernel.arguments.header.unpacked.equals(0)):
        for matmul in layout.program.matmuls:
            multiply(matmul, kernel.packed(item.sums, matmul).panels(), 0, matmul.target.width)
    with f.if_(kernel.arguments.header.unpacked > 0):
        for matmul in layout.program.matmuls:
            for block in matmul.blocks:
                stored = kernel.stored(block, item.direction, gradient=True)
                multiply(matmul, Panels(*stored, f.machine.panel), block.first, block.rows)
    with f.if_(kernel.rank.equals(0)):  # a row of ones times the block sums its columns
        ones = Strided(Address(f, Variable(f.constant(1)).slot), row=0, column=0)
        b, c = item.matrix(Slot("block", 0, "", 0)), Panels(item.sums, 0, f.machine.panel)
        vectors = layout.vector_width // f.lanes
        kernel.call(matrices.multiply, rows=1, vectors=vectors, a=ones, b=b, c=c, **shared)
