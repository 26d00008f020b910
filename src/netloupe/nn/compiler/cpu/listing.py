"""Writes the stages of one layer's call on the CPU as text, for `layer.explain`."""

import math

from netloupe.nn.compiler.cpu import threads
from netloupe.nn.compiler.cpu.launch import Kernel, kernel_for
from netloupe.nn.compiler.cpu.partition import Partition
from netloupe.nn.compiler.listing import list_program, wrap_list
from netloupe.nn.compiler.storage import Mode
from netloupe.nn.memory import FLOAT_BYTES
from netloupe.nn.parameters import ParamLayout
from netloupe.nn.sequences import LayerCall


def list_stages(params: ParamLayout, call: LayerCall) -> dict[str, str]:
    """Return the text of each stage by its title. No machine code is generated."""
    modes: list[Mode] = ["forward", "backward"] if call.needs_gradients() else ["infer"]
    kernels = [kernel_for(params, call, mode) for mode in modes]
    work = kernels[0].partition(call.layout, threads.available())
    machine, stages = kernels[0].layout.machine, dict[str, str]()
    for kernel in kernels:
        stages |= list_program(kernel.layout.program)
    lines = [
        f"This processor ({machine.cpu}) has {machine.registers} vector registers of "
        f"{machine.lanes} floats.\nA product is summed in tiles of {machine.tile[0]} rows by "
        f"{machine.panel} columns. Each slot begins at a whole vector.",
        *(line for kernel in kernels for line in _memory(kernel, work)),
    ]
    return stages | {"CPU layout": "\n".join(lines), "Threads": _threads(work, call)}


def _memory(kernel: Kernel, work: Partition) -> list[str]:
    layout = kernel.layout
    lines = [f"columns of the {'backward' if layout.program.backward else 'forward'} kernel:"]
    for buffer, slots in layout.program.storage.buffers.items():
        columns = [f"[{s.label}] {layout.column(s)}:{layout.column(s) + s.width}" for s in slots]
        if columns and buffer != "output":
            lines += wrap_list(f"  {buffer:9}", columns)
    size = math.ceil(FLOAT_BYTES * layout.packed_size * kernel.directions / 1024)
    packed = f"packed at each call into {size:,} KB, in panels of {layout.machine.panel} columns"
    in_place = "read where they lie, as the call is too short to repay packing"
    return [*lines, f"  weights  {in_place if kernel.is_unpacked(work) else packed}"]


def _threads(work: Partition, call: LayerCall) -> str:
    sharing = "Each thread takes whole work items through all their steps, with no barrier."
    if work.split_columns:
        sharing = "The weights outgrow a core's cache, so the threads split each product's columns."
    elif work.num_threads == 1:
        sharing = "The calling thread does all the work."
    return (
        f"sequences: {call.layout.batch}, steps: {call.layout.steps}, tokens: {work.tokens}\n"
        f"work items: {call.directions * work.chunks} "
        f"(directions: {call.directions}, chunks of the batch: {work.chunks})\n"
        f"threads: {work.num_threads} of {threads.available()}\n{sharing}"
    )
