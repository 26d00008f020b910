"""Runs that write text as subjects: translators, and models of what comes next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from netloupe.data.batching import Ragged
from netloupe.data.text.prose import Prose, Stretch
from netloupe.data.text.subwords import END, END_MARK
from netloupe.explorer.board_subject import BoardSubject
from netloupe.explorer.forecast_subject import ForecastSubject
from netloupe.explorer.music_subject import MusicSubject
from netloupe.explorer.run_subject import Data, RunSubject
from netloupe.explorer.signal_subjects import SignalSubject
from netloupe.explorer.specimens import Specimen, StepAnswers
from netloupe.tasks.task import Trial
from netloupe.tasks.translate import Translate
from netloupe.runs.folder import Saved

EXCERPT = 200  # characters of an example that are shown, and of its continuation
START = "⟨start⟩"


class TranslatorSubject(RunSubject):
    """The decoder is traced along the translator's own best output."""

    @property
    def task(self) -> Translate:
        assert isinstance(self.job.task, Translate)
        return self.job.task

    def trial(self, value: Any) -> Trial:
        return next(self.job.trials([value], self.job.kind.encode([value])))

    def said(self, values: Sequence[Any]) -> list[list[int]]:
        """The tokens of each one's output, with their end."""
        known: dict[bytes, list[int]] = self.once("said", dict)
        new = [value for value in values if self.job.kind.fingerprint(value) not in known]
        for trial in self.job.trials(new, self.job.kind.encode(new)) if new else ():
            for value, found in zip(trial.values, self.task.search(trial), strict=True):
                known[self.job.kind.fingerprint(value)] = [*found[0].tokens, END]
        return [known[self.job.kind.fingerprint(value)] for value in values]

    def batch(self, values: Sequence[Any]) -> tuple[Any, ...]:
        said = Ragged(self.said(values), END)[torch.arange(len(values))]
        return self.on_device(self.task.arguments(self.job.batch(values), said))

    def tokens(self, value: Any, layer: str = "") -> list[str] | None:
        if not layer.startswith("decoder"):
            return super().tokens(value)
        return [START, *map(self.label, self.said([value])[0][:-1])]

    def step_answers(self, specimen: Specimen, layer: str = "") -> StepAnswers | None:
        if not layer.startswith("decoder"):
            return None
        said = self.said([specimen.value])[0]
        return StepAnswers(list(map(self.label, said)), said, specimen.output[0].softmax(-1).cpu())

    def label(self, index: int) -> str:
        return self.task.subwords.pieces[index]


class WriterSubject(RunSubject):
    def as_shown(self, data: Data) -> Data:
        examples = [example._replace(input=_excerpt(example.input)) for example in data.examples]
        return data._replace(examples=examples, raw=[example.input.text for example in examples])

    def predict(self, specimen: Specimen) -> None:
        """The view asks for the continuation that it shows."""

    def continuation(self, value: Stretch, **changes: Any) -> dict[str, Any]:
        settings = replace(self.job.settings, **{"length": EXCERPT, "seed": 0, **changes})
        return replace(self.job, settings=settings).predict([value])[0]

    def tokens(self, value: Any, layer: str = "") -> list[str]:
        pieces = super().tokens(value) or []
        return [START, *(piece.replace("\n", "↵") for piece in pieces[1:])]

    def step_answers(self, specimen: Specimen, layer: str = "") -> StepAnswers:
        """Nothing is written along a given text, so these are the likeliest next tokens."""
        shares = specimen.output[0].softmax(-1).cpu()
        indices = shares.argmax(1).tolist()
        return StepAnswers(list(map(self.label, indices)), indices, shares)

    def label(self, index: int) -> str:
        assert isinstance(self.job.kind, Prose)
        return self.job.kind.subwords.pieces[index].replace("\n", "↵")


def _excerpt(stretch: Stretch) -> Stretch:
    """From the start of a line, where one is near, to the end of a word."""
    text = stretch.text.removesuffix(END_MARK)
    if stretch.before:
        text = text[text.find("\n", 0, len(text) // 2) + 1 :].lstrip()
    end = text.rfind(" ", EXCERPT // 2, EXCERPT) if len(text) > EXCERPT else -1
    return Stretch(text[: EXCERPT if end < 0 else end])


def run_subject(run: Saved, *arguments: Any, **options: Any) -> RunSubject:
    by_task = {"translate": TranslatorSubject, "generate": WriterSubject}
    by_kind: dict[str, type[RunSubject]]
    by_kind = dict.fromkeys(("audio", "strokes", "sensors"), SignalSubject)
    by_kind |= {"series": ForecastSubject, "music": MusicSubject, "go": BoardSubject}
    made = by_kind.get(run.job.kind.name) or by_task.get(run.job.task.name, RunSubject)
    return made(run, *arguments, **options)
