"""What the explorer looks at: a run with its data, or a bare module with one input."""

from __future__ import annotations

import base64
import binascii
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from netloupe.data.examples import Example, decode_all
from netloupe.errors import UserError, log
from netloupe.training.folder import Saved
from netloupe.training.prepare import digest


class Specimen(NamedTuple):
    """One input, ready for the model, and what the page says of it."""

    inputs: tuple[Any, ...]
    facts: dict[str, Any]


class ModuleSubject:
    views = ("inside",)

    def __init__(self, model: nn.Module, input: Any) -> None:
        if input is None:
            raise UserError("A module needs an input to run on: netloupe.explore(model, x).")
        self.model = model
        self.inputs = input if type(input) is tuple else (input,)

    def shareable(self) -> ModuleSubject:
        return self

    def describe(self) -> dict[str, Any]:
        return {"name": type(self.model).__name__, "kind": None}

    def specimen(self, params: Mapping[str, Any]) -> Specimen:
        return Specimen(self.inputs, {})


class RunSubject:
    """Unless the user names `data`, a served page finds the run's own validation part."""

    views = ("inside", "curves", "mistakes")

    def __init__(self, run: Saved, input: Any, data: Path | None, private: bool = False) -> None:
        self.run, self.job, self.model = run, run.job, run.job.model
        self._input, self._data, self._private = input, data, private
        self.first = None if input is None else run.job.kind.decode(input)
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

    def shareable(self) -> RunSubject:
        """The subject for a saved page, which holds examples only if the user named the data."""
        return self if self._data else RunSubject(self.run, self._input, None, private=True)

    @cached_property
    def examples(self) -> list[Example]:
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
        job, count = self.job, len(self.examples)
        return {
            "name": self.run.path.resolve().name,
            "task": job.task.name,
            "kind": job.kind.name,
            "noun": job.kind.noun,
            "cell": job.cell and job.cell.name,
            "headline": job.task.headline,
            "trivial": job.task.trivial,
            "scores": self.run.scores,
            "examples": [
                {"example": i, **job.kind.show(self.examples[i].input)}
                for i in range(0, count, -(-count // 10) or 1)
            ],
        }

    def specimen(self, params: Mapping[str, Any]) -> Specimen:
        """The input that a request names: its own `text` or `file`, an `example`, or the first."""
        kind, facts = self.job.kind, {}
        if "text" in params and kind.name == "text":  # as a picture, a string would name a file
            value = kind.decode(str(params["text"]))
        elif "file" in params and kind.name != "text":
            value = kind.decode(_uploaded(params["file"]))
        elif "example" in params or (self.first is None and self.examples):
            index = params.get("example", 0)
            if not isinstance(index, int) or not 0 <= index < len(self.examples):
                raise UserError(
                    f"There is no example {index!r}. This page has {len(self.examples)}."
                )
            value, truth, source, _ = self.examples[index]
            facts = {"truth": self.job.task.tidy(truth), "source": source}
        elif self.first is not None:
            value = self.first
        else:
            value, facts = kind.decode(kind.placeholder()), {"generated": True}
        answer = self.job.predict([value])[0]
        return Specimen(
            self.job.batch([value]), {**facts, "input": kind.show(value), "answer": answer}
        )


def _uploaded(content: object) -> bytes:
    try:
        return base64.b64decode(str(content), validate=True)
    except (binascii.Error, ValueError):
        raise UserError("The upload is not in base64.") from None


Subject = RunSubject | ModuleSubject
