"""Reading a Hugging Face data set by its `features`, without importing that library."""

from dataclasses import replace
from typing import Any

from netloupe.data.memory.columns import Columns
from netloupe.data.memory.datasets import from_dataset

_MEDIA = {"Image": "image", "Audio": "audio", "Video": "video"}  # by the name of a feature's class


def is_huggingface(data: Any) -> bool:
    return hasattr(data, "features") and hasattr(data, "cast_column")


def class_names(dataset: Any) -> dict[str, list[str]]:
    """Return the names of each column that is a `ClassLabel`, or a list of those."""
    labels = {name: getattr(own, "feature", own) for name, own in (dataset.features or {}).items()}
    return {name: label.names for name, label in labels.items() if hasattr(label, "names")}


def from_huggingface(dataset: Any) -> Columns:
    """Take the columns as they are stored, unless a format or a transform makes tensors of them."""
    classes = class_names(dataset)
    if not hasattr(dataset, "format") or dataset.format["type"] in ("torch", "numpy", "custom"):
        return replace(from_dataset(dataset), classes=classes)
    values = dataset.with_format(None).to_dict()  # in which files stay encoded
    kinds = {name: type(feature).__name__ for name, feature in dataset.features.items()}
    media = {name: _MEDIA[kind] for name, kind in kinds.items() if kind in _MEDIA}
    for name in media:
        values[name] = [file and (file["bytes"] or file["path"]) for file in values[name]]
    return Columns(values, classes=classes, media=media)
