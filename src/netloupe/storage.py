"""The fields of a fitted modality or task that a run stores, and their keys in `run.json`.

Only a field that is declared with `stored` is written, and under the key that it names there. A
class can therefore rename a field, or gain one, without a change to the format of runs.
"""

from collections.abc import Mapping
from dataclasses import field, fields
from typing import Any, TypeVar

T = TypeVar("T")


def stored(key: str, **options: Any) -> Any:
    """Declare a dataclass field that holds a JSON value. `options` are those of `field`."""
    return field(metadata={"key": key}, **options)


def _names_by_key(instance: Any) -> dict[str, str]:
    return {f.metadata["key"]: f.name for f in fields(instance) if "key" in f.metadata}


def saved(instance: object) -> dict[str, Any]:
    """Return the stored fields of a dataclass, by key."""
    return {key: getattr(instance, name) for key, name in _names_by_key(instance).items()}


def restored(cls: type[T], record: Mapping[str, Any]) -> T:
    """Build a dataclass from what `saved` returned. A key that is missing gets its default.

    If the record has a `variant`, that names another class among the `variants` of `cls`.
    """
    variants: Mapping[Any, type[T]] = getattr(cls, "variants", {})
    cls = variants.get(record.get("variant"), cls)
    names = _names_by_key(cls)
    return cls(**{names[key]: value for key, value in record.items()})
