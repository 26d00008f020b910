"""One whole run: read, train, score and save."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from netloupe import settings
from netloupe.data.examples import Example
from netloupe.data.request import Format, Frame, Request, Roles, Source
from netloupe.errors import UserError, collected_warnings
from netloupe.models.own import OwnNetwork
from netloupe.recipes.evaluation import EncodedDataset, warn_of_unseen
from netloupe.recipes.own import OWN, find_network
from netloupe.recipes.registry import reader_for
from netloupe.runs import claims, folder
from netloupe.runs.history import Checkpoint
from netloupe.training import resume, summary, warm_start
from netloupe.training.callbacks.budget import ProgressBar, TimeBudget
from netloupe.training.callbacks.checkpoints import Checkpointer, Interrupt, deferred
from netloupe.training.callbacks.mirror import MirrorTest
from netloupe.training.callbacks.reports import Listener, Reporter
from netloupe.training.callbacks.validation import Validation, WeightAveraging
from netloupe.training.clock import Clock
from netloupe.training.display import Display
from netloupe.training.distributed import ProcessGroup, process_group
from netloupe.training.loop import Trainer
from netloupe.training.prepare import Given, Prepared, find_cell, prepare
from netloupe.training.redrawing import RedrawnRows
from netloupe.training.transfer import frozen_head, warm_head
from netloupe.training.writer import RunWriter


class Command(NamedTuple):
    task: str
    data: Source
    valid: Source | None
    columns: Roles
    options: Mapping[str, Any]  # in which `cell` and `model` may be the user's own
    init: Path | None = None
    out: Path | None = None
    resume: bool = False
    started: float | None = None
    callbacks: Sequence[Listener] = ()


def train(command: Command, device: str, quiet: bool) -> folder.RunRecord:
    with process_group(device) as (group, place), Display(quiet or not group.is_main) as display:
        gpus = [place] if place.type == "cuda" else []
        with torch.random.fork_rng(gpus), torch.enable_grad():
            return _train(command, group, place, display)


def check(command: Command) -> dict[str, Any]:
    """Read, decode and split the data exactly as `train` would, and describe the result."""
    with torch.random.fork_rng(devices=[]), collected_warnings(shown=True) as warnings:
        request, options, given = _settle(command)
        data, valid, quiet = command.data, command.valid, Display(quiet=True)
        prepared = prepare(request, data, valid, options, given, Clock(0), quiet)
    return summary.summarise(prepared, warnings)


def _train(
    command: Command, group: ProcessGroup, device: torch.device, display: Display
) -> folder.RunRecord:
    with group.fail_together():
        prepared, options, given, clock = _prepare(command, display)
    earlier, model = given.resumed, prepared.pipeline.model
    seen = prepared.origin.trained, prepared.origin.digest, earlier and earlier.scores
    if any(theirs != seen for theirs in group.all_gather(seen)):
        raise group.error("Every machine needs the same data and, to resume, the same run.")
    if earlier and earlier.checkpoint is None:
        if (ending := earlier.history["ending"]) != "finished":
            raise group.error(f"{earlier.path} ended as {ending}, with no checkpoint. Train anew.")
        display.say(f"{earlier.path} has already finished.")
        if given.network:
            given.network.receive(model)
        return earlier
    with group.on_main(resume.claim(command.out, command.data, earlier)) as path:
        size = sum(parameter.numel() for parameter in prepared.pipeline.model.parameters())
        display.say(summary.lines(summary.summarise(prepared, ()), command.data))
        display.say(_opening(prepared, given, size, group))
        clock.plan_to_save(size)
        prepared.pipeline.model.to(device)
        writer = RunWriter(path, prepared, options)
        if prepared.source and prepared.pipeline.settings.freeze:
            prepared = frozen_head(prepared, clock, display)
        elif prepared.source and not earlier and not given.start:
            warm_head(prepared, clock, display)
        trainer = Trainer(EncodedDataset(prepared.pipeline, prepared.train), group, clock, display)
        if prepared.reading.redraw and not prepared.pipeline.settings.freeze:
            data = trainer.loader.data
            data.inputs = RedrawnRows(trainer, prepared.reading.redraw, data.inputs.lengths)
        checkpoint = earlier.checkpoint if earlier else None
        run = _fit(trainer, prepared.valid, writer, checkpoint, command.callbacks)
        run.pipeline.model.cpu()
        if given.network:
            given.network.receive(model)
        with group.fail_together(), deferred():  # Ctrl-C must not interrupt the saving
            return writer.save(run) if group.is_main else run


def _fit(
    trainer: Trainer,
    valid: list[Example],
    writer: RunWriter,
    checkpoint: Checkpoint | None,
    listeners: Sequence[Listener],
) -> folder.RunRecord:
    """Train with every callback, and leave the model with its best weights."""
    averaging = WeightAveraging(trainer)
    validation = Validation(trainer, averaging, valid)
    budget = TimeBudget(trainer, validation)
    checkpointer = Checkpointer(trainer, validation, budget, writer)
    mirror, bar = MirrorTest(trainer, budget), ProgressBar(trainer, budget)
    reporter = Reporter(trainer, listeners)
    if checkpoint:
        epoch = round(checkpoint.facts["step"] / trainer.loader.steps, 3)
        trainer.display.say(f"Resuming {writer.path} at epoch {epoch:g}.")
    with deferred() as ctrl_c:
        interrupt = Interrupt(trainer, ctrl_c)
        # The budget says when to validate, and restoring the validation overwrites the average.
        callbacks = [interrupt, checkpointer, budget, validation, averaging, mirror, reporter, bar]
        trainer.fit(callbacks, checkpoint)
    budget.shorten_last_validation()
    best = validation.finish()
    reporter.on_epoch_end()
    warn_of_unseen(trainer.pipeline.task, [example.target for example in valid])
    return writer.record(trainer.history, best, interrupt.checkpoint)


def _settle(command: Command) -> tuple[Request, dict[str, Any], Given]:
    """Return how to read the data, the user's settings, and what else the run starts from."""
    task, options = command.task, dict(command.options)
    cell, network = None, find_network(options.get("model"))
    if options.get("cell") is not None:
        options["cell"], cell = find_cell(options["cell"])
    if network:
        options["model"] = OWN + network.name
    options, of_files = settings.split_off_files(settings.parse(options))
    if command.resume and (earlier := resume.earlier_run(command.out, command.data, network)):
        resume.check_command(earlier, task, options, cell)
        format = replace(earlier.origin.format, **of_files)
        request = Request(task, command.columns, format, None, earlier.origin.columns)
        return request, earlier.given, Given(earlier.pipeline.cell, network, None, earlier)
    if command.init is None:
        return Request(task, command.columns, Format(**of_files)), options, Given(cell, network)
    start = folder.read(command.init)
    options = warm_start.inherited_options(start, task, options, cell)
    format = replace(start.origin.format_for(command.data), **of_files)
    request = Request(task, command.columns, format, None, start.origin.columns)
    return request, options, Given(start.cell, network, start)


