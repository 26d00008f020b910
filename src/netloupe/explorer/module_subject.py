"""Someone else's model as a subject: with pictures and their preprocessing, or with tensors."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from netloupe.data.examples import Example
from netloupe.data.files import suffix, walk
from netloupe.data.folders import read_class_folders
from netloupe.data.image.readers import SUFFIXES, Pixels, data_url
from netloupe.data.parts import choose_part, find_parts
from netloupe.errors import UserError, log
from netloupe.explorer import preprocessing
from netloupe.explorer.preprocessing import PHOTOS, Preprocessing, photo
from netloupe.explorer.subjects import SAMPLE, Params, Specimen, Subject, spread, whole
from netloupe.probe.running import as_inputs, first_tensor
from netloupe.probe.verdict import as_rows, binary_scores, class_scores

LISTED_CLASSES = 10
_RESHAPING = "view", "_unsafe_view", "squeeze", "select", "detach", "clone"


def is_picture(input: Any) -> bool:
    is_pixels = isinstance(input, np.ndarray) and input.dtype in (np.uint8, np.uint16)
    return is_pixels or isinstance(input, str | os.PathLike | bytes | Image.Image)


class ModuleSubject(Subject):
    """A value is a tuple of the model's arguments, for a batch of one if it was a picture."""

    def __init__(
        self,
        name: str,
        model: nn.Module,
        input: Any = None,
        data: Path | None = None,
        prepare: Preprocessing | None = None,
        classes: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        self.name, self.model, self._data = name, model, data
        self._prepare = prepare or _guess_preprocessing(model, input)
        self.kind = "image" if self._prepare else None
        self._first = None if input is None else self.take(input)
        self._named = _listed(classes)
        scores = self.specimen({}).scores  # a model that cannot run fails now, not on the page
        if scores is not None and len(self._named) == len(scores):
            self.classes = self._named

    @cached_property
    def _ends_in_sigmoid(self) -> bool:
        is_shown = self.show(self.specimen({}).value)
        done = [name for layer in self.usual.steps for name in layer.operations] if is_shown else []
        return [name for name in done if name not in _RESHAPING][-1:] == ["sigmoid"]

    def read_scores(self, output: Any, batch: int) -> Tensor | None:
        """One output is a class's if it passes a sigmoid or has two names. Several sigmoids are
        no softmax."""
        rows = as_rows(output, batch)
        if rows is not None and rows.shape[1] == 1:
            is_binary = self._ends_in_sigmoid or len(self._named) == 2
            return binary_scores(output, batch, self._ends_in_sigmoid) if is_binary else None
        return None if rows is None or self._ends_in_sigmoid else class_scores(output, batch)

    def take(self, input: Any) -> Any:
        if is_picture(input):
            return self.decode(input)
        if isinstance(input, np.ndarray):
            input = preprocessing.like_weights(torch.from_numpy(input.copy()), self.model)
        if (first := first_tensor(input)) is not None and not first.numel():
            raise UserError(f"The input is empty: its shape is {tuple(first.shape)}.")
        return as_inputs(input)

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

    def show(self, value: Any) -> dict[str, Any]:
        x = value[0] if value else None
        if not isinstance(x, Tensor) or x.dim() not in (4, 5):
            return {}
        planes = x[0] if x.dim() == 4 else x[0, :, x.shape[2] // 2]
        if x.dim() == 4 and x.shape[1] > 4 and x.shape[2] > 4 and x.shape[3] in (1, 3):
            planes = planes.movedim(2, 0)
        return {"image": data_url(self.pixels(planes))} if min(planes.shape[1:]) > 1 else {}

    def opening(self) -> tuple[Any, dict[str, Any]]:
        if self._first is not None:
            return self._first, {}
        return self.find({"example" if self.examples else "photo": 0})

    def find(self, params: Params) -> tuple[Any, dict[str, Any]]:
        if "photo" not in params:
            return super().find(params)
        path, credit = photo(whole(params, "photo", len(PHOTOS)))
        return self.decode(path), {"photo": params["photo"], "source": credit}

    def offers(self) -> list[tuple[dict[str, int], Any]]:
        photos = [{"photo": i} for i in range(len(PHOTOS) * bool(self._prepare))]
        return super().offers() or [(params, self.find(params)[0]) for params in photos]

    @cached_property
    def examples(self) -> list[Example]:
        if self._data is None:
            return []
        part = choose_part(self._data, find_parts(self._data), "valid", "test")
        loose = [path for path in walk(part) if suffix(path) in SUFFIXES] if part.is_dir() else []
        if loose and all(Path(path).parent == part for path in loose):
            found = [Example(path, None, path) for path in loose]
        else:
            found = read_class_folders(part, SUFFIXES, "images")
        examples = []
        for example in (found[i] for i in spread(len(found), SAMPLE[1] // 2)):
            try:  # a page may be shared, so it names files without the folders above the data
                source = os.path.relpath(example.source, part.absolute().parent)
                examples.append(Example(self.decode(example.input), example.target, source))
            except UserError as error:
                if self._prepare is None:
                    raise
                log.warning(f"Not shown: {error}")
        if len({example.input[0].shape for example in examples}) != 1:
            raise UserError(f"The pictures in {part} must be readable, and get one size.")
        return examples

    def answer(self, specimen: Specimen) -> dict[str, Any] | None:
        if specimen.scores is None or not self.show(specimen.value):
            return None
        shares, order = specimen.scores.softmax(0).sort(descending=True)
        labels = [self.label(i) for i in order[:LISTED_CLASSES].tolist()]
        probabilities: dict[str, float] = {}
        for label, share in zip(labels, shares.tolist(), strict=False):
            probabilities.setdefault(label, share)  # ImageNet has two cranes
        return {"prediction": labels[0], "probabilities": probabilities}

    def shareable(self) -> ModuleSubject:
        """It remembers no result, as the model may have been trained further."""
        fresh = copy.copy(self)
        Subject.__init__(fresh)
        fresh.against = self.against and self.against.shareable()
        return fresh

    def describe(self) -> dict[str, Any]:
        return {"noun": "images", "preprocessing": self._prepare and self._prepare.note}


def _listed(classes: Any) -> list[str]:
    """A list, or a mapping from numbers to names or from names to numbers."""
    if isinstance(classes, Mapping):
        is_by_number = all(str(key).isdecimal() for key in classes)
        pairs = classes.items() if is_by_number else ((i, name) for name, i in classes.items())
        classes = [name for _, name in sorted(pairs, key=lambda pair: int(pair[0]))]
    return [] if classes is None else list(map(str, classes))


def _guess_preprocessing(model: nn.Module, input: Any) -> Preprocessing | None:
    """Values from 0 to 1, unless the user's own tensor shows that the model takes others."""
    channels = preprocessing.picture_channels(model)
    if input is None and channels is None:
        raise UserError("This model needs an input to run on: netloupe.explore(model, x).")
    if input is None or is_picture(input):
        return preprocessing.fitted(model, channels or 3, photo(0)[0] if input is None else input)
    is_batch = isinstance(input, Tensor) and input.dim() == 4 and input.shape[1] == channels
    if is_batch and input.is_floating_point() and bool(((input >= 0) & (input <= 1)).all()):
        return preprocessing.plain(*input.shape[1:])
    return None
