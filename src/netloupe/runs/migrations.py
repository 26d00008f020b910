"""Bringing the record of a run that an earlier release saved up to the current format."""

from __future__ import annotations

import copy
from typing import Any

Record = dict[str, Any]


def migrated(record: Record) -> Record:
    record = copy.copy(record)
    for step in _STEPS[record["format"] - 1 :]:
        record |= step(record)
    return record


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


_STEPS = [_from_format_1]
