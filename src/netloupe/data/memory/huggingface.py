"""Reading a Hugging Face data set by its `features`, without importing that library."""

from dataclasses import replace
from typing import Any

from netloupe.data.memory.columns import Columns, as_column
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
    arrays = [name for name, feature in dataset.features.items() if _holds_floats(feature)]
    values = dataset.with_format(None).remove_columns(arrays).to_dict()  # files stay encoded
    for name in arrays:  # which would take eight times the memory as Python's lists
        values[name] = as_column(dataset.with_format("numpy", columns=[name])[:][name], name)
    values = {name: values[name] for name in dataset.features}
    kinds = {name: type(feature).__name__ for name, feature in dataset.features.items()}
    media = {name: _MEDIA[kind] for name, kind in kinds.items() if kind in _MEDIA}
    for name in media:
        values[name] = [file and (file["bytes"] or file["path"]) for file in values[name]]
    return Columns(values, classes=classes, media=media)


def _holds_floats(feature: Any) -> bool:
    """Return whether a column's values are arrays, or lists of floats at any depth."""
    inner = feature
    while hasattr(inner, "feature"):
        inner = inner.feature
    is_float = getattr(inner, "dtype", "") in ("float32", "float64")
    return hasattr(inner, "shape") or (inner is not feature and is_float)
