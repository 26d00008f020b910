"""Several cells or models, trained on the same data for the same time."""

import random
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

from netloupe import settings
from netloupe.data.files import is_run_folder
from netloupe.data.request import Source
from netloupe.errors import TooLittleTime, UserError
from netloupe.nn import Cell, cells
from netloupe.outputs import replacing
from netloupe.recipes.own import OWN, find_network, recipe_for
from netloupe.recipes.registry import find_recipe
from netloupe.runs import claims
from netloupe.runs.folder import RunRecord
from netloupe.training.clock import Clock
from netloupe.training.distributed import process_group
from netloupe.training.prepare import find_cell

MINUTES_EACH = 0.25
_RECURRENT = "direction", "forget_bias"  # settings that another kind of model goes without
MEMORY_CELLS = "elman", "lstm", "gru"
MEMORY_SETTINGS: dict[str, Any] = dict(
    direction="forward", size=32, embedding=16, spelling=False, dropout=0, forget_bias=4
)
COLOURS, GAPS = ("red", "green", "blue", "black"), range(20, 81)
FILLERS = "one", "two", "three", "four", "five", "six", "seven", "eight"


def write_long_memory(folder: Path, count: int = 2000) -> Path:
    """Generated: a colour, 20 to 80 numbers, and then "which", whose tag is that colour.

    The colour is said twice, as training hides a word now and then.
    """
    choose, lines = random.Random(0).choice, []
    for _ in range(count):
        key = choose(COLOURS)
        words = [key, key, *(choose(FILLERS) for _ in range(choose(GAPS)))]
        lines += [*(f"{word}\tO" for word in words), f"which\tB-{key}", ""]
    with replacing(path := folder / "generated.conll") as file:
        file.write("\n".join(lines).encode())
    return path


@contextmanager
def claim(out: Path | None, data: Source | None, device: str) -> Iterator[tuple[Path, Source]]:
    """Hold a comparison's folder, and yield it with the data, which is generated if it is None."""
    name = "long-memory" if data is None else claims.default_name(data)
    new_folder = claims.new_folder(out, f"{name}-compared")
    with process_group(device) as (group, _), group.on_main(new_folder) as path:
        with group.fail_together():
            source = data or write_long_memory(path)
        try:
            yield path, source
        finally:
            if data is None and isinstance(source, Path) and not runs_in(path):
                source.unlink(missing_ok=True)


def variants(
    task: str,
    modality: str,
    chosen: Sequence[str | Cell],
    models: Sequence[Any],
    shared: Mapping[str, Any],
) -> dict[str, dict[str, Any]]:
    """Return each run's settings by the name of its folder, after checking them all."""
    if not chosen and not models:
        recipe = find_recipe(task, modality)
        is_recurrent = "cell" in recipe.choose_settings(recipe.infer_modality([], {}), [], {}, True)
        chosen, models = (list(cells.BY_NAME), []) if is_recurrent else ([], ["cnn", "feedforward"])
    runs: dict[str, dict[str, Any]] = {}
    for key, value in [*(("cell", cell) for cell in chosen), *(("model", m) for m in models)]:
        network = find_network(value) if key == "model" else None
        name = find_cell(value)[0] if key == "cell" else OWN + network.name if network else value
        options = {
            k: v for k, v in shared.items() if key == "cell" or name == "rnn" or k not in _RECURRENT
        }
        given, _ = settings.split_off_files(settings.parse({**options, key: name}))
        recipe = recipe_for(task, modality, given.get("model", ""))
        recipe.choose_settings(recipe.infer_modality([], given), [], given, True)
        folder = re.sub(r"[^\w.-]", "-", given[key].removeprefix(OWN))
        if network and not isinstance(value, str):  # modules of one class may well differ
            numbered = chain([folder], (f"{folder}-{number}" for number in count(2)))
            folder = next(free for free in numbered if free not in runs)
        if folder in runs:
            raise UserError(f"{name} is named twice. Name each cell or model once.")
        runs[folder] = {**options, key: network or value}
    return runs


def in_turn(
    runs: Mapping[str, Mapping[str, Any]],
    train: Callable[[str, Mapping[str, Any], float], RunRecord],
    clock: Clock,
) -> list[RunRecord]:
    """Train each run for an equal share of the time that is left, or for its epochs."""
    seconds = clock.left() / len(runs) if clock.minutes else 60 * MINUTES_EACH
    done = []
    for name, options in runs.items():
        length = {} if options.get("epochs") else {"minutes": max(seconds / 60, 1e-3)}
        try:
            done.append(train(name, {**options, **length}, time.perf_counter()))
        except UserError as error:
            share = f" Each of the {len(runs)} runs gets {seconds:.0f} s, and needs that much."
            error.args = (f"{name}: {error}{share if isinstance(error, TooLittleTime) else ''}",)
            raise
        if done[-1].history["ending"] == "interrupted":
            break
    return done


def standing(run: RunRecord) -> dict[str, Any]:
    """Return a run's row in a comparison, with its score on the validation split."""
    main_metric, epochs = run.pipeline.metric, run.history["epochs"]
    return {
        "name": run.path.resolve().name,
        "headline": main_metric,
        "score": run.scores[main_metric],
        "baseline": run.scores["baseline"][main_metric],
        "parameters": sum(parameter.numel() for parameter in run.pipeline.model.parameters()),
        "speed": run.history["speed"],
        "epochs": epochs[-1]["epoch"],
        "seconds": epochs[-1]["seconds"],
        "curve": epochs,
    }


def runs_in(folder: Path) -> list[Path]:
    """Return the runs in a folder that is not itself a run."""
    return [] if is_run_folder(folder) else sorted(filter(is_run_folder, folder.glob("*")))
