"""Writing a run while it trains and when it ends, even if its own folder has no room."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from netloupe.data.cache import cache_folder
from netloupe.data.examples import evenly
from netloupe.errors import SaveError, log
from netloupe.recipes.evaluation import EvalResult, confusions, scorecard
from netloupe.runs import folder
from netloupe.runs.history import Checkpoint, History
from netloupe.training.prepare import Prepared


class RunWriter:
    """Writes one run into its claimed folder, or into a spare one while that cannot be written."""

    def __init__(self, path: Path, prepared: Prepared, options: Mapping[str, Any]) -> None:
        self.path, self.prepared, self.options = path, prepared, dict(options)
        self.spare: Path | None = None  # it is set only while it holds the newest save
        self._warned: set[str] = set()

    def record(
        self, history: History, best: EvalResult, checkpoint: Checkpoint | None
    ) -> folder.RunRecord:
        pipeline, source = self.prepared.pipeline, self.prepared.source
        scored = evenly(self.prepared.valid, len(best.predictions))  # all, unless time was short
        return folder.RunRecord(
            path=self.path,
            pipeline=pipeline,
            settings=self.prepared.chosen,
            history=history.to_json(),
            scores=scorecard(pipeline, scored, best.predictions),
            confusions=confusions(pipeline, scored, best.predictions),
            origin=self.prepared.origin,
            source=None if source is None or pipeline.settings.freeze else source.backbone,
            given=self.options,
            checkpoint=checkpoint,
        )

    def save_checkpoint(self, run: folder.RunRecord, weights: Mapping[str, Any] | None) -> None:
        """Write an unfinished run. A failure only warns, so that training goes on."""
        try:
            self._write(run, weights)
        except OSError as error:
            outcome = "Training goes on without a new checkpoint."
            if self._write_spare(run, weights):
                outcome = f"Checkpoints go to {self.spare} until it can."
            if (warning := f"{self._problem(error)} {outcome}") not in self._warned:
                log.warning(warning)
                self._warned.add(warning)

    def save(self, run: folder.RunRecord) -> folder.RunRecord:
        """Write the run as training left it, or raise a `SaveError` that says where it is."""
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
        cure = "train again"
        if last_checkpoint:
            cure = f"go on from the last checkpoint with --resume --out {last_checkpoint}"
        error = SaveError(
            f"{problem} Nor can the cache or the temporary folder. Make room, and {cure}. In "
            "Python, this error's `run` is the trained run, and `run.save(folder)` writes it."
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
