"""The recipes of `regress`: the readers and networks of `classify`, with other defaults."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from netloupe.data.examples import Example
from netloupe.recipes import classify
from netloupe.recipes.recipe import Defaults, Recipe
from netloupe.settings import Options
from netloupe.tasks.regress import Regress


def regressing(recipe: Recipe) -> Recipe:
    def defaults(modality: Any, examples: Sequence[Example], options: Options) -> Defaults:
        chosen = recipe.defaults(modality, examples, options) | dict(coverage=0.9)
        del chosen["label_smoothing"]
        if "augment" in chosen:  # moving, scaling or stretching an input may change its number
            chosen["augment"] = "none"
        return chosen | dict(norm=False) if "norm" in chosen else chosen

    return replace(recipe, task=Regress, defaults=defaults)


RECIPES = list(map(regressing, classify.RECIPES))
