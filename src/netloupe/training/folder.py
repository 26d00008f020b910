"""The run folder: `run.json` and safetensors files. docs/run-folder.md describes the format.

Opening a run executes nothing from it. The weights are written first, under a new name, and
`run.json` is swapped in last, so a crash leaves a whole run or none.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from netloupe.data.files import halves, joined
from netloupe.errors import UserError
from netloupe.nn import Cell
from netloupe.settings import Settings
from netloupe.tasks.jobs import Job, find_pair
from netloupe.training.history import Checkpoint
from netloupe.training.prepare import Origin

FORMAT = 1
_LIBRARIES = "netloupe", "torch", "llvmlite", "pillow", "sentencepiece", "timm", "torchvision"
_PATHS = "data", "part"  # of an origin. Each is one path, or those of two aligned files
_PENDING = ".run.json.partial"
_OURS = re.compile(r"(weights|source|checkpoint)-[0-9a-f]{12}\.safetensors|\..+\.partial")


class Saved(NamedTuple):
    path: Path
    job: Job
    settings: dict[str, Any]  # those that apply to the job
    history: dict[str, Any]
    scores: dict[str, Any]  # on the validation part
    confusions: list[list[Any]]
    origin: Origin
    source: dict[str, Tensor] | None  # a fine-tuned backbone's weights before training
    given: dict[str, Any]  # the settings that the user chose
    checkpoint: Checkpoint | None  # of an unfinished run. It is read only to resume


def usual_folders(data: Path, ending: str = "") -> list[Path]:
    """Those under runs/ that are named after the data, and last of all the next free one."""
    full = halves(data)[0].resolve()
    is_part = full.name.lower().partition(".")[0] in ("train", "seq", "input")
    name = (full.parent.name if is_part else full.stem) + ending
    paths = [Path("runs", name)]
    while not is_free(paths[-1]):
        paths.append(Path("runs", f"{name}-{len(paths) + 1}"))
    return paths


def is_free(folder: Path) -> bool:
    """Whether it holds nothing but what a run leaves that is killed while it is first saved."""
    if not folder.is_dir():
        return not folder.exists()
    names = [path.name for path in folder.iterdir()]
    return not names or (_PENDING in names and all(map(_OURS.fullmatch, names)))


def choose_folder(out: Path | None, data: Path, ending: str = "") -> Path:
    """A folder in which nothing will be overwritten, checked before any time is spent."""
    if out is None:
        out = usual_folders(data, ending)[-1]
    elif not is_free(out):
        resume = " To go on with its run, add --resume." * (out / "run.json").exists()
        raise UserError(f"{out} already exists. Choose another --out, or delete it first.{resume}")
    above = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not above.is_dir() or not os.access(above, os.W_OK):
        raise UserError(
            f"{out} cannot be made, as {above} is not a writable folder. Choose another --out."
        )
    return out


def save(run: Saved, weights: Mapping[str, Tensor] | None = None) -> None:
    """`weights` stand in for the model's own. If it fails, the folder stays as it was."""
    folder = run.path
    folder.mkdir(parents=True, exist_ok=True)
    kept = {path.name for path in folder.iterdir()}
    try:
        (folder / _PENDING).touch()
        record = _record(run, {**run.job.model.state_dict(), **(weights or {})})
        lines = (f"{json.dumps(k)}: {json.dumps(v, allow_nan=False)}" for k, v in record.items())
        _write(folder / "run.json", ("{\n" + ",\n".join(lines) + "\n}\n").encode())
        kept = {record[key] for key in ("weights", "source", "checkpoint")}
    except OSError:
        _remove_others(folder, kept)
        raise
    _remove_others(folder, kept)


def _remove_others(folder: Path, kept: Collection[str]) -> None:
    for path in folder.iterdir():
        if path.name not in kept and _OURS.fullmatch(path.name):
            with suppress(OSError):  # Windows will not remove a file that a reader has open
                path.unlink()


