"""Compiles a cell's graph into a program for one step. docs/compiler.md describes the stages.

Nothing here knows the processor. A package for each target, such as `cpu`, generates the code.
"""
