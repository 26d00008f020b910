"""What the explorer looks at: a model, the inputs on offer, and what it makes of each."""

from __future__ import annotations

import base64
import binascii
import hashlib
import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from netloupe.data.examples import Example
from netloupe.data.image.readers import Pixels, data_url
from netloupe.errors import UserError
from netloupe.explorer.preprocessing import as_pixels
from netloupe.probe.layers import Survey, survey
from netloupe.probe.recurrence import Recurrence, recurrences
from netloupe.probe.running import first_tensor, no_layer
from netloupe.probe.tracing import Seen, trace
from netloupe.probe.verdict import class_scores

Params = Mapping[str, Any]
Result = TypeVar("Result")
OFFERED = 10  # examples to pick from
KEPT_UPLOADS, KEPT_BYTES, KEPT_SPECIMENS = 64, 2**29, 2
SAMPLE, SAMPLE_COST = (60, 500), 4e11  # examples that a view of the data takes; in multiply-adds
DECODING_COST = 10**9  # of a clip, as the multiply-adds that take as long
SAMPLE_VALUES = 30e6  # of gates and states over those examples


class Specimen:
    """One input, ready for the model, and the one pass that all its views share."""

    def __init__(
        self, subject: Subject, value: Any, facts: dict[str, Any], opens: bool = False
    ) -> None:
        self.model, self.value, self.facts, self.opens = subject.model, value, facts, opens
        self.inputs, self._read = subject.batch([value]), subject.read_scores

    @property
    def x(self) -> Tensor:
        if len(self.inputs) != 1 or not isinstance(self.inputs[0], Tensor):
            raise UserError("This view needs a model whose input is one tensor.")
        return self.inputs[0][:1]

    @cached_property
    def seen(self) -> dict[str, Seen]:
        return trace(self.model, *self.inputs)

    @cached_property
    def scores(self) -> Tensor | None:
        """One for each class, if the model is a classifier."""
        output = self.seen[""].output if "" in self.seen else None
        batch = self._batch_of(output)
        scores = None if batch is None else self._read(output, batch)
        return None if scores is None else scores[0].cpu()

    def _batch_of(self, output: Any) -> int | None:
        """None for a recurrent model's output at each step, or one whose row cannot be matched."""
        replayed = [call for call in self.seen.values() if call.replay]
        if not replayed:
            first = first_tensor(self.inputs)
            return len(first) if first is not None and first.dim() else 1
        batch = next(iter(replayed[0].gates.values())).shape[1]
        packs = [call.replay.given.input for call in replayed if call.replay]
        is_sorted = batch > 1 and any(getattr(p, "sorted_indices", 0) is None for p in packs)
        if is_sorted or self.seen[""].replay or getattr(first_tensor(output), "ndim", 0) != 2:
            return None
        return batch

    @cached_property
    def recurrences(self) -> dict[str, Recurrence]:
        return recurrences(self.seen)


class Along(NamedTuple):
    """A recurrent layer along one input."""

    model: nn.Module
    inputs: tuple[Any, ...]
    found: Recurrence
    tokens: list[str] | None  # for each step
    answers: list[int] | None = None  # the model's likeliest class
    each_step: bool = False  # whether there is an answer for each step, or one for the whole


