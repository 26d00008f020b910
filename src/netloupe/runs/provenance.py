"""Finding a run's training examples again, where its data still is."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from netloupe.data.examples import Example
from netloupe.data.files import halves, joined
from netloupe.data.modality import Modality
from netloupe.data.request import Format, Frame, Roles, Source, resolved
from netloupe.errors import UserError, collected_warnings
from netloupe.recipes.pipeline import Pipeline
from netloupe.runs.seen import Seen


@dataclass(frozen=True)
class DataProvenance:
    """Where a run's validation examples are, without a copy of any."""

    data: Source
    part: Source
    columns: Roles
    format: Format
    held_out: list[int]  # among the examples that are read from `part`
    digest: str  # of the validation examples
    trained: str  # the digest of all that the training part held
    repeated: list[int]  # which of the validation examples are training examples too
    seen: Seen

    def to_json(self, folder: Path) -> dict[str, Any]:
        return {
            "data": _stored_paths(self.data, folder),
            "part": _stored_paths(self.part, folder),
            "columns": self.columns._asdict(),
            "format": asdict(self.format),
            "held_out": self.held_out,
            "digest": self.digest,
            "trained": self.trained,
            "repeated": self.repeated,
            "split": self.part.split if isinstance(self.part, Frame) else "",
            "seen": self.seen._asdict(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], folder: Path) -> Self:
        data, part = (
            joined((folder / path).resolve() for path in paths) if paths else Frame(None, split)
            for paths, split in ((stored["data"], ""), (stored["part"], stored.get("split", "")))
        )
        columns, format = Roles.from_json(stored["columns"]), Format(**stored["format"])
        examples = {key: stored[key] for key in ("held_out", "digest", "trained", "repeated")}
        return cls(data, part, columns, format, **examples, seen=Seen(**stored.get("seen", {})))

    def format_for(self, data: Source) -> Format:
        """Return how to parse some data. An encoding or a sheet holds only for the run's own."""
        is_own = resolved(data) in (self.data, self.part)
        return self.format if is_own else self.format.for_other_files()


def _stored_paths(data: Source, folder: Path) -> list[str]:
    """Return one path, those of two aligned files, or none for data in memory."""
    return [] if isinstance(data, Frame) else [_relative(path, folder) for path in halves(data)]


def _relative(path: Path, folder: Path) -> str:
    """Make a path relative, so that a project can move. Windows cannot between drives."""
    folder = folder.resolve()
    return (Path(os.path.relpath(path, folder)) if path.drive == folder.drive else path).as_posix()


def training_examples(
    pipeline: Pipeline, origin: DataProvenance, data: Source | None = None
) -> list[Example]:
    """Read the raw examples that the run learned from. There are none if the data has gone."""
    with suppress(UserError, OSError), collected_warnings(shown=False):
        part = pipeline.recipe.reader.split(data or origin.data, "train")
        held = set(origin.held_out if resolved(part) == origin.part else ())
        examples = pipeline.read(part, origin.columns, origin.format)
        return [example for i, example in enumerate(examples) if i not in held]
    return []


def among_training(
    pipeline: Pipeline, origin: DataProvenance, examples: Sequence[Example]
) -> list[Example]:
    """Return those of the raw examples whose inputs the run learned from.

    This reads the data again, as what a run stores cannot confirm that it had an example.
    """
    with collected_warnings(shown=False):
        trained = set(_identities(pipeline.modality, training_examples(pipeline, origin))) - {None}
        pairs = (
            zip(examples, _identities(pipeline.modality, examples), strict=True) if trained else ()
        )
        return [example for example, identity in pairs if identity in trained]


def _identities(modality: Modality, examples: Sequence[Example]) -> Iterator[bytes | None]:
    for example in examples:
        try:
            yield None if isinstance(example.input, UserError) else modality.identity(example.input)
        except UserError:
            yield None