def _prepare(command: Command, display: Display) -> tuple[Prepared, dict[str, Any], Given, Clock]:
    """Return the data and pipeline, the user's settings, what else was given, and the clock."""
    data, valid, reader = command.data, command.valid, reader_for(command.task, command.data)
    request, options, given = _settle(command)
    if not (earlier := given.resumed):
        claims.check(command.out)
    elif not valid and "valid_share" not in earlier.settings and "valid" not in reader.splits(data):
        valid = earlier.origin.part
        if isinstance(valid, Frame):
            raise UserError(f"{earlier.path} does not keep its validation data. Give valid= again.")
    if command.resume and not earlier:
        display.say("There is no checkpoint to resume from, so training starts at the beginning.")
    clock = Clock(options.get("minutes", 0), command.started)
    torch.manual_seed(options.get("seed", settings.Settings.seed))
    prepared = prepare(request, data, valid, options, given, clock, display)
    if earlier:
        resume.check_data(earlier, prepared)
    return prepared, options, given, clock


def _opening(prepared: Prepared, given: Given, size: int, group: ProcessGroup) -> str:
    pipeline = prepared.pipeline
    processes = f", in {group.world_size} processes" if group.world_size > 1 else ""
    lines = [
        f"Training on {len(prepared.train):,} {pipeline.modality.noun} and validating on "
        f"{len(prepared.valid):,}: {pipeline.title}, {size:,} parameters{processes}."
    ]
    if isinstance(pipeline.model, OwnNetwork):
        lines.append(f"Your network gets {pipeline.model.contract.describe_input()}.")
    if given.start:
        lines.append(f"It starts from the weights of {given.start.path}.")
    return "\n".join(lines)
