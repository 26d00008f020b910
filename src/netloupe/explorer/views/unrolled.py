"""A recurrent network, drawn once for each step."""

from netloupe.explorer.view import INSIDE, View
from netloupe.explorer.views.gates import gate, recurs, saved_gates, saved_layers, sequence

VIEW = View("Unrolled", INSIDE, recurs, [sequence, gate], [saved_layers, saved_gates])
