"""One whole run: read, train, score and save."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from netloupe import settings
from netloupe.errors import UserError, listing, log
from netloupe.tasks.jobs import Columns, pair_for
from netloupe.training import folder
from netloupe.training.budget import Clock
from netloupe.training.loop import Loop
from netloupe.training.prepare import find_cell, prepare
from netloupe.training.progress import Display
from netloupe.training.scoring import Encoded, confusions, scorecard
from netloupe.training.transfer import head_loop, warm_head


def train(
    task: str,
    data: Path,
    valid: Path | None,
    out: Path | None,
    columns: Columns,
    options: Mapping[str, Any],
    device: str,
    quiet: bool,
    started: float,
) -> folder.Saved:
    pair = pair_for(task, data, columns)
    name, cell = (None, None) if options.get("cell") is None else find_cell(options["cell"])
    given = settings.parse({**options, "cell": name})
    clock, place = Clock(given.get("minutes", 0), started), _device(device)
    path = folder.choose_folder(out, data)
    with Display(quiet) as display, torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(given.get("seed", settings.Settings.seed))
        job, chosen, examples, held, origin, source = prepare(
            pair, data, valid, columns, given, cell, clock, display
        )
        size = sum(parameter.numel() for parameter in job.model.parameters())
        read, answer, *more = origin.columns
        display.say(
            f"Training on {len(examples):,} {job.kind.noun} and validating on {len(held):,}: "
            f"{job.title}, {size:,} parameters."
            + f" Reading {listing([repr(name) for name in (read, *more)])}" * bool(read)
            + f" to predict {answer!r}" * bool(read and answer)
            + "." * bool(read)
        )
        clock.plan_to_save(size)
        job.model.to(place)
        before = None if source is None or job.settings.freeze else source.backbone
        if source and job.settings.freeze:
            loop = head_loop(job, source, examples, held, clock, display)
        else:
            if source:
                warm_head(job, source, examples, clock, display)
            loop = Loop(job, Encoded(job, examples), Encoded(job, held), clock, display)
        best = loop.run()
    job.model.cpu()
    scores = scorecard(job, held, best.predictions)
    if path.exists() and any(path.iterdir()):  # another run took the folder in the meantime
        path = folder.choose_folder(None, data)
        log.warning(f"The run's folder was filled while it trained, so it is saved in {path}.")
    mixed_up = confusions(job, held, best.predictions)
    run = folder.Saved(path, job, chosen, loop.history.to_json(), scores, mixed_up, origin, before)
    folder.save(run)
    return run


def _device(name: str) -> torch.device:
    try:
        return torch.empty(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise UserError(
            f"The device {name!r} cannot be used: {reason}. Try --device cpu."
        ) from None
