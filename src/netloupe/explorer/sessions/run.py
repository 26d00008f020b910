"""A run's session, with the examples that it was validated on or others that the user names."""

import os
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from torch import Tensor

from netloupe.data.display import HasCaption, HasFrames, HasInputForm, HasPlanes, HasSignal
from netloupe.data.examples import Example
from netloupe.data.files import halves
from netloupe.data.modality import AnswersEachRow, Rendering, decode_all
from netloupe.data.request import Frame, Source, resolved
from netloupe.errors import UserError, log
from netloupe.explorer.cancelling import cancellable
from netloupe.explorer.inputs import Input
from netloupe.explorer.sessions.base import Session, subsample
from netloupe.explorer.sessions.traced import TracedInput
from netloupe.recipes.predicting import BLANK, is_refused_as_blank
from netloupe.runs import claims
from netloupe.runs.folder import RunRecord
from netloupe.runs.provenance import training_examples
from netloupe.tasks.display import (
    AnswersEachStep,
    HasClasses,
    HasNumbers,
    HasWording,
    StepAnswers,
    Wording,
)
from netloupe.tasks.task import Decides, EvalBatch, Prediction
from netloupe.training.prepare import digest, fingerprints

NOT_SAVED = "This page holds no examples from the data. Export it with --data to add them."
DATA_MOVED = "The run's data has moved or changed. Name it with --data to see examples."


class ShownData(NamedTuple):
    examples: list[Example]  # those that can be read, decoded
    raw: list[Any]  # their inputs as a reader found them
    unreadable: list[Example]  # each with the reason as its input
    sampled_from: int = 0  # how many examples there are, if these are only some


