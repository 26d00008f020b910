"""A run as a subject, with the examples that it was validated on or others that the user names."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from netloupe.data.examples import Example, decode_all
from netloupe.errors import UserError, log
from netloupe.explorer.subjects import Specimen, Subject
from netloupe.training.folder import Saved
from netloupe.training.prepare import digest


class RunSubject(Subject):
    """Unless the user names `data`, a served page finds the run's own validation part."""

    def __init__(self, run: Saved, input: Any, data: Path | None, private: bool = False) -> None:
        super().__init__()
        self.run, self.job, self.model = run, run.job, run.job.model
        self.name, self.kind = run.path.resolve().name, run.job.kind.name
        self.classes = getattr(run.job.task, "labels", None)
        self._data, self._private = data, private
        self._first = None if input is None else self.decode(input)
        self.has_own_data = data is None or data.resolve() in (run.origin.data, run.origin.part)
        self.part = (
            run.origin.part
            if data is None or self.has_own_data
            else run.job.pair.part(data, "valid", "test")
        )
        self.no_examples = (
            "This page holds no examples from the data. Export it with --data to add them."
        )
        if data is not None:
            self.examples  # noqa: B018 - data that was asked for must fail now, not on the page

    def decode(self, input: Any) -> Any:
        return self.job.kind.decode(input)

    def batch(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return self.job.batch(values)

    def show(self, value: Any) -> dict[str, Any]:
        return self.job.kind.show(value)

    def opening(self) -> tuple[Any, dict[str, Any]]:
        if self._first is not None:
            return self._first, {}
        if self.examples:
            return self.find({"example": 0})
        return self.decode(self.job.kind.placeholder()), {"generated": True}

    def answer(self, specimen: Specimen) -> dict[str, Any]:
        return self.job.task.decode(self.job.kind, specimen.seen[""].output, [specimen.value])[0]

    def shareable(self) -> RunSubject:
        if self._data:
            return self
        private = RunSubject(self.run, None, None, private=True)
        private._first, private.against = self._first, self.against
        return private

    @cached_property
    def examples(self) -> list[Example]:
        tidy = self.job.task.tidy
        return [example._replace(target=tidy(example.target)) for example in self._find_examples()]

    def _find_examples(self) -> list[Example]:
        if self._private:
            return []
        if self.has_own_data:
            if (held := self._held_out()) is not None:
                return held
            if self._data is None:
                self.no_examples = (
                    "The run's data has moved or changed. Name it with --data to see examples."
                )
                return []
            self.has_own_data = False
            log.warning(f"{self.part} has changed since training, so all of it is shown.")
        return self._decoded(self._read())

    def _read(self) -> list[Example]:
        return self.job.pair.read(self.part, *self.run.origin.columns)

    def _decoded(self, found: list[Example]) -> list[Example]:
        examples = []
        values = decode_all(self.job.kind, [example.input for example in found])
        for example, value in zip(found, values, strict=True):
            if isinstance(value, UserError):
                log.warning(f"Not shown: {value}")
            else:  # a page may be shared, so it names files without the folders above the data
                source = example.source.removeprefix(str(self.part.parent)).lstrip("/\\")
                source = example.source if self.part.parent == Path() else source
                examples.append(Example(value, example.target, source))
        return examples

    def _held_out(self) -> list[Example] | None:
        try:
            found = self._read()
            held = self._decoded([found[i] for i in self.run.origin.held_out])
        except (UserError, OSError, IndexError):
            return None
        return held if digest(self.job.kind, held) == self.run.origin.digest else None

    def describe(self) -> dict[str, Any]:
        job = self.job
        return {
            "network": job.title,
            "noun": job.kind.noun,
            "headline": job.task.headline,
            "trivial": job.task.trivial,
            "scores": self.run.scores,
        }
