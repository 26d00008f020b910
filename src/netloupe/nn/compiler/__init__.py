"""Turns a cell into a fused CPU kernel. docs/compiler.md follows a cell through the stages.

calculus.py   the graph in a few primitives, and its derivative
plan.py       where each value is kept, and which matrix products a step needs
schedule.py   the order of a step's loops and products
kernel.py     what each thread does, in LLVM IR, with job.py for the loops over time
launch.py     checks and memory
executor.py   autograd, with custom_op.py for torch.compile
"""
