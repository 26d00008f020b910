"""A run as a subject, with the examples that it was validated on or others that the user names."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from torch import Tensor

from netloupe.data.examples import Example
from netloupe.data.files import halves
from netloupe.data.modality import decode_all
from netloupe.data.request import Frame, Source, resolved
from netloupe.errors import UserError, log
from netloupe.explorer.abandoning import while_wanted
from netloupe.explorer.inputs import Input
from netloupe.explorer.specimens import StepAnswers, TracedInput
from netloupe.explorer.subjects import Session, spread
from netloupe.recipes.predicting import BLANK, is_refused_as_blank
from netloupe.runs import claims
from netloupe.runs.folder import RunRecord
from netloupe.runs.provenance import training_examples
from netloupe.tasks.classify import Classify
from netloupe.tasks.tag import Tag
from netloupe.training.prepare import digest, fingerprints


class Data(NamedTuple):
    examples: list[Example]  # those that can be read, decoded
    raw: list[Any]  # their inputs as a reader found them
    unreadable: list[Example]  # each with the reason as its input
    sampled_from: int = 0  # how many examples there are, if these are only some


NO_DATA = Data([], [], [])


class RunSession(Session):
    """Unless the user names `data`, a served page finds the run's own validation part."""

    withholds: RunSession | None = None  # in a saved page, the same run with the data left out

    def __init__(
        self, run: RunRecord, input: Any, data: Source | None, peers: Sequence[RunRecord] = ()
    ) -> None:
        super().__init__()
        self.run, self.pipeline, self.model = run, run.pipeline, run.pipeline.model
        self.name, self.kind = run.path.resolve().name, run.pipeline.modality.name
        self.classes = getattr(run.pipeline.task, "labels", None) or getattr(
            run.pipeline.task, "tags", None
        )
        self.peers = peers  # the runs that it is compared with, itself among them
        self.ending = run.history["ending"]
        if self.ending == "unfinished" and claims.is_held(run.path):
            self.ending = "training"
        self._named_data = data
        self.open_on(input)
        self.has_own_data = data is None or resolved(data) in (run.origin.data, run.origin.part)
        self.part = (
            run.origin.part
            if data is None or (self.has_own_data and not isinstance(data, Frame))
            else run.pipeline.recipe.reader.split(data, "valid", "test")
        )
        self.no_examples = (
            "This page holds no examples from the data. Export it with --data to add them."
        )
        if data is not None:
            self.data  # noqa: B018 - data that was asked for must fail now, not on the page

    @property
    def input_type(self) -> str:
        """A table must have the same columns, and a board the same size."""
        kind = self.pipeline.modality
        return f"{kind.name} {getattr(kind, 'names', '')} {getattr(kind, 'size', '')}".strip()

    def decode(self, input: Any) -> Any:
        if is_refused_as_blank(self.pipeline, input):
            raise UserError(BLANK)
        return self.pipeline.modality.decode(input)

    def batch(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return self.on_device(self.pipeline.batch(values))

    def on_device(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        device = next(self.model.parameters()).device
        return tuple(tensor.to(device) for tensor in tensors)

    def show(self, value: Any) -> dict[str, Any]:
        return self.pipeline.modality.render(value)

    def remarks(self, specimen: TracedInput) -> list[str]:
        is_cropped = self.pipeline.settings.drawings
        return ["It is cropped to its mark, and made white on black."] if is_cropped else []

    def opening(self) -> Input:
        if self.examples:
            return Session.find(self, {"example": 0})
        return self.take(self.pipeline.modality.public_input()).with_facts(generated=True)

    def predict(self, specimen: TracedInput) -> dict[str, Any] | None:
        return self.pipeline.predict([specimen.value])[0]

    def read_scores(self, output: Any, batch: int) -> Tensor | None:
        return output.float() if isinstance(self.pipeline.task, Classify) else None

    def shares(self, outputs: Tensor) -> Tensor:
        """The model's outputs as probabilities, with the classes last."""
        task = self.pipeline.task
        return (task.log_scores(outputs) if isinstance(task, Tag) else outputs).softmax(-1)

    def step_answers(self, specimen: TracedInput, layer: str = "") -> StepAnswers | None:
        task = self.pipeline.task
        if not isinstance(task, Tag) or specimen.answer is None:
            return None
        read = self.show(specimen.value)["read"]
        scores = task.log_scores(specimen.output.float().cpu())[0, : len(read)]
        labels = [specimen.answer["prediction"][word] for word in read]
        indices = task.decode(scores, self.pipeline.settings.label_smoothing)
        return StepAnswers(labels, indices, scores.softmax(-1))

    def training_sample(self, most: int) -> list[Example]:
        if not self.has_own_data:
            return []
        found = training_examples(self.pipeline, self.run.origin, self._named_data)
        return self._decoded([found[i] for i in spread(len(found), most)]).examples

    def shareable(self) -> RunSession:
        shared = self.fresh()
        if not self._named_data:
            shared.data, shared.sample, shared.withholds = NO_DATA, [], self
        return shared

    def snapshot(self) -> Self:
        snapshot = super().snapshot()
        snapshot.pipeline = replace(self.pipeline, model=snapshot.model)
        return snapshot

    @property
    def examples(self) -> list[Example]:
        return self.data.examples

    def raw_example(self, index: int) -> Any:
        return self.data.raw[index]

    @cached_property
    def data(self) -> Data:
        data, normalise = self._load(), self.pipeline.task.normalise
        examples = [example._replace(target=normalise(example.target)) for example in data.examples]
        return self.as_shown(data._replace(examples=examples))

    def as_shown(self, data: Data) -> Data:
        """A subclass may show fewer or shorter examples."""
        return data

    def _load(self) -> Data:
        if self.has_own_data:
            if (held := self._held_out()) is not None:
                return held
            if self._named_data is None:
                self.no_examples = (
                    "The run's data has moved or changed. Name it with --data to see examples."
                )
                return NO_DATA
            self.has_own_data = False
            log.warning(f"{self.part} has changed since training, so all of it is shown.")
        data = self._decoded(self._read())
        for example in data.unreadable:
            log.warning(f"Not shown: {example.input}")
        return data

    def _read(self) -> list[Example]:
        origin = self.run.origin
        format = origin.format_for(self._named_data or self.part)
        return self.pipeline.read(self.part, origin.columns, format)

    def _decoded(self, found: list[Example]) -> Data:
        """A page may be shared, so it names files without the folders above the data."""
        folder = Path() if isinstance(self.part, Frame) else halves(self.part)[0].parent

        def short(text: str) -> str:
            return text if folder == Path() else text.replace(os.path.join(folder, ""), "")

        data = Data([], [], [])
        values = decode_all(self.pipeline.modality, [example.input for example in found])
        for (raw, target, source, _), value in while_wanted(zip(found, values, strict=True)):
            if isinstance(value, UserError):
                data.unreadable.append(Example(short(str(value)), target, short(source)))
            else:
                data.examples.append(Example(value, target, short(source)))
                data.raw.append(raw)
        return data

    def _held_out(self) -> Data | None:
        """Return the validation part, unless it is not as it was in training."""
        kind, origin = self.pipeline.modality, self.run.origin
        try:
            found = self._read()
            held = self._decoded([found[i] for i in origin.held_out])
        except (UserError, OSError, IndexError):
            return None
        if digest(kind, fingerprints(kind, held.examples), held.examples) != origin.digest:
            return None
        if not self._validates_on_all_of_part():
            return held
        left_out = sorted(set(range(len(found))) - set(origin.held_out))
        return held._replace(unreadable=self._decoded([found[i] for i in left_out]).unreadable)

    def _validates_on_all_of_part(self) -> bool:
        origin = self.run.origin
        with suppress(UserError, OSError):
            return resolved(self.pipeline.recipe.reader.split(origin.data, "train")) != origin.part
        return False

    def describe(self) -> dict[str, Any]:
        pipeline, same = self.pipeline, [validation_of(run) for run in self.peers]
        return {
            "network": pipeline.title,
            "task": pipeline.task.name,
            "noun": pipeline.modality.noun,
            "settings": self.run.settings,
            "headline": pipeline.task.main_metric,
            "trivial": pipeline.task.baseline_name,
            "scores": self.run.scores,
            "ending": self.ending,
            "shares_examples_with": same.index(validation_of(self.run)) if same else None,
        }


def validation_of(run: RunRecord) -> Hashable:
    """Return what is equal for runs whose scores can be compared: a measure and its examples."""
    task, origin = run.pipeline.task, run.origin
    horizon = run.settings.get("horizon")
    held = origin.part, origin.columns, horizon, None if horizon else tuple(origin.held_out)
    return task.name, run.pipeline.modality.name, task.main_metric, held
