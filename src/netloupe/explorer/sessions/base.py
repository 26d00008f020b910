"""The `Session` base class: a model, the inputs on offer, and what the model makes of each."""

import copy
import json
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar

import torch
from torch import Tensor, nn

from netloupe.data.display import InputForm
from netloupe.data.examples import Example
from netloupe.data.image.readers import Pixels, data_url
from netloupe.data.modality import Rendering
from netloupe.errors import UserError
from netloupe.explorer.cancelling import cancellable
from netloupe.explorer.inputs import Input, Upload, Uploads, name_of, read_as_file, received
from netloupe.explorer.params import Params, int_param, layer_param
from netloupe.explorer.preprocessing import as_pixels
from netloupe.explorer.sessions.traced import Predictor, SequenceTrace, TracedInput
from netloupe.models.base import Parts, parts_of
from netloupe.probe.recurrent.recurrence import Recurrence, recurrences
from netloupe.probe.tracing.graph import ModelGraph, model_graph
from netloupe.probe.tracing.rows import batch_size
from netloupe.probe.tracing.running import copy_of, first_tensor
from netloupe.probe.tracing.trace import trace
from netloupe.runs.folder import RunRecord
from netloupe.tasks.display import StepAnswers

T = TypeVar("T")
INPUT_KEYS = "text", "upload", "example", "photo"  # each names an input
OFFERED = 10  # examples to pick from
KEPT_TRACES, KEPT_GRAPHS, KEPT_FILES = 2, 4, 4
SAMPLE, SAMPLE_COST = (60, 500), 4e11  # examples that a view of the data takes; in multiply-adds
DECODING_COST = 10**9  # of a clip, as the multiply-adds that take as long
SAMPLE_VALUES = 30e6  # of gates and states over those examples
TRACED_TOGETHER, TRACED_VALUES = 16, 2**19  # examples in one trace; values of their inputs


