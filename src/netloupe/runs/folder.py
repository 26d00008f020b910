"""The run folder: `run.json` and safetensors files. docs/run-folder.md describes the format.

Opening a run executes nothing from it. The weights are written first, under a new name, and
`run.json` is swapped in last, so a crash leaves a whole run or none.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from netloupe.data.files import RUN_FILE
from netloupe.data.modality import Modality
from netloupe.errors import UserError
from netloupe.models.own import Contract, OwnNetwork
from netloupe.nn import Cell
from netloupe.outputs import replacing, sync_folder
from netloupe.recipes.own import OWN, UserNetwork, own_pipeline, recipe_for, wrap
from netloupe.recipes.pipeline import Pipeline
from netloupe.recipes.recipe import Recipe
from netloupe.runs.history import Checkpoint
from netloupe.runs.migrations import migrated, migrated_tensors
from netloupe.runs.provenance import DataProvenance
from netloupe.settings import Settings
from netloupe.storage import restored, saved
from netloupe.tasks.task import Task

FORMAT = 3
_LIBRARIES = "netloupe", "torch", "llvmlite", "pillow", "sentencepiece", "timm", "torchvision"
_TENSORS = "weights", "source", "checkpoint"  # the keys of run.json that name files
_OURS = re.compile(
    rf"({'|'.join(_TENSORS)})-[0-9a-f]{{12}}\.safetensors"
    rf"|\.(run\.json|({'|'.join(_TENSORS)})-[0-9a-f]{{12}})\b.*\.partial"
)


class RunRecord(NamedTuple):
    path: Path
    pipeline: Pipeline
    settings: dict[str, Any]  # those that apply to the run
    history: dict[str, Any]
    scores: dict[str, Any]  # on the validation part
    confusions: list[list[Any]]
    origin: DataProvenance
    source: dict[str, Tensor] | None  # a fine-tuned backbone's weights before training
    given: dict[str, Any]  # the settings that the user chose
    checkpoint: Checkpoint | None  # of an unfinished run. It is read only to resume


class StoredRun(NamedTuple):
    """What a run's files hold, before any network is built."""

    path: Path
    record: dict[str, Any]  # from run.json, in the current format
    recipe: Recipe
    task: Task
    modality: Modality
    cell: Cell | None
    contract: Contract | None  # of a user's own network
    origin: DataProvenance
    weights: dict[str, Tensor]
    source: dict[str, Tensor] | None
    checkpoint: Checkpoint | None

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.record["settings"])


def is_run_file(name: str) -> bool:
    """Return whether `save` gives this name to a file of tensors or to a half-written file."""
    return bool(_OURS.fullmatch(name))


def save(run: RunRecord, weights: Mapping[str, Tensor] | None = None) -> None:
    """Write a run into a folder that the caller has claimed. A failure leaves it as it was.

    `weights` stand in for the model's own.
    """
    try:
        record = _record(run, {**run.pipeline.model.state_dict(), **(weights or {})})
        lines = (f"{json.dumps(k)}: {json.dumps(v, allow_nan=False)}" for k, v in record.items())
        _write(run.path / RUN_FILE, ("{\n" + ",\n".join(lines) + "\n}\n").encode())
        sync_folder(run.path)
    finally:
        remove_unused(run.path)


def read_record(folder: Path) -> dict[str, Any]:
    """Return what the folder's run.json holds now, which is nothing if there is no such file."""
    try:
        record: dict[str, Any] = json.loads((folder / RUN_FILE).read_bytes())
    except FileNotFoundError:
        return {}
    return record


def remove_unused(folder: Path) -> None:
    """Remove the files of ours that run.json does not name, however far a save has got."""
    with suppress(OSError, ValueError):
        record = read_record(folder)
        for name in set(filter(is_run_file, os.listdir(folder))) - set(map(record.get, _TENSORS)):
            with suppress(OSError):  # Windows will not remove a file that a reader has open
                (folder / name).unlink()


