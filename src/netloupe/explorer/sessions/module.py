"""The session of someone else's model: with pictures and their preprocessing, or with tensors."""

import inspect
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_leaves

from netloupe.data.display import PICTURE_FORM
from netloupe.data.examples import Example
from netloupe.data.files import suffix, walk
from netloupe.data.folders import read_class_folders
from netloupe.data.image.modality import Images
from netloupe.data.image.readers import SUFFIXES, Pixels, data_url
from netloupe.data.named_splits import choose_split, find_splits
from netloupe.errors import UserError, listing, log
from netloupe.explorer import preprocessing
from netloupe.explorer.inputs import Input
from netloupe.explorer.params import Params, int_param
from netloupe.explorer.preprocessing import PHOTOS, Preprocessing, photo
from netloupe.explorer.sessions.base import SAMPLE, Session, subsample
from netloupe.explorer.sessions.module_output import (
    Call,
    Choice,
    Meaning,
    find_meaning,
    named_tensors,
)
from netloupe.explorer.sessions.traced import BatchRows, TracedInput
from netloupe.nn.replica import RECURRENT
from netloupe.probe.convolutional.arithmetic import CONVOLUTIONS
from netloupe.probe.convolutional.attribution import as_rows
from netloupe.probe.recurrent.recurrence import recurrences
from netloupe.probe.tracing.rows import batch_size, differing_rows, follow_first_row
from netloupe.probe.tracing.running import (
    Keywords,
    as_inputs,
    clone_inputs,
    evaluating,
    first_tensor,
    run,
)

LISTED_CLASSES = 10
_ALONE = "Give a batch of one to be sure of what is drawn."
LOST_ROW = (
    "The batch's first sequence could not be followed through the model, so there is no verdict, "
    f"and each layer's own first row is drawn. {_ALONE}"
)
LOST_OUTPUT = f"The model reorders its batch, and its output's row could not be found. {_ALONE}"


def is_picture(input: Any) -> bool:
    is_pixels = isinstance(input, np.ndarray) and input.dtype in (np.uint8, np.uint16)
    return is_pixels or isinstance(input, str | os.PathLike | bytes | Image.Image)


