"""The sessions of runs that write text: translators, and models of what comes next."""

from collections.abc import Sequence
from typing import Any

import torch

from netloupe.data.batching import Ragged
from netloupe.data.text.prose import Stretch
from netloupe.data.text.subwords import END, END_MARK
from netloupe.explorer.sessions.run import RunSession, ShownData
from netloupe.explorer.sessions.traced import TracedInput
from netloupe.tasks.display import StepAnswers
from netloupe.tasks.translate import Translate

EXCERPT = 200  # characters of an example that are shown, and of its continuation
START = "⟨start⟩"


class TranslatorSession(RunSession):
    """The decoder is traced along the translator's own best output."""

    task: Translate
    has_decoder = True

    def output_ids(self, values: Sequence[Any]) -> list[list[int]]:
        """Return the tokens of each value's best output, with their end."""
        known: dict[bytes, list[int]] = self.cached("output ids", dict)
        key = self.modality.fingerprint
        new = [value for value in values if key(value) not in known]
        for batch in self.pipeline.eval_batches(new, self.modality.encode(new)) if new else ():
            for value, hypotheses in zip(batch.values, self.task.search(batch), strict=True):
                known[key(value)] = [*hypotheses[0].tokens, END]
        return [known[key(value)] for value in values]

    def batch(self, values: Sequence[Any]) -> tuple[Any, ...]:
        targets = Ragged(self.output_ids(values), END)[torch.arange(len(values))]
        return self.on_device(self.task.arguments(self.pipeline.batch(values), targets))

    def tokens(self, value: Any, layer: str = "") -> list[str] | None:
        if not self.is_in(self.parts.decoder, layer):
            return super().tokens(value)
        return [START, *map(self.label, self.output_ids([value])[0][:-1])]

    def step_answers(self, traced: TracedInput, layer: str = "") -> StepAnswers | None:
        if not self.is_in(self.parts.decoder, layer):
            return None
        ids = self.output_ids([traced.value])[0]
        return StepAnswers(list(map(self.label, ids)), ids, traced.output[0].softmax(-1).cpu())

    def label(self, index: int) -> str:
        return self.task.subwords.pieces[index]


class GeneratorSession(RunSession):
    predicts_next, has_mistakes = True, False

    def as_shown(self, data: ShownData) -> ShownData:
        examples = [example._replace(input=_excerpt(example.input)) for example in data.examples]
        return data._replace(examples=examples, raw=[example.input.text for example in examples])

    def predict(self, traced: TracedInput) -> None:
        """The view asks for the continuation that it shows."""

    def tokens(self, value: Any, layer: str = "") -> list[str]:
        pieces = super().tokens(value) or []
        return [START, *(piece.replace("\n", "↵") for piece in pieces[1:])]

    def step_answers(self, traced: TracedInput, layer: str = "") -> StepAnswers:
        """Nothing is written along a given text, so these are the likeliest next tokens."""
        probs = traced.output[0].softmax(-1).cpu()
        indices = probs.argmax(1).tolist()
        return StepAnswers(list(map(self.label, indices)), indices, probs)

    def label(self, index: int) -> str:
        return str(self.modality.subwords.pieces[index]).replace("\n", "↵")


def _excerpt(stretch: Stretch) -> Stretch:
    """Cut from the start of a line, where one is near, to the end of a word."""
    text = stretch.text.removesuffix(END_MARK)
    if stretch.before:
        text = text[text.find("\n", 0, len(text) // 2) + 1 :].lstrip()
    end = text.rfind(" ", EXCERPT // 2, EXCERPT) if len(text) > EXCERPT else -1
    return Stretch(text[: EXCERPT if end < 0 else end])
