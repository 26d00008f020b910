"""Bringing a run that an earlier release saved up to the current format."""

import re
from typing import Any

import torch
from torch import Tensor

from netloupe.tasks.transcribe import UNREACHABLE

Record = dict[str, Any]


# The layers that format 3 renamed, by task.
_WORDS, _STEM = {"words": "encoder.words"}, {"encoder.steps": "encoder.stem"}
_RENAMED = {
    "classify": _WORDS | {"front_end": "encoder", "reader": "pooling"},
    "tag": _WORDS,
    "transcribe": _STEM,
    "translate": {"encoder.steps.places": "encoder.stem.positions", **_STEM, "said": "embedding"},
    "forecast": {"reader": "body"},
}


def migrated(record: Record) -> Record:
    return record | _from_format_1(record) if record["format"] == 1 else record


def migrated_tensors(record: Record, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Update the weights, or a checkpoint's tensors, whose names start with a group and a slash."""
    if record["format"] >= 3:
        return tensors
    for old, new in _RENAMED.get(record["task"], {}).items():
        start = re.compile(rf"(^|/){re.escape(old)}\b")
        tensors = {start.sub(rf"\1{new}", name): tensor for name, tensor in tensors.items()}
    if record["task"] == "transcribe":  # format 1 has no threshold
        for group in {name[: name.find("/") + 1] for name in tensors} - {"optimiser/"}:
            tensors.setdefault(f"{group}threshold", torch.tensor(UNREACHABLE))
    return tensors


def _from_format_1(record: Record) -> Record:
    """Format 2 names the columns by role, says how files were parsed, and has a forecast's mean."""
    first, target, *others = record["origin"]["columns"]
    inputs, targets = [name for name in (first, *others) if name], [target] if target else []
    task = record["target"]
    if record["task"] == "forecast":
        targets = targets or inputs
        task = task | {"mean": record["input"]["mean"][: len(targets)]}
    origin = record["origin"] | {"columns": {"input": inputs, "target": targets}, "format": {}}
    return {"origin": origin, "target": task}
