"""A user's own tensors, of any shape and type, which reach their own network as they are."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from netloupe.data.batching import Batch, Rows
from netloupe.data.copies.links import Link
from netloupe.data.copies.signals import similar_series
from netloupe.data.examples import Example, evenly
from netloupe.data.memory.columns import as_numpy, is_numeric
from netloupe.data.memory.files import read_if_file
from netloupe.data.memory_map import release
from netloupe.data.modality import Modality, Rendering
from netloupe.errors import UserError, listing
from netloupe.settings import Options, Settings
from netloupe.storage import stored

MOST_LINES, SHOWN = 64, 8  # that the page plots; numbers that it writes out
Array = NDArray[Any]


class ArrayRows:
    """Arrays that stay where they are until a batch needs them. Shorter ones get zeros."""

    def __init__(self, arrays: Sequence[Array], dtype: str, is_ragged: bool) -> None:
        self.arrays, self.dtype = arrays, dtype
        self.lengths = torch.tensor(list(map(len, arrays))) if is_ragged else None

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, indices: Tensor) -> Batch:
        rows = [torch.from_numpy(np.array(self.arrays[i], self.dtype)) for i in indices.tolist()]
        release()
        if self.lengths is None:
            return (torch.stack(rows),)
        return pad_sequence(rows, batch_first=True), self.lengths[indices]


@dataclass(frozen=True)
class Tensors(Modality[Array]):
    """Arrays of one shape. Whole numbers keep their type, and all others become float32."""

    name: ClassVar[str] = "tensor"
    noun: ClassVar[str] = "examples"
    tensors: ClassVar[tuple[str, ...]] = ("inputs",)
    is_sequence: ClassVar[bool] = False

    shape: list[int] = stored("shape", default_factory=lambda: [1])
    dtype: str = stored("dtype", default="float32")
    mean: float = stored("mean", default=0.0)
    std: float = stored("deviation", default=1.0)

    @classmethod
    def infer(cls, inputs: Sequence[Any], options: Options) -> Self:
        if not (arrays := list(filter(is_numeric, evenly(inputs, 1000)))):
            return cls()
        dtype = np.result_type(*{array.dtype for array in arrays})
        return cls(list(arrays[0].shape), "float32" if dtype.kind == "f" else dtype.name)

    def is_one_input(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == len(self.shape)

    def decode(self, input: Any) -> Array:
        value = as_numpy(read_if_file(input))
        try:
            array = np.asarray(value)
        except ValueError:
            array = np.array(None)
        first = int(self.is_sequence)  # the axis from which the sizes are fixed
        fits = array.ndim == len(self.shape) and list(array.shape[first:]) == self.shape[first:]
        if not (is_numeric(array) and fits and array.size):
            given = f"of shape {array.shape}" if is_numeric(array) else type(input).__name__
            raise UserError(f"This run takes {self.describe()}, not one {given}.")
        if array.dtype.kind == "f" and self.dtype != "float32" and (array % 1).any():
            raise UserError(f"This run takes {self.describe()}, not fractions.")
        if not np.isfinite(array).all():
            raise UserError("It holds NaN or infinity. Fill those in, as np.nan_to_num does.")
        release()
        return array

    def describe(self) -> str:
        sizes = ["any length", *self.shape[1:]] if self.is_sequence else self.shape
        return f"{self.dtype} arrays of {' × '.join(map(str, sizes))}"

    def fit(self, examples: Sequence[Example], settings: Settings) -> Self:
        sample = np.concatenate([e.input.flat[:10_000] for e in evenly(examples, 200)], dtype=float)
        return replace(self, mean=float(sample.mean()), std=float(sample.std()))

    def encode(self, values: Sequence[Array]) -> Rows:
        return ArrayRows(values, self.dtype, self.is_sequence)

    def fingerprint(self, value: Array) -> bytes:
        return hashlib.sha256(np.ascontiguousarray(value, self.dtype).data).digest()

    def _along_time(self, value: Array) -> Array:
        """Return (steps, channels). Unless the lengths tell, the longest axis is taken as time."""
        axis = 0 if self.is_sequence else int(np.argmax(self.shape))
        return np.moveaxis(value, axis, 0).reshape(value.shape[axis], -1)

    def near_copies(self, values: Sequence[Array]) -> list[Link]:
        are_series = len(self.shape) <= 2 and self.dtype == "float32"
        return similar_series(list(map(self._along_time, values))) if are_series else []

    def render(self, value: Array) -> Rendering:
        first = listing([f"{number:.3g}" for number in value.flat[:SHOWN].astype(float)], SHOWN)
        more = f", ... ({' × '.join(map(str, value.shape))})" if value.size > SHOWN else ""
        return {"text": first + more}

    def plot(self, value: Array) -> dict[str, Any]:
        lines = torch.from_numpy(self._along_time(value)[:, :MOST_LINES].astype(np.float32)).T
        names = [f"channel {i + 1}" for i in range(len(lines))]
        return {"frames": lines.shape[1], "lines": lines, "names": names}

    def dummy_input(self) -> Array:
        """Return a wave around the mean. Whole numbers may be ids, so those are only 0 and 1."""
        wave = np.sin(np.arange(np.prod(self.shape)) / 3).reshape(self.shape)
        return (self.mean + self.std * wave if self.dtype == "float32" else wave > 0).astype(
            self.dtype
        )


@dataclass(frozen=True)
class TensorSequences(Tensors):
    """Arrays whose first axis differs in length."""

    name: ClassVar[str] = "sequence"
    tensors: ClassVar[tuple[str, ...]] = "inputs", "lengths"
    is_sequence: ClassVar[bool] = True
