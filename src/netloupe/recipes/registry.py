"""Every recipe: the built-in ones, those of installed plugins, and those given to `register`."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from inspect import getattr_static
from itertools import product
from pathlib import Path

from netloupe.data.files import suffix, walk
from netloupe.data.modality import Modality
from netloupe.data.readers import Reader
from netloupe.data.request import Source
from netloupe.errors import UserError
from netloupe.recipes import classify, forecast, generate, play, regress, tag, transcribe, translate
from netloupe.recipes.recipe import Recipe
from netloupe.settings import FIELDS
from netloupe.tasks.task import Task

_MODALITY_MEMBERS = "name", "noun", "decode", "encode", "fingerprint", "render", "dummy_input"
_TASK_MEMBERS = (
    "name",
    "main_metric",
    "baseline_name",
    "fit",
    "encode",
    "predict",
    "baseline_predict",
    "score",
)
_RECIPES = {
    (recipe.task.name, recipe.modality.name): recipe
    for module in (classify, regress, tag, transcribe, translate, generate, forecast, play)
    for recipe in module.RECIPES
}


def register(recipe: Recipe) -> None:
    """Add a recipe, or replace the one that has the same task and modality."""
    if not isinstance(recipe, Recipe):
        raise UserError(f"register takes a netloupe.extend.Recipe, not {type(recipe).__name__}.")
    _require(recipe.modality, Modality, _MODALITY_MEMBERS)
    _require(recipe.task, Task, _TASK_MEMBERS)
    _RECIPES[recipe.task.name, recipe.modality.name] = recipe


def _require(cls: type, protocol: type, members: Sequence[str]) -> None:
    """Refuse a class that leaves a member to the protocol, whose empty body would return None."""
    missing = [n for n in members if getattr_static(cls, n, None) is vars(protocol).get(n)]
    if missing:
        raise UserError(f"{cls.__name__} must define {', '.join(missing)}.")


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


def setting_names(task: str) -> set[str]:
    """Return the settings and the roles of columns that at least one model of a task accepts."""
    names = set[str]()
    for recipe in recipes_of(task):
        names.update(recipe.reader.roles, recipe.reader.settings)
        for model, name in product(recipe.models, FIELDS):
            with suppress(UserError):  # this pair of model and setting is refused
                options = {name: FIELDS[name].default, "model": model}
                names |= set(recipe.all_defaults(recipe.infer_modality([], {}), [], options))
    return names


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
