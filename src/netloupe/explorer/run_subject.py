"""A run as a subject, with the examples that it was validated on or others that the user names."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from netloupe.data.examples import Example, decode_all
from netloupe.data.files import halves
from netloupe.data.readers import split_of
from netloupe.data.request import Frame, Source, resolved
from netloupe.errors import UserError, log
from netloupe.explorer.subjects import Specimen, Subject, spread
from netloupe.tasks.tag import Tag
from netloupe.training.folder import Saved
from netloupe.training.prepare import digest, fingerprints
from netloupe.training.provenance import training_examples


class RunSubject(Subject):
    """Unless the user names `data`, a served page finds the run's own validation part."""

    def __init__(
        self,
        run: Saved,
        input: Any,
        data: Source | None,
        private: bool = False,
        peers: Sequence[Saved] = (),
    ) -> None:
        super().__init__()
        self.run, self.job, self.model = run, run.job, run.job.model
        self.name, self.kind = run.path.resolve().name, run.job.kind.name
        self.classes = getattr(run.job.task, "labels", None) or getattr(run.job.task, "tags", None)
        self.peers = peers  # the runs that it is compared with, itself among them
        self._data, self._private = data, private
        self._first = None if input is None else self.decode(input)
        self.has_own_data = data is None or resolved(data) in (run.origin.data, run.origin.part)
        self.part = (
            run.origin.part
            if data is None or (self.has_own_data and not isinstance(data, Frame))
            else split_of(run.job.task.name, data, "valid", "test")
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
        return self.decode(self.job.kind.opening()), {"generated": True}

    def answer(self, specimen: Specimen) -> dict[str, Any]:
        return self.job.predict([specimen.value])[0]

    def shares(self, outputs: Tensor) -> Tensor:
        """The model's outputs as probabilities, with the classes last."""
        task = self.job.task
        return (task.log_scores(outputs) if isinstance(task, Tag) else outputs).softmax(-1)

    def step_shares(self, specimen: Specimen, layer: str = "") -> Tensor | None:
        if not isinstance(self.job.task, Tag):
            return None
        return self.shares(specimen.seen[""].output)[0, : len(self.tokens(specimen.value) or [])]

    def training_sample(self, most: int) -> list[Example]:
        """Some of the examples that it was trained on, if they are still there."""
        found = (
            training_examples(self.job, self.run.origin, self._data) if self.has_own_data else []
        )
        return self._decoded([found[i] for i in spread(len(found), most)], self.part)

    def shareable(self) -> RunSubject:
        if self._data:
            return self
        private = type(self)(self.run, None, None, private=True, peers=self.peers)
        private._first, private.against, private.beside = self._first, self.against, self.beside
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
        return self._decoded(self._read(), self.part)

    def _read(self) -> list[Example]:
        origin = self.run.origin
        return self.job.read(self.part, origin.columns, origin.format_for(self._data or self.part))

    def _decoded(self, found: list[Example], part: Source) -> list[Example]:
        examples, part = [], Path() if isinstance(part, Frame) else halves(part)[0]
        values = decode_all(self.job.kind, [example.input for example in found])
        for example, value in zip(found, values, strict=True):
            if isinstance(value, UserError):
                log.warning(f"Not shown: {value}")
            else:  # a page may be shared, so it names files without the folders above the data
                source = example.source.removeprefix(str(part.parent)).lstrip("/\\")
                source = example.source if part.parent == Path() else source
                examples.append(Example(value, example.target, source))
        return examples

    def _held_out(self) -> list[Example] | None:
        try:
            found = self._read()
            held = self._decoded([found[i] for i in self.run.origin.held_out], self.part)
        except (UserError, OSError, IndexError):
            return None
        is_same = (
            digest(self.job.kind, fingerprints(self.job.kind, held), held) == self.run.origin.digest
        )
        return held if is_same else None

    def describe(self) -> dict[str, Any]:
        job = self.job
        return {
            "network": job.title,
            "task": job.task.name,
            "noun": job.kind.noun,
            "settings": self.run.settings,
            "headline": job.task.headline,
            "trivial": job.task.trivial,
            "scores": self.run.scores,
        }
