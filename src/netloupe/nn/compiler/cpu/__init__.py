"""Turns a step's program into one fused CPU kernel with LLVM, and launches it."""
