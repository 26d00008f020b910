"""Writes the calls that do a program's matrix products, and that sum the weights' gradients.

The weights are either packed, or used where they lie, which `Header.unpacked` says at run time.
"""

from functools import partial

from netloupe.nn.compiler.cpu import matrices
from netloupe.nn.compiler.cpu.builder import Address, Int, Variable
from netloupe.nn.compiler.cpu.context import WorkItem
from netloupe.nn.compiler.cpu.layout import LINE
from netloupe.nn.compiler.cpu.matrices import Panels, RowMajor, Strided
from netloupe.nn.compiler.storage import MatMul, Slot, WeightBlock


def write_product(
    item: WorkItem,
    matmul: MatMul,
    rows: Int,
    accumulate: bool,
    token: Int | int = 0,
    reverse: Int | int = 0,
) -> None:
    """Write this thread's columns of a product, for `rows` tokens of the block from `token` on."""
    kernel, f = item.kernel, item.kernel.f
    call = partial(kernel.call, rows=rows, reverse=reverse)
    operand, result = item.matrix(matmul.operand, token), item.matrix(matmul.result, token)

    def multiply(b: Panels, start: int, depth: int, adds: bool) -> None:
        """Multiply `depth` columns of the operand, from column `start` on, by `b`."""
        first, end = kernel.share(matmul.result.width, f.machine.panel)
        columns = end - first
        b, c = b._replace(start=b.column(first)), result._replace(start=result.column(first))
        vectors = (columns + (f.lanes - 1)) // f.lanes
        a = Strided(operand.start + start, row=operand.row, column=1)
        call(matrices.multiply, vectors=vectors, depth=depth, a=a, b=b, c=c, accumulate=int(adds))

    def take_dot_products(block: WeightBlock) -> None:
        first, end = kernel.share(block.rows, LINE)
        outputs, w = end - first, kernel.stored(block, item.direction)
        a, w = RowMajor(operand.start, operand.row), w._replace(start=w.start + first * w.row)
        c = RowMajor(result.start + (block.first + first), result.row)
        call(matrices.multiply_unpacked, outputs=outputs, depth=matmul.operand.width, a=a, w=w, c=c)

    with f.if_(kernel.arguments.header.unpacked.equals(0)):
        weights = kernel.packed(item.buffers["vectors"], matmul).panels()
        multiply(weights, 0, matmul.operand.width, accumulate)
    with f.if_(kernel.arguments.header.unpacked > 0):
        if kernel.layout.program.backward:  # torch stores each linear's weights the right way round
            for i, block in enumerate(matmul.blocks):
                weights = Panels(*kernel.stored(block, item.direction), f.machine.panel)
                multiply(weights, block.first, block.rows, accumulate or i > 0)
        else:
            for blocks in f.switch(f.int(reverse), {0: matmul.blocks, 1: matmul.blocks[::-1]}):
                for block in blocks:
                    take_dot_products(block)
    kernel.barrier()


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
