"""One whole run: read, train, score and save."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from netloupe import settings
from netloupe.data.examples import Example
from netloupe.data.request import Format, Request, Roles, Source
from netloupe.errors import collected_warnings
from netloupe.recipes.evaluation import EncodedDataset, warn_of_unseen
from netloupe.recipes.registry import reader_for
from netloupe.runs import claims, folder
from netloupe.runs.history import Checkpoint
from netloupe.training import resume, summary
from netloupe.training.callbacks.budget import ProgressBar, TimeBudget
from netloupe.training.callbacks.checkpoints import Checkpointer, Interrupt, deferred
from netloupe.training.callbacks.mirror import MirrorTest
from netloupe.training.callbacks.validation import Validation, WeightAveraging
from netloupe.training.clock import Clock
from netloupe.training.display import Display
from netloupe.training.distributed import ProcessGroup, process_group
from netloupe.training.loop import Trainer
from netloupe.training.prepare import Earlier, Prepared, find_cell, prepare
from netloupe.training.transfer import frozen_head, warm_head
from netloupe.training.writer import RunWriter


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
    with process_group(device) as (group, place), Display(quiet or not group.is_main) as display:
        gpus = [place] if place.type == "cuda" else []
        with torch.random.fork_rng(gpus), torch.enable_grad():
            return _train(command, group, place, display)


def check(
    task: str, data: Source, valid: Source | None, columns: Roles, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Read, decode and split the data exactly as `train` would, and describe the result."""
    options, of_files = settings.split_off_files(settings.parse(options))
    request = Request(task, columns, Format(**of_files))
    with torch.random.fork_rng(devices=[]), collected_warnings(shown=True) as warnings:
        prepared = prepare(request, data, valid, options, None, Clock(0), Display(quiet=True))
    return summary.summarise(prepared, warnings)


def _train(
    command: Command, group: ProcessGroup, device: torch.device, display: Display
) -> folder.RunRecord:
    with group.fail_together():
        prepared, options, earlier, clock = _prepare(command, display)
    seen = prepared.origin.trained, prepared.origin.digest, earlier and earlier.scores
    if any(theirs != seen for theirs in group.all_gather(seen)):
        raise group.error("Every machine needs the same data and, to resume, the same run.")
    if earlier and earlier.checkpoint is None:
        if (ending := earlier.history["ending"]) != "finished":
            raise group.error(f"{earlier.path} ended as {ending}, with no checkpoint. Train anew.")
        display.say(f"{earlier.path} has already finished.")
        return earlier
    with group.on_main(resume.claim(command.out, command.data, earlier)) as path:
        size = sum(parameter.numel() for parameter in prepared.pipeline.model.parameters())
        display.say(summary.lines(summary.summarise(prepared, ()), command.data))
        display.say(_opening(prepared, size, group))
        clock.plan_to_save(size)
        prepared.pipeline.model.to(device)
        writer = RunWriter(path, prepared, options)
        if prepared.source and prepared.pipeline.settings.freeze:
            prepared = frozen_head(prepared, clock, display)
        elif prepared.source and not earlier:
            warm_head(prepared, clock, display)
        trainer = Trainer(EncodedDataset(prepared.pipeline, prepared.train), group, clock, display)
        run = _fit(trainer, prepared.valid, writer, earlier.checkpoint if earlier else None)
        run.pipeline.model.cpu()
        with group.fail_together(), deferred():  # Ctrl-C must not interrupt the saving
            return writer.save(run) if group.is_main else run


def _fit(
    trainer: Trainer, valid: list[Example], writer: RunWriter, checkpoint: Checkpoint | None
) -> folder.RunRecord:
    """Train with every callback, and leave the model with its best weights."""
    averaging = WeightAveraging(trainer)
    validation = Validation(trainer, averaging, valid)
    budget = TimeBudget(trainer, validation)
    checkpointer = Checkpointer(trainer, validation, budget, writer)
    mirror, bar = MirrorTest(trainer, budget), ProgressBar(trainer, budget)
    if checkpoint:
        epoch = round(checkpoint.facts["step"] / trainer.loader.steps, 3)
        trainer.display.say(f"Resuming {writer.path} at epoch {epoch:g}.")
    with deferred() as ctrl_c:
        interrupt = Interrupt(trainer, ctrl_c)
        # The budget says when to validate, and restoring the validation overwrites the average.
        callbacks = [interrupt, checkpointer, budget, validation, averaging, mirror, bar]
        trainer.fit(callbacks, checkpoint)
    budget.shorten_last_validation()
    best = validation.finish()
    warn_of_unseen(trainer.pipeline.task, [example.target for example in valid])
    return writer.record(trainer.history, best, interrupt.checkpoint)


def _prepare(
    command: Command, display: Display
) -> tuple[Prepared, dict[str, Any], folder.RunRecord | None, Clock]:
    """Return the data and pipeline, the user's settings, any run to resume, and the clock."""
    task, data, valid, options = command.task, command.data, command.valid, command.options
    name, cell = (None, None) if options.get("cell") is None else find_cell(options["cell"])
    options, of_files = settings.split_off_files(settings.parse({**options, "cell": name}))
    request, settled = Request(task, command.columns, Format(**of_files)), None
    reader = reader_for(task, data)
    if earlier := resume.earlier_run(command.out, data) if command.resume else None:
        resume.check_command(earlier, task, options, cell)
        options, cell, origin = earlier.given, earlier.pipeline.cell, earlier.origin
        format = replace(origin.format, **of_files)
        request = Request(task, command.columns, format, None, origin.columns)
        settled = Earlier(earlier.pipeline, earlier.settings, origin)
        if "valid_share" not in earlier.settings and "valid" not in reader.splits(data):
            valid = valid or origin.part
    else:
        claims.check(command.out)
    if command.resume and not earlier:
        display.say("There is no checkpoint to resume from, so training starts at the beginning.")
    clock = Clock(options.get("minutes", 0), command.started)
    torch.manual_seed(options.get("seed", settings.Settings.seed))
    prepared = prepare(request, data, valid, options, cell, clock, display, settled)
    if earlier:
        resume.check_data(earlier, prepared)
    return prepared, options, earlier, clock


def _opening(prepared: Prepared, size: int, group: ProcessGroup) -> str:
    processes = f", in {group.world_size} processes" if group.world_size > 1 else ""
    return (
        f"Training on {len(prepared.train):,} {prepared.pipeline.modality.noun} and validating on "
        f"{len(prepared.valid):,}: {prepared.pipeline.title}, {size:,} parameters{processes}."
    )