class ModuleSession(Session):
    """A value is a tuple of the model's arguments, for a batch of one if it was a picture."""

    def __init__(
        self,
        name: str,
        model: nn.Module,
        input: Any = None,
        data: Path | None = None,
        prepare: Preprocessing | None = None,
        classes: Sequence[str] | None = None,
        output: Choice = None,
    ) -> None:
        super().__init__()
        self.name, self.model, self._folder = name, model, data
        self._prepare = prepare or _guess_preprocessing(model, input)
        if self._prepare:
            self.modality_name, self.form = Images.name, PICTURE_FORM
            self.has_planes = self.has_pictures = True
        self.open_on(input)
        traced, names = self.traced({}), _listed(classes)
        self._meaning = self._find_meaning(traced, output, len(names))  # which runs the model
        if traced.scores is not None and len(names) == len(traced.scores):
            self.classes = names
        elif names and traced.scores is not None:
            count = len(names)
            log.warning(f"The {count} classes do not match the model's output, and are not used.")
        if self._meaning.is_in_doubt or traced.rows.doubt:
            for remark in self.remarks(traced):
                log.warning(remark)

    def _find_meaning(self, traced: TracedInput, output: Choice, classes: int) -> Meaning:
        """A bare recurrent layer gives its states, which are no classes."""
        if output is None and isinstance(self.model, RECURRENT):
            return Meaning("")
        steps = [len(recurrence.inputs) for recurrence in recurrences(traced.calls).values()]
        returned = tree_leaves([call.output for call in traced.calls.values() if call.gates])
        states = [t for t in returned if isinstance(t, Tensor) and t.is_floating_point()]
        call = Call(self.model, traced.inputs, traced.output, _batch_of(traced), steps, states)
        return find_meaning(call, output, classes)

    def read_scores(self, output: Any, batch: int) -> Tensor | None:
        return self._meaning.scores(output, batch)

    def answers_once(self, traced: TracedInput) -> bool:
        return self._meaning.pick is not None

    def locate(self, traced: TracedInput) -> BatchRows:
        """Follow the input's first sequence, as a recurrent model may sort its batch."""
        batch, pick = _batch_of(traced), self._meaning.pick
        is_packed = any(isinstance(input, PackedSequence) for input in traced.inputs)
        is_inside = any(call.gates for name, call in traced.calls.items() if name)
        if batch == 1 or is_packed or not is_inside:
            return BatchRows(batch)
        if not (followed := follow_first_row(self.model, traced.inputs, traced.calls)):
            return BatchRows(batch, None, doubt=LOST_ROW)
        layers, changed = followed
        if pick is None:
            return BatchRows(batch, None, layers)
        before, after = (as_rows(pick(output), batch) for output in (traced.output, changed))
        rows = [] if before is None or after is None else differing_rows(before, after)
        if len(rows) == 1 or not any(layers.values()):
            return BatchRows(batch, rows[0] if len(rows) == 1 else 0, layers)
        return BatchRows(batch, None, layers, LOST_OUTPUT)

    def remarks(self, traced: TracedInput) -> list[str]:
        meaning, place, note = self._meaning, traced.rows, self._meaning.note
        is_sure = not (meaning.is_in_doubt or place.doubt)
        if note and is_sure and meaning.pick and not meaning.form:
            rows = as_rows(meaning.pick(traced.output), place.batch)
            numbers = [] if rows is None else rows[place.output or 0].tolist()
            note += f" Here it is {listing([f'{n:.4g}' for n in numbers], LISTED_CLASSES)}."
        return [remark for remark in (place.doubt, note) if remark]

    def take(self, raw: Any) -> Input:
        if is_picture(raw):
            return Input(self.decode(raw), raw)
        input = raw
        if isinstance(input, np.ndarray):
            input = preprocessing.like_weights(torch.from_numpy(input.copy()), self.model)
        if (first := first_tensor(input)) is not None and not first.numel():
            raise UserError(f"The input is empty: its shape is {tuple(first.shape)}.")
        return Input(_as_arguments(self.model, input), raw)

    def decode(self, input: Any) -> tuple[Tensor]:
        if self._prepare is None:
            raise UserError(
                "This model takes tensors, or a .npy file. For pictures it needs `preprocess`: a "
                "function from a Pillow image to the tensor that it takes."
            )
        return (preprocessing.like_weights(self._prepare(input)[None], self.model),)

    def batch(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(values[0]) if len(values) == 1 else (torch.cat([x for (x,) in values]),)

    def pixels(self, x: Tensor) -> Pixels:
        return preprocessing.as_pixels(x, self._prepare)

    def render(self, value: Any) -> dict[str, Any]:
        x = value[0] if value else None
        if not isinstance(x, Tensor) or x.dim() not in (4, 5):
            return {}
        planes = x[0] if x.dim() == 4 else x[0, :, x.shape[2] // 2]
        if x.dim() == 4 and x.shape[1] > 4 and x.shape[2] > 4 and x.shape[3] in (1, 3):
            planes = planes.movedim(2, 0)
        return {"image": data_url(self.pixels(planes))} if min(planes.shape[1:]) > 1 else {}

    def opening(self) -> Input:
        return self.find({"example" if self.examples else "photo": 0})

    def find(self, params: Params) -> Input:
        if "photo" not in params:
            return super().find(params)
        path, credit = photo(int_param(params, "photo", len(PHOTOS)))
        return self.take(path).with_facts(photo=params["photo"], source=credit)

    def offers(self) -> list[tuple[Params, Any]]:
        photos = [{"photo": i} for i in range(len(PHOTOS))] if self._prepare else []
        return super().offers() or [(params, self.find(params).value) for params in photos]

    @property
    def examples(self) -> list[Example]:
        return self._pictures[0]

    def raw_example(self, index: int) -> Any:
        return self._pictures[1][index]

    @cached_property
    def _pictures(self) -> tuple[list[Example], list[str]]:
        """The examples, and their files."""
        if self._folder is None:
            return [], []
        part = choose_split(self._folder, find_splits(self._folder), "valid", "test")
        loose = [path for path in walk(part) if suffix(path) in SUFFIXES] if part.is_dir() else []
        if loose and all(Path(path).parent == part for path in loose):
            listed = [Example(path, None, path) for path in loose]
        else:
            listed = read_class_folders(part, SUFFIXES, "images")
        examples, paths = [], []
        for example in subsample(listed, SAMPLE[1] // 2):
            try:  # a page may be shared, so it names files without the folders above the data
                source = os.path.relpath(example.source, part.absolute().parent)
                examples.append(Example(self.decode(example.input), example.target, source))
                paths.append(example.input)
            except UserError as error:
                if self._prepare is None:
                    raise
                log.warning(f"Not shown: {error}")
        if len({example.input[0].shape for example in examples}) != 1:
            raise UserError(f"The pictures in {part} must be readable, and get one size.")
        return examples, paths

    def predict(self, traced: TracedInput) -> dict[str, Any] | None:
        if traced.scores is None:
            return None
        probs, order = traced.scores.softmax(0).sort(descending=True, stable=True)
        labels = [self.label(i) for i in order[:LISTED_CLASSES].tolist()]
        probabilities: dict[str, float] = {}
        for label, prob in zip(labels, probs.tolist(), strict=False):
            probabilities.setdefault(label, prob)  # ImageNet has two cranes
        return {"prediction": labels[0], "probabilities": probabilities}

    def describe(self) -> dict[str, Any]:
        return {"noun": "images", "preprocessing": self._prepare and self._prepare.note}


def _batch_of(traced: TracedInput) -> int:
    """Return the batch size that an output has too, as layers may fold other axes into theirs."""
    calls, first = traced.calls.values(), first_tensor(traced.inputs)
    sizes = [batch_size(call) for call in calls if call.gates][::-1] or [
        len(first) if first is not None and first.dim() else 1,
        *(len(call.output) for call in calls if isinstance(call.module, CONVOLUTIONS)),
    ]
    lengths = {len(t) for t in named_tensors(traced.output).values() if t.dim()}
    return next((size for size in sizes if size in lengths), sizes[0])


def _as_arguments(model: nn.Module, input: Any) -> tuple[Any, ...]:
    """Pass a mapping as keywords if it fits `forward`, unless the model takes it whole."""
    if not isinstance(input, Mapping):
        return as_inputs(input)
    try:
        bound = inspect.signature(model.forward).bind(**input)
    except (TypeError, ValueError):
        return (input,)
    with suppress(UserError), evaluating(model):
        run(model, clone_inputs([input]))
        return (input,)
    return (*bound.args, Keywords(bound.kwargs)) if bound.kwargs else bound.args


def _listed(classes: Any) -> list[str]:
    """Return the names in a list, or in a mapping from numbers to names or the other way."""
    if isinstance(classes, Mapping):
        is_by_number = all(str(key).isdecimal() for key in classes)
        pairs = classes.items() if is_by_number else ((i, name) for name, i in classes.items())
        classes = [name for _, name in sorted(pairs, key=lambda pair: int(pair[0]))]
    return [] if classes is None else list(map(str, classes))


def _guess_preprocessing(model: nn.Module, input: Any) -> Preprocessing | None:
    """Scale pictures from 0 to 1, unless the user's tensor shows that the model takes others."""
    channels = preprocessing.picture_channels(model)
    if input is None and channels is None:
        raise UserError("This model needs an input to run on: netloupe.explore(model, x).")
    if input is None or is_picture(input):
        return preprocessing.fitted(model, channels or 3, photo(0)[0] if input is None else input)
    is_batch = isinstance(input, Tensor) and input.dim() == 4 and input.shape[1] == channels
    if is_batch and input.is_floating_point() and bool(((input >= 0) & (input <= 1)).all()):
        return preprocessing.plain(*input.shape[1:])
    return None
