"""The recipe of `play`."""

from collections.abc import Sequence

from torch import nn

from netloupe.data.examples import Example
from netloupe.data.go.positions import LAST_MOVES, PLANES, SENSIBLE, Positions
from netloupe.data.readers import PLAY
from netloupe.errors import UserError
from netloupe.models.policy import SYMMETRIES, Policy
from netloupe.nn import Cell
from netloupe.recipes.layers import clamp
from netloupe.recipes.recipe import Defaults, Recipe
from netloupe.settings import Options, Settings
from netloupe.tasks.play import Play


def defaults(positions: Positions, examples: Sequence[Example], options: Options) -> Defaults:
    """These were tuned on 3,526 professional games."""
    if options.get("size", SYMMETRIES) % SYMMETRIES:
        raise UserError("For Go, size must be a multiple of 8, for the eight symmetries.")
    count = max(1, len(examples))
    is_small = count * positions.size**2 < 30_000_000
    chosen: Defaults = dict(size=32, layers=4) if is_small else dict(size=64, layers=6)
    chosen |= dict(board=positions.size) if "board" in options else {}
    chosen |= dict(learning_rate=8e-4, weight_decay=0.01, clip=5.0, precision="auto")
    return chosen | dict(batch_size=64, epochs=clamp(200_000 // count, 1, 20))


def network(positions: Positions, task: Play, settings: Settings, _: Cell | None) -> nn.Module:
    shape = len(PLANES), positions.size
    return Policy(shape, settings.size, settings.layers, SENSIBLE, LAST_MOVES)


RECIPES: list[Recipe] = [Recipe(PLAY, Positions, Play, defaults, network, ("cnn",))]
