"""Data that is passed in Python, or saved by NumPy. Each form of it becomes named columns."""
