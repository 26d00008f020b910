"""Finding a run's training examples again, where its data still is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from netloupe.data.examples import Example, Kind
from netloupe.data.readers import split_of
from netloupe.data.request import Source, resolved
from netloupe.errors import UserError, collected_warnings
from netloupe.recipes.pipeline import Job
from netloupe.training.prepare import Origin


def training_examples(job: Job, origin: Origin, data: Source | None = None) -> list[Example]:
    """Read the raw examples that the run learned from. There are none if the data has gone."""
    with suppress(UserError, OSError), collected_warnings(shown=False):
        part = split_of(job.task.name, data or origin.data, "train")
        held = set(origin.held_out if resolved(part) == origin.part else ())
        examples = job.read(part, origin.columns, origin.format)
        return [example for i, example in enumerate(examples) if i not in held]
    return []


def among_training(job: Job, origin: Origin, examples: Sequence[Example]) -> list[Example]:
    """Return those of the raw examples whose inputs the run learned from.

    A run stores no hash of any example, as that would let a guess at one be confirmed.
    """
    with collected_warnings(shown=False):
        trained = set(_identities(job.kind, training_examples(job, origin))) - {None}
        pairs = zip(examples, _identities(job.kind, examples), strict=True) if trained else ()
        return [example for example, identity in pairs if identity in trained]


def _identities(kind: Kind, examples: Sequence[Example]) -> Iterator[bytes | None]:
    for example in examples:
        try:
            yield None if isinstance(example.input, UserError) else kind.identity(example.input)
        except UserError:
            yield None