class RunSession(Session):
    """Serves any run, by asking its modality and its task what they can do.

    Unless the user names `data`, a served page finds the run's own validation split.
    """

    has_run = has_mistakes = True
    draws_answer = False  # whether a view draws the prediction, so that no text need state it
    no_examples = NOT_SAVED

    def __init__(
        self, run: RunRecord, input: Any, data: Source | None, peers: Sequence[RunRecord] = ()
    ) -> None:
        super().__init__()
        self.run, self.pipeline, self.model = run, run.pipeline, run.pipeline.model
        self.name, self.peers, self._named_data = run.path.resolve().name, peers, data
        modality, task = run.pipeline.modality, run.pipeline.task
        self.modality: Any = modality  # which has more than the protocol, as the abilities say
        self.task: Any = task
        self.modality_name = modality.name
        self.form = modality.input_form if isinstance(modality, HasInputForm) else None
        self.classes = task.classes if isinstance(task, HasClasses) else None
        self.has_planes = isinstance(modality, HasPlanes)
        self.has_pictures = isinstance(modality, HasPlanes) and modality.planes_are_colours
        self.has_frames = isinstance(modality, HasFrames)
        self.has_signal = self.has_signal or isinstance(modality, HasSignal)
        self.has_rows = isinstance(modality, AnswersEachRow)
        self.has_numbers = isinstance(task, HasNumbers)
        self.has_tags = isinstance(task, HasClasses) and isinstance(task, AnswersEachStep)
        self.ending = run.history["ending"]
        if self.ending == "unfinished" and claims.is_held(run.path):
            self.ending = "training"
        self.open_on(input)
        self.has_own_data = data is None or resolved(data) in (run.origin.data, run.origin.part)
        if data is None or (self.has_own_data and not isinstance(data, Frame)):
            self.split: Source = run.origin.part
        else:
            self.split = run.pipeline.recipe.reader.split(data, "valid", "test")
        if data is not None:
            self.data  # noqa: B018 - data that was asked for must fail now, not on the page

    def take(self, raw: Any) -> Input:
        if is_refused_as_blank(self.pipeline, raw):
            raise UserError(BLANK)
        return Input(self.modality.decode(raw), raw)

    def opening(self) -> Input:
        if self.examples:
            # A recording's first rows have hardly any window to look into.
            first = min(self.modality.window, len(self.examples) - 1) if self.has_rows else 0
            return Session.find(self, {"example": first})
        return self.take(self.modality.public_input()).with_facts(generated=True)

    def batch(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return self.on_device(self.pipeline.batch(values))

    def on_device(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        device = next(self.model.parameters()).device
        return tuple(tensor.to(device) for tensor in tensors)

    def render(self, value: Any) -> Rendering:
        return self.pipeline.modality.render(value)

    def preview(self, value: Any) -> Rendering:
        if isinstance(self.modality, HasCaption):
            return {"text": self.modality.caption(value)}
        return super().preview(value)

    def plot(self, traced: TracedInput) -> dict[str, Any]:
        """Return `frames` of a signal. A step of the network takes `stride`, from `offset` on."""
        return {**self.modality.plot(traced.value), "stride": self.pipeline.settings.stride}

    def times(self, traced: TracedInput, steps: int) -> tuple[str, list[str]] | None:
        seconds = self.has_signal and self.plot(traced).get("seconds")
        return in_seconds(steps, self.pipeline.settings.stride * seconds) if seconds else None

    def remarks(self, traced: TracedInput) -> list[str]:
        is_cropped = self.pipeline.settings.drawings
        return ["It is cropped to its mark, and made white on black."] if is_cropped else []

    def eval_batch(self, traced: TracedInput) -> EvalBatch:
        if "batch" not in traced.cache:
            inputs = self.modality.encode([traced.value])
            traced.cache["batch"] = next(self.pipeline.eval_batches([traced.value], inputs))
        batch: EvalBatch = traced.cache["batch"]
        return batch

    def predict(self, traced: TracedInput) -> Prediction | None:
        return self.pipeline.task.predict(self.eval_batch(traced))[0]

    def summarise(self, answer: Any) -> str | None:
        if self.draws_answer or self.has_tags or not answer:
            return None
        if isinstance(prediction := answer["prediction"], str):
            return None
        text = self.pipeline.task.summary(answer)
        is_bare_number = isinstance(prediction, float) and text == str(prediction)
        return f"{prediction:.6g}" if is_bare_number else text

    def read_scores(self, output: Any, batch: int) -> Tensor | None:
        return self.task.class_logits(output) if self.classes and not self.has_tags else None

    def choose(self, logits: Tensor) -> Tensor:
        decisions = self.task.decide(self.model, logits) if isinstance(self.task, Decides) else {}
        return super().choose(decisions.get("scores", logits))

    def answers_once(self, traced: TracedInput) -> bool:
        """An output has no axis of time if it is one vector, unless that is as long as a layer."""
        steps = {len(recurrence.inputs) for recurrence in traced.recurrences.values()} - {1}
        if traced.scores is not None or self.parts.pooling is not None:
            return True
        return bool(traced.output.dim() <= 2 and traced.output.shape[-1] not in steps)

    def step_answers(self, traced: TracedInput, layer: str = "") -> StepAnswers | None:
        if isinstance(self.task, AnswersEachStep) and traced.answer:
            return self.task.step_answers(self.eval_batch(traced), traced.answer)
        return None

    def training_sample(self, most: int) -> list[Example]:
        if not self.has_own_data:
            return []
        examples = training_examples(self.pipeline, self.run.origin, self._named_data)
        return self._decoded(subsample(examples, most)).examples

    def shareable(self) -> Self:
        shared = self.fresh()
        if not self._named_data:
            shared.data, shared.sample, shared.with_data = ShownData([], [], []), [], self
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
    def data(self) -> ShownData:
        data, normalise = self._load(), self.pipeline.task.normalise
        examples = [example._replace(target=normalise(example.target)) for example in data.examples]
        return self.as_shown(data._replace(examples=examples))

    def as_shown(self, data: ShownData) -> ShownData:
        """A subclass may show fewer or shorter examples."""
        return data

    def _load(self) -> ShownData:
        if self.has_own_data:
            if (held := self._held_out()) is not None:
                return held
            if self._named_data is None:
                self.no_examples = DATA_MOVED
                return ShownData([], [], [])
            self.has_own_data = False
            log.warning(f"{self.split} has changed since training, so all of it is shown.")
        data = self._decoded(self._read())
        for example in data.unreadable:
            log.warning(f"Not shown: {example.input}")
        return data

    def _read(self) -> list[Example]:
        origin = self.run.origin
        format = origin.format_for(self._named_data or self.split)
        return self.pipeline.read(self.split, origin.columns, format)

    def _decoded(self, examples: list[Example]) -> ShownData:
        """Decode examples. A page may be shared, so they lose the folders above the data."""
        folder = Path() if isinstance(self.split, Frame) else halves(self.split)[0].parent

        def short(text: str) -> str:
            return text if folder == Path() else text.replace(os.path.join(folder, ""), "")

        data = ShownData([], [], [])
        values = decode_all(self.pipeline.modality, [example.input for example in examples])
        for (raw, target, source, _), value in cancellable(zip(examples, values, strict=True)):
            if isinstance(value, UserError):
                data.unreadable.append(Example(short(str(value)), target, short(source)))
            else:
                data.examples.append(Example(value, target, short(source)))
                data.raw.append(raw)
        return data

    def _held_out(self) -> ShownData | None:
        """Return the validation part, unless it is not as it was in training."""
        modality, origin = self.pipeline.modality, self.run.origin
        try:
            examples = self._read()
            held = self._decoded([examples[i] for i in origin.held_out])
        except (UserError, OSError, IndexError):
            return None
        if digest(modality, fingerprints(modality, held.examples), held.examples) != origin.digest:
            return None
        if not self._validates_on_all_of_part():
            return held
        left_out = sorted(set(range(len(examples))) - set(origin.held_out))
        return held._replace(unreadable=self._decoded([examples[i] for i in left_out]).unreadable)

    def _validates_on_all_of_part(self) -> bool:
        origin = self.run.origin
        with suppress(UserError, OSError):
            return resolved(self.pipeline.recipe.reader.split(origin.data, "train")) != origin.part
        return False

    def describe(self) -> dict[str, Any]:
        task, validations = self.pipeline.task, [validation_of(run) for run in self.peers]
        twin = validations.index(validation_of(self.run)) if validations else None
        return {
            "network": self.pipeline.title,
            "noun": self.modality.noun,
            "wording": task.wording if isinstance(task, HasWording) else Wording(),
            "takes_blank": task.takes_blank,
            "settings": self.run.settings,
            "main_metric": self.pipeline.metric,
            "baseline_name": task.baseline_name,
            "scores": self.run.scores,
            "ending": self.ending,
            "shares_examples_with": twin,
        }


def in_seconds(steps: int, seconds: float) -> tuple[str, list[str]]:
    """Return a time axis whose steps each take so many seconds."""
    return "Seconds", [f"{step * seconds:.2f} s" for step in range(steps)]


def validation_of(run: RunRecord) -> Hashable:
    """Return what is equal for runs whose scores can be compared: a measure and its examples."""
    task, origin = run.pipeline.task, run.origin
    horizon = run.settings.get("horizon")
    held = origin.part, origin.columns, horizon, None if horizon else tuple(origin.held_out)
    return task.name, run.pipeline.modality.name, run.pipeline.metric, held
