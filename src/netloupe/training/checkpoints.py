"""Writing a run while it trains, and finding it again for `--resume`.

A checkpoint is a whole run that opens like any other, with the loop's state beside it.
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from netloupe.data.cache import cache_folder
from netloupe.data.examples import evenly
from netloupe.data.request import Source, resolved
from netloupe.errors import SaveError, UserError, log
from netloupe.nn import Cell
from netloupe.recipes.evaluation import EncodedDataset, EvalResult, confusions, evaluate, scorecard
from netloupe.runs import claims, folder
from netloupe.runs.history import Checkpoint
from netloupe.training.interrupts import deferred
from netloupe.training.loop import TIMED_SAMPLE, Loop
from netloupe.training.prepare import Prepared


def earlier_run(out: Path | None, data: Source) -> folder.RunRecord | None:
    """The one in `out`, or the last of this data's in the folders that runs get by default."""
    for path in [out] if out else reversed(claims.default_folders(claims.default_name(data))):
        if (path / "run.json").exists():
            run = folder.load(path, resuming=True)
            if out or run.origin.data == resolved(data):
                return run
    return None


@contextmanager
def claim(out: Path | None, data: Source, earlier: folder.RunRecord | None) -> Iterator[Path]:
    """Hold the folder that a run will be written to: a new one, or that of the `earlier` run."""
    if earlier is None:
        with claims.new_folder(out, claims.default_name(data)) as path:
            yield path
        return
    with claims.holding(earlier.path):
        if folder.read_record(earlier.path).get("history") != earlier.history:
            raise UserError(
                f"Another process went on with {earlier.path} while this one read the data. Repeat "
                "the command to go on from its newest checkpoint."
            )
        yield earlier.path


def check_command(
    run: folder.RunRecord, task: str, given: Mapping[str, Any], cell: Cell | None
) -> None:
    """A setting may be left out, but not changed."""
    was = {**run.settings, "task": run.pipeline.task.name}
    changes = [
        f"{key} was {was.get(key, 'not set')} and is now {value}"
        for key, value in {**given, "task": task}.items()
        if was.get(key) != value
    ]
    if cell is not None and cell != run.pipeline.cell:
        changes.append("the cell's equations differ")
    if changes:
        raise UserError(
            f"{run.path} cannot be resumed with other settings: {'; '.join(changes)}. Repeat the "
            "first command with --resume, or train anew with another --out."
        )


def check_data(run: folder.RunRecord, prepared: Prepared) -> None:
    then, now = run.origin, prepared.origin
    if (then.trained, then.digest) != (now.trained, now.digest):
        changed = now.data if then.trained != now.trained else now.part
        raise UserError(
            f"{run.path} cannot be resumed, as the examples in {changed} are not those that it "
            "began with. Restore them, or train anew with another --out."
        )