def _record(run: Saved, weights: dict[str, Tensor]) -> dict[str, Any]:
    """What run.json holds. The tensors that it names are written on the way."""
    job, folder, origin, checkpoint = run.job, run.path, run.origin, run.checkpoint
    return {
        "format": FORMAT,
        "task": job.task.name,
        "kind": job.kind.name,
        "weights": _write_tensors(folder, "weights", weights),
        "source": run.source and _write_tensors(folder, "source", run.source),
        "checkpoint": checkpoint
        and _write_tensors(folder, "checkpoint", checkpoint.tensors, checkpoint.facts),
        "versions": {name: version(name) for name in _LIBRARIES},
        "scores": run.scores,
        "settings": run.settings,
        "given": run.given,
        "history": run.history,
        "confusions": run.confusions,
        "cell": job.cell and job.cell.to_tree(),
        "input": fields_of(job.kind),
        "target": fields_of(job.task),
        "origin": fields_of(origin)
        | {key: [_relative(p, folder) for p in halves(getattr(origin, key))] for key in _PATHS},
    }


def _write_tensors(
    folder: Path, stem: str, tensors: dict[str, Tensor], facts: dict[str, Any] | None = None
) -> str:
    copies = {k: v.cpu().clone(memory_format=torch.contiguous_format) for k, v in tensors.items()}
    content = safetensors.torch.save(copies, facts and {"facts": json.dumps(facts)})
    name = f"{stem}-{_checksum(content)}.safetensors"
    if not (folder / name).exists():
        _write(folder / name, content)
    return name


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _read_tensors(folder: Path, name: str) -> dict[str, Tensor]:
    content = (folder / Path(name).name).read_bytes()
    if not name.endswith(f"-{_checksum(content)}.safetensors"):
        raise ValueError(f"{name} has changed since it was written")
    return safetensors.torch.load(content)


def _read_checkpoint(folder: Path, name: str) -> Checkpoint:
    try:
        tensors = _read_tensors(folder, name)
    except (OSError, ValueError):
        raise UserError(
            f"{folder} cannot be resumed, as {name} is damaged or missing. Its best weights so far "
            "can still be used."
        ) from None
    with safetensors.safe_open(folder / Path(name).name, "pt") as file:
        return Checkpoint(json.loads(file.metadata()["facts"]), tensors)


def fields_of(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def _relative(path: Path, folder: Path) -> str:
    """Relative, so that a project can move as a whole. Windows has no such path between drives."""
    folder = folder.resolve()
    return (Path(os.path.relpath(path, folder)) if path.drive == folder.drive else path).as_posix()


def _write(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def load(folder: Path, resuming: bool = False) -> Saved:
    file = folder / "run.json"
    if not file.is_file():
        problem = "has no run.json" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {problem}. Give the folder that `netloupe train` wrote.")
    try:
        record = json.loads(file.read_bytes())
        if record["format"] > FORMAT:
            raise UserError(
                f"{file} has format {record['format']}, and this netloupe reads up to {FORMAT}. "
                "Upgrade netloupe."
            )
        return _open(folder, record, resuming)
    except UserError:
        raise
    except Exception as error:  # what is built from a wrong value may raise anything
        raise UserError(
            f"The run in {folder} is damaged ({type(error).__name__}: {error}). Restore it from a "
            "copy, or train again."
        ) from None


def _open(folder: Path, record: dict[str, Any], resuming: bool) -> Saved:
    pair = find_pair(record["task"], record["kind"])
    cell = record["cell"] and Cell.from_tree(record["cell"])
    task, kind = pair.task(**record["target"]), pair.kind(**record["input"])
    with torch.random.fork_rng(devices=[]):
        job = Job.build(task, kind, Settings(**record["settings"]), cell)
    job.model.load_state_dict(_read_tensors(folder, record["weights"]))
    source = record["source"] and _read_tensors(folder, record["source"])
    stored = record["origin"]
    paths = {key: joined((folder / path).resolve() for path in stored[key]) for key in _PATHS}
    origin = Origin(**stored | paths | {"columns": tuple(stored["columns"])})
    facts = (record[key] for key in ("settings", "history", "scores", "confusions"))
    state = record["checkpoint"] if resuming else None
    checkpoint = state and _read_checkpoint(folder, state)
    return Saved(folder, job, *facts, origin, source, record["given"], checkpoint)  # type: ignore[call-arg]
