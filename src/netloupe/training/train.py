"""One whole run: read, train, score and save."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from netloupe import settings
from netloupe.data.examples import evenly
from netloupe.data.table.readers import parsing_once
from netloupe.errors import listing
from netloupe.tasks.jobs import Columns, pair_for
from netloupe.training import checkpoints, folder
from netloupe.training.budget import Clock
from netloupe.training.loop import Loop
from netloupe.training.prepare import Prepared, find_cell, prepare
from netloupe.training.progress import Display
from netloupe.training.scoring import Encoded, warn_of_unseen
from netloupe.training.team import Team, assemble
from netloupe.training.transfer import frozen_head, warm_head


class Command(NamedTuple):
    task: str
    data: Path
    valid: Path | None
    out: Path | None
    columns: Columns
    options: Mapping[str, Any]
    resume: bool
    started: float


def train(command: Command, device: str, quiet: bool) -> folder.Saved:
    with assemble(device) as (team, place), Display(quiet or not team.leads) as display:
        devices = [place] * (place.type == "cuda")
        with torch.random.fork_rng(devices), torch.enable_grad():
            return _train(command, team, place, display)


def _prepared(
    command: Command, display: Display
) -> tuple[Prepared, dict[str, Any], folder.Saved | None, Path, Clock]:
    """With the settings that were given, any run to resume, the run's folder and its clock."""
    task, data, valid, out, columns, options, resume, started = command
    name, cell = (None, None) if options.get("cell") is None else find_cell(options["cell"])
    given = settings.parse({**options, "cell": name})
    if earlier := checkpoints.earlier_run(out, data) if resume else None:
        checkpoints.check_command(earlier, task, given, cell)
        given, cell, origin = earlier.given, earlier.job.cell, earlier.origin
        columns = columns if any(columns) else origin.columns
        if "valid_share" not in earlier.settings and "valid" not in earlier.job.pair.parts(data):
            valid = valid or origin.part
    path = earlier.path if earlier else folder.choose_folder(out, data)
    if resume and not earlier:
        display.say("There is no checkpoint to resume from, so training starts at the beginning.")
    clock = Clock(given.get("minutes", 0), started)
    torch.manual_seed(given.get("seed", settings.Settings.seed))
    with parsing_once():
        pair = pair_for(task, data, columns)
        prepared = prepare(pair, data, valid, columns, given, cell, clock, display)
    if earlier:
        checkpoints.check_data(earlier, prepared)
    return prepared, given, earlier, path, clock


def _train(command: Command, team: Team, place: torch.device, display: Display) -> folder.Saved:
    with team.together():
        prepared, given, earlier, path, clock = _prepared(command, display)
    job, _, examples, held, origin, source = prepared
    seen = origin.trained, origin.digest, earlier and earlier.scores
    if any(theirs != seen for theirs in team.gather(seen)):
        raise team.error("Every machine needs the same data and, to resume, the same run.")
    if earlier and earlier.checkpoint is None:
        if (ending := earlier.history["ending"]) != "finished":
            raise team.error(f"{path} ended as {ending}, with no checkpoint. Train anew.")
        display.say(f"{path} has already finished.")
        return earlier
    size = sum(parameter.numel() for parameter in job.model.parameters())
    display.say(_opening(prepared, size, team))
    clock.plan_to_save(size)
    job.model.to(place)
    if source and job.settings.freeze:
        job, examples, held = frozen_head(job, source, examples, held, clock, display)
    elif source and not earlier:
        warm_head(job, source, examples, clock, display)
    keeper = checkpoints.Keeper(path, prepared, given, owns=bool(earlier))
    loop = Loop(job, Encoded(job, examples), held, clock, display, team, keeper.keep)
    if earlier and earlier.checkpoint:
        loop.restore(earlier.checkpoint)
        display.say(f"Resuming {path} at epoch {loop.epoch:g}.")
    best = loop.run()
    scored = evenly(prepared.valid, len(best.predictions))  # a short run may not score them all
    keeper.prepared = prepared._replace(valid=list(scored))
    prepared.job.model.cpu()
    warn_of_unseen(job.task, [example.target for example in held])
    run = keeper.describe(loop, best, loop.left_off)
    with team.together():
        run = keeper.save(run) if team.leads else run
    return run._replace(path=team.agree(run.path))


def _opening(prepared: Prepared, size: int, team: Team) -> str:
    job, (read, answer, *more) = prepared.job, prepared.origin.columns
    return (
        f"Training on {len(prepared.train):,} {job.kind.noun} and validating on "
        f"{len(prepared.valid):,}: {job.title}, {size:,} parameters"
        + f", in {team.size} processes" * (team.size > 1)
        + f". Reading {listing([repr(name) for name in (read, *more)])}" * bool(read)
        + f" to predict {answer!r}" * bool(read and answer)
        + "."
    )
