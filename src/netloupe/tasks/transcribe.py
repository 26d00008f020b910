"""A text in the order of its signal, and shorter than it: speech or handwriting, by CTC."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from netloupe.data.batching import Batch, Ragged, Rows
from netloupe.data.examples import Example
from netloupe.data.signals import Framed, Signal
from netloupe.data.text.sources import plain
from netloupe.data.text.vocabulary import common, distinct
from netloupe.errors import UserError, listing, log
from netloupe.models.decoding import ctc
from netloupe.models.decoding.ctc import BLANK, Lexicon
from netloupe.models.transcriber import Transcriber
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.display import REFERENCE_MISTAKES, StepAnswers, Wording
from netloupe.tasks.task import IGNORED, EvalBatch, Prediction, Task

MOST_TOO_LONG = 3  # texts that may be left out by name, as no stride lets them be written
UNREACHABLE = 2.0  # the threshold of a run of format 1, whose lexicon may correct any word


def _needed(text: str) -> int:
    """Return the steps that CTC needs for a text. A doubled letter has a blank between."""
    return len(text) + sum(a == b for a, b in pairwise(text))


def frames_per_step(example: Example) -> float:
    """Return the frames that an example has for each step that its text needs."""
    return len(example.input.frames) / max(1, _needed(plain(example.target)))


@dataclass(frozen=True)
class Transcribe(Task[Signal, Framed, str]):
    name: ClassVar[str] = "transcribe"
    greater_is_better: ClassVar[bool] = False
    metrics: ClassVar = "wer", "cer"
    baseline_name: ClassVar[str] = "saying nothing"
    decoding: ClassVar[tuple[str, ...]] = "beam", "lexicon"
    wording = Wording("Transcribe it", "Reference", REFERENCE_MISTAKES)

    alphabet: list[str] = stored("alphabet")
    stride: int = stored("stride")
    words: list[str] = stored("words")  # those that several different training examples have
    novelty: float = stored("novelty")  # the share of its words that training had only once
    is_spaced: bool = stored("is_spaced")  # whether most texts have several words

    @property
    def main_metric(self) -> str:
        return "wer" if self.is_spaced else "cer"

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Signal, settings: Settings
    ) -> Self:
        texts = [plain(example.target) for example in examples]
        counts = Counter(word for text in texts for word in text.split())
        said = (" ".join(e.target for e in group) for group in distinct(modality, examples))
        words = sorted(common(plain(text).split() for text in said))
        novelty = (1 + len(counts) - len(words)) / (1 + counts.total())
        is_spaced = statistics.median(len(text.split()) for text in texts) > 1
        task = cls(sorted(set("".join(texts))), settings.stride, words, novelty, is_spaced)
        if long := [example.source for example in examples if not task._fits(example)]:
            if len(long) > min(MOST_TOO_LONG, len(examples) // 2):
                could_fit = any(frames_per_step(e) >= 1 and not task._fits(e) for e in examples)
                raise UserError(
                    f"{len(long):,} of the {len(examples):,} texts in {data} are too long for "
                    f"their signals at a stride of {settings.stride}: {listing(long, 5, '; ')}. "
                    + ("Lower stride." if could_fit else "Correct or remove them.")
                )
            log.warning(
                f"Not trained on, as the text is too long for its signal: {listing(long, 5, '; ')}"
            )
        return task

    def _fits(self, example: Example) -> bool:
        return _needed(plain(example.target)) <= -(-len(example.input.frames) // self.stride)

    def encode(self, modality: Signal, examples: Sequence[Example]) -> Rows:
        """A text that cannot be learned is one IGNORED. A character never seen is left out."""
        numbers = {character: i for i, character in enumerate(self.alphabet, start=BLANK + 1)}
        rows = [
            [numbers[c] for c in plain(e.target) if c in numbers] if self._fits(e) else [IGNORED]
            for e in examples
        ]
        return Ragged(rows, BLANK)

    def loss(self, outputs: Tensor, targets: Batch, smoothing: float = 0) -> Tensor:
        (characters, lengths), kept = targets, targets[0][:, 0] != IGNORED
        steps = torch.full_like(lengths, outputs.shape[1])
        arguments = outputs.transpose(0, 1), characters.clamp(min=0), steps, lengths * kept
        losses = functional.ctc_loss(*arguments, BLANK, reduction="none", zero_infinity=True)
        # A text that no longer fits its shortened signal would have to be written on the padding.
        return (losses * (kept & (losses < 1e4))).sum() / self.count(targets)

    def count(self, targets: Batch) -> int:
        return int((targets[1].clamp(min=1) * (targets[0][:, 0] != IGNORED)).sum())

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(self.words, self.novelty)

    def tune_decoding(self, model: nn.Module, batches: Iterable[EvalBatch]) -> None:
        """Choose the confidence from which the lexicon leaves the network's spelling alone."""
        assert isinstance(model, Transcriber)
        spelled = []
        for batch in batches:
            rows = zip(batch.outputs.exp().numpy(), batch.targets[0].tolist(), strict=True)
            for probs, characters in rows:
                truth = "".join(self.alphabet[i - 1] for i in characters if i > BLANK)
                spelled.append((ctc.spell(probs, self.alphabet, batch.settings.beam), truth))
        model.threshold.fill_(ctc.choose_threshold(spelled, self._lexicon))

    def _decode(self, probs: NDArray[Any], batch: EvalBatch[Signal, Framed]) -> str:
        assert isinstance(batch.model, Transcriber)
        width, threshold = batch.settings.beam, float(batch.model.threshold)
        lexicon = self._lexicon if batch.settings.lexicon else ctc.NO_LEXICON
        if batch.settings.lexicon and threshold != UNREACHABLE:
            return ctc.decode(probs, self.alphabet, lexicon, width, threshold)
        return ctc.search(probs, self.alphabet, lexicon, width)

    def predict(self, batch: EvalBatch[Signal, Framed]) -> list[Prediction]:
        """`confidence` is the probability that the network gives to the whole text."""
        predictions = []
        for probs in batch.outputs.exp().numpy():
            text = self._decode(probs, batch)
            confidence = ctc.probability(probs, self.alphabet, text)
            predictions.append({"prediction": plain(text), "confidence": confidence})
        return predictions

    def step_answers(self, batch: EvalBatch[Signal, Framed], prediction: Prediction) -> StepAnswers:
        """The transcript's characters lie on the likeliest path that spells it."""
        symbols, scores = ["", *self.alphabet], batch.outputs[0]
        ids = [symbols.index(c) for c in prediction["prediction"] if c in symbols]
        path = ctc.alignment(scores.numpy(), ids)
        return StepAnswers([symbols[i] for i in path], path, scores.exp(), symbols)

    def baseline_predict(self, modality: Signal, example: Example) -> str:
        return ""

    def normalise(self, truth: str) -> str:
        return plain(truth)

    def score(self, truths: Sequence[str], predictions: Sequence[str | None]) -> dict[str, float]:
        import jiwer

        texts = list(map(plain, truths)), [text or "" for text in predictions]
        return {"wer": float(jiwer.wer(*texts)), "cer": float(jiwer.cer(*texts))}
