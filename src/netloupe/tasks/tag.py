"""One tag for each word, which together mark labelled spans."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

from torch import Tensor

from netloupe.data.batching import Batch, Ragged, Rows
from netloupe.data.examples import Example
from netloupe.data.text.modality import Text
from netloupe.data.text.tokens import Sentence
from netloupe.errors import UserError
from netloupe.settings import Settings
from netloupe.storage import stored
from netloupe.tasks.display import LABEL_MISTAKES, StepAnswers, Wording
from netloupe.tasks.labels import Labels
from netloupe.tasks.phrases import likely_spans, ranked
from netloupe.tasks.spans import Grammar, Span, scheme_of, to_spans, to_tags
from netloupe.tasks.task import IGNORED, EvalBatch, Prediction, Task


@dataclass(frozen=True)
class Tag(Task[Text, Sentence, list[str]]):
    name: ClassVar[str] = "tag"
    main_metric: ClassVar[str] = "f1"
    metrics: ClassVar = "f1", "accuracy"
    baseline_name: ClassVar[str] = "each word's commonest tag"
    wording = Wording("Tag it", mistakes=LABEL_MISTAKES)

    tags: list[str] = stored("tags")  # the network's outputs, as B-, I- and O
    scheme: str = stored("scheme")
    # by vocabulary entry, where it differs from the first of the tags
    commonest: dict[str, str] = stored("commonest")
    counts: list[int] = stored("counts")  # of each tag

    @cached_property
    def _labels(self) -> Labels:
        return Labels(sorted({tag[2:] for tag in self.tags if tag != "O"}))

    @cached_property
    def _grammar(self) -> Grammar:
        return Grammar(self.tags)

    def _spans(self, tags: Sequence[str]) -> list[Span]:
        spans = to_spans(tags, self.scheme)
        return [Span(start, end, self._labels.spell(label)) for start, end, label in spans]

    @classmethod
    def fit(
        cls, examples: Sequence[Example], data: str, modality: Text, settings: Settings
    ) -> Self:
        scheme = scheme_of({tag for example in examples for tag in example.target})
        counts: Counter[str] = Counter()
        by_word: dict[str, Counter[str]] = defaultdict(Counter)
        for sentence, target, *_ in examples:
            tags = to_tags(to_spans(target, scheme), len(target))
            counts.update(tags)
            for word, tag in zip(sentence.words, tags, strict=True):
                by_word[modality.entry(word)][tag] += 1
        if len(counts) < 2:
            raise UserError(f"Every word in {data} has the same tag. Tagging needs two or more.")
        tags = [tag for tag, _ in counts.most_common()]
        best = {word: max(seen, key=seen.__getitem__) for word, seen in sorted(by_word.items())}
        unusual = {word: tag for word, tag in best.items() if tag != tags[0]}
        return cls(tags, scheme, unusual, [counts[tag] for tag in tags])

    def encode(self, modality: Text, examples: Sequence[Example]) -> Rows:
        numbers, rows = {tag: i for i, tag in enumerate(self.tags)}, []
        for sentence, target, *_ in examples:
            tags = to_tags(self._spans(target), len(target))
            rows.append([numbers.get(tags[i], IGNORED) for i in modality.read(sentence)])
        return Ragged(rows, IGNORED)

    def loss(self, outputs: Tensor, targets: Batch, smoothing: float = 0) -> Tensor:
        tags = targets[0][..., None].expand(outputs.shape[:-1])
        return super().loss(outputs, (tags,), smoothing)

    @property
    def classes(self) -> list[str]:
        return self.tags

    def class_logits(self, outputs: Tensor) -> Tensor:
        """Return the heads' mean log-probabilities, as (..., tags)."""
        return outputs.log_softmax(-1).mean(-2)

    def predict(self, batch: EvalBatch[Text, Sentence]) -> list[Prediction]:
        predictions, outputs = [], self.class_logits(batch.outputs)
        for scores, sentence in zip(outputs, batch.values, strict=True):
            read = batch.modality.read(sentence)
            found = self._find(scores[: len(read)], batch.settings.label_smoothing)
            spans = [Span(read[a], read[b - 1] + 1, label) for a, b, label in found]
            tags = to_tags(spans, len(sentence.words), self.scheme)
            located = [_located(span, sentence) for span in to_spans(tags, self.scheme)]
            # A sentence is as sure as its least sure word.
            confidence = min(scores[: len(read)].softmax(1).amax(1).tolist(), default=1.0)
            words = {"tokens": sentence.words, "spans": located}
            predictions.append({"prediction": tags, "confidence": confidence, **words})
            if has_one_label(self.tags):
                texts = [_located(span, sentence)["text"] for span in spans]
                predictions[-1]["phrases"] = ranked(texts, list(found.values()))
        return predictions

    def step_answers(self, batch: EvalBatch[Text, Sentence], prediction: Prediction) -> StepAnswers:
        read = batch.modality.read(batch.values[0])
        scores = self.class_logits(batch.outputs)[0, : len(read)]
        chosen = to_tags(list(self._find(scores, batch.settings.label_smoothing)), len(read))
        labels = [prediction["prediction"][word] for word in read]
        return StepAnswers(labels, [self.tags.index(tag) for tag in chosen], scores.softmax(-1))

    def _find(self, scores: Tensor, smoothing: float) -> dict[Span, float]:
        """Return the spans among the words that were read, with a probability for key terms."""
        if not has_one_label(self.tags):
            path = [self.tags[i] for i in self._grammar.best(scores.numpy())]
            return dict.fromkeys(to_spans(path), 1.0)
        probs = (scores.softmax(1) - smoothing / len(self.tags)) / (1 - smoothing)
        columns = dict(zip((tag[0] for tag in self.tags), probs.clamp(0, 1).T.numpy(), strict=True))
        found = likely_spans(columns["B"], columns.get("I", 0 * columns["B"]))
        label = min(self.tags)[2:]
        return {Span(*ends, label): prob for ends, prob in found.items()}

    def baseline_predict(self, modality: Text, example: Example) -> list[str]:
        tags = [
            self.commonest.get(modality.entry(word), self.tags[0]) for word in example.input.words
        ]
        return to_tags(to_spans(tags), len(tags), self.scheme)

    def normalise(self, truth: list[str]) -> list[str]:
        return to_tags(self._spans(truth), len(truth), self.scheme)

    def labels_in(self, truth: list[str]) -> list[str]:
        return [span.label for span in self._spans(truth)]

    def unseen(self, truths: Sequence[list[str]]) -> list[str]:
        return self._labels.unseen(span.label for tags in truths for span in self._spans(tags))

    def score(
        self, truths: Sequence[list[str]], predictions: Sequence[list[str] | None]
    ) -> dict[str, float]:
        shared = either = right = 0
        for truth, prediction in zip(truths, predictions, strict=True):
            true, found = self._spans(truth), self._spans(prediction or [])
            shared += len(set(true) & set(found))
            either += len(true) + len(found)
            if prediction is not None:
                right += sum(a == b for a, b in zip(self.normalise(truth), prediction, strict=True))
        return {"f1": 2 * shared / max(either, 1), "accuracy": right / sum(map(len, truths))}

    def label_pairs(self, truth: list[str], prediction: list[str]) -> list[tuple[str, str]]:
        sides = (to_tags(self._spans(tags), len(tags), "runs") for tags in (truth, prediction))
        return list(zip(*sides, strict=True))

    def summary(self, prediction: Prediction) -> str:
        if "phrases" in prediction:
            phrases = (f"{p['text']} ({p['score']:.0%})" for p in prediction["phrases"])
            return "; ".join(phrases) or "no phrases"
        return "; ".join(f"{s['label']} = {s['text']}" for s in prediction["spans"]) or "no spans"


def has_one_label(tags: Collection[str]) -> bool:
    """Return whether all spans have one label, as key terms do."""
    return "O" in tags and len({tag[2:] for tag in tags} - {""}) <= 1


def _located(span: Span, sentence: Sentence) -> dict[str, Any]:
    start, end = sentence.spans[span.start][0], sentence.spans[span.end - 1][1]
    return {"label": span.label, "text": sentence.text[start:end], "start": start, "end": end}
