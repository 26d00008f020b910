"""Encoded examples as rows, and how rows are gathered into batches."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from netloupe.data.memory_map import release

Batch = tuple[Tensor, ...]
MOST_TOKENS = 8192  # in one pass through a network, padding included
MOST_PADDING, SHORT = 4, 64  # a row is padded to at most this many times its length, plus this


class Rows(Protocol):
    """One field of a data set, encoded. Batches are gathered only when asked for."""

    @property
    def lengths(self) -> Tensor | None: ...

    def __len__(self) -> int: ...

    def __getitem__(self, indices: Tensor) -> Batch: ...


class Stacked:
    """Rows of one shape."""

    lengths = None

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __len__(self) -> int:
        return len(self.tensor)

    def __getitem__(self, indices: Tensor) -> Batch:
        return (self.tensor.index_select(0, indices),)


class Gathered:
    """Rows of one shape that are made for each batch, by a function for each tensor.

    With `channels_last`, what lies as (..., height, width, channels) has torch's order of axes.
    """

    lengths = None

    def __init__(
        self, values: Sequence[Any], *fields: Callable[[Any], Any], channels_last: bool = False
    ) -> None:
        self.values, self.fields, self.channels_last = values, fields, channels_last

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, indices: Tensor) -> Batch:
        values = [self.values[i] for i in indices.tolist()]
        batch = [torch.from_numpy(np.array(list(map(make, values)))) for make in self.fields]
        release()
        if self.channels_last:
            return tuple(tensor.movedim(-1, -3) for tensor in batch)
        return tuple(tensor.float() for tensor in batch)


class Ragged:
    """Rows of different lengths. A batch is the padded rows and their lengths.

    Each step is like `padding`: one or more whole numbers.
    """

    def __init__(self, rows: Sequence[Any], padding: Any) -> None:
        self.lengths = torch.tensor([len(row) for row in rows], dtype=torch.long)
        self.starts = self.lengths.cumsum(0) - self.lengths
        steps = np.array(list(chain.from_iterable(rows)), np.int64).reshape(-1, *np.shape(padding))
        self.flat = torch.from_numpy(np.concatenate([steps, [padding]]))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, indices: Tensor) -> Batch:
        lengths = self.lengths[indices]
        steps = torch.arange(max(1, int(lengths.max())))
        where = torch.where(steps < lengths[:, None], self.starts[indices, None] + steps, -1)
        return self.flat[where], lengths


class Padded:
    """As `Ragged`, for arrays that stay where they are until a batch needs them."""

    def __init__(self, rows: Sequence[NDArray[Any]], padding: NDArray[Any]) -> None:
        self.rows, self.padding = rows, padding
        self.lengths = torch.tensor([len(row) for row in rows], dtype=torch.long)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, indices: Tensor) -> Batch:
        lengths = self.lengths[indices]
        batch = np.tile(self.padding, (len(indices), max(1, int(lengths.max())), 1))
        for padded, i in zip(batch, indices.tolist(), strict=True):
            padded[: len(self.rows[i])] = self.rows[i]
        release()
        return torch.from_numpy(batch), lengths


def longest(*fields: Rows | None) -> Tensor | None:
    """Return the length of each example's longest field."""
    lengths = [rows.lengths for rows in fields if rows is not None and rows.lengths is not None]
    return torch.stack(lengths).amax(0) if lengths else None


def by_length(lengths: Tensor | None, indices: Tensor, most: int) -> Iterator[Tensor]:
    """Yield batches of indices of similar length, with at most `most` rows and MOST_TOKENS."""
    if lengths is None:
        yield from indices.split(most)
        return
    order, start = indices[lengths[indices].argsort(descending=True, stable=True)], 0
    while start < len(order):
        next_lengths = lengths[order[start : start + most]]
        size = max(1, min(most, MOST_TOKENS // max(1, int(next_lengths[0]))))
        size = min(size, int((next_lengths * MOST_PADDING + SHORT >= next_lengths[0]).sum()))
        yield order[start : start + size]
        start += size
