"""Finding a run again for `--resume`, and checking that the command and data are still its own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from netloupe.data.request import Source, resolved
from netloupe.errors import UserError
from netloupe.nn import Cell
from netloupe.recipes.own import UserNetwork
from netloupe.runs import claims, folder
from netloupe.training.prepare import Prepared


def earlier_run(
    out: Path | None, data: Source, network: UserNetwork | None
) -> folder.RunRecord | None:
    """Return the run in `out`, or else this data's last run in the default folders."""
    for path in [out] if out else reversed(claims.default_folders(claims.default_name(data))):
        if (path / "run.json").exists():
            run = folder.read(path, resuming=True)
            if out or run.origin.data == resolved(data):
                return folder.build(run, network)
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
    run: folder.RunRecord, task: str, options: Mapping[str, Any], cell: Cell | None
) -> None:
    """Refuse a setting that has changed. One may be left out."""
    was = {**run.settings, "task": run.pipeline.task.name}
    changes = [
        f"{key} was {was.get(key, 'not set')} and is now {value}"
        for key, value in {**options, "task": task}.items()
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