def _record(run: RunRecord, weights: dict[str, Tensor]) -> dict[str, Any]:
    """Return what run.json holds, after writing the files of tensors that it names."""
    pipeline, folder, checkpoint = run.pipeline, run.path, run.checkpoint
    model = pipeline.model
    return {
        "format": FORMAT,
        "task": pipeline.task.name,
        "kind": pipeline.modality.name,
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
        "cell": pipeline.cell and pipeline.cell.to_tree(),
        "network": saved(model.contract) if isinstance(model, OwnNetwork) else None,
        "input": saved(pipeline.modality),
        "target": saved(pipeline.task),
        "origin": run.origin.to_json(folder),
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


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def load(folder: Path, resuming: bool = False, network: UserNetwork | None = None) -> RunRecord:
    """Open a run, which may still be training. Its checkpoint is read only when `resuming`."""
    return build(read(folder, resuming), network)


def read(folder: Path, resuming: bool = False) -> StoredRun:
    file = folder / RUN_FILE
    if not file.is_file():
        problem = "has no run.json" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {problem}. Give the folder that `netloupe train` wrote.")
    with _reporting_damage(folder):
        while True:
            record = read_record(folder)
            if record["format"] > FORMAT:
                raise UserError(
                    f"{file} has format {record['format']}, and this netloupe reads up to "
                    f"{FORMAT}. Upgrade netloupe."
                )
            try:
                return _read(folder, record, resuming)
            except (FileNotFoundError, UserError):  # a newer checkpoint removes the older files
                if all(read_record(folder)[key] == record[key] for key in _TENSORS):
                    raise


@contextmanager
def _reporting_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # what is built from a wrong value may raise anything
        raise UserError(
            f"The run in {folder} is damaged ({type(error).__name__}: {error}). Restore it from a "
            "copy, or train again."
        ) from None


def _read(folder: Path, record: dict[str, Any], resuming: bool) -> StoredRun:
    record, update = migrated(record), partial(migrated_tensors, record)
    recipe = recipe_for(record["task"], record["kind"], record["settings"]["model"])
    checkpoint = None
    if resuming and record["checkpoint"]:
        facts, tensors = _read_checkpoint(folder, record["checkpoint"])
        checkpoint = Checkpoint(facts, update(tensors))
    return StoredRun(
        path=folder,
        record=record,
        recipe=recipe,
        task=restored(recipe.task, record["target"]),
        modality=restored(recipe.modality, record["input"]),
        cell=record["cell"] and Cell.from_tree(record["cell"]),
        contract=restored(Contract, record["network"]) if record.get("network") else None,
        origin=DataProvenance.from_json(record["origin"], folder),
        weights=update(_read_tensors(folder, record["weights"])),
        source=record["source"] and _read_tensors(folder, record["source"]),
        checkpoint=checkpoint,
    )


def build(run: StoredRun, network: UserNetwork | None = None) -> RunRecord:
    """Build a run's network, and give it its weights. A user's own must be given as `network`."""
    with _reporting_damage(run.path), torch.random.fork_rng(devices=[]):
        if run.contract:
            pipeline = _with_own_network(run, run.contract, network)
        elif network:
            raise UserError(f"{run.path} has one of netloupe's networks. Leave out --model.")
        else:
            settings = Settings(**run.settings)
            pipeline = Pipeline.build(run.recipe, run.task, run.modality, settings, run.cell)
            pipeline.model.load_state_dict(run.weights)
        return RunRecord(
            path=run.path,
            pipeline=pipeline,
            settings=run.settings,
            history=run.record["history"],
            scores=run.record["scores"],
            confusions=run.record["confusions"],
            origin=run.origin,
            source=run.source,
            given=run.record["given"],
            checkpoint=run.checkpoint,
        )


def _with_own_network(run: StoredRun, contract: Contract, network: UserNetwork | None) -> Pipeline:
    name = run.settings["model"].removeprefix(OWN)
    if network is None:
        raise UserError(
            f"{run.path} was trained with your own network, {name}, and a run holds no code. Name "
            f"it with --model FILE.py:{name}, or in Python with netloupe.load(path, model=...)."
        )
    module, settings = network.build(contract.shape, contract.outputs), Settings(**run.settings)
    model = wrap(module, contract, run.modality, settings)
    pipeline = own_pipeline(run.recipe, run.task, run.modality, settings, model)
    try:
        model.load_state_dict(run.weights)
    except RuntimeError as error:
        reason = str(error).split("\n")[1].strip().replace("network.", "")
        raise UserError(
            f"The weights of {run.path} do not fit {network.name}. Give the network that it was "
            f"trained with, {name}. PyTorch says: {reason}"
        ) from None
    return pipeline