class Session(Predictor):
    """A subclass says how raw inputs become tensors, and where its examples come from."""

    # What it can do. Views and checks ask these, and never what it is.
    form: InputForm | None = None  # how the page takes an input, if it can
    classes: Sequence[str] | None = None
    peers: Sequence[RunRecord] = ()  # the runs that it is compared with, itself among them
    has_run = False  # and so a history of training
    has_planes = False  # its input is one (planes, height, width) tensor, which its image shows
    has_pictures = False  # those planes are colours
    has_frames = False
    has_signal = False  # it can `plot` its input along time
    has_rows = False  # its input is one row of a long recording
    has_numbers = False  # it predicts numbers, each with an interval
    has_board = False
    has_forecast = False
    has_tags = False  # it gives a class for each token
    has_mistakes = False  # each prediction can be compared with a target
    has_decoder = False  # it searches for its output, token by token
    predicts_next = False  # at each token, it scores the next
    is_lesson = False  # it has no model of the user's

    options: ClassVar[tuple[str, ...]] = ()  # the parameters that refine an input, such as a date
    name: str
    modality_name: str | None = None  # only to tell whether two sessions take the same data
    first: Input | None = None  # the input that the user opened the page on
    beside: Input | None = None  # a second input to compare with
    against: "Session | None" = None  # a second model to compare with
    with_data: "Session | None" = None  # itself with the examples, if a saved page leaves them out
    no_examples = "Name a folder of examples with --data, or with data= in Python."

    def __init__(self) -> None:
        self.uploads = Uploads()
        self._files: OrderedDict[str, Input] = OrderedDict()
        self._version: int | None = None
        self.forget()

    @property
    def parts(self) -> Parts:
        return parts_of(self.model)

    @property
    def has_tokens(self) -> bool:
        return "read" in self.rendered_keys

    @property
    def takes_typing(self) -> bool:
        return self.form is not None and self.form.entry in ("line", "lines")

    @cached_property
    def rendered_keys(self) -> set[str]:
        return set(self.render((self.first or self.opening()).value))

    @property
    def input_type(self) -> str:
        """A name that is equal for sessions that can take each other's inputs."""
        return f"{self.modality_name} {self.form.variant if self.form else ''}".strip()

    def is_in(self, part: nn.Module | None, layer: str) -> bool:
        """Return whether the call that a trace names `layer` is of a module within that part."""
        module = self.model.get_submodule(layer.partition(":")[0])
        return part is not None and module in part.modules()

    def forget(self) -> None:
        """Drop what the model has computed, as it may have been trained further."""
        self._traces: OrderedDict[str, TracedInput] = OrderedDict()
        self._graphs: OrderedDict[str, ModelGraph] = OrderedDict()
        self._results: dict[Hashable, Any] = {}

    def keep_current(self) -> None:
        """Forget all results if the weights have been changed since the last call."""
        weights = (
            w for session in (self, self.against) if session for w in session.model.parameters()
        )
        counted = (w for w in weights if type(w) is nn.Parameter and not w.is_inference())
        version = sum(weight._version for weight in counted)
        if self._version not in (None, version):
            self.forget()
        self._version = version

    def cached(self, key: Hashable, work: Callable[[], T]) -> T:
        """Return the result of some work, which is done once for as long as the weights stay."""
        if key not in self._results:
            self._results[key] = work()
        result: T = self._results[key]
        return result

    def fresh(self) -> Self:
        """Return a copy that has no results and no uploads."""
        fresh = copy.copy(self)
        Session.__init__(fresh)
        fresh.against = self.against and self.against.fresh()
        return fresh

    def shareable(self) -> Self:
        """Return a copy for a saved page, which holds examples only if the user named the data."""
        return self.fresh()

    def snapshot(self) -> Self:
        """Return a copy that another thread can look into while the user's program goes on.

        Looking into a model switches its mode and hooks it, which would spoil its training.
        """
        snapshot = self.fresh()
        vars(snapshot).pop("graph", None)  # which names the original's modules
        snapshot.model = copy_of(self.model)
        snapshot.against = self.against and self.against.snapshot()
        return snapshot

    def compare_with(self, open_other: Callable[[], "Session"]) -> None:
        if self.modality_name is None:
            raise UserError(
                "A second model needs one that takes texts, or pictures by `preprocess`."
            )
        self.against = other = open_other()
        ours, theirs = (
            (s.modality_name, s.classes, getattr(s.traced({}).scores, "shape", 0))
            for s in (self, other)
        )
        if ours != theirs:
            names = f"{self.name} and {other.name}"
            raise UserError(f"{names} must have the same kind of input and classes.")

    def describe(self) -> dict[str, Any]:
        """Return what the page knows of this session, beyond what every session has."""
        raise NotImplementedError

    # Inputs

    @property
    def examples(self) -> list[Example]:
        raise NotImplementedError

    def raw_example(self, index: int) -> Any:
        """Return an example's input as it was before this model's preprocessing."""
        raise NotImplementedError

    def training_sample(self, most: int) -> list[Example]:
        """Return some of the examples that the model was trained on, if they are known."""
        return []

    def take(self, raw: Any) -> Input:
        """Decode an input that the user gives."""
        raise NotImplementedError

    def open_on(self, raw: Any) -> None:
        self.first = None if raw is None else self.take(raw).with_facts(source=name_of(raw))

    def opening(self) -> Input:
        """Return the input that the page opens on if the user has given none."""
        raise NotImplementedError

    def find(self, params: Params) -> Input:
        """Return the input that a request names: its own `text`, an `upload`, or an `example`."""
        if "text" in params and self.takes_typing:  # otherwise a string could name a file
            return self.take(str(params["text"]))
        if "text" in params and self.form and self.form.entry == "pad":
            return self.take(_strokes_in(str(params["text"])))
        if "upload" in params:
            upload = self.uploads[key := str(params["upload"])]
            return self._uploaded(key, upload.name, upload.content)
        if "example" not in params:
            return self.first or self.opening()
        index = int_param(params, "example", len(self.examples))
        value, truth, source, _ = self.examples[index]
        facts = {"example": index, "truth": truth, "source": source}
        return Input(value, self.raw_example(index), facts)

    def _uploaded(self, key: str, name: str, content: bytes) -> Input:
        def read() -> Input:
            if not (self.form and self.form.files):
                raise UserError("This model takes no files from the page.")
            if self.form.takes_bytes:
                return self.take(content)
            return read_as_file(name, content, self.take)

        return _recall(self._files, key, KEPT_FILES, read).with_facts(upload=key, source=name)

    def upload(self, name: object, encoded: object) -> str:
        """Keep a file that is given in base64, if it can be read, and return its key."""
        key, name, content = received(name, encoded)
        preview = self.preview(self._uploaded(key, name, content).value)
        self.uploads.add(key, Upload(name, content, self.input_type, preview))
        return key

    def offers(self) -> list[tuple[Params, Any]]:
        """Return the examples to pick from: the parameters that name each, and its value."""
        picks = subsample(range(len(self.examples)), OFFERED)
        return [({"example": i}, self.examples[i].input) for i in picks]

    def variants(self) -> list[Params]:
        """Return the options of the opening input that a saved page should hold too."""
        return []

    # An input and its prediction, for people

    def render(self, value: Any) -> Rendering:
        raise NotImplementedError

    def preview(self, value: Any) -> Rendering:
        """Return a small rendering, for the list of inputs."""
        if self.has_pictures:
            pixels = self.pixels(self.batch([value])[0][0])
            step = max(1, min(pixels.shape[:2]) // 64)
            return {"image": data_url(pixels[::step, ::step], lossless=False)}
        rendering = self.render(value)
        small: Rendering = {key: rendering[key] for key in ("image", "strokes") if key in rendering}
        return {"text": rendering.get("text", "")[:200], **small}

    def pixels(self, x: Tensor) -> Pixels:
        """Turn a (channels, height, width) input of the model's into a picture."""
        return as_pixels(x)

    def tokens(self, value: Any, layer: str = "") -> list[str] | None:
        """Return what the model, or that layer of it, reads at each step."""
        if self.has_frames:
            return [f" {moment}" for moment in self.render(value)["moments"]]  # each starts a word
        if not self.has_tokens:
            return None
        rendering = self.render(value)
        return [rendering["words"][i] for i in rendering["read"]]

    def times(self, traced: TracedInput, steps: int) -> tuple[str, list[str]] | None:
        """Return the name of the input's time axis, and where each of a layer's steps lies."""
        return None

    def remarks(self, traced: TracedInput) -> list[str]:
        """Return what the user must be told of how the input or the output was read."""
        return []

    def summarise(self, answer: Any) -> str | None:
        """Write a prediction as text, unless the page has its own way to draw it."""
        return None

    def choose(self, logits: Tensor) -> Tensor:
        """Return the index of the class that is predicted from each row of logits."""
        return logits.argmax(-1)

    def label(self, index: int) -> str:
        if self.classes:
            return self.classes[index]
        return f"{'output' if self.recurrent_names else 'class'} {index}"

    # Traces

    def traced(self, params: Params) -> TracedInput:
        naming = {key: params[key] for key in (*INPUT_KEYS, *self.options) if key in params}

        def make() -> TracedInput:
            return TracedInput(self, self.find(naming), is_opening=not naming)

        return _recall(self._traces, repr(naming), KEPT_TRACES, make)

    def model_graph(self, traced: TracedInput) -> ModelGraph:
        """Inputs of one shape share a graph, unless they take different ways through the model."""
        key = repr([getattr(first_tensor(traced.inputs), "shape", None), *traced.calls])
        return _recall(
            self._graphs, key, KEPT_GRAPHS, lambda: model_graph(self.model, *traced.inputs)
        )

    @cached_property
    def graph(self) -> ModelGraph:
        """The model's graph for the opening input, which stands for the examples too."""
        return self.model_graph(self.traced({}))

    @cached_property
    def recurrent_names(self) -> list[str]:
        return list(self.traced({}).recurrences)

    def answers_once(self, traced: TracedInput) -> bool:
        """Return whether the model gives one output for a whole sequence."""
        raise NotImplementedError

    def step_answers(self, traced: TracedInput, layer: str = "") -> StepAnswers | None:
        """Return the prediction at each of a layer's steps, if there is one for each."""
        return None

    def sequence_trace(self, params: Params, traced: TracedInput | None = None) -> SequenceTrace:
        """Return the recurrent `layer` that a request names, along its input or along `traced`."""
        one = traced or self.traced(params)
        recurrence, layer = layer_param(params, one.recurrences), params["layer"]
        tokens, times = self.tokens(one.value, layer), self.times(one, len(recurrence.inputs))
        sequence = SequenceTrace(self.model, one.inputs, recurrence, tokens, times)
        if steps := self.step_answers(one, layer):
            return sequence._replace(
                shape="CTC" if steps.alphabet else "tagging",
                answers=steps.labels,
                score=lambda output, step: output[0, step, ..., steps.indices[step]].mean(),
            )
        if self.answers_once(one):
            sequence = sequence._replace(shape="many to one")
        if one.scores is None or one.answer is None:
            return sequence
        best = int(self.choose(one.scores))
        return sequence._replace(
            answers=[one.answer["prediction"]],
            score=lambda output, _: one.scores_in(output)[best],  # type: ignore[index]
        )

    # Passes over the examples

    @cached_property
    def cost(self) -> int:
        """The multiply-adds for one example, where they can limit how many a view takes."""
        if self.has_frames:
            return self.graph.multiply_adds + DECODING_COST
        return self.graph.multiply_adds if self.has_planes else 0

    @cached_property
    def sample(self) -> list[int]:
        """The indices of as many of the examples as a few seconds allow."""
        affordable = int(SAMPLE_COST / max(1, self.cost))
        return subsample(range(len(self.examples)), max(SAMPLE[0], min(SAMPLE[1], affordable)))

    def _fitting(self, values: Sequence[Any], numbers: int) -> int:
        """Return how many such values make an input of about so many numbers."""
        return max(1, numbers // max(1, int(self.batch(values[:1])[0].numel()))) if values else 1

    def arguments(self, values: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
        """Yield what the model is called with for some values, a batch at a time."""
        size = min(256, self._fitting(values, 2**20))
        for start in cancellable(range(0, len(values), size)):
            yield self.batch(values[start : start + size])

    def batches(self, indices: Sequence[int]) -> Iterator[Tensor]:
        """Yield some of the examples in batches, for a model that takes one tensor."""
        values = [self.examples[index].input for index in indices]
        return (arguments[0] for arguments in self.arguments(values))

    def recurrences_on(self, values: Sequence[Any]) -> dict[str, dict[int, Recurrence]]:
        """Trace as many values as memory allows. The result is by layer, and then by position."""
        by_layer: dict[str, dict[int, Recurrence]] = {}
        together = min(TRACED_TOGETHER, self._fitting(values, TRACED_VALUES))
        count, size = -(-len(values) // together), 0
        for first in cancellable(range(count)):
            batch = range(first, len(values), count)  # spread over them all
            calls = trace(self.model, *self.batch([values[i] for i in batch]))
            gated = [call for call in calls.values() if call.gates]
            each = max(1, batch_size(gated[0]) // len(batch))  # a forecast has a row for a column
            for place, position in enumerate(batch):
                for name, recurrence in recurrences(calls, place * each + place % each).items():
                    if len(recurrence.inputs):
                        by_layer.setdefault(name, {})[position] = recurrence
            size += sum(gate.numel() for call in gated for gate in call.gates.values())
            if size > SAMPLE_VALUES:
                break
        return by_layer


def _strokes_in(text: str) -> list[Any]:
    """Parse the JSON that the page's pad sends. Only a list will do, as a string names a file."""
    with suppress(ValueError, RecursionError):
        if isinstance(strokes := json.loads(text), list):
            return strokes
    raise UserError("The writing must be a list of strokes.")


def _recall(cache: OrderedDict[str, T], key: str, most: int, make: Callable[[], T]) -> T:
    """Look a key up in a cache of the `most` latest, and make its value if that is missing."""
    if key not in cache:
        if len(cache) == most:  # first, so that the new one can have its memory
            cache.popitem(last=False)
        cache[key] = make()
    cache.move_to_end(key)
    return cache[key]


def subsample(items: Sequence[T], most: int) -> list[T]:
    """Return `most` of the items, or all if they are fewer, evenly from the first to the last."""
    places = torch.linspace(0, len(items) - 1, min(len(items), most)).round().long()
    return [items[i] for i in places.tolist()]