class Subject:
    """A subclass says how raw inputs become tensors, and where its examples come from."""

    name: str
    model: nn.Module
    kind: str | None = None  # of data, such as "image" or "text", if that is known
    classes: Sequence[str] | None = None
    against: Subject | None = None  # a second model to compare with
    beside: Any = None  # a second value to compare with
    no_examples = "Name a folder of examples with --data, or with data= in Python."

    def __init__(self) -> None:
        self._uploads: OrderedDict[str, tuple[Any, int]] = OrderedDict()  # with their files' sizes
        self.forget()

    def forget(self) -> None:
        """Drops what the model has computed, as it may have been trained further."""
        self._specimens: OrderedDict[str, Specimen] = OrderedDict()
        self._surveys: OrderedDict[str, Survey] = OrderedDict()
        self._results: dict[Hashable, Any] = {}

    @cached_property
    def examples(self) -> list[Example]:
        return []

    def decode(self, input: Any) -> Any:
        raise NotImplementedError

    def compare_with(self, open_other: Callable[[], Subject]) -> None:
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

    def read_scores(self, output: Any, batch: int) -> Tensor | None:
        return class_scores(output, batch)

    def take(self, input: Any) -> Any:
        """The value of an input that the user gives in Python or on the command line."""
        return self.decode(input)

    def batch(self, values: Sequence[Any]) -> tuple[Any, ...]:
        raise NotImplementedError

    def opening(self) -> tuple[Any, dict[str, Any]]:
        """The value that the page opens on, and what it says of it."""
        raise NotImplementedError

    def show(self, value: Any) -> dict[str, Any]:
        raise NotImplementedError

    def answer(self, specimen: Specimen) -> dict[str, Any] | None:
        raise NotImplementedError

    def shareable(self) -> Subject:
        """The subject for a saved page, which holds examples only if the user named the data."""
        raise NotImplementedError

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

    def step_shares(self, specimen: Specimen, layer: str = "") -> Tensor | None:
        """(steps, classes) probabilities, if the model gives an answer at each step."""
        return None

    @cached_property
    def recurrent_names(self) -> list[str]:
        return list(self.specimen({}).recurrences)

    def along(self, params: Params, specimen: Specimen | None = None) -> Along:
        specimen = specimen or self.specimen(params)
        found, layer = named(params, specimen.recurrences), params["layer"]
        shares = self.step_shares(specimen, layer)
        along = Along(self.model, specimen.inputs, found, self.tokens(specimen.value, layer))
        if shares is not None:
            return along._replace(answers=shares.argmax(1).tolist(), each_step=True)
        scores = specimen.scores
        return along if scores is None else along._replace(answers=[int(scores.argmax())])

    def recurrent_sample(self) -> dict[str, dict[int, Recurrence]]:
        """Each recurrent layer on the sampled sentences, by their numbers, while memory allows."""
        return self.once("recurrent sample", self._trace_sample)

    def _trace_sample(self) -> dict[str, dict[int, Recurrence]]:
        found: dict[str, dict[int, Recurrence]] = {}
        numbers, size = self.sample if self.kind == "text" else [], 0
        count = math.ceil(len(numbers) / 16)
        for first in range(count):
            batch = numbers[first::count]  # spread over the whole sample
            seen = trace(self.model, *self.batch([self.examples[i].input for i in batch]))
            for row, number in enumerate(batch):
                for name, one in recurrences(seen, row).items():
                    if len(one.inputs):
                        found.setdefault(name, {})[number] = one
            size += sum(gate.numel() for call in seen.values() for gate in call.gates.values())
            if size > SAMPLE_VALUES:
                break
        return found

    def offers(self) -> list[tuple[dict[str, int], Any]]:
        """The inputs to pick from: the parameters that name each, and its value."""
        picks = spread(len(self.examples), OFFERED)
        return [({"example": i}, self.examples[i].input) for i in picks]

    def preview(self, value: Any) -> dict[str, Any]:
        """As `show`, but small."""
        if self.kind in ("video", "go"):
            shown = self.show(value)
            return {key: shown[key] for key in ("image", "text")}
        if self.kind != "image":
            return {"text": self.show(value)["text"][:200]}
        pixels = self.pixels(self.batch([value])[0][0])
        step = max(1, min(pixels.shape[:2]) // 64)
        return {"image": data_url(pixels[::step, ::step], lossless=False)}

    def find(self, params: Params) -> tuple[Any, dict[str, Any]]:
        """The input that a request names: its own `text`, an `upload`, or an `example`."""
        if "text" in params and self.kind == "text":  # as a picture, a string would name a file
            return self.decode(str(params["text"])), {}
        if "upload" in params:
            if str(params["upload"]) not in self._uploads:
                raise UserError("That file is no longer here. Choose it again.")
            return self._uploads[str(params["upload"])][0], {}
        if "example" not in params:
            return self.opening()
        value, truth, source, _ = self.examples[whole(params, "example", len(self.examples))]
        return value, {"example": params["example"], "truth": truth, "source": source}

    def upload(self, content: object) -> str:
        """Keeps a file that is given in base64, and returns its name."""
        if self.kind not in ("image", "audio", "video", "go"):
            raise UserError("This model takes no files from the page.")
        try:
            file = base64.b64decode(str(content), validate=True)
        except (binascii.Error, ValueError):
            raise UserError("The upload is not in base64.") from None
        name = hashlib.sha256(file).hexdigest()[:12]
        _recall(self._uploads, name, KEPT_UPLOADS, lambda: (self.decode(file), len(file)))
        while sum(size for _, size in self._uploads.values()) > max(KEPT_BYTES, len(file)):
            self._uploads.popitem(last=False)
        return name

    def specimen(self, params: Params) -> Specimen:
        given = {
            key: params[key] for key in ("text", "upload", "example", "photo") if key in params
        }

        def make() -> Specimen:
            return Specimen(self, *self.find(given), opens=not given)

        return _recall(self._specimens, repr(given), KEPT_SPECIMENS, make)

    def survey(self, specimen: Specimen | None = None) -> Survey:
        """Inputs of one shape share it, unless they take different ways through the model."""
        specimen = specimen or self.specimen({})
        key = repr([getattr(first_tensor(specimen.inputs), "shape", None), *specimen.seen])
        return _recall(self._surveys, key, 4, lambda: survey(self.model, *specimen.inputs))

    @cached_property
    def usual(self) -> Survey:
        """The survey of the opening input, which stands for the examples too."""
        return self.survey()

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

    def batches(self, indices: Sequence[int]) -> Iterator[Tensor]:
        size = max(1, 2**20 // self.batch([self.examples[0].input])[0].numel())
        for start in range(0, len(indices), size):
            yield self.batch([self.examples[i].input for i in indices[start : start + size]])[0]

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


def whole(params: Params, key: str, count: int, default: int = 0) -> int:
    """A request's choice among `count` things."""
    index = params.get(key, default)
    if type(index) is not int or not 0 <= index < count:
        raise UserError(f"There is no {key} {index!r}. There are {count}, counted from 0.")
    return index


def among(params: Params, key: str, values: tuple[float, ...]) -> float:
    if isinstance(params.get(key), bool) or params.get(key) not in values:
        raise UserError(f"The {key} must be one of {', '.join(map(str, values))}.")
    return float(params[key])


def named(params: Params, layers: Mapping[str, Result]) -> Result:
    """The `layer` that a request names."""
    name = str(params.get("layer"))
    if name not in layers:
        raise no_layer(name, list(layers))
    return layers[name]