class Checkpointer:
    """Writes one run into its claimed folder, again and again.

    While that folder cannot be written, the run goes to a spare folder elsewhere.
    """

    def __init__(self, path: Path, prepared: Prepared, given: Mapping[str, Any]):
        self.path, self.prepared, self.given = path, prepared, dict(given)
        self.spare: Path | None = None  # it is set only while it holds the newest save
        self._warned: set[str] = set()

    def describe(self, loop: Loop, best: EvalResult, state: Checkpoint | None) -> folder.RunRecord:
        pipeline, chosen, _, held, origin, source, *_ = self.prepared
        held = list(evenly(held, len(best.predictions)))  # a short run may not score them all
        return folder.RunRecord(
            self.path, pipeline, chosen, loop.history.to_json(), scorecard(pipeline, held, best.predictions),
            confusions(pipeline, held, best.predictions), origin,
            None if source is None or pipeline.settings.freeze else source.backbone, self.given, state,
        )  # fmt: skip

    def keep(self, loop: Loop, state: Checkpoint) -> None:
        """Before the first validation, a sample stands in for it. Training outlives a failure."""
        history, weights = loop.history, dict[str, Any]()
        if loop.best is None:
            best = evaluate(
                EncodedDataset(loop.pipeline, evenly(loop.valid.examples, TIMED_SAMPLE))
            )
            if not best.is_finite:
                return
            history = replace(history, epochs=[loop.entry(best)], best_epoch=loop.epoch)
        else:
            best, weights = loop.best
        told = replace(history, ending="unfinished").to_json()
        run = self.describe(loop, best, state)._replace(history=told)
        try:
            self._write(run, weights)
        except OSError as error:
            result = (
                f"Checkpoints go to {self.spare} until it can."
                if self._write_spare(run, weights)
                else "Training goes on without a new checkpoint."
            )
            if (warning := f"{self._problem(error)} {result}") not in self._warned:
                log.warning(warning)
                self._warned.add(warning)

    def save(self, run: folder.RunRecord) -> folder.RunRecord:
        """Write the run as training left it, or raise a `SaveError` that says where it is."""
        with deferred():  # a Ctrl-C now would throw away what it is meant to keep
            try:
                self._write(run)
            except OSError as error:
                return self._rescue(run, self._problem(error))
        return run

    def _rescue(self, run: folder.RunRecord, problem: str) -> folder.RunRecord:
        """Save as much of the run as there is room for, but never over a checkpoint."""
        if self._write_spare(run):
            raise self._moved(run, problem)
        has_checkpoint = (self.path / "run.json").exists()
        last_checkpoint = self.spare or (self.path if has_checkpoint else None)
        if run.checkpoint and not last_checkpoint:
            lighter = run._replace(checkpoint=None)
            with suppress(OSError):
                self._write(lighter)
                log.warning("There is no room for a checkpoint, so the run cannot be resumed.")
                return lighter
            if self._write_spare(lighter):
                raise self._moved(run, problem)
        cure = (
            f"Make room, and go on from the last checkpoint with --resume --out {last_checkpoint}."
            if last_checkpoint
            else "Make room, and train again."
        )
        error = SaveError(
            f"{problem} Nor can the cache or the temporary folder. {cure} In Python, this error's "
            "`run` is the trained run, and `run.save(folder)` writes it."
        )
        error.run = run
        raise error

    def _moved(self, run: folder.RunRecord, problem: str) -> SaveError:
        assert self.spare is not None
        error = SaveError(
            f"{problem} The run is saved in {self.spare} instead. Move it to a lasting place."
        )
        error.run = run._replace(path=self.spare)
        return error

    def _problem(self, error: OSError) -> str:
        return f"{self.path} cannot be written: {error.strerror}."

    def _write(self, run: folder.RunRecord, weights: Mapping[str, Any] | None = None) -> None:
        folder.save(run, weights)
        self._replace_spare(None)

    def _write_spare(self, run: folder.RunRecord, weights: Mapping[str, Any] | None = None) -> bool:
        """Save in the first spare folder that has room, and return whether there was one."""
        for path in self._spare_folders():
            try:
                folder.save(run._replace(path=path), weights)
            except OSError:
                with suppress(OSError):
                    path.rmdir()
            else:
                self._replace_spare(path)
                return True
        return False

    def _spare_folders(self) -> Iterator[Path]:
        """Yield the one in use, and then new ones that only this user can read."""
        if self.spare:
            yield self.spare
        prefix = f"netloupe-{self.path.resolve().name[:40]}-"
        with suppress(OSError):
            cache_folder().mkdir(0o700, parents=True, exist_ok=True)
            yield Path(tempfile.mkdtemp(prefix=prefix, dir=cache_folder()))
        with suppress(OSError):
            yield Path(tempfile.mkdtemp(prefix=prefix))

    def _replace_spare(self, newer: Path | None) -> None:
        if self.spare and self.spare != newer:
            shutil.rmtree(self.spare, ignore_errors=True)
        self.spare = newer
