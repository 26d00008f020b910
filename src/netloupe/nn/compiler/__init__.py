"""Turns a cell into a fused CPU kernel. docs/compiler.md follows a cell through the stages.

calculus.py   the graph in a few primitives, and its derivative
plan.py       where each value is kept, and which matrix products a step needs
schedule.py   the order of a step's loops and products
kernel.py     the loops over time and threads, in LLVM IR
launch.py     checks, memory and autograd
"""
