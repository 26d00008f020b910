"""Finding a run's training examples again, where its data still is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from netloupe.data.examples import Example, Modality
from netloupe.data.readers import split_of
from netloupe.data.request import Format, Roles, Source, resolved
from netloupe.errors import UserError, collected_warnings
from netloupe.recipes.pipeline import Pipeline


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

    def format_for(self, data: Source) -> Format:
        """Return how to parse some data. An encoding or a sheet holds only for the run's own."""
        is_own = resolved(data) in (self.data, self.part)
        return self.format if is_own else self.format.for_other_files()


def training_examples(
    pipeline: Pipeline, origin: DataProvenance, data: Source | None = None
) -> list[Example]:
    """Read the raw examples that the run learned from. There are none if the data has gone."""
    with suppress(UserError, OSError), collected_warnings(shown=False):
        part = split_of(pipeline.task.name, data or origin.data, "train")
        held = set(origin.held_out if resolved(part) == origin.part else ())
        examples = pipeline.read(part, origin.columns, origin.format)
        return [example for i, example in enumerate(examples) if i not in held]
    return []


def among_training(
    pipeline: Pipeline, origin: DataProvenance, examples: Sequence[Example]
) -> list[Example]:
    """Return those of the raw examples whose inputs the run learned from.

    A run stores no hash of any example, as that would let a guess at one be confirmed.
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
