"""Writing a run while it trains, and finding it again for `--resume`.

A checkpoint is a whole run that opens like any other, with the loop's state beside it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from netloupe.data.examples import evenly
from netloupe.data.files import resolved
from netloupe.errors import UserError, log
from netloupe.nn import Cell
from netloupe.training import folder
from netloupe.training.history import Checkpoint
from netloupe.training.loop import TIMED_SAMPLE, Loop
from netloupe.training.prepare import Prepared
from netloupe.training.scoring import Encoded, Judgement, confusions, judge, scorecard


def earlier_run(out: Path | None, data: Path) -> folder.Saved | None:
    """The one in `out`, or the last of this data's in the folders that runs get by default."""
    for path in reversed(folder.usual_folders(data)) if out is None else [out]:
        if (path / "run.json").exists():
            run = folder.load(path, resuming=True)
            if out or run.origin.data == resolved(data):
                return run
    return None


def check_command(
    run: folder.Saved, task: str, given: Mapping[str, Any], cell: Cell | None
) -> None:
    """A setting may be left out, but not changed."""
    was = {**run.settings, "task": run.job.task.name}
    changes = [
        f"{key} was {was.get(key, 'not set')} and is now {value}"
        for key, value in {**given, "task": task}.items()
        if was.get(key) != value
    ]
    if cell is not None and cell != run.job.cell:
        changes.append("the cell's equations differ")
    if changes:
        raise UserError(
            f"{run.path} cannot be resumed with other settings: {'; '.join(changes)}. Repeat the "
            "first command with --resume, or train anew with another --out."
        )


def check_data(run: folder.Saved, prepared: Prepared) -> None:
    then, now = run.origin, prepared.origin
    if (then.trained, then.digest) != (now.trained, now.digest):
        changed = now.data if then.trained != now.trained else now.part
        raise UserError(
            f"{run.path} cannot be resumed, as the examples in {changed} are not those that it "
            "began with. Restore them, or train anew with another --out."
        )
    if run.settings != prepared.chosen:
        raise UserError(f"{run.path} was begun by a netloupe with other defaults. Train anew.")


class Keeper:
    """Writes one run's folder, again and again."""

    def __init__(self, path: Path, prepared: Prepared, given: Mapping[str, Any], owns: bool):
        self.path, self.prepared, self.given, self.owns = path, prepared, dict(given), owns
        self.has_failed = False

    def describe(self, loop: Loop, best: Judgement, state: Checkpoint | None) -> folder.Saved:
        job, chosen, _, held, origin, source = self.prepared
        if len(best.predictions) < len(held):
            held = list(evenly(held, TIMED_SAMPLE))
        return folder.Saved(
            self.path, job, chosen, loop.history.to_json(), scorecard(job, held, best.predictions),
            confusions(job, held, best.predictions), origin,
            None if source is None or job.settings.freeze else source.backbone, self.given, state,
        )  # fmt: skip

    def keep(self, loop: Loop, state: Checkpoint) -> None:
        """Before the first validation, a sample stands in for it. Training outlives a failure."""
        history, weights = loop.history, dict[str, Any]()
        if loop.best is None:
            best = judge(Encoded(loop.job, evenly(loop.valid.examples, TIMED_SAMPLE)))
            if not best.is_finite:
                return
            history = replace(history, epochs=[loop.entry(best)], best_epoch=loop.epoch)
        else:
            best, weights = loop.best
        told = replace(history, ending="unfinished").to_json()
        try:
            self.save(self.describe(loop, best, state)._replace(history=told), weights)
        except UserError as error:
            if not self.has_failed:
                log.warning(f"Training goes on without a new checkpoint. {error}")
            self.has_failed = True

    def save(self, run: folder.Saved, weights: Mapping[str, Any] | None = None) -> folder.Saved:
        if not self.owns and not folder.is_free(self.path):
            self.path = folder.choose_folder(None, run.origin.data)
            log.warning(f"Another run has filled the folder, so this is saved in {self.path}.")
        run = run._replace(path=self.path)
        try:
            folder.save(run, weights)
        except OSError as error:
            if run.history["ending"] == "interrupted" and run.checkpoint and not self.owns:
                log.warning(f"{error.strerror}, so the run is saved without the means to resume.")
                return self.save(run._replace(checkpoint=None))
            cure = "Make room, and add --resume to go on from the last checkpoint."
            raise UserError(
                f"{self.path} cannot be written: {error.strerror}. {cure if self.owns else ''}"
            ) from None
        self.owns = True
        return run
