"""A text in the order of its signal, and shorter than it: speech or handwriting, by CTC."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from netloupe.data.batching import Batch, Ragged, Rows
from netloupe.data.examples import Example
from netloupe.data.signals import Signal
from netloupe.data.text.sources import plain
from netloupe.data.text.vocabulary import common, distinct
from netloupe.errors import UserError, listing, log
from netloupe.models.decoding import ctc
from netloupe.models.decoding.ctc import BLANK, Lexicon
from netloupe.models.encoders.signals import STRIDES, step_mask
from netloupe.models.seq2seq import Encoder
from netloupe.nn import Cell
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.task import IGNORED, EvalBatch, Prediction, Task, encoder_of

STEPS_TO_SPARE = 1.6  # steps for each character, which all but a few examples must have
MOST_TOO_LONG = 3  # texts that may be left out by name, as no stride lets them be written
UNREACHABLE = 2.0  # as a threshold of probability


class Transcriber(nn.Module):
    """Frames and lengths in; (batch, steps, 1 + alphabet) log-probabilities out.

    Padding is surely blank, so that it changes no text's probability. The decoder's `threshold` is
    a buffer, so that it stays with the weights that it was chosen for.
    """

    def __init__(self, encoder: Encoder, characters: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.dense = nn.Linear(encoder.norm.normalized_shape[0], 1 + characters)
        self.register_buffer("threshold", torch.tensor(ctc.SURE))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *more: Any, **keys: Any) -> None:
        """Older runs have no threshold, and their lexicon may correct any word."""
        state_dict.setdefault(f"{prefix}threshold", torch.tensor(UNREACHABLE))
        super()._load_from_state_dict(state_dict, prefix, *more, **keys)

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        states, steps = self.encoder(frames, lengths)
        scores: Tensor = self.dense(states).float().log_softmax(-1)
        blank = -1e4 * (torch.arange(scores.shape[2], device=scores.device) != BLANK)
        return scores.where(step_mask(scores.shape[1], steps), blank)


def _needed(text: str) -> int:
    """Steps: a doubled letter has a blank between."""
    return len(text) + sum(a == b for a, b in pairwise(text))


def _room(example: Example) -> float:
    """Return the frames that an example has for each step that its text needs."""
    return len(example.input.frames) / max(1, _needed(plain(example.target)))


def _stride(examples: Sequence[Example]) -> int:
    """Return the largest stride that leaves most texts steps to spare, and loses none."""
    rooms = sorted(room for room in map(_room, examples) if room >= 1) or [1]
    limit = min(8, rooms[0], rooms[len(rooms) // 50] / STEPS_TO_SPARE)
    return max(stride for stride in STRIDES if stride == 1 or stride <= limit)


@dataclass(frozen=True)
class Transcribe(Task):
    name: ClassVar[str] = "transcribe"
    has_labels: ClassVar[bool] = False
    baseline_name: ClassVar[str] = "saying nothing"
    decoding: ClassVar[tuple[str, ...]] = "beam", "lexicon"

    alphabet: list[str] = stored("alphabet")
    stride: int = stored("stride")
    words: list[str] = stored("words")  # those that several different training examples have
    novelty: float = stored("novelty")  # the share of its words that training had only once
    is_spaced: bool = stored("is_spaced")  # whether most texts have several words

    @property
    def main_metric(self) -> str:
        return "wer" if self.is_spaced else "cer"

    def merit(self, scores: Mapping[str, float]) -> float:
        return -scores[self.main_metric]

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Signal, settings: Settings
    ) -> Transcribe:
        texts = [plain(example.target) for example in examples]
        counts = Counter(word for text in texts for word in text.split())
        said = (" ".join(e.target for e in group) for group in distinct(modality, examples))
        words = sorted(common(plain(text).split() for text in said))
        novelty = (1 + len(counts) - len(words)) / (1 + counts.total())
        is_spaced = statistics.median(len(text.split()) for text in texts) > 1
        task = cls(sorted(set("".join(texts))), settings.stride, words, novelty, is_spaced)
        if long := [example.source for example in examples if not task._fits(example)]:
            if len(long) > min(MOST_TOO_LONG, len(examples) // 2):
                could_fit = any(_room(e) >= 1 and not task._fits(e) for e in examples)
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

    @staticmethod
    def defaults(
        modality: Signal, examples: Sequence[Example], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        if given.get("model", "rnn") != "rnn":
            raise UserError("Transcribing takes the model rnn, which starts with convolutions.")
        frames = sum(len(e.input.frames) for e in examples)
        return {
            "size": 192 if frames > 100_000 else 96, "layers": 3, "dropout": 0.2,
            "stride": _stride(examples),
            "augment": ",".join(modality.augmentations), "beam": 16, "lexicon": True, "clip": 1.0,
            "batch_size": max(4, min(32, len(examples) // 64)),
            "epochs": max(5, min(100, 20_000_000 // max(1, frames))),
        }  # fmt: skip

    def network(self, modality: Signal, settings: Settings, cell: Cell | None) -> nn.Module:
        assert cell is not None
        return Transcriber(encoder_of(modality.steps(settings), cell, settings), len(self.alphabet))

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
        losses = functional.ctc_loss(
            outputs.transpose(0, 1), characters.clamp(min=0), steps, lengths * kept, BLANK, "none"
        , True)  # fmt: skip
        # A text that no longer fits its shortened signal would have to be written on the padding.
        return (losses * (kept & (losses < 1e4))).sum() / self.count(targets)

    def count(self, targets: Batch) -> int:
        return int((targets[1].clamp(min=1) * (targets[0][:, 0] != IGNORED)).sum())

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(self.words, self.novelty)

    def tune_decoding(self, model: nn.Module, eval_batches: Iterable[EvalBatch]) -> None:
        """Choose the confidence from which the lexicon leaves the network's spelling alone."""
        spelled = []
        for batch in eval_batches:
            rows = zip(batch.outputs.exp().numpy(), batch.targets[0].tolist(), strict=True)
            for shares, characters in rows:
                truth = "".join(self.alphabet[i - 1] for i in characters if i > BLANK)
                spelled.append((ctc.spell(shares, self.alphabet, batch.settings.beam), truth))
        model.get_buffer("threshold").fill_(ctc.choose_threshold(spelled, self._lexicon))

    def _decode(self, shares: NDArray[Any], batch: EvalBatch) -> str:
        width, threshold = batch.settings.beam, float(batch.model.get_buffer("threshold"))
        lexicon = self._lexicon if batch.settings.lexicon else ctc.NO_LEXICON
        if batch.settings.lexicon and threshold != UNREACHABLE:
            return ctc.decode(shares, self.alphabet, lexicon, width, threshold)
        return ctc.search(shares, self.alphabet, lexicon, width)

    def predict(self, batch: EvalBatch) -> list[Prediction]:
        """`confidence` is the probability that the network gives to the whole text."""
        predictions = []
        for shares in batch.outputs.exp().numpy():
            text = self._decode(shares, batch)
            confidence = ctc.probability(shares, self.alphabet, text)
            predictions.append({"prediction": plain(text), "confidence": confidence})
        return predictions

    def baseline_predict(self, modality: Signal, example: Example) -> str:
        return ""

    def normalise(self, truth: str) -> str:
        return plain(truth)

    def score(self, truths: Sequence[str], predictions: Sequence[str | None]) -> dict[str, float]:
        import jiwer

        texts = list(map(plain, truths)), [text or "" for text in predictions]
        return {"wer": float(jiwer.wer(*texts)), "cer": float(jiwer.cer(*texts))}
