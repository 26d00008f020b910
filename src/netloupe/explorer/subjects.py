"""What the explorer looks at: a model, the inputs on offer, and what it makes of each."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import torch
from torch import Tensor, nn

from netloupe.data.examples import Example
from netloupe.data.image.readers import Pixels, data_url
from netloupe.errors import UserError
from netloupe.explorer.abandoning import while_wanted
from netloupe.explorer.inputs import Input, Upload, Uploads, name_of, received
from netloupe.explorer.params import Params, named, whole
from netloupe.explorer.preprocessing import as_pixels
from netloupe.explorer.specimens import Place, SequenceTrace, StepAnswers, TracedInput
from netloupe.probe.recurrent.recurrence import Recurrence, recurrences
from netloupe.probe.tracing.graph import ModelGraph, model_graph
from netloupe.probe.tracing.rows import batch_size
from netloupe.probe.tracing.running import copy_of, first_tensor
from netloupe.probe.tracing.trace import trace

Result = TypeVar("Result")
INPUT_KEYS = "text", "upload", "example", "photo"  # each names an input
OFFERED = 10  # examples to pick from
KEPT_SPECIMENS, KEPT_FILES = 2, 4  # with their traces; uploads, as they were read
SAMPLE, SAMPLE_COST = (60, 500), 4e11  # examples that a view of the data takes; in multiply-adds
DECODING_COST = 10**9  # of a clip, as the multiply-adds that take as long
SAMPLE_VALUES = 30e6  # of gates and states over those examples
TRACED_TOGETHER, TRACED_VALUES = 16, 2**19  # examples in one trace; values of their inputs


class Session:
    """A subclass says how raw inputs become tensors, and where its examples come from."""

    options: ClassVar[tuple[str, ...]] = ()  # the parameters that refine an input, such as a date
    name: str
    model: nn.Module
    kind: str | None = None  # of data, such as "image" or "text", if that is known
    classes: Sequence[str] | None = None
    first: Input | None = None  # the input that the user opened the page on
    against: Session | None = None  # a second model to compare with
    beside: Input | None = None  # a second input to compare with
    no_examples = "Name a folder of examples with --data, or with data= in Python."

    def __init__(self) -> None:
        self.uploads = Uploads()
        self._files: OrderedDict[str, Input] = OrderedDict()
        self._version: int | None = None
        self.forget()

    def forget(self) -> None:
        """Drops what the model has computed, as it may have been trained further."""
        self._specimens: OrderedDict[str, TracedInput] = OrderedDict()
        self._surveys: OrderedDict[str, ModelGraph] = OrderedDict()
        self._results: dict[Hashable, Any] = {}

    def keep_current(self) -> None:
        """Forget all results if the weights have been changed since the last call."""
        models = [self.model, *([self.against.model] if self.against else [])]
        weights = (weight for model in models for weight in model.parameters())
        version = sum(
            w._version for w in weights if type(w) is nn.Parameter and not w.is_inference()
        )
        if self._version not in (None, version):
            self.forget()
        self._version = version

    def fresh(self) -> Self:
        """Return a copy that has no results and no uploads."""
        fresh = copy.copy(self)
        Session.__init__(fresh)
        fresh.against = self.against and self.against.fresh()
        return fresh

    def shareable(self) -> Session:
        """The subject for a saved page, which holds examples only if the user named the data."""
        return self.fresh()

    def snapshot(self) -> Self:
        """Return a subject that another thread can look into while the user's program goes on.

        Looking into a model switches its mode and hooks it, which would spoil its training.
        """
        snapshot = self.fresh()
        vars(snapshot).pop("usual", None)  # which names the original's modules
        snapshot.model = copy_of(self.model)
        snapshot.against = self.against and self.against.snapshot()
        return snapshot

    @property
    def examples(self) -> list[Example]:
        return []

    def raw_example(self, index: int) -> Any:
        """Return an example's input as it was before this model's preprocessing."""
        raise NotImplementedError

    @property
    def input_type(self) -> str:
        """What is equal for subjects that can take each other's inputs."""
        return str(self.kind)

    def decode(self, input: Any) -> Any:
        raise NotImplementedError

    def take(self, raw: Any) -> Input:
        """Read an input that the user gives."""
        return Input(self.decode(raw), raw)

    def open_on(self, raw: Any) -> None:
        self.first = None if raw is None else self.take(raw).with_facts(source=name_of(raw))

    def compare_with(self, open_other: Callable[[], Session]) -> None:
        if self.kind is None:
            raise UserError(
                "A second model needs one that takes texts, or pictures by `preprocess`."
            )
        self.against = other = open_other()
        ours, theirs = (
            (s.kind, s.classes, getattr(s.specimen({}).scores, "shape", 0)) for s in (self, other)
        )
        if ours != theirs:
            raise UserError(
                f"{self.name} and {other.name} must have the same kind of input and classes."
            )

    def batch(self, values: Sequence[Any]) -> tuple[Any, ...]:
        raise NotImplementedError

    def locate(self, specimen: TracedInput) -> Place:
        return Place()

    def read_scores(self, output: Any, batch: int) -> Tensor | None:
        """Return a classifier's (batch, classes) scores before the softmax."""
        raise NotImplementedError

    def answers_whole(self, specimen: TracedInput) -> bool:
        """Return whether the model gives one output for a whole sequence."""
        return specimen.scores is not None

    def predict(self, specimen: TracedInput) -> dict[str, Any] | None:
        raise NotImplementedError

    def step_answers(self, specimen: TracedInput, layer: str = "") -> StepAnswers | None:
        """Return the prediction at each of a layer's steps, if there is one for each."""
        return None

    def opening(self) -> Input:
        """Return the input that the page opens on if the user has given none."""
        raise NotImplementedError

    def show(self, value: Any) -> dict[str, Any]:
        raise NotImplementedError

    def remarks(self, specimen: TracedInput) -> list[str]:
        """Return what the user must be told of how the input or the output was read."""
        return []

    def describe(self) -> dict[str, Any]:
        raise NotImplementedError

    def pixels(self, x: Tensor) -> Pixels:
        """A (channels, height, width) input of the model's as a picture."""
        return as_pixels(x)

    def tokens(self, value: Any, layer: str = "") -> list[str] | None:
        """What the model, or that layer of it, reads at each step, for people."""
        if self.kind == "video":
            return [f" {moment}" for moment in self.show(value)["moments"]]  # each starts a word
        shown = self.show(value) if self.kind == "text" else None
        return shown and [shown["words"][i] for i in shown["read"]]  # type: ignore[return-value]

    def times(self, specimen: TracedInput, steps: int) -> tuple[str, list[str]] | None:
        """Return the name of the input's time axis, and where each of a layer's steps lies."""
        return None

    @cached_property
    def recurrent_names(self) -> list[str]:
        return list(self.specimen({}).recurrences)

    def along(self, params: Params, specimen: TracedInput | None = None) -> SequenceTrace:
        own = specimen or self.specimen(params)
        found, layer = named(params, own.recurrences), params["layer"]
        tokens, times = self.tokens(own.value, layer), self.times(own, len(found.inputs))
        along = SequenceTrace(self.model, own.inputs, found, tokens, times)
        if steps := self.step_answers(own, layer):
            return along._replace(
                answers=steps.labels,
                score=lambda output, step: output[0, step, ..., steps.indices[step]].mean(),
            )
        if self.answers_whole(own):
            along = along._replace(shape="many to one")
        if own.scores is None or own.answer is None:
            return along
        best = int(own.scores.argmax())
        return along._replace(
            answers=[own.answer["prediction"]],
            score=lambda output, _: own.scores_in(output)[best],  # type: ignore[index]
        )

    def recurrences_on(self, values: Sequence[Any]) -> dict[str, dict[int, Recurrence]]:
        """Each recurrent layer on some values, by their positions, for as many as memory allows."""
        found: dict[str, dict[int, Recurrence]] = {}
        together = min(TRACED_TOGETHER, self._fitting(values, TRACED_VALUES))
        count, size = -(-len(values) // together), 0
        for first in while_wanted(range(count)):
            batch = range(first, len(values), count)  # spread over them all
            seen = trace(self.model, *self.batch([values[i] for i in batch]))
            calls = [call for call in seen.values() if call.gates]
            each = max(1, batch_size(calls[0]) // len(batch))  # a forecast has a row for a column
            for place, position in enumerate(batch):
                for name, one in recurrences(seen, place * each + place % each).items():
                    if len(one.inputs):
                        found.setdefault(name, {})[position] = one
            size += sum(gate.numel() for call in calls for gate in call.gates.values())
            if size > SAMPLE_VALUES:
                break
        return found

    def offers(self) -> list[tuple[Params, Any]]:
        """The examples to pick from: the parameters that name each, and its value."""
        picks = spread(len(self.examples), OFFERED)
        return [({"example": i}, self.examples[i].input) for i in picks]

    def variants(self) -> list[Params]:
        """Return the options of the opening input that a saved page should hold too."""
        return []

    def preview(self, value: Any) -> dict[str, Any]:
        """As `show`, but small."""
        if self.kind == "image":
            pixels = self.pixels(self.batch([value])[0][0])
            step = max(1, min(pixels.shape[:2]) // 64)
            return {"image": data_url(pixels[::step, ::step], lossless=False)}
        shown = self.show(value)
        small: dict[str, Any] = {key: shown[key] for key in ("image", "strokes") if key in shown}
        return {"text": shown.get("text", "")[:200], **small}

    def find(self, params: Params) -> Input:
        """The input that a request names: its own `text`, an `upload`, or an `example`."""
        if "text" in params and self.kind == "text":  # as a picture, a string would name a file
            return self.take(str(params["text"]))
        if "upload" in params:
            key = str(params["upload"])
            name, content, *_ = self.uploads[key]
            return self._uploaded(key, name, content)
        if "example" not in params:
            return self.first or self.opening()
        index = whole(params, "example", len(self.examples))
        value, truth, source, _ = self.examples[index]
        facts = {"example": index, "truth": truth, "source": source}
        return Input(value, self.raw_example(index), facts)

    def take_file(self, name: str, content: bytes) -> Input:
        """Read a file from the page."""
        if self.kind not in ("image", "audio", "video", "go"):
            raise UserError("This model takes no files from the page.")
        return self.take(content)

    def _uploaded(self, key: str, name: str, content: bytes) -> Input:
        input = _recall(self._files, key, KEPT_FILES, lambda: self.take_file(name, content))
        return input.with_facts(upload=key, source=name)

    def upload(self, name: object, encoded: object) -> str:
        """Keep a file that is given in base64, if it can be read, and return its key."""
        key, name, content = received(name, encoded)
        preview = self.preview(self._uploaded(key, name, content).value)
        self.uploads.add(key, Upload(name, content, self.input_type, preview))
        return key

    def specimen(self, params: Params) -> TracedInput:
        given = {key: params[key] for key in (*INPUT_KEYS, *self.options) if key in params}

        def make() -> TracedInput:
            return TracedInput(self, self.find(given), opens=not given)

        return _recall(self._specimens, repr(given), KEPT_SPECIMENS, make)

    def model_graph(self, specimen: TracedInput | None = None) -> ModelGraph:
        """Inputs of one shape share it, unless they take different ways through the model."""
        specimen = specimen or self.specimen({})
        key = repr([getattr(first_tensor(specimen.inputs), "shape", None), *specimen.seen])
        return _recall(self._surveys, key, 4, lambda: model_graph(self.model, *specimen.inputs))

    @cached_property
    def usual(self) -> ModelGraph:
        """The survey of the opening input, which stands for the examples too."""
        return self.model_graph()

    @cached_property
    def cost(self) -> int:
        """The multiply-adds for one example."""
        if self.kind not in ("image", "video", "go"):
            return 0
        return self.usual.multiply_adds + DECODING_COST * (self.kind == "video")

    @cached_property
    def sample(self) -> list[int]:
        """As many of the examples as a few seconds allow."""
        affordable = int(SAMPLE_COST / max(1, self.cost))
        return spread(len(self.examples), max(SAMPLE[0], min(SAMPLE[1], affordable)))

    def training_sample(self, most: int) -> list[Example]:
        """Some of the examples that the model was trained on, if they are known."""
        return []

    def _fitting(self, values: Sequence[Any], numbers: int) -> int:
        """Return how many such values make an input of about so many numbers."""
        return max(1, numbers // max(1, int(self.batch(values[:1])[0].numel()))) if values else 1

    def arguments(self, values: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
        """Yield what the model is called with for some values, a batch at a time."""
        size = min(256, self._fitting(values, 2**20))
        for start in while_wanted(range(0, len(values), size)):
            yield self.batch(values[start : start + size])

    def batches(self, indices: Sequence[int]) -> Iterator[Tensor]:
        """Yield some of the examples in batches, for a model that takes one tensor."""
        values = [self.examples[index].input for index in indices]
        return (arguments[0] for arguments in self.arguments(values))

    def once(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """For a pass over the data, which several requests need."""
        if key not in self._results:
            self._results[key] = work()
        result: Result = self._results[key]
        return result

    def label(self, index: int) -> str:
        return (
            self.classes[index]
            if self.classes
            else f"{'output' if self.recurrent_names else 'class'} {index}"
        )


def _recall(
    kept: OrderedDict[str, Result], key: str, most: int, make: Callable[[], Result]
) -> Result:
    if key not in kept:
        if len(kept) == most:  # first, so that the new one can have its memory
            kept.popitem(last=False)
        kept[key] = make()
    kept.move_to_end(key)
    return kept[key]


def spread(count: int, most: int) -> list[int]:
    """Up to `most` of `count` positions, evenly apart, from the first to the last."""
    return torch.linspace(0, count - 1, min(count, most)).round().long().tolist()
