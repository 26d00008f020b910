"""Every recipe: the built-in ones, those of installed plugins, and those given to `register`."""

from __future__ import annotations

from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from netloupe.data.files import suffix, walk
from netloupe.data.readers import Reader
from netloupe.data.request import Source
from netloupe.errors import UserError
from netloupe.recipes import classify, forecast, generate, play, tag, transcribe, translate
from netloupe.recipes.recipe import Recipe

_RECIPES = {
    (recipe.task.name, recipe.modality.name): recipe
    for module in (classify, tag, transcribe, translate, generate, forecast, play)
    for recipe in module.RECIPES
}


def register(recipe: Recipe) -> None:
    """Add a recipe, or replace the one that has the same task and modality."""
    if not isinstance(recipe, Recipe):
        raise UserError(f"register takes a netloupe.extend.Recipe, not {type(recipe).__name__}.")
    _RECIPES[recipe.task.name, recipe.modality.name] = recipe


@cache
def _load_plugins() -> None:
    for entry_point in entry_points(group="netloupe.recipes"):
        register(entry_point.load())


def all_recipes() -> list[Recipe]:
    _load_plugins()
    return list(_RECIPES.values())


def recipes_of(task: str) -> list[Recipe]:
    if recipes := [recipe for recipe in all_recipes() if recipe.task.name == task]:
        return recipes
    tasks = dict.fromkeys(recipe.task.name for recipe in all_recipes())
    raise UserError(f"There is no task {task!r}. The tasks are {', '.join(tasks)}.")


def find_recipe(task: str, modality: str) -> Recipe:
    for recipe in all_recipes():
        if (recipe.task.name, recipe.modality.name) == (task, modality):
            return recipe
    raise UserError(
        f"There is no recipe for {task} on {modality}. If it is your own, first pass it to "
        "netloupe.register, or install its package."
    )


def reader_for(task: str, data: Source) -> Reader:
    """Return the task's first reader, unless a later one has the suffix of a file in the data."""
    first, *others = (recipe.reader for recipe in recipes_of(task))
    if (others := [reader for reader in others if reader is not first]) and isinstance(data, Path):
        suffixes = set(map(suffix, walk(data) if data.is_dir() else [data]))
        return next((r for r in reversed(others) if suffixes.intersection(r.suffixes)), first)
    return first
