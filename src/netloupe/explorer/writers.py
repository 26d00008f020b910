"""Runs that write text as subjects: translators, and models of what comes next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from netloupe.data.batching import Ragged
from netloupe.data.text.prose import Prose, Stretch
from netloupe.data.text.subwords import END, END_MARK
from netloupe.explorer.board_subject import BoardSession
from netloupe.explorer.forecast_subject import ForecastSession
from netloupe.explorer.music_subject import MusicSession
from netloupe.explorer.run_subject import Data, RunSession
from netloupe.explorer.signal_subjects import SignalSession
from netloupe.explorer.specimens import StepAnswers, TracedInput
from netloupe.runs.folder import RunRecord
from netloupe.tasks.task import EvalBatch
from netloupe.tasks.translate import Translate

EXCERPT = 200  # characters of an example that are shown, and of its continuation
START = "⟨start⟩"


class TranslatorSession(RunSession):
    """The decoder is traced along the translator's own best output."""

    @property
    def task(self) -> Translate:
        assert isinstance(self.pipeline.task, Translate)
        return self.pipeline.task

    def eval_batch(self, value: Any) -> EvalBatch:
        return next(self.pipeline.eval_batches([value], self.pipeline.modality.encode([value])))

    def said(self, values: Sequence[Any]) -> list[list[int]]:
        """The tokens of each one's output, with their end."""
        known: dict[bytes, list[int]] = self.once("said", dict)
        new = [value for value in values if self.pipeline.modality.fingerprint(value) not in known]
        for batch in (
            self.pipeline.eval_batches(new, self.pipeline.modality.encode(new)) if new else ()
        ):
            for value, found in zip(batch.values, self.task.search(batch), strict=True):
                known[self.pipeline.modality.fingerprint(value)] = [*found[0].tokens, END]
        return [known[self.pipeline.modality.fingerprint(value)] for value in values]

    def batch(self, values: Sequence[Any]) -> tuple[Any, ...]:
        said = Ragged(self.said(values), END)[torch.arange(len(values))]
        return self.on_device(self.task.arguments(self.pipeline.batch(values), said))

    def tokens(self, value: Any, layer: str = "") -> list[str] | None:
        if not layer.startswith("decoder"):
            return super().tokens(value)
        return [START, *map(self.label, self.said([value])[0][:-1])]

    def step_answers(self, specimen: TracedInput, layer: str = "") -> StepAnswers | None:
        if not layer.startswith("decoder"):
            return None
        said = self.said([specimen.value])[0]
        return StepAnswers(list(map(self.label, said)), said, specimen.output[0].softmax(-1).cpu())

    def label(self, index: int) -> str:
        return self.task.subwords.pieces[index]


class WriterSession(RunSession):
    def as_shown(self, data: Data) -> Data:
        examples = [example._replace(input=_excerpt(example.input)) for example in data.examples]
        return data._replace(examples=examples, raw=[example.input.text for example in examples])

    def predict(self, specimen: TracedInput) -> None:
        """The view asks for the continuation that it shows."""

    def continuation(self, value: Stretch, **changes: Any) -> dict[str, Any]:
        settings = replace(self.pipeline.settings, **{"length": EXCERPT, "seed": 0, **changes})
        return replace(self.pipeline, settings=settings).predict([value])[0]

    def tokens(self, value: Any, layer: str = "") -> list[str]:
        pieces = super().tokens(value) or []
        return [START, *(piece.replace("\n", "↵") for piece in pieces[1:])]

    def step_answers(self, specimen: TracedInput, layer: str = "") -> StepAnswers:
        """Nothing is written along a given text, so these are the likeliest next tokens."""
        shares = specimen.output[0].softmax(-1).cpu()
        indices = shares.argmax(1).tolist()
        return StepAnswers(list(map(self.label, indices)), indices, shares)

    def label(self, index: int) -> str:
        assert isinstance(self.pipeline.modality, Prose)
        return self.pipeline.modality.subwords.pieces[index].replace("\n", "↵")


def _excerpt(stretch: Stretch) -> Stretch:
    """From the start of a line, where one is near, to the end of a word."""
    text = stretch.text.removesuffix(END_MARK)
    if stretch.before:
        text = text[text.find("\n", 0, len(text) // 2) + 1 :].lstrip()
    end = text.rfind(" ", EXCERPT // 2, EXCERPT) if len(text) > EXCERPT else -1
    return Stretch(text[: EXCERPT if end < 0 else end])


def run_subject(run: RunRecord, *arguments: Any, **options: Any) -> RunSession:
    by_task = {"translate": TranslatorSession, "generate": WriterSession}
    by_kind: dict[str, type[RunSession]]
    by_kind = dict.fromkeys(("audio", "strokes", "sensors"), SignalSession)
    by_kind |= {"series": ForecastSession, "music": MusicSession, "go": BoardSession}
    made = by_kind.get(run.pipeline.modality.name) or by_task.get(
        run.pipeline.task.name, RunSession
    )
    return made(run, *arguments, **options)
