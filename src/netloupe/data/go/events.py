"""The events that a game of Go is made of: moves, and stones that are set up or taken away."""

import numpy as np
from numpy.typing import NDArray

EMPTY, BLACK, WHITE = range(3)
PASS = -1

Event = tuple[int, int, int]
"""A colour, a point counted by rows from the top left, and whether it is a move or a set-up."""
Events = NDArray[np.int16]
