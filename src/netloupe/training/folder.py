"""The run folder: `run.json` and safetensors files. docs/run-folder.md describes the format.

Opening a run executes nothing from it. The weights are written first, under a new name, and
`run.json` is swapped in last, so a crash leaves a whole run or none.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from netloupe.data.files import halves, joined
from netloupe.errors import UserError
from netloupe.nn import Cell
from netloupe.settings import Settings
from netloupe.tasks.jobs import Job, find_pair
from netloupe.training.prepare import Origin

FORMAT = 1
_LIBRARIES = "netloupe", "torch", "llvmlite", "pillow", "sentencepiece", "timm", "torchvision"
_PATHS = "data", "part"  # of an origin. Each is one path, or those of two aligned files


class Saved(NamedTuple):
    path: Path
    job: Job
    settings: dict[str, Any]  # those that apply to the job
    history: dict[str, Any]
    scores: dict[str, Any]  # on the validation part
    confusions: list[list[Any]]
    origin: Origin
    source: dict[str, Tensor] | None  # a fine-tuned backbone's weights before training


def choose_folder(out: Path | None, data: Path, ending: str = "") -> Path:
    """A folder in which nothing will be overwritten, checked before any time is spent."""
    if out is None:
        full = halves(data)[0].resolve()
        is_part = full.name.lower().partition(".")[0] in ("train", "seq", "input")
        name = full.parent.name if is_part else full.stem
        names = (Path("runs", name + ending + (f"-{n}" if n > 1 else "")) for n in count(1))
        out = next(path for path in names if not path.exists())
    elif out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} already exists. Choose another --out, or delete it first.")
    above = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not above.is_dir() or not os.access(above, os.W_OK):
        raise UserError(
            f"{out} cannot be made, as {above} is not a writable folder. Choose another --out."
        )
    return out


def save(run: Saved) -> None:
    job, folder, origin = run.job, run.path, run.origin
    folder.mkdir(parents=True, exist_ok=True)
    record = {
        "format": FORMAT,
        "task": job.task.name,
        "kind": job.kind.name,
        "weights": _write_tensors(folder, "weights", job.model.state_dict()),
        "source": run.source and _write_tensors(folder, "source", run.source),
        "versions": {name: version(name) for name in _LIBRARIES},
        "scores": run.scores,
        "settings": run.settings,
        "history": run.history,
        "confusions": run.confusions,
        "cell": job.cell and job.cell.to_tree(),
        "input": _fields(job.kind),
        "target": _fields(job.task),
        "origin": _fields(origin)
        | {key: [_relative(p, folder) for p in halves(getattr(origin, key))] for key in _PATHS},
    }
    lines = (
        f"{json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in record.items()
    )
    _write(folder / "run.json", ("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _write_tensors(folder: Path, stem: str, tensors: dict[str, Tensor]) -> str:
    content = safetensors.torch.save({k: v.cpu().contiguous() for k, v in tensors.items()})
    name = f"{stem}-{hashlib.sha256(content).hexdigest()[:12]}.safetensors"
    _write(folder / name, content)
    return name


def _read_tensors(folder: Path, name: str) -> dict[str, Tensor]:
    return safetensors.torch.load_file(folder / Path(name).name)


def _fields(instance: Any) -> dict[str, Any]:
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


def load(folder: Path) -> Saved:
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
        return _open(folder, record)
    except UserError:
        raise
    except (LookupError, TypeError, ValueError, RuntimeError, OSError, SafetensorError) as error:
        raise UserError(
            f"The run in {folder} is damaged ({type(error).__name__}: {error}). Restore it from a "
            "copy, or train again."
        ) from None


def _open(folder: Path, record: dict[str, Any]) -> Saved:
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
    return Saved(folder, job, *facts, origin, source)  # type: ignore[call-arg]
