"""A cell's equations as a graph: its operations, checks, printing and diagram."""
