"""One whole run: read, train, score and save."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from netloupe import settings
from netloupe.data.request import Format, Request, Roles, Source
from netloupe.errors import collected_warnings
from netloupe.recipes.evaluation import EncodedDataset, warn_of_unseen
from netloupe.recipes.registry import reader_for
from netloupe.runs import claims, folder
from netloupe.training import checkpoints, summary
from netloupe.training.budget import Clock
from netloupe.training.distributed import ProcessGroup, assemble
from netloupe.training.loop import Loop
from netloupe.training.prepare import Earlier, Prepared, find_cell, prepare
from netloupe.training.progress import Display
from netloupe.training.transfer import frozen_head, warm_head


class Command(NamedTuple):
    task: str
    data: Source
    valid: Source | None
    out: Path | None
    columns: Roles
    options: Mapping[str, Any]
    resume: bool
    started: float


def train(command: Command, device: str, quiet: bool) -> folder.RunRecord:
    with assemble(device) as (group, place), Display(quiet or not group.leads) as display:
        devices = [place] * (place.type == "cuda")
        with torch.random.fork_rng(devices), torch.enable_grad(), ExitStack() as held_folder:
            return _train(command, group, place, display, held_folder)


def check(
    task: str, data: Source, valid: Source | None, columns: Roles, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Read, decode and split the data exactly as `train` would, and describe the result."""
    given, of_files = settings.split_off_files(settings.parse(options))
    request = Request(task, columns, Format(**of_files))
    with torch.random.fork_rng(devices=[]), collected_warnings(shown=True) as warnings:
        prepared = prepare(request, data, valid, given, None, Clock(0), Display(quiet=True))
    return summary.summarise(prepared, warnings)


def _prepared(
    command: Command, display: Display
) -> tuple[Prepared, dict[str, Any], folder.RunRecord | None, Clock]:
    """With the settings that were given, any run to resume, and the run's clock."""
    task, data, valid, out, columns, options, resume, started = command
    name, cell = (None, None) if options.get("cell") is None else find_cell(options["cell"])
    given, of_files = settings.split_off_files(settings.parse({**options, "cell": name}))
    request, settled = Request(task, columns, Format(**of_files)), None
    reader = reader_for(task, data)
    if earlier := checkpoints.earlier_run(out, data) if resume else None:
        checkpoints.check_command(earlier, task, given, cell)
        given, cell, origin = earlier.given, earlier.pipeline.cell, earlier.origin
        request = Request(task, columns, replace(origin.format, **of_files), None, origin.columns)
        settled = Earlier(earlier.pipeline, earlier.settings, origin)
        if "valid_share" not in earlier.settings and "valid" not in reader.splits(data):
            valid = valid or origin.part
    else:
        claims.check(out)
    if resume and not earlier:
        display.say("There is no checkpoint to resume from, so training starts at the beginning.")
    clock = Clock(given.get("minutes", 0), started)
    torch.manual_seed(given.get("seed", settings.Settings.seed))
    prepared = prepare(request, data, valid, given, cell, clock, display, settled)
    if earlier:
        checkpoints.check_data(earlier, prepared)
    return prepared, given, earlier, clock


def _train(
    command: Command,
    group: ProcessGroup,
    place: torch.device,
    display: Display,
    held_folder: ExitStack,
) -> folder.RunRecord:
    with group.together():
        prepared, given, earlier, clock = _prepared(command, display)
    pipeline, _, examples, held, origin, source, *_ = prepared
    seen = origin.trained, origin.digest, earlier and earlier.scores
    if any(theirs != seen for theirs in group.gather(seen)):
        raise group.error("Every machine needs the same data and, to resume, the same run.")
    if earlier and earlier.checkpoint is None:
        if (ending := earlier.history["ending"]) != "finished":
            raise group.error(f"{earlier.path} ended as {ending}, with no checkpoint. Train anew.")
        display.say(f"{earlier.path} has already finished.")
        return earlier
    claim = checkpoints.claim(command.out, command.data, earlier)
    path = held_folder.enter_context(group.led(claim))
    size = sum(parameter.numel() for parameter in pipeline.model.parameters())
    display.say(summary.lines(summary.summarise(prepared, ()), command.data))
    display.say(_opening(prepared, size, group))
    clock.plan_to_save(size)
    pipeline.model.to(place)
    if source and pipeline.settings.freeze:
        pipeline, examples, held = frozen_head(pipeline, source, examples, held, clock, display)
    elif source and not earlier:
        warm_head(pipeline, source, examples, clock, display)
    keeper = checkpoints.Checkpointer(path, prepared, given)
    loop = Loop(
        pipeline, EncodedDataset(pipeline, examples), held, clock, display, group, keeper.keep
    )
    if earlier and earlier.checkpoint:
        loop.restore(earlier.checkpoint)
        display.say(f"Resuming {path} at epoch {loop.epoch:g}.")
    best = loop.run()
    prepared.pipeline.model.cpu()
    warn_of_unseen(pipeline.task, [example.target for example in held])
    run = keeper.describe(loop, best, loop.left_off)
    with group.together():
        return keeper.save(run) if group.leads else run


def _opening(prepared: Prepared, size: int, group: ProcessGroup) -> str:
    processes = f", in {group.size} processes" if group.size > 1 else ""
    return (
        f"Training on {len(prepared.train):,} {prepared.pipeline.modality.noun} and validating on "
        f"{len(prepared.valid):,}: {prepared.pipeline.title}, {size:,} parameters{processes}."
    )
